"""Says what a failure needs, finds a smaller case that shows it, and gives the command that repeats it."""

import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gemmref.core.case import DEFAULT_SEED, Case, Entry, Inputs, Mode
from gemmref.core.errors import UsageError
from gemmref.core.problem import NO_ACTIVATION, NO_PLANES, OPERANDS, Shape
from gemmref.core.result import Check, CheckFailed, Result, Status
from gemmref.runner import jobs
from gemmref.runner.discovery import find_device
from gemmref.runner.runner import Runner, unsupported
from gemmref.selection.catalog import load_subject

_SECONDS = 2.5  # after which no further case is tried
_PATIENCE = 10.0  # seconds for one of them
_NOT_SHRUNK = (Check.BUILD, Check.HANG, Check.TIMING)
_PADDING = {"offset": "an offset in {}", "row_pad": "padded rows in {}", "batch_pad": "a gap between batches of {}"}


def explain(runner: Runner, entry: Entry, result: Result, shrink: bool = True) -> str:
    """The whole text of a failure. Its last line is the command that repeats it."""
    lines = [f"{result.check} check failed: {entry.case.id}", result.message]
    if shrink and result.check not in _NOT_SHRUNK:
        shrinker = _Shrinker(runner, entry)
        shrinker.run()
        lines += [f"It fails only {need}." for need in shrinker.needs]
        if shrinker.message and shrinker.case != entry.case:
            lines += [f"Smallest failing case found: {shrinker.case.id}", "  " + shrinker.message.partition("\n")[0]]
    return "\n".join([*lines, "To repeat it:", rerun_command(runner, entry)])


def rerun_command(runner: Runner, entry: Entry) -> str:
    words = ["gemmref", "case", entry.case.id]
    if Path(entry.spec).suffix:
        words += ["--kernel", entry.spec]
    words += ["--device", str(runner.device.index)] * (not _is_default(runner))
    words += ["--seed", str(runner.settings.seed)] * (runner.settings.seed != DEFAULT_SEED)
    words += ["--timeout", f"{runner.settings.timeout:g}"] if runner.settings.timeout else []
    return shlex.join(words)


def _is_default(runner: Runner) -> bool:
    try:
        return find_device(None).index == runner.device.index
    except UsageError:
        return False


class _OutOfTime(Exception):
    pass


class _Shrinker:
    def __init__(self, runner: Runner, entry: Entry) -> None:
        self._runner, self._spec, self._subject = runner, entry.spec, load_subject(entry.spec)
        self._deadline = time.monotonic() + _SECONDS
        self._results: dict[Case, Result] = {}
        self.case, self.message = entry.case, ""  # the simplest that has failed
        self.needs: list[str] = []

    def run(self) -> None:
        with suppress(_OutOfTime):
            self._simplify()
            for axis in ("batch", "k", "m", "n"):
                self._shorten(axis)
        if any(result.check in (Check.MEMORY, Check.LAUNCH) for result in self._results.values()):
            self._runner.process.close()

    def _simplify(self) -> None:
        if self.case.mode in (Mode.TIMED, Mode.REPEAT) and not self._adopt(self.case.but(mode=Mode.ONCE)):
            self.needs.append("when it is run more than once" if self.case.mode is Mode.REPEAT else "when it is timed")
            if self.case.mode is Mode.TIMED:
                raise _OutOfTime
        for need, simpler in self._simplifications():
            if self._adopt(simpler) is False:
                self.needs.append(need)
        problem = self.case.problem
        if problem.beta == 0 and self._fails(self.case.but(problem=problem.but(beta=1.0))) is False:
            self.needs.append("when beta is 0")

    def _simplifications(self) -> Iterator[tuple[str, Case]]:
        """Each is made from the simplest failing case so far."""

        def changed(**fields: object) -> Case:
            return self.case.but(problem=self.case.problem.but(**fields))

        problem = self.case.problem
        yield "with more than one batch", changed(shape=problem.shape._replace(batch=1))
        yield "when D is placed unlike C", changed(d=None)
        for operand in OPERANDS[:3]:
            for field, need in _PADDING.items():
                place = self.case.problem.placement(operand)._replace(**{field: 0})
                yield "with " + need.format(operand.upper()), changed(**{operand: place})
        yield "when the batches share an operand", changed(shared="")
        yield "with a transposed operand", changed(transposed="")
        yield "with a bias", changed(bias=False)
        yield "with planes", changed(planes=NO_PLANES)
        yield "with the activation", changed(activation=NO_ACTIVATION)
        yield f"with an alpha such as {problem.alpha!r}, not with 1", changed(alpha=1.0)
        yield f"with a beta such as {problem.beta!r}, not with 0", changed(beta=0.0)
        yield f"on {self.case.inputs} inputs, not on small integers", self.case.but(inputs=Inputs.EXACT)

    def _shorten(self, axis: str) -> None:
        """Tries 1, then bisects."""
        passes, trial = 0, 1
        while passes < trial < getattr(self.case.problem.shape, axis):
            shape = self.case.problem.shape._replace(**{axis: trial})
            if not self._adopt(self.case.but(problem=self.case.problem.but(shape=shape))):
                passes = trial
            trial = (passes + getattr(self.case.problem.shape, axis)) // 2

    def _admitted(self, case: Case) -> Case | None:
        """None unless the subject takes it, and it is new and no larger."""
        problem = self._subject.admit(case.problem, case.config)
        if (
            not problem
            or _grew(self.case.problem.shape, problem.shape)
            or (case := case.but(problem=problem)) == self.case
        ):
            return None
        return None if unsupported(self._runner.device, Entry(self._spec, case)) else case

    def _fails(self, wanted: Case) -> bool | None:
        """None where it could not be tried."""
        if not (case := self._admitted(wanted)):
            return None
        if case not in self._results:
            if time.monotonic() > self._deadline:
                raise _OutOfTime
            self._results[case] = self._validate(Entry(self._spec, case))
        return {Status.FAILED: True, Status.PASSED: False}.get(self._results[case].status)

    def _adopt(self, wanted: Case) -> bool | None:
        if (fails := self._fails(wanted)) and (case := self._admitted(wanted)):
            self.case, self.message = case, self._results[case].message
        return fails

    def _validate(self, entry: Entry) -> Result:
        if entry.case.mode is Mode.SANITIZED:
            return self._runner.validate(entry)
        # Straight to the process: the runner would start a new one after every stray write.
        try:
            return self._runner.process.call(_PATIENCE, jobs.validate, entry, self._runner.settings.seed)
        except CheckFailed as failure:
            if failure.check is Check.HANG:
                raise _OutOfTime from None
            return jobs.failed(entry.case, failure)


def _grew(before: Shape, after: Shape) -> bool:
    return any(new > old for old, new in zip(before, after, strict=True))
