"""Timing in fresh processes, which on a host with many cores first share out the checks."""

import os

import pytest
from suite import write_kernel

from gemmref.core.case import Case, Inputs, Job, Mode
from gemmref.core.problem import Problem, Shape
from gemmref.core.result import Status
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
