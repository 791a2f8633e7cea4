"""The tuner's jobs. They run in device processes, and judge no result."""

import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial

import pyopencl as cl

from gemmref.core.case import Entry, Inputs
from gemmref.core.problem import OPERANDS, Problem
from gemmref.core.result import Check, CheckFailed, Result, Status
from gemmref.opencl.runtime import Runtime
from gemmref.opencl.timing import CallTime, as_samples, time_calls
from gemmref.opencl.workspace import Workspace
from gemmref.runner.jobs import failed, outcome
from gemmref.runner.trial import Operands
from gemmref.selection.catalog import load_subject

_SHORT_CALL = 2e-4  # seconds; below this, cold caches can explain a slow first call
_MAX_CALLS = 20  # in a turn
_MEMORY_SHARE = 1 / 8  # each operand also has two copies on the host

_kept: dict[tuple[Problem, bool], Operands] = {}  # the least recently used first


def build(runtime: Runtime, entries: Sequence[Entry]) -> Result | None:
    """Puts the cases' programs into the driver's cache, and launches nothing. Returns the first failure."""
    for entry in entries:
        result = outcome(runtime, entry, partial(_plan_only, runtime, entry))
        if result.status is Status.FAILED:
            return result
    return None


def _plan_only(runtime: Runtime, entry: Entry) -> None:
    load_subject(entry.spec).plan(Workspace(runtime, guarded=False), entry.case.problem, entry.case.config)


def _operands(runtime: Runtime, entry: Entry, seed: int) -> Operands:
    subject, problem, device = load_subject(entry.spec), entry.case.problem, runtime.device
    key = (problem, subject.in_place)
    operands = _kept.pop(key, None)
    if not operands:
        room = _MEMORY_SHARE * min(device.global_memory, device.host_memory)
        while _kept and sum(each.nbytes(name) for each, _ in (*_kept, key) for name in OPERANDS) > room:
            del _kept[next(iter(_kept))]
        operands = Operands(runtime, problem, subject.in_place)
        operands.fill(Inputs.RANDOM, subject.arithmetic(device, problem, entry.case.config), seed)
    _kept[key] = operands
    return operands


def _caller(runtime: Runtime, entry: Entry, seed: int) -> Callable[[int], list[CallTime]]:
    buffers, case = _operands(runtime, entry, seed).buffers, entry.case
    launches = load_subject(entry.spec).plan(Workspace(runtime, guarded=False), case.problem, case.config)
    return partial(time_calls, launches, runtime.queue, buffers)


def time_on_kept_operands(
    runtime: Runtime, entries: Sequence[Entry], seed: int, seconds: float, turns: int, too_slow: float = math.inf
) -> list[Result]:
    """Gives each case `turns` turns of about `seconds`. One whose multiply is `too_slow` gets no more calls."""
    try:
        callers = [_caller(runtime, entry, seed) for entry in entries]
        times = _take_turns(callers, seconds, turns, too_slow)
    except CheckFailed as failure:
        return [failed(entry.case, failure) for entry in entries]
    except cl.Error as error:
        return [failed(entry.case, CheckFailed(Check.LAUNCH, str(error))) for entry in entries]
    return [_timed(entry, each) for entry, each in zip(entries, times, strict=True)]


def _take_turns(
    callers: Sequence[Callable[[int], list[CallTime]]], seconds: float, turns: int, too_slow: float
) -> list[list[CallTime]]:
    def multiply(calls: list[CallTime]) -> float:
        return statistics.median(call.stages.get("multiply", call.seconds) for call in calls)

    pilots = [run(1) for run in callers]
    times: list[list[CallTime]] = [[] for _ in callers]
    for _ in range(turns):
        for run, pilot, kept in zip(callers, pilots, times, strict=True):
            slow = multiply(kept) > too_slow if kept else multiply(pilot) > max(too_slow, _SHORT_CALL)
            if not slow:
                busy = max(sum((kept or pilot)[-1].stages.values()), 1e-9)
                kept += run(max(1, min(_MAX_CALLS, round(seconds / busy))))
    return [kept or pilot for kept, pilot in zip(times, pilots, strict=True)]


def _timed(entry: Entry, times: list[CallTime]) -> Result:
    samples = as_samples(times)
    if min(samples.median, sum(samples.stages.values())) <= 0:
        return failed(entry.case, CheckFailed(Check.TIMING, "the device reported no time for the work"))
    return Result(entry.case.id, Status.PASSED, times=[samples])
