"""The gate on compile times."""

import tempfile
from pathlib import Path

import pytest
from suite import SLOW_TO_COMPILE, write_kernel
from test_gate import case, changes, gated, record

from gemmref.core.case import Case, Job, Mode
from gemmref.core.problem import Problem, Shape
from gemmref.core.record import Change, Verdict, save_run
from gemmref.gate.compile_time import TRIES
from gemmref.gate.gate import DeviceGate
from gemmref.gate.policy import Policy, Threshold
from gemmref.runner.compile_time import CompileTimer
from gemmref.runner.discovery import find_device
from gemmref.runner.settings import RunSettings

pytestmark = pytest.mark.whole_runs


def compiled(seed, seconds, slow=None):
    run = record(seed, slow, cases=2)
    run.devices[0].benchmarks[0] = run.devices[0].benchmarks[0].but(compile_seconds=seconds)
    return run


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([1.0], [1.4], Verdict.PASSED),
        ([1.0], [3.0, 3.0, 1.1], Verdict.PASSED),
        ([0.02], [0.1] * TRIES, Verdict.PASSED),
        ([1.0], [1.6] * TRIES, Verdict.FAILED),
        ([1.0], [1.6], Verdict.INCONCLUSIVE),
        ([1.0], [], Verdict.INCONCLUSIVE),
    ],
)
def test_a_compile_is_slower_if_every_try_is(before, after, verdict):
    assert gated(compiled(0, before), compiled(1, after)).verdict is verdict


@pytest.mark.parametrize(
    ("chosen", "seconds", "verdict"),
    [("", 1.0, Verdict.PASSED), ("", 9.0, Verdict.FAILED), ("another kernel", 1.0, Verdict.INCONCLUSIVE)],
)
def test_another_case_stands_in_only_for_the_same_program(chosen, seconds, verdict):
    run = compiled(1, [])
    run.devices[0].benchmarks[1] = run.devices[0].benchmarks[1].but(compile_seconds=[seconds] * TRIES, chosen=chosen)
    assert gated(compiled(0, [1.0]), run).verdict is verdict


def test_a_baseline_without_compile_times_is_told_of():
    (note,) = gated(compiled(0, []), compiled(1, [1.0])).notes
    assert "1 compile times were not compared" in note


def test_the_gate_file_has_a_threshold_of_its_own_for_compiles():
    rules = [Threshold(case="native/*", percent=200)]
    for policy, slower in ((Policy(threshold=rules), True), (Policy(compile_threshold=rules), False)):
        run = gated(compiled(0, [1.0]), compiled(1, [2.5] * TRIES), policy)
        assert (Change.SLOWER_COMPILE in changes(run)) is slower


@pytest.mark.parametrize(("pattern", "left"), [("*/compile", "1 slower\n"), (case(0), "2 same, 1 slower compile\n")])
def test_a_compile_and_its_cases_speed_are_accepted_apart(tmp_path, gemmref, pattern, left):
    base, later, new = (tmp_path / f"{name}.json" for name in ("base", "later", "new"))
    save_run(compiled(0, [1.0]), base)
    save_run(compiled(1, [2.5] * TRIES, {0: 1.5}), later)
    assert gemmref("accept", base, later, pattern, "-o", new)[0] == 0
    assert left in gemmref("compare", new, later)[1]


def test_a_planted_slow_compile_fails_the_gate_and_an_unchanged_one_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr("gemmref.gate.compile_time.TRIES", 2)
    device, policy = find_device("cpu"), Policy(compile_threshold=[Threshold(case="*", percent=100)])

    def run(slowed_by, *rules):
        """The kernels' own times are made up, and the same in both runs."""
        made, timed = record(0, device=device), {}
        for name, addition in (("kept", ""), ("slowed", slowed_by)):
            manifest = write_kernel(Path(tempfile.mkdtemp(dir=tmp_path)), name=name)
            manifest.with_suffix(".cl").write_text(addition + manifest.with_suffix(".cl").read_text())
            for size in (16, 8):
                job = Job(str(manifest), Case(name, (), Problem(Shape(size, size, size)), mode=Mode.TIMED))
                timed[job] = made.devices[0].benchmarks[0].but(case=job.case.id)
        made.devices[0].benchmarks = list(CompileTimer(device, RunSettings(), *rules).add_times(timed).values())
        return made

    baseline = run("")
    assert [len(result.compile_seconds) for result in baseline.devices[0].benchmarks] == [0, 1, 0, 1]
    gate = DeviceGate(baseline.devices, device.model, policy)
    later = gated(baseline, run(SLOW_TO_COMPILE, gate.compiled, gate.needs_another_compile), policy)
    (found,) = (finding for finding in later.devices[0].findings if finding.change is not Change.SAME)
    assert (later.verdict, found.change, found.case[:7]) == (Verdict.FAILED, Change.SLOWER_COMPILE, "slowed/")
