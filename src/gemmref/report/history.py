"""Reads many run records, and keeps of each only what a trend needs."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from gemmref.core.case import CaseKey, Mode
from gemmref.core.device import DeviceInfo
from gemmref.core.errors import UsageError
from gemmref.core.record import FORMAT, Change, Finding, Verdict, decode_versioned
from gemmref.core.result import Clock, Result, Status


# A year of runs holds millions of validations. These structs skip the fields that no trend uses.
class _Errors(msgspec.Struct, gc=False):
    rms: float


class _Validation(msgspec.Struct, gc=False):
    case: str
    status: Status
    errors: _Errors | None = None


class _Device(msgspec.Struct):
    info: DeviceInfo
    host: str
    environment: dict[str, str] = {}
    validations: list[_Validation] = []
    benchmarks: list[Result] = []
    unfinished: list[str] = []
    findings: list[Finding] = []


class _Run(msgspec.Struct):
    format: int
    started: datetime
    verdict: Verdict
    version: str
    tier: str
    seed: int
    label: str = ""
    selection: dict[str, str] = {}
    sources: dict[str, str] = {}
    problems: list[str] = []
    devices: list[_Device] = []


class Key(NamedTuple):
    """What one trend follows."""

    device: str  # its identity
    name: str  # a case id for a time; the subject, the type and the selection for an error
    subject: str
    is_time: bool


class Reading(NamedTuple):
    value: float  # seconds, or the pooled rms of z
    detail: str = ""  # what it was taken over: the config that the subject chose, or the number of pooled cases
    whole: bool = True  # False for a pool that lacks the cases that the run never reached


class Night(NamedTuple):
    """One run."""

    path: Path
    started: datetime
    label: str
    verdict: Verdict
    failed: int
    unfinished: int
    reasons: list[str]  # why it did not pass, besides failed cases
    sources: dict[str, str]
    setups: dict[str, dict[str, str]]  # for each device identity: the driver, and all else that may explain a change
    readings: dict[Key, Reading]

    @property
    def date(self) -> str:
        return f"{self.started:%Y-%m-%d %H:%M}"


def read_nights(paths: Iterable[Path]) -> list[Night]:
    """Oldest first."""
    keys: dict[Key, Key] = {}  # one copy of each for all the runs
    nights: dict[datetime, list[Night]] = defaultdict(list)
    for path in paths:
        night = _night(path, keys)
        # A copy of a run, such as a `latest` folder, would count as a second run that confirms it.
        if not any(other._replace(path=path) == night for other in nights[night.started]):
            nights[night.started].append(night)
    return [night for started in sorted(nights) for night in nights[started]]


def _night(path: Path, keys: dict[Key, Key]) -> Night:
    run = decode_versioned(path, _Run, "a gemmref run record", FORMAT)
    twins = defaultdict(list)
    for device in run.devices:
        twins[device.info.identity].append(device)
    # Another tier or selection pools other cases, so its errors make another trend.
    scope = ", ".join([f"{run.tier} tier", *(f"{name}: {value}" for name, value in sorted(run.selection.items()))])
    readings: dict[Key, Reading] = {}
    try:
        for identity, devices in twins.items():
            readings |= _times(identity, devices) | _errors(identity, devices, scope)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    statuses = [result.status for device in run.devices for result in device.validations]
    statuses += [result.status for device in run.devices for result in device.benchmarks]
    return Night(
        path,
        run.started.replace(tzinfo=run.started.tzinfo or UTC).astimezone(UTC),
        run.label,
        run.verdict,
        statuses.count(Status.FAILED),
        sum(len(device.unfinished) for device in run.devices),
        [*run.problems, *_gate_reasons(run)],
        run.sources,
        {identity: _setup(run, devices) for identity, devices in twins.items()},
        {keys.setdefault(key, key): reading for key, reading in readings.items()},
    )


def _gate_reasons(run: _Run) -> list[str]:
    findings = [finding for device in run.devices for finding in device.findings if not finding.excuse]
    failing = [finding for finding in findings if finding.change.fails]
    undecided = [finding for finding in findings if finding.change is Change.INCONCLUSIVE]
    return [f"{finding.case}: {finding.message}" for finding in (*failing, *undecided)]


def _setup(run: _Run, devices: list[_Device]) -> dict[str, str]:
    values = defaultdict(set)
    for device in devices:
        facts = {"driver": device.info.driver, "platform": device.info.platform, "host": device.host}
        for name, value in (facts | device.environment).items():
            values[name].add(value)
    setup = {name: ", ".join(sorted(each)) for name, each in values.items()}
    return setup | {"gemmref": run.version, "seed": str(run.seed)}


def _times(identity: str, devices: list[_Device]) -> dict[Key, Reading]:
    """Twin devices share a trend, which follows the slowest: an average would hide half of a fault."""
    readings: dict[Key, Reading] = {}
    for result in (result for device in devices for result in device.benchmarks):
        if result.status is Status.PASSED and result.has_times:
            seconds, by_host = result.seconds, result.times[0].clock is Clock.HOST
            key = Key(identity, result.case + ", by the host's clock" * by_host, result.key.subject, is_time=True)
            if key not in readings or seconds > readings[key].value:
                readings[key] = Reading(seconds, result.chosen)
    return readings


def _errors(identity: str, devices: list[_Device], scope: str) -> dict[Key, Reading]:
    """Each case counts once, whatever its size: lost input bits show best in the small ones."""
    squares = defaultdict(list)
    for device in devices:
        for result in device.validations:
            if result.errors:
                key = CaseKey.of(result.case)
                squares[key.subject, key.dtype].append(result.errors.rms**2)
    unfinished = (CaseKey.of(case) for device in devices for case in device.unfinished)
    cut_short = {(key.subject, key.dtype) for key in unfinished if key.mode is not Mode.TIMED}
    return {
        Key(identity, f"{subject} {dtype} error, {scope}", subject, is_time=False): Reading(
            math.sqrt(statistics.fmean(pool)), f"{len(pool):,}", (subject, dtype) not in cut_short
        )
        for (subject, dtype), pool in squares.items()
    }
