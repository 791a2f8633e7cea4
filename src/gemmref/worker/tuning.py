"""The tuner's quick builds and timings, which judge no result."""

import math
import statistics
from collections.abc import Sequence
from functools import partial

from gemmref.core.case import Inputs, Job
from gemmref.core.problem import OPERANDS, Problem
from gemmref.core.result import Result, Status
from gemmref.device.backend import Backend, CallTime, Launch
from gemmref.device.guards import Guards
from gemmref.device.timing import Timer, Turns, as_samples, best_timer, take_turns
from gemmref.oracle.inputs import make_inputs
from gemmref.subjects.catalog import load_subject
from gemmref.worker.jobs import attempt
from gemmref.worker.trial import Operands

_MEMORY_SHARE = 1 / 8  # each operand also has two copies on the host

_kept: dict[tuple[Problem, bool], Operands] = {}  # the least recently used first


def _plan(backend: Backend, job: Job) -> Sequence[Launch]:
    return load_subject(job.spec).plan(backend.workspace(None), job.case.problem, job.case.config)


def build(backend: Backend, jobs: Sequence[Job]) -> Result | None:
    """Puts the cases' programs into the driver's cache, and launches nothing. Returns the first that does not build."""

    def plan_only(job: Job) -> None:
        _plan(backend, job)

    results = (attempt(backend, job, partial(plan_only, job)) for job in jobs)
    return next((result for result in results if result.status is not Status.PASSED), None)


def _operands(backend: Backend, job: Job, seed: int) -> Operands:
    subject, problem, device = load_subject(job.spec), job.case.problem, backend.device
    key = (problem, subject.in_place)
    operands = _kept.pop(key, None)
    if not operands:
        room = _MEMORY_SHARE * min(device.global_memory, device.host_memory)
        while _kept and sum(each.nbytes(name) for each, _ in (*_kept, key) for name in OPERANDS) > room:
            del _kept[next(iter(_kept))]
        operands, arithmetic = Operands(Guards(backend), *key), subject.arithmetic(device, problem, job.case.config)
        operands.write_inputs(make_inputs(problem, Inputs.RANDOM, arithmetic, seed))
        operands.reset_result()
    _kept[key] = operands
    return operands


def _timer(backend: Backend, job: Job, seed: int) -> Timer:
    launches, buffers = _plan(backend, job), _operands(backend, job, seed).buffers
    return best_timer(backend, launches, buffers)


def time_on_kept_operands(
    backend: Backend, jobs: Sequence[Job], seed: int, turns: Turns, too_slow: float = math.inf
) -> list[Result]:
    """A case whose multiply is `too_slow` gets no more calls. Raises CaseStopped if any fails."""

    def is_hopeless(times: list[CallTime]) -> bool:
        return statistics.median(call.stages.get("multiply", call.seconds) for call in times) > too_slow

    with backend.blaming():
        measured = take_turns([_timer(backend, job, seed) for job in jobs], turns, is_hopeless)
    return [
        Result(job.case.id, Status.PASSED, times=[as_samples(times, backend.clock, job.case.problem.shape.flops)])
        for job, times in zip(jobs, measured, strict=True)
    ]
