"""Trends over many runs, and the `gemmref report` command."""

import math
import runpy
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmref.cli.main import main
from gemmref.core.record import Change, Finding, Verdict, save_run
from gemmref.core.result import Samples
from gemmref.report.history import read_nights
from gemmref.report.steps import lasting_steps, recent_step
from gemmref.report.trends import LEAST_TIME_RATIO, find_trends

night = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/synthetic_nights.py"))["night"]
LEAST = math.log(LEAST_TIME_RATIO)
NOISES = {
    "1%": lambda rng, n: rng.normal(0, 0.01, n),
    "10%": lambda rng, n: rng.normal(0, 0.1, n),
    "skewed": lambda rng, n: rng.exponential(0.05, n),
    "spikes": lambda rng, n: rng.normal(0, 0.01, n) + 0.3 * (rng.random(n) < 0.05),
    "two modes": lambda rng, n: rng.normal(0, 0.01, n) + 0.1 * (rng.random(n) < 0.3),
}


def store(folder, runs):
    paths = [folder / f"run-{index}" / "run.json" for index in range(len(runs))]
    for run, path in zip(runs, paths, strict=True):
        save_run(run, path)
    return paths


def steady(count):
    return [night(index, 1000, 196, 1) for index in range(count)]


def report(*arguments):
    return main(["report", *map(str, arguments)])


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("runs", [30, 365])
@pytest.mark.parametrize("noise", NOISES)
def test_noise_is_seldom_a_change(noise, runs):
    rng = np.random.default_rng(0)
    assert sum(bool(lasting_steps(NOISES[noise](rng, runs), LEAST)) for _ in range(300)) <= 3


