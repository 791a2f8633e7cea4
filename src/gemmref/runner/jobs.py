"""The jobs that validate and time cases. They run in the device process."""

import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np
import pyopencl as cl

from gemmref.core.case import Case, Entry, Inputs, Mode
from gemmref.core.result import Check, CheckFailed, Errors, Result, Status
from gemmref.opencl.buffers import GuardedMatrix
from gemmref.opencl.runtime import Runtime
from gemmref.opencl.timing import CallTime, as_samples, time_calls
from gemmref.opencl.workspace import Workspace
from gemmref.oracle.verdict import compare_bits
from gemmref.reference import reshape_lhs, reshape_rhs
from gemmref.runner.trial import Trial
from gemmref.selection.catalog import load_subject
from gemmref.subjects.reshape import Reshape, plan_reshape

_REPEATS = 2
_TURNS = 5  # into which a case's time is cut, so that cases timed together take turns
_MAX_CALLS = 40  # in a turn
_IMPLAUSIBLE_FLOPS = 1e16


def failed(case: Case, failure: CheckFailed) -> Result:
    return Result(case.id, Status.FAILED, failure.check, str(failure), evidence=failure.evidence)


def outcome(runtime: Runtime, entry: Entry, checks: Callable[[], Errors | None]) -> Result:
    """The result of a case whose `checks` raise if it is wrong."""
    try:
        result = Result(entry.case.id, Status.PASSED, errors=checks())
    except CheckFailed as failure:
        result = failed(entry.case, failure)
    except cl.Error as error:
        result = failed(entry.case, CheckFailed(Check.LAUNCH, str(error)))
    return result.but(chosen=load_subject(entry.spec).chosen(runtime.device, entry.case.problem))


def be_ready(runtime: Runtime) -> None:
    """Returns once the device has done a little work. If its context is lost, the process ends here."""
    Workspace(runtime).scratch(1)
    runtime.queue.finish()


def validate(runtime: Runtime, entry: Entry, seed: int) -> Result:
    subject, case = load_subject(entry.spec), entry.case

    def checks() -> Errors | None:
        if isinstance(subject, Reshape):
            _check_layout(runtime, subject, case, seed)
            return None
        trial = Trial(runtime, subject, case)
        result, errors = trial.check(case.inputs, seed)
        if case.mode is Mode.REPEAT:
            for _ in range(_REPEATS * trial.arithmetic.deterministic):
                trial.operands.reset_result()
                if failure := compare_bits(Check.REPEAT, trial.run(), result):
                    raise CheckFailed(Check.REPEAT, f"the same inputs gave other bits: {failure.message}")
            _check_changed_inputs(trial, seed + 1)
        return errors if case.inputs is Inputs.RANDOM else None

    return outcome(runtime, entry, checks)


def _check_changed_inputs(trial: Trial, seed: int) -> None:
    try:
        trial.check(trial.case.inputs, seed)
    except CheckFailed as failure:
        message = f"right at first, but not with new data in the same buffers: {failure}"
        raise CheckFailed(Check.CHANGED_INPUTS, message, failure.evidence) from None


def _check_layout(runtime: Runtime, subject: Reshape, case: Case, seed: int) -> None:
    problem, side, blocks = case.problem, subject.side, subject.blocks(case.config)
    workspace, stored = Workspace(runtime), problem.layout(side)
    launch, buffer, layout = plan_reshape(workspace, problem, side, blocks)
    bits = np.dtype(f"u{problem.dtype.numpy.itemsize}")
    m, n, k, _ = problem.shape
    dimensions = (stored.batch, m, k) if side == "a" else (stored.batch, k, n)
    values = np.random.default_rng(seed).integers(1, np.iinfo(bits).max, dimensions, bits)
    source = GuardedMatrix(runtime, side.upper(), stored, bits, is_result=False)
    source.write(values)
    launch.enqueue(runtime.queue, {side: source.buffer}).wait()
    result = np.empty((layout.batch, layout.rows, layout.columns), bits)
    if result.size:
        cl.enqueue_copy(runtime.queue, result, buffer)
    source.read()
    workspace.check_scratch()
    expected = (reshape_lhs if side == "a" else reshape_rhs)(values, *blocks[:5])
    if failure := compare_bits(Check.LAYOUT, result, expected):
        raise CheckFailed(failure.check, failure.message)


def time_together(
    runtime: Runtime, entries: Sequence[Entry], seed: int, seconds: float, thorough: bool
) -> list[Result]:
    """Checks each case on its random data, and times those that pass in turns, for about `seconds` each.

    `thorough` also checks each on exact data, which shows any wrong element of a huge result.
    """
    trials: dict[int, Trial] = {}

    def prepare(index: int, entry: Entry) -> Result:
        def checks() -> Errors | None:
            trial = Trial(runtime, load_subject(entry.spec), entry.case)
            if thorough:
                trial.check(Inputs.EXACT, seed)
            errors = trial.check(Inputs.RANDOM, seed)[1]
            trials[index] = trial
            return errors

        return outcome(runtime, entry, checks)

    results = [prepare(index, entry) for index, entry in enumerate(entries)]
    for index, times in zip(trials, time_in_turns(list(trials.values()), seconds), strict=True):
        results[index] = _with_times(results[index], entries[index].case, times)
    return results


def time_in_turns(trials: Sequence[Trial], seconds: float) -> list[list[CallTime]]:
    def run(trial: Trial, calls: int) -> list[CallTime]:
        return time_calls(trial.launches, trial.runtime.queue, trial.operands.buffers, calls)

    def calls_in_a_turn(trial: Trial) -> int:
        """Also the warm-up."""
        start, pilots = time.perf_counter(), run(trial, 1)
        while time.perf_counter() - start < seconds / _TURNS:
            pilots += run(trial, min(len(pilots), _MAX_CALLS))
        typical = max(statistics.median(pilot.seconds for pilot in pilots), 1e-9)
        return max(1, min(_MAX_CALLS, round(seconds / _TURNS / typical)))

    counts = [calls_in_a_turn(trial) for trial in trials]
    times: list[list[CallTime]] = [[] for _ in trials]
    for _ in range(_TURNS):
        for trial, count, kept in zip(trials, counts, times, strict=True):
            kept += run(trial, count)
    return times


def _with_times(result: Result, case: Case, times: list[CallTime]) -> Result:
    samples = as_samples(times)
    if min(samples.seconds) <= case.problem.shape.flops / _IMPLAUSIBLE_FLOPS:
        message = f"the device reported {min(samples.seconds):g} s, which cannot cover the work"
        return result.but(status=Status.FAILED, check=Check.TIMING, message=message)
    return result.but(times=[samples])
