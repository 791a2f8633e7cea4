"""Holds a run against a baseline. The suite and `gemmref compare` both use it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from gemmref.core.case import CaseKey
from gemmref.core.commands import case_command
from gemmref.core.device import DeviceInfo
from gemmref.core.record import Change, DeviceRun, Finding, Run
from gemmref.core.result import Errors, Result, Status
from gemmref.gate.accuracy import compare_accuracy
from gemmref.gate.baseline import Baseline
from gemmref.gate.compile_time import COMPILE, compare_compile
from gemmref.gate.means import Noise
from gemmref.gate.policy import Policy
from gemmref.gate.speed import compare_speed, typical_noise

GATE_PROBLEM = "gate: "  # starts each problem that stems from the baseline


@dataclass
class DeviceGate:
    history: Sequence[DeviceRun]  # the device in each of the baseline's runs, the newest first
    name: str
    policy: Policy

    def _by_case(self, figures: Callable[[Result], object]) -> dict[str, list[Result]]:
        """Those that have such figures. Figures that were accepted into several runs count once."""
        results: dict[str, list[Result]] = defaultdict(list)
        for result in filter(figures, (result for old in self.history for result in old.benchmarks)):
            if figures(result) not in map(figures, results[result.case]):
                results[result.case].append(result)
        return dict(results)

    @cached_property
    def timed(self) -> dict[str, list[Result]]:
        return self._by_case(lambda result: result.has_times and result.times)

    @cached_property
    def compiled(self) -> dict[str, list[Result]]:
        return self._by_case(lambda result: result.compile_seconds)

    @cached_property
    def errors(self) -> dict[str, Errors]:
        """The newest of each case."""
        return {result.case: result.errors for old in self.history[::-1] for result in old.results if result.errors}

    @cached_property
    def _noise(self) -> Noise:
        return typical_noise(self.timed.values())

    def speed(self, after: Result) -> Finding:
        if after.case not in self.timed:
            return Finding(after.case, Change.NEW, "new: the baseline has no time for it", after=after.seconds)
        tolerance = self.policy.tolerance_for(self.name, self.history[0].info, after.case)
        return compare_speed(self.timed[after.case], after, tolerance, self._noise)

    def is_settled(self, after: Result, measured_again: bool) -> bool:
        change = (finding := self.speed(after)).change
        if change is Change.INCONCLUSIVE and not finding.interval:  # the clocks differ, which no more times will mend
            return True
        if change in (Change.SLOWER, Change.INCONCLUSIVE):
            return measured_again and change is Change.SLOWER
        return self.policy.is_steady(self.name, self.history[0].info, after)

    def compiles_of(self, after: Result) -> list[Result]:
        """The same case in the baseline, or else those that stood for its program there."""
        olds = (old for runs in self.compiled.values() for old in runs)
        return self.compiled.get(after.case) or [old for old in olds if old.compiled_program == after.compiled_program]

    def compile_time(self, after: Result) -> Finding | None:
        if not (after.compile_seconds and (history := self.compiles_of(after))):
            return None
        return compare_compile(history, after, self.policy.compile_tolerance_for(self.name, after.case))

    def needs_another_compile(self, after: Result) -> bool:
        finding = self.compile_time(after)
        return finding is not None and finding.change is Change.INCONCLUSIVE


@dataclass
class Gate:
    baseline: Baseline
    policy: Policy = field(default_factory=Policy)
    renamed: str | None = None

    def for_device(self, name: str, device: DeviceInfo) -> DeviceGate:
        history = [old.device for old in self.baseline.counterparts(name, device, self.renamed)]
        return DeviceGate(history, name, self.policy)

    def left_out(self, gates: Sequence[DeviceGate]) -> list[str]:
        """The files and runs of the baseline that serve none of these devices."""
        foreign = [
            f"{path} is from another device ({'; '.join(old.name for old in run.devices)})"
            for path, run in self.baseline.runs.items()
            if not any(_is_used(old, gates) for old in run.devices)
        ]
        return self.baseline.notes(foreign)

    def apply(self, run: Run) -> None:
        """Adds the findings, notes and problems to `run`."""
        gates = [self.for_device(device.name, device.info) for device in run.devices]
        run.notes += self.left_out(gates)
        for device, gate in zip(run.devices, gates, strict=True):
            # Which cases and devices there must be is for the newest run to say, among those with this selection.
            counterparts = self.baseline.counterparts(device.name, device.info, self.renamed)
            _, model, before = max(counterparts, key=lambda old: old.run.selects_as(run))
            same_selection = model.selects_as(run)
            if not same_selection:
                run.notes.append("the baseline selected other cases, so only those of this run are compared")
            if changed := [name for name, digest in run.sources.items() if model.sources.get(name, digest) != digest]:
                run.notes.append(f"the source changed: {', '.join(changed)}")
            # The oracle aims cases at a kernel's source, so another source or another oracle brings other cases.
            replanned = list(run.sources) if run.version != model.version else changed
            run.notes += [*_differences(before, device), *_compiles_not_compared(gate, device)]
            run.problems += _nothing_compared(gate, device, run.named_subjects)
            findings = [*_findings(gate, device), *_missing(gate, before, device, same_selection, replanned)]
            device.findings = [self._annotated(run, device, finding) for finding in findings]
            for old in model.devices:
                if not _is_used(old, gates):
                    lost = f"{GATE_PROBLEM}the baseline's device {old.name} did not run"
                    (run.problems if same_selection else run.notes).append(lost)
        run.notes = list(dict.fromkeys(run.notes))

    def _annotated(self, run: Run, device: DeviceRun, finding: Finding) -> Finding:
        if not (finding.change.fails or finding.change is Change.INCONCLUSIVE):
            return finding
        command = ""
        if finding.change in (Change.SLOWER, Change.INCONCLUSIVE) and not finding.case.endswith(COMPILE):
            spec = run.outside_subjects.get(CaseKey.of(finding.case).subject, "")
            options = {"device": device.info.spec, "baseline": run.baseline, "renamed": self.renamed}
            command = case_command([finding.case], [spec], options)
        return msgspec.structs.replace(finding, excuse=self.policy.excuse_for(device, finding.case), command=command)


def _is_used(old: DeviceRun, gates: Sequence[DeviceGate]) -> bool:
    return any(old is each for gate in gates for each in gate.history)


def _results(device: DeviceRun) -> dict[str, Result]:
    return {result.case: result for result in device.results}


def _findings(gate: DeviceGate, device: DeviceRun) -> Iterator[Finding]:
    yield from (gate.speed(result) for result in device.benchmarks if result.has_times)
    yield from filter(None, map(gate.compile_time, device.benchmarks))
    measured = {result.compiled_program for result in device.benchmarks if result.compile_seconds}
    for result in device.benchmarks:
        if result.has_times and result.case in gate.compiled and result.compiled_program not in measured:
            message = "inconclusive: the baseline has its program's compile time, and this run has none"
            yield Finding(result.case + COMPILE, Change.INCONCLUSIVE, message)
    old, new = gate.errors, _results(device).items()
    yield from compare_accuracy(
        (case, old[case], result.errors) for case, result in new if result.errors and case in old
    )


def _compiles_not_compared(gate: DeviceGate, device: DeviceRun) -> Iterator[str]:
    if cases := [each.case for each in device.benchmarks if each.compile_seconds and not gate.compiles_of(each)]:
        yield f"{device.name}: {len(cases)} compile times were not compared: the baseline has none for {cases[0]}"


def _missing(
    gate: DeviceGate, before: DeviceRun, device: DeviceRun, same_selection: bool, replanned: list[str]
) -> Iterator[Finding]:
    """One finding for each timed case, and one for each program's other cases."""
    now, unfinished = _results(device), set(device.unfinished)
    programs = {result.key.program for result in device.validations if result.key.subject in replanned}
    groups: dict[str, list[str]] = defaultdict(list)
    newest = {result.case: result for old in gate.history[::-1] for result in old.results}
    required = _results(before) if same_selection else {}
    for case, old in (newest | required).items():
        if new := now.get(case):
            lost = not new.ran
        else:
            lost = case in required and case not in unfinished and (bool(old.times) or old.key.program not in programs)
        if old.status is Status.PASSED and lost:
            reason = new.headline if new else "no longer selected"
            groups[case if old.times else old.key.program + "/"].append(f"{case} ({reason})")
    for name, cases in groups.items():
        more = f", and {len(cases) - 1} more" if len(cases) > 1 else ""
        yield Finding(name, Change.MISSING, f"missing: the baseline ran {cases[0]}{more}")


def _nothing_compared(gate: DeviceGate, device: DeviceRun, named_subjects: list[str]) -> Iterator[str]:
    groups = {f", {name}": [each for each in device.results if each.key.subject == name] for name in named_subjects}
    for whose, results in ({name: group for name, group in groups.items() if group} or {"": device.results}).items():
        timed = [result.case for result in results if result.has_times]
        judged = any(result.errors and result.case in gate.errors for result in results)
        start = f"{GATE_PROBLEM}{device.name}{whose}"
        if timed and not any(case in gate.timed for case in timed):
            yield f"{start}: none of the timed cases has a time in the baseline"
        elif not timed and not judged:
            yield f"{start}: no case with a time or with error figures is in the baseline too"


def _differences(before: DeviceRun, after: DeviceRun) -> list[str]:
    traits = {
        "name": (before.info.identity, after.info.identity),
        "platform": (before.info.platform, after.info.platform),
        "driver": (before.info.driver, after.info.driver),
        "number of compute units": (before.info.compute_units, after.info.compute_units),
        "environment": (before.environment, after.environment),
    }
    return [f"{after.name}: the {trait} was {old} and is {new}" for trait, (old, new) in traits.items() if old != new]
