"""Times subjects and peers by the one method that suits them all: the host's clock over back-to-back calls."""

import statistics
import time
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import pyopencl as cl

from gemmref.core.case import Entry, Inputs
from gemmref.core.dtypes import Arithmetic
from gemmref.core.problem import Problem
from gemmref.core.result import CheckFailed
from gemmref.opencl.launch import enqueue_all
from gemmref.opencl.runtime import Runtime
from gemmref.oracle.inputs import make_inputs
from gemmref.oracle.verdict import judge
from gemmref.runner.peers import Contestant, open_peer
from gemmref.runner.trial import Trial
from gemmref.selection.catalog import load_subject

_TURNS = 7
_MAX_CALLS = 2000
_PAUSE = 0.01  # before a turn, for the last contestant's threads to fall asleep


class Standing(NamedTuple):
    seconds: float | None  # for a call; None if the result was wrong
    note: str = ""  # what it chose, or what was wrong


@cache
def _plain_queue(runtime: Runtime) -> cl.CommandQueue:
    """Profiling would add to every launch."""
    return cl.CommandQueue(runtime.context)


def _subject(runtime: Runtime, entry: Entry, seed: int, constant_rhs: bool) -> tuple[Contestant, Trial]:
    trial = Trial(runtime, load_subject(entry.spec), entry.case)
    trial.check(Inputs.RANDOM, seed)
    launches = [launch for launch in trial.launches if not (constant_rhs and launch.stage == "reshape_rhs")]
    queue, buffers = _plain_queue(runtime), trial.operands.buffers
    return Contestant(lambda: enqueue_all(launches, queue, buffers), queue.finish, trial.operands.read_result), trial


def _peer(name: str, problem: Problem, seed: int) -> Contestant:
    accumulator = problem.dtype.usual_accumulator
    arithmetic = Arithmetic(accumulator, truncates=name == "cublas" and accumulator != problem.dtype)
    tensors = make_inputs(problem, Inputs.RANDOM, arithmetic, seed)
    peer, (m, n, _, batch) = open_peer(name, tensors.a, tensors.b), problem.shape
    peer.call()
    peer.wait()
    if failure := judge(problem, Inputs.RANDOM, arithmetic, tensors, peer.result().reshape(batch, m, n)).failure:
        raise CheckFailed(failure.check, failure.message)
    return peer


def _seconds_per_call(contestant: Contestant, calls: int) -> float:
    time.sleep(_PAUSE)
    if calls > 1:  # a call that fills a turn by itself needs no warming
        contestant.call()
        contestant.wait()
    start = time.perf_counter()
    for _ in range(calls):
        contestant.call()
    contestant.wait()
    return (time.perf_counter() - start) / calls


def race(
    runtime: Runtime, problem: Problem, entrants: Sequence[Entry | str], seed: int, seconds: float, constant_rhs: bool
) -> list[Standing]:
    """A job. A string names a peer. Each entrant is checked, and then timed for about `seconds`, in turns."""
    standings: list[Standing] = []
    running: dict[int, Contestant] = {}
    trials = []  # they own the buffers
    for index, entrant in enumerate(entrants):
        try:
            if isinstance(entrant, str):
                running[index], note = _peer(entrant, problem, seed), ""
            else:
                running[index], trial = _subject(runtime, entrant, seed, constant_rhs)
                trials.append(trial)
                note = load_subject(entrant.spec).chosen(runtime.device, entrant.case.problem)
        except (CheckFailed, cl.Error) as failure:
            note = str(failure)
        standings.append(Standing(None, note))

    def calls_in_a_turn(contestant: Contestant) -> int:
        calls = 1
        for _ in range(3):  # the first calls are cold, and also count the wait
            once = _seconds_per_call(contestant, calls)
            if once > seconds:
                return 1
            calls = max(1, min(_MAX_CALLS, round(seconds / _TURNS / once)))
        return calls

    counts = {index: calls_in_a_turn(contestant) for index, contestant in running.items()}
    turns = [
        {index: _seconds_per_call(running[index], calls) for index, calls in counts.items()} for _ in range(_TURNS)
    ]
    for index in running:
        standings[index] = standings[index]._replace(seconds=statistics.median(turn[index] for turn in turns))
    return standings
