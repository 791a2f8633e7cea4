"""The verdict on a whole run. A run that checked nothing never passes."""

from collections import Counter

from gemmref.core.case import Mode
from gemmref.core.record import Change, DeviceRun, Run, Verdict
from gemmref.core.result import Status
from gemmref.gate.policy import Policy


def _idle(device: DeviceRun, named_subjects: list[str]) -> list[str]:
    """What was selected on the device, and yet had not one case run on it."""
    on_device = [result for result in device.validations if not result.case.endswith(f"/{Mode.SANITIZED}")]
    parts = {"validated": on_device or device.validations, "timed": device.benchmarks}
    for name in named_subjects:
        parts[f"run for {name}"] = [r for r in (*on_device, *device.benchmarks) if r.case.startswith(f"{name}/")]
    problems = []
    for what, results in parts.items():
        if results and not any(result.status in (Status.PASSED, Status.FAILED) for result in results):
            reason = Counter(result.message.partition("\n")[0] for result in results).most_common(1)[0][0]
            problems.append(f"{device.name}: nothing was {what}: {reason}")
    return problems


def conclude(run: Run, policy: Policy, finished: bool) -> None:
    """Sets the verdict, with the problems and notes behind it."""
    results = [(device.name, result) for device in run.devices for result in (*device.validations, *device.benchmarks)]
    failed = [(name, result.case) for name, result in results if result.status is Status.FAILED]
    findings = [(device.name, finding) for device in run.devices for finding in device.findings]
    run.known_failures = {case: excuse for name, case in failed if (excuse := policy.excuse_for(name, case))}
    failures = any(not policy.excuse_for(*pair) for pair in failed)
    run.notes += policy.stale_entries(
        [(name, result.case) for name, result in results if result.times],
        [*failed, *((name, finding.case) for name, finding in findings if finding.excuse)],
    )
    for device in run.devices:
        run.problems += _idle(device, run.named_subjects)
        if device.unfinished:
            run.problems.append(f"{device.name}: {len(device.unfinished)} selected cases have no result")
    if not (failures or run.problems or any(result.status is Status.PASSED for _, result in results)):
        run.problems.append("no case passed, so nothing was shown to be right")
    run.problems = list(dict.fromkeys(run.problems))
    changes = {finding.change for _, finding in findings if not finding.excuse}
    if not finished or any(device.unfinished for device in run.devices):
        run.verdict = Verdict.PARTIAL
    elif failures or run.problems or any(change.fails for change in changes):
        run.verdict = Verdict.FAILED
    else:
        run.verdict = Verdict.INCONCLUSIVE if Change.INCONCLUSIVE in changes else Verdict.PASSED
