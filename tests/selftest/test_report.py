"""The page of one run."""

import re
from html.parser import HTMLParser

import pytest

from gemmref.core.device import DeviceInfo
from gemmref.core.record import FORMAT, Change, DeviceRun, Finding, Run, Verdict
from gemmref.core.result import Ceilings, Check, Errors, Result, Samples, Status
from gemmref.report.page import write_report
from gemmref.report.render import duration
from gemmref.report.roofline import roofline
from gemmref.report.speed import timings_of

CASE = "native/4.4.4/f32/8x8x8/random"
TIMED = "reshaped/4.4.4/f32/1000x1000x1000/random/timed"


class Page(HTMLParser):
    """The text of each section, as a browser would read it."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.words, self.section = set(), set(), {}, "head"
        self.html = path.read_text(encoding="utf-8")
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()
        if tag in ("header", "section", "footer"):
            self.section = dict(attributes).get("id", tag)

    def handle_data(self, data):
        self.words.setdefault(self.section, []).extend(data.split())

    def __getitem__(self, section):
        return " ".join(self.words[section])


def device(name="Mali-G76", **fields):
    return DeviceRun(name, DeviceInfo(name, "ARM", platform="ARM Platform", driver="r32"), "rack-1", **fields)


def timed(case=TIMED, seconds=(0.0099, 0.01, 0.0101), stages=None):
    return Result(case, Status.PASSED, times=[Samples([each] * 3, stages or {}) for each in seconds])


@pytest.fixture
def draw(tmp_path):
    def draw(*devices, verdict=Verdict.PASSED, **fields):
        facts = {"started": "2026-03-01T02:00:00+00:00", "seconds": 9, "version": "1", "tier": "quick", "seed": 0}
        run = Run(format=FORMAT, verdict=verdict, devices=list(devices), **facts, **fields)
        write_report(run, tmp_path / "report.html")
        return Page(tmp_path / "report.html")

    return draw


def test_the_verdict_comes_first_and_the_page_needs_nothing_else(draw):
    page = draw(
        device(validations=[Result(CASE, Status.PASSED)], benchmarks=[timed()], ceilings=Ceilings(400, 20)),
        verdict=Verdict.FAILED,
        label="build-7",
        baseline="base.json",
        problems=["no case in common"],
        notes=["the driver differs"],
    )
    assert list(page.words)[1:-1] == ["header", "failures", "gate", "accuracy", "speed", "roofline", "skipped"]
    for text in ("Failed build-7", "Mali-G76", "driver r32", "2 passed", "no case in common", "the driver differs"):
        assert text in page["header"]
    assert not page.attributes & {"src", "href"}
    assert "url(" not in page.html


def test_regressions_show_before_after_ratio_and_interval_worst_first(draw):
    findings = [
        Finding("mild", Change.SLOWER, "", 1e-3, 1.05e-3, (1.04, float("inf"))),
        Finding(TIMED, Change.SLOWER, "", 100e-6, 125e-6, (1.2, 1.3)),
        Finding("native/4.4.4/f32", Change.LESS_ACCURATE, "", 0.2, 0.5),
        Finding("excused", Change.SLOWER, "", 1, 9, excuse="driver bug 12"),
        Finding("gone", Change.MISSING, "no longer runs"),
    ]
    page = draw(device(findings=findings), verdict=Verdict.FAILED, baseline="base.json")
    assert f"{TIMED} 100 µs 125 µs 1.250 1.200 to 1.300 slower mild" in page["gate"]
    assert "0.200 0.500 2.500" in page["gate"]
    assert "driver bug 12" in page["gate"]
    assert "4 regressed" in page["header"]


def test_speed_shows_the_fastest_config_with_reshapes_apart(draw):
    slower = timed(TIMED.replace("4.4.4", "2.2.2"), seconds=[0.02])
    page = draw(device(benchmarks=[slower, timed(stages={"reshape_rhs": 0.002, "multiply": 0.008})]))
    assert "1000x1000x1000 200 ±1.0% Times by stage" in page["speed"]
    assert "250 without 2.00 ms of reshapes" in page.html
    assert f"{TIMED} 10.0 ms ±1.0% 3 2.00 ms 8.00 ms" in page["speed"]


def test_only_a_passed_multiplication_gets_a_rate(draw):
    failed = timed().but(status=Status.FAILED, check=Check.TIMING)
    others = [timed(stages={"reshape_lhs": 0.01}), timed(seconds=[0]), timed(TIMED.replace("1000x", "0x"))]
    page = draw(device(benchmarks=[failed, *others], ceilings=Ceilings(400, 20)))
    assert "GFLOP/s" not in page["speed"] + page["roofline"]


@pytest.mark.parametrize(("ceilings", "share"), [(Ceilings(400, 1000), 0.5), (Ceilings(1e6, 12), 0.1)])
def test_the_roof_is_the_lower_of_arithmetic_and_memory(ceilings, share):
    chart = roofline(timings_of([timed()]), ceilings)
    (point,) = chart.points["reshaped"]
    assert point.of_roof == pytest.approx(share)
    assert chart.x.start < point.x < chart.x.end
    assert chart.y.end < point.y < chart.y.start


def test_errors_show_the_case_nearest_its_limit(draw):
    results = [Result(CASE, Status.PASSED, errors=Errors(1, 0.2, 0, 64, share)) for share in (0.3, 0.71, 0.5)]
    wrong = Result("native/4.4.4/qs8/8x8x8/random", Status.FAILED, Check.EXACT)
    assert "f32 qs8 native 71% 3 passed 1 of 1 failed" in draw(device(validations=[*results, wrong]))["accuracy"]


def test_skipped_cases_are_counted_by_the_first_line_of_their_reason(draw):
    results = [Result(CASE, Status.UNSUPPORTED, message=f"no images\ndetail {index}") for index in range(7)]
    page = draw(device(validations=[*results, Result(CASE, Status.UNCHECKED, message="no Oclgrind")]))
    assert "7 unsupported no images" in page["skipped"]
    assert "1 unchecked no Oclgrind" in page["skipped"]
    assert "No case ran" in page["failures"]


def test_thousands_of_failures_stay_small_and_do_not_hide_a_rare_one(draw):
    many = [Result(f"{CASE}/beta:{n}", Status.FAILED, Check.EXACT, "wrong\n" + "x" * 9000) for n in range(5000)]
    page = draw(device(validations=[*many, Result(CASE, Status.FAILED, Check.HANG, "no answer")]))
    assert "no answer" in page["failures"]
    assert "4,801 more failures" in page["failures"]
    assert len(page.html) < 500_000


def test_known_failures_are_counted_apart(draw):
    page = draw(device(validations=[Result(CASE, Status.FAILED, Check.EXACT)]), known_failures={CASE: "bug 12"})
    assert "0 failed 1 known to fail" in page["header"]
    assert "bug 12" in page["failures"]


def test_a_partial_run_on_two_devices_says_what_each_lacks(draw):
    page = draw(device(benchmarks=[timed()]), device("Other", unfinished=[TIMED]), verdict=Verdict.PARTIAL)
    assert "This is not a pass" in page["header"]
    assert f"Other No case ran. 1 selected case without a result {TIMED}" in page["failures"]
    assert "Other Nothing was timed" in page["speed"]
    assert "not measured" in page["roofline"]
    assert "No device ran" in draw(verdict=Verdict.FAILED)["header"]


def test_markup_stays_text(draw):
    text = '"><img onerror=x>_{{7*7}}'
    case = f"{text}/default/f32/8x8x8/random"
    results = [
        Result(case, Status.FAILED, Check.BUILD, f"{text}\n{text}", Errors(1, 1, 1, 1, 2), chosen=text),
        Result(case, Status.UNSUPPORTED, message=text),
    ]
    marked = device(
        text,
        environment={text: text},
        ceilings=Ceilings(400, 20),
        validations=results,
        benchmarks=[timed(f"{case}/timed")],
        unfinished=[case],
        findings=[Finding(case, Change.SLOWER, text, excuse=text)],
    )
    page = draw(marked, marked, label=text, notes=[text], problems=[text], selection={text: text}, sources={text: text})
    assert "img" not in page.tags
    assert "onerror" not in page.attributes
    assert all(text in page[section] for section in page.words)
    assert not re.search("&amp;(lt|gt);", page.html)


@pytest.mark.parametrize(("seconds", "text"), [(0, "0 µs"), (9.9996e-4, "1.00 ms"), (0.25, "250 ms"), (600, "10 min")])
def test_durations(seconds, text):
    assert duration(seconds) == text
