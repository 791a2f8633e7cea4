"""A run in a few lines of text."""

from collections import Counter
from collections.abc import Iterator

from gemmref.core.record import Change, DeviceRun, Run
from gemmref.core.result import Status

_FINDINGS, _FAILURES = 40, 10  # that are listed


def _device_lines(device: DeviceRun, run: Run) -> Iterator[str]:
    checked = [result for result in device.validations if result.ran]
    failed = [result for result in device.results if result.status is Status.FAILED]
    configs = {(result.key.subject, result.key.config) for result in checked}
    timed = sum(result.has_times for result in device.benchmarks)
    totals = f"{len(checked)} cases checked over {len(configs)} configs, {timed} timed, {len(failed)} failed"
    yield f"{device.name}: {totals}"
    if device.probes:
        yield f"  measured: {device.probes}"
    for (status, reason), count in Counter((r.status, r.headline) for r in device.results if not r.ran).most_common():
        yield f"  {count} {status}: {reason}"
    unexcused = [result for result in failed if result.case not in run.known_failures]
    yield from (f"  {result.check} check failed: {result.case}" for result in unexcused[:_FAILURES])
    if len(unexcused) > _FAILURES:
        yield f"  and {len(unexcused) - _FAILURES} more failed"
    if counts := Counter(finding.change for finding in device.findings):
        yield "  gate: " + ", ".join(f"{counts[change]} {change}" for change in Change if counts[change])
    notable = [finding for finding in device.findings if finding.change not in (Change.SAME, Change.NEW)]
    for finding in sorted(notable, key=lambda finding: not finding.change.fails)[:_FINDINGS]:
        known = f" [known: {finding.excuse}]" * bool(finding.excuse)
        yield f"  {finding.case}{known}\n{finding.text}".replace("\n", "\n    ")
    if len(notable) > _FINDINGS:
        yield f"  and {len(notable) - _FINDINGS} more"


def summary_lines(run: Run) -> Iterator[str]:
    for device in run.devices:
        yield from _device_lines(device, run)
    yield from (f"note: {note}" for note in run.notes)
    yield from (f"problem: {problem}" for problem in run.problems)
