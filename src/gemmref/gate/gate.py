"""Holds a run against a baseline. The suite and `gemmref compare` both use it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from gemmref.core.device import DeviceInfo
from gemmref.core.errors import UsageError
from gemmref.core.record import Change, DeviceRun, Finding, Run, Verdict, load_run
from gemmref.core.result import Result, Status
from gemmref.gate.accuracy import compare_accuracy, program_of
from gemmref.gate.policy import Policy
from gemmref.gate.speed import calm_crossing, compare_speed, default_tolerance, typical_variance

GATE_PROBLEM = "gate: "  # starts each problem that stems from the baseline


def load_baseline(path: Path) -> Run:
    run = load_run(path)
    if run.verdict in (Verdict.FAILED, Verdict.PARTIAL):
        raise UsageError(
            f"{path} is a {run.verdict} run, so it cannot be a baseline; record one with a run that passes"
        )
    return run


def find_counterpart(baseline: Run, name: str, device: DeviceInfo, renamed: str | None) -> DeviceRun:
    """The baseline's record of the same device. `renamed` is a fragment of the name that it had there."""
    matches = [old for old in baseline.devices if old.info.identity == device.identity]
    if not matches and renamed:
        matches = [old for old in baseline.devices if renamed.lower() in old.info.identity.lower()]
    if not matches:
        names = "; ".join(old.info.identity for old in baseline.devices)
        raise UsageError(
            f"the baseline is from another device ({names}), not from {device.identity}. "
            "If this is the same device under a new name, give its old name with the renamed option"
        )
    return max(matches, key=lambda old: (old.info.platform == device.platform, old.name == name))


@dataclass
class DeviceGate:
    before: DeviceRun
    name: str
    policy: Policy

    @cached_property
    def timed(self) -> dict[str, Result]:
        return {result.case: result for result in self.before.benchmarks if result.times}

    @cached_property
    def _prior(self) -> float:
        return typical_variance(self.timed.values(), default_tolerance(self.before.info))

    @property
    def calm(self) -> float:
        return calm_crossing(self.timed.values())

    def speed(self, after: Result) -> Finding:
        if after.case not in self.timed:
            return Finding(after.case, Change.NEW, "new: the baseline has no time for it", after=after.seconds)
        tolerance = self.policy.tolerance_for(self.name, self.before.info, after.case)
        return compare_speed(self.timed[after.case], after, tolerance, len(self.timed), self._prior)

    def is_settled(self, after: Result, measured_again: bool) -> bool:
        change = self.speed(after).change
        if change in (Change.SLOWER, Change.INCONCLUSIVE):
            return measured_again and change is Change.SLOWER
        return self.policy.is_steady(self.name, self.before.info, after)


@dataclass
class Gate:
    baseline: Run
    policy: Policy = field(default_factory=Policy)
    renamed: str | None = None

    def for_device(self, name: str, device: DeviceInfo) -> DeviceGate:
        return DeviceGate(find_counterpart(self.baseline, name, device, self.renamed), name, self.policy)

    def apply(self, run: Run) -> None:
        """Adds the findings, notes and problems to `run`."""
        same_selection = (run.tier, run.selection) == (self.baseline.tier, self.baseline.selection)
        if not same_selection:
            run.notes.append("the baseline selected other cases, so only those of this run are compared")
        changed = [name for name, digest in run.sources.items() if self.baseline.sources.get(name, digest) != digest]
        if changed:
            run.notes.append(f"the source changed: {', '.join(changed)}")
        gates = [self.for_device(device.name, device.info) for device in run.devices]
        for device, gate in zip(run.devices, gates, strict=True):
            run.notes += _differences(gate.before, device)
            run.problems += _nothing_compared(gate, device, run.named_subjects)
            findings = [*_findings(gate, device), *_missing(gate.before, device, same_selection)]
            device.findings = [self._excused(device.name, finding) for finding in findings]
        for old in self.baseline.devices:
            if not any(old is gate.before for gate in gates):
                lost = f"{GATE_PROBLEM}the baseline's device {old.name} did not run"
                (run.problems if same_selection else run.notes).append(lost)

    def _excused(self, device: str, finding: Finding) -> Finding:
        fails = finding.change.fails or finding.change is Change.INCONCLUSIVE
        return (
            msgspec.structs.replace(finding, excuse=self.policy.excuse_for(device, finding.case)) if fails else finding
        )


def _results(device: DeviceRun) -> dict[str, Result]:
    return {result.case: result for result in (*device.validations, *device.benchmarks)}


def _findings(gate: DeviceGate, device: DeviceRun) -> Iterator[Finding]:
    yield from (gate.speed(result) for result in device.benchmarks if result.times)
    old = {case: result.errors for case, result in _results(gate.before).items() if result.errors}
    new = _results(device).items()
    yield from compare_accuracy(
        (case, old[case], result.errors) for case, result in new if result.errors and case in old
    )


def _missing(before: DeviceRun, device: DeviceRun, same_selection: bool) -> Iterator[Finding]:
    """One finding for each timed case, and one for each program's other cases."""
    now, unfinished = _results(device), set(device.unfinished)
    groups: dict[str, list[str]] = defaultdict(list)
    for case, old in _results(before).items():
        new = now.get(case)
        lost = (
            new.status in (Status.UNSUPPORTED, Status.UNCHECKED) if new else same_selection and case not in unfinished
        )
        if old.status is Status.PASSED and lost:
            reason = new.message.partition("\n")[0] if new else "no longer selected"
            groups[case if old.times else program_of(case) + "/"].append(f"{case} ({reason})")
    for name, cases in groups.items():
        more = f", and {len(cases) - 1} more" if len(cases) > 1 else ""
        yield Finding(name, Change.MISSING, f"missing: the baseline ran {cases[0]}{more}")


def _nothing_compared(gate: DeviceGate, device: DeviceRun, named_subjects: list[str]) -> Iterator[str]:
    old = _results(gate.before)
    timed = [result.case for result in device.benchmarks if result.times]
    judged = [case for case, new in _results(device).items() if new.errors and case in old and old[case].errors]
    for start in [f"{name}/" for name in named_subjects] or [""]:
        whose = f"{GATE_PROBLEM}{device.name}{start and ', ' + start[:-1]}"
        own_timed = [case for case in timed if case.startswith(start)]
        if own_timed and not any(case in gate.timed for case in own_timed):
            yield f"{whose}: none of the timed cases has a time in the baseline"
        elif not own_timed and not any(case.startswith(start) for case in judged):
            yield f"{whose}: no case with a time or with error figures is in the baseline too"


def _differences(before: DeviceRun, after: DeviceRun) -> list[str]:
    traits = {
        "name": (before.info.identity, after.info.identity),
        "platform": (before.info.platform, after.info.platform),
        "driver": (before.info.driver, after.info.driver),
        "number of compute units": (before.info.compute_units, after.info.compute_units),
        "environment": (before.environment, after.environment),
    }
    return [f"{after.name}: the {trait} was {old} and is {new}" for trait, (old, new) in traits.items() if old != new]
