"""Finds a smaller case that shows a failure, and learns on the way what the failure needs."""

import time
from collections.abc import Iterator
from contextlib import suppress

from gemmref.core.case import Case, Fence, Inputs, Job, Leftover, Mode
from gemmref.core.problem import NO_ACTIVATION, NO_PLANES, OPERANDS, Shape
from gemmref.core.result import CaseStopped, Check, Result, Status
from gemmref.runner.capacity import unsupported
from gemmref.runner.runner import Runner
from gemmref.subjects.catalog import load_checkable
from gemmref.worker import jobs

_SECONDS = 2.5  # after which no further case is tried
_PATIENCE = 10.0  # seconds for one of them
_PADDING = {"offset": "an offset in {}", "row_pad": "padded rows in {}", "batch_pad": "a gap between batches of {}"}


class _OutOfTime(Exception):
    pass


class Shrinker:
    def __init__(self, runner: Runner, job: Job) -> None:
        self._runner, self._spec, self._subject = runner, job.spec, load_checkable(job.spec)
        self._deadline = time.monotonic() + _SECONDS
        self._results: dict[Case, Result] = {}
        self.case, self.message = job.case, ""  # the simplest that has failed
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
        yield "when A and B are one buffer", changed(one_buffer=False)
        yield f"when the result's memory held {self.case.leftover} before", self.case.but(leftover=Leftover.NAN)
        yield "with a guard page before each buffer", self.case.but(fence=Fence.END)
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
            or (problem.one_buffer and not problem.stores_a_like_b)
            or _grew(self.case.problem.shape, problem.shape)
            or (case := case.but(problem=problem)) == self.case
        ):
            return None
        return None if unsupported(self._runner.device, Job(self._spec, case)) else case

    def _fails(self, wanted: Case) -> bool | None:
        """None where it could not be tried."""
        if not (case := self._admitted(wanted)):
            return None
        if case not in self._results:
            if time.monotonic() > self._deadline:
                raise _OutOfTime
            self._results[case] = self._validate(Job(self._spec, case))
        return {Status.FAILED: True, Status.PASSED: False}.get(self._results[case].status)

    def _adopt(self, wanted: Case) -> bool | None:
        if (fails := self._fails(wanted)) and (case := self._admitted(wanted)):
            self.case, self.message = case, self._results[case].message
        return fails

    def _validate(self, job: Job) -> Result:
        if job.case.mode is Mode.SANITIZED:
            return self._runner.validate(job)
        # Straight to the process: the runner would start a new one after every stray write.
        try:
            return self._runner.process.call(_PATIENCE, jobs.validate, job, self._runner.settings.seed).result
        except CaseStopped as stopped:
            if (result := stopped.result(job.case.id)).check is Check.HANG:
                raise _OutOfTime from None
            return result


def _grew(before: Shape, after: Shape) -> bool:
    return any(new > old for old, new in zip(before, after, strict=True))
