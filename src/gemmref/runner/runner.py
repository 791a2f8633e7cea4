"""Submits cases to device processes, and turns whatever happens there into results."""

from collections import Counter, deque
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from typing import Self

from gemmref.core.case import Job, Mode
from gemmref.core.device import DeviceInfo
from gemmref.core.result import CaseStopped, Check, Result, Unchecked, Unsupported
from gemmref.runner import lock
from gemmref.runner.capacity import is_large, unsupported
from gemmref.runner.process import DeviceProcess, SlowCompiler
from gemmref.runner.sanitizer import Sanitizer
from gemmref.runner.settings import BASE_TIMEOUT, RunSettings
from gemmref.worker import jobs
from gemmref.worker.jobs import Reply

_HANGS_TO_GIVE_UP = 3
_PROGRAMS_IN_A_PROCESS = 24  # PoCL keeps some 10 MB for each, so the process is then replaced
_REMEMBERED = 8  # earlier cases, of which one may have set a failure up


def recover(process: DeviceProcess, results: Iterable[Result]) -> None:
    """Replaces a child whose memory may be damaged, or whose context is lost."""
    checks = {result.check for result in results}
    if Check.MEMORY in checks:
        process.close()
    elif Check.LAUNCH in checks:
        with suppress(CaseStopped):
            process.call(BASE_TIMEOUT, jobs.be_ready)


class Runner:
    def __init__(self, device: DeviceInfo, settings: RunSettings) -> None:
        self.device, self.settings = device, settings
        self.process = settings.process(device, alone=not settings.shares_cpu)
        self.recent: deque[Job] = deque(maxlen=_REMEMBERED + 1)  # what the process ran last, in order
        self._sanitizer = Sanitizer()
        self._hangs: Counter[str] = Counter()  # in a row, by program
        self._given_up: dict[str, CaseStopped] = {}  # by program
        self._programs: set[str] = set()  # that the process holds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the children. They start again when they are needed."""
        self._programs.clear()
        self.process.close()
        self._sanitizer.close()

    def validate(self, job: Job) -> Result:
        return self.run(job).result

    def run(self, job: Job, with_output: bool = False) -> Reply:
        case = job.case
        if case.mode is Mode.SANITIZED:
            return Reply(self._sanitizer.validate(job, self.settings))
        try:
            reply = self._submit(job, with_output)
        except CaseStopped as stopped:
            reply = Reply(stopped.result(case.id))
            if isinstance(stopped, SlowCompiler):
                self._given_up[case.program] = stopped
        self._hangs[case.program] = self._hangs[case.program] + 1 if reply.result.check is Check.HANG else 0
        if self._hangs[case.program] >= _HANGS_TO_GIVE_UP:
            self._given_up[case.program] = Unchecked(f"not run: this kernel hung {_HANGS_TO_GIVE_UP} times in a row")
        return reply

    def _submit(self, job: Job, with_output: bool) -> Reply:
        case = job.case
        if reason := unsupported(self.device, job):
            raise Unsupported(reason)
        if case.program in self._given_up:
            raise self._given_up[case.program].with_traceback(None)
        if case.program not in self._programs and len(self._programs) >= _PROGRAMS_IN_A_PROCESS:
            self.close()
        self._programs.add(case.program)
        if not self.process.is_running:
            self.recent.clear()
        self.recent.append(job)
        timeout = self.settings.timeout_for(case.problem.shape)
        with lock.large_case() if is_large(self.device, job) else nullcontext():
            reply = self.process.call(timeout, jobs.validate, job, self.settings.seed, with_output)
        recover(self.process, [reply.result])
        return reply
