"""Timing in fresh processes, which on a host with many cores first share out the checks."""

import os

import pytest
from suite import write_kernel

from gemmref.core.case import Case, Inputs, Job, Mode
from gemmref.core.problem import Problem, Shape
from gemmref.core.result import Status
from gemmref.runner import stopwatch
from gemmref.runner.discovery import find_device
from gemmref.runner.runner import Runner
from gemmref.runner.settings import RunSettings
from gemmref.runner.stopwatch import PROCESSES, measure


@pytest.mark.parametrize("cores", [1, 8])
def test_every_case_is_judged_and_only_right_ones_are_timed(tmp_path, monkeypatch, cores):
    kernel, device = str(write_kernel(tmp_path, finish="sum += m == 11")), find_device("cpu")
    cases = [Case("plain", (), Problem(Shape(m, 16, 32)), Inputs.RANDOM, Mode.TIMED) for m in range(8, 15)]
    monkeypatch.setattr(os, "cpu_count", lambda: cores)
    with Runner(device, RunSettings()) as runner:
        results = [result for (result,) in measure(runner, [[Job(kernel, case)] for case in cases])]
        wrong = results.pop(3)
        assert (wrong.case, wrong.status, wrong.times) == (cases.pop(3).id, Status.FAILED, [])
        for case, result in zip(cases, results, strict=True):
            assert (result.case, result.status, len(result.times)) == (case.id, Status.PASSED, PROCESSES)
            assert result.errors == runner.validate(Job(kernel, case.but(mode=Mode.ONCE))).errors


SLOW_AT_FIRST = """
import itertools, time
from gemmref.subjects.function import FunctionSubject

calls = itertools.count()

def gemm(a, b, c, alpha, beta):
    if next(calls) < 16:  # two timings
        time.sleep(0.01)
        return a @ b
    return a @ b + ERROR

SUBJECT = FunctionSubject("mine", gemm)
"""


@pytest.mark.parametrize("error", [0, 1])
def test_late_processes_keep_trying_and_give_their_fastest_timing_or_their_failure(tmp_path, monkeypatch, error):
    (file := tmp_path / "mine.py").write_text(SLOW_AT_FIRST.replace("ERROR", str(error)))
    job = Job(str(file), Case("mine", (), Problem(Shape(8, 16, 32)), Inputs.RANDOM, Mode.TIMED))
    for name, value in {"PROCESSES": 1, "MORE_PROCESSES": 1, "SHARED_PROCESSES": 2, "_LONGER_BY": 2}.items():
        monkeypatch.setattr(stopwatch, name, value)
    with Runner(find_device(None, "host"), RunSettings()) as runner:
        ((result,),) = measure(runner, [[job]], lambda so_far, _: len(so_far.times) == 3)
    was_slow = [min(samples.seconds) >= 0.01 for samples in result.times]
    assert (result.status, was_slow) == ((Status.FAILED, []) if error else (Status.PASSED, [True, True, False]))