@pytest.mark.parametrize("runs", [30, 365])
def test_a_step_of_five_deviations_is_placed_in_its_run(runs):
    rng, step = np.random.default_rng(0), 0.05 * (np.arange(runs) >= runs // 2)
    assert sum(lasting_steps(NOISES["1%"](rng, runs) + step, LEAST) == [runs // 2] for _ in range(300)) >= 285


@settings(derandomize=True, deadline=None)
@given(st.integers(3, 150), st.integers(3, 60), st.integers(3, 150), st.floats(0.05, 2), st.sampled_from([-1, 1]))
def test_a_stretch_at_another_level_is_found_at_both_ends(before, length, after, size, sign):
    logs = np.repeat([0, sign * size, 0], [before + 20, length, after]) - 9
    logs += np.random.default_rng(before).normal(0, 0.002, len(logs))
    assert lasting_steps(logs, LEAST) == [before + 20, before + 20 + length]


def test_a_step_below_the_least_ratio_is_none():
    assert lasting_steps(np.repeat([0, 0.02], 50), LEAST) == []


@pytest.mark.parametrize(("slow", "lasting", "recent"), [(0, [], None), (1, [], 20), (2, [], 20), (3, [20], None)])
def test_a_new_step_is_unconfirmed_until_its_third_run(slow, lasting, recent):
    logs = np.repeat([0, 0.2], [20, slow]) + np.random.default_rng(0).normal(0, 0.01, 20 + slow)
    assert lasting_steps(logs, LEAST) == lasting
    assert recent_step(logs, lasting, LEAST) == recent


@pytest.mark.parametrize(
    ("runs", "lasting", "recent"),
    [
        ("..S.SSS", [4], None),
        ("SS.S...", [4], None),
        ("..SSSSS", [2], None),
        ("..S.SSS...", [4, 7], None),
        ("..S.SS", [], 4),
        ("..S.S..", [], None),
        ("S......", [], None),
        ("." * 30 + "S.SSS", [32], None),
        ("." * 30 + "S.SS", [], 32),
    ],
)
def test_a_gross_change_that_flickers_begins_where_it_holds(runs, lasting, recent):
    logs = np.log([14 if run == "S" else 1 for run in runs]) + np.random.default_rng(0).normal(0, 0.01, len(runs))
    assert lasting_steps(logs, LEAST) == lasting
    assert recent_step(logs, lasting, LEAST) == recent


@pytest.mark.parametrize(
    ("drivers", "cause"),
    [("1121222", "driver: 1 → 2"), ("1122222", "driver: 1 → 2, when it first showed on 2026-01-03 02:00")],
)
def test_a_flickering_slowdown_shows_with_its_driver_and_the_gates_reason(tmp_path, capsys, drivers, cause):
    runs = steady(7)
    for run, factor, driver in zip(runs, (1, 1, 14, 1, 14, 14, 14), drivers, strict=True):
        (device,) = run.devices
        device.info = msgspec.structs.replace(device.info, driver=driver)
        device.benchmarks = [device.benchmarks[0].but(times=[Samples([factor * 1e-3], {})])]
    runs[2].verdict = Verdict.FAILED
    runs[2].devices[0].findings = [
        Finding("old/case", Change.SLOWER, "twice as slow", excuse="known"),
        Finding("native/case", Change.SLOWER, "14 times as slow"),
    ]
    (step,) = find_trends(read_nights(store(tmp_path, runs)))[0].steps
    assert (step.night, step.kind, step.before, step.after, step.causes) == (4, "slower", 1e-3, 14e-3, [cause])
    assert report(tmp_path) == 0
    assert "1 trend changed over 7 runs, 1 not passed" in capsys.readouterr().out
    page = Path("trends.html").read_text(encoding="utf-8")
    assert ">1 trend changed</span> over 7 runs" in page
    assert cause in page
    assert "native/case: 14 times as slow" in page
    assert "old/case" not in page


def test_planted_changes_are_traced_to_their_run_and_cause(tmp_path):
    paths = store(tmp_path, [night(index, 36, 196, 1) for index in range(36)])
    trends = find_trends(read_nights(reversed(paths)))
    found = {(step.night, step.kind, *step.causes) for trend in trends for step in trend.steps if step.lasting}
    assert found == {
        (12, "slower", "driver: 1.9 → 2.0"),
        (18, "faster", "source of reshaped: e4d909c2 → 9e107d9d"),
        (27, "less accurate", "source of native: 7d793037 → 5d41402a"),
    }
    assert trends[0].key.name == "native f32 error, quick tier"
    assert not trends[-1].steps

    assert report(tmp_path) == 0
    page = Path("trends.html").read_text(encoding="utf-8")
    assert '<b>build-1020</b> <span class="n">2026-01-21 02:00</span> <span class="tag failed">' in page
    assert '<b>build-1030</b> <span class="n">2026-01-31 02:00</span> <span class="tag partial">' in page


def test_errors_over_other_cases_are_not_compared(tmp_path):
    runs = steady(9)
    runs[7].devices[0].unfinished = ["native/4.4.4/f32/9x9x9/random"]
    runs[8].tier = "full"
    nights = {trend.key.name: trend.nights for trend in find_trends(read_nights(store(tmp_path, runs)))}
    assert nights["native f32 error, quick tier"] == list(range(7))
    assert nights["native f16 error, quick tier"] == list(range(8))
    assert nights["native f32 error, full tier"] == [8]


def test_each_device_has_its_own_trends(tmp_path):
    runs = steady(6)
    for run in runs[3:]:
        run.devices[0].info = msgspec.structs.replace(run.devices[0].info, name="Another")
    trends = find_trends(read_nights(store(tmp_path, runs)))
    assert {(trend.key.device, *trend.nights) for trend in trends} == {
        ("Example | Synthetic GPU", 0, 1, 2),
        ("Example | Another", 3, 4, 5),
    }


def test_a_case_that_stopped_running_is_marked_and_markup_stays_text(tmp_path):
    runs = steady(7)
    runs[5].label = "<img onerror=x>"
    runs[6].devices[0].benchmarks.pop(0)
    assert report(*store(tmp_path, runs)) == 0
    page = Path("trends.html").read_text(encoding="utf-8")
    assert "<img" not in page
    assert "No result since <b>&lt;img onerror=x&gt;</b>" in page


def test_too_few_runs_do_not_read_as_no_change(tmp_path, capsys):
    assert report(*store(tmp_path, steady(2))) == 0
    assert "too short to judge" in capsys.readouterr().out
    assert "Too few results to judge" in Path("trends.html").read_text(encoding="utf-8")


def test_one_run_by_any_name_gives_its_page(tmp_path):
    (path,) = store(tmp_path, steady(1))
    assert report(path, path.parent, tmp_path) == 0
    assert "Error against limit" in Path("report.html").read_text(encoding="utf-8")


def test_copies_and_empty_folders_are_named_and_left_out(tmp_path, capsys):
    shutil.copytree(store(tmp_path, steady(3))[-1].parent, tmp_path / "saved")
    (tmp_path / "killed").mkdir()
    assert report(tmp_path) == 0
    output = capsys.readouterr()
    assert "3 runs" in output.out
    assert "killed, which has no run.json" in output.err
    assert "is a copy of another run" in output.err


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "is cut short"),
        (lambda text: text.replace('"format":2', '"format":99'), "upgrade gemmref"),
        (lambda text: text.replace('"verdict"', '"outcome"'), "is not a gemmref run record"),
    ],
)
def test_a_bad_record_is_a_message(tmp_path, capsys, count, damage, message):
    path = store(tmp_path, steady(count))[0]
    path.write_text(damage(path.read_text()))
    assert report(tmp_path) == 2
    error = capsys.readouterr().err
    assert str(path) in error
    assert message in error
    assert not list(tmp_path.glob("*.html"))


def test_no_record_is_a_message(tmp_path, capsys):
    assert report(tmp_path) == 2
    assert "there is no run.json" in capsys.readouterr().err
    assert report("absent") == 2
    assert "cannot read" in capsys.readouterr().err


def test_a_record_is_never_overwritten(tmp_path):
    given, other = store(tmp_path, steady(2))
    renamed = given.rename(tmp_path / "baseline")
    before = renamed.read_bytes(), other.read_bytes()
    assert [report(renamed, "-o", output) for output in ("baseline", other, tmp_path)] == [2, 2, 2]
    assert (renamed.read_bytes(), other.read_bytes()) == before
