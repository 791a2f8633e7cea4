"""A run in a few lines of text."""

from collections import Counter
from collections.abc import Iterator

from gemmref.core.record import Change, DeviceRun, Run, Verdict
from gemmref.core.result import Status

EXIT_CODES = {Verdict.PASSED: 0, Verdict.FAILED: 1, Verdict.PARTIAL: 1, Verdict.INCONCLUSIVE: 3}
_LISTED = 40  # findings


def _device_lines(device: DeviceRun, gated: bool) -> Iterator[str]:
    checked = [result for result in device.validations if result.status in (Status.PASSED, Status.FAILED)]
    results = [*device.validations, *device.benchmarks]
    configs = {tuple(result.case.split("/")[:2]) for result in checked}
    yield (
        f"{device.name}: {len(checked)} cases checked over {len(configs)} configs, "
        f"{sum(bool(r.times) for r in results)} timed, {sum(r.status is Status.FAILED for r in results)} failed"
    )
    left_out = (result for result in results if result.status in (Status.UNSUPPORTED, Status.UNCHECKED))
    for (status, reason), count in Counter((r.status, r.message.partition("\n")[0]) for r in left_out).most_common():
        yield f"  {count} {status}: {reason}"
    if gated:
        counts = Counter(finding.change for finding in device.findings)
        yield "  gate: " + (
            ", ".join(f"{counts[change]} {change}" for change in Change if counts[change]) or "no change"
        )
    notable = [finding for finding in device.findings if finding.change not in (Change.SAME, Change.NEW)]
    for finding in sorted(notable, key=lambda finding: not finding.change.fails)[:_LISTED]:
        yield f"  {finding.case}\n    {finding.message}" + (f" [known: {finding.excuse}]" if finding.excuse else "")
    if len(notable) > _LISTED:
        yield f"  and {len(notable) - _LISTED} more"


def summary_lines(run: Run) -> Iterator[str]:
    for device in run.devices:
        yield from _device_lines(device, bool(run.baseline))
    yield from (f"note: {note}" for note in run.notes)
    yield from (f"problem: {problem}" for problem in run.problems)


def verdict_line(run: Run) -> str:
    return f"{run.verdict.upper()} on {'; '.join(str(device.info) for device in run.devices) or 'no device'}"
