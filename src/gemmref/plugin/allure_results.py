"""Writes allure-results/ from the reports that reach the controller, so that remote and crashed tests are in it too."""

import hashlib
import json
import uuid
from pathlib import Path

import allure_commons.model2 as model
import pytest
from allure_commons.logger import AllureFileLogger

from gemmref.core.case import CaseKey
from gemmref.core.files import write_atomically
from gemmref.core.record import Change, Run
from gemmref.core.result import Check, Result

_MEDIA_TYPES = {".svg": "image/svg+xml", ".txt": "text/plain"}
_CATEGORIES = {
    "Wrong results": (Check.EXACT, Check.SCALED_ERROR, Check.ERROR_BOUND, Check.NONFINITE, Check.LAYOUT),
    "Memory faults and races": (Check.MEMORY, Check.STRAY_READ, Check.SANITIZER, Check.REPEAT, Check.CHANGED_INPUTS),
    "Crashes and hangs": (Check.CRASH, Check.HANG),
    "Build and launch errors": (Check.BUILD, Check.LAUNCH, Check.TIMING),
    "Speed regressions": (Change.SLOWER,),
    "Accuracy regressions": (Change.LESS_ACCURATE,),
    "Cases no longer run": (Change.MISSING,),
    "Inconclusive timings": (Change.INCONCLUSIVE,),
}


class AllureResults:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._logger = AllureFileLogger(folder)

    def add(self, report: pytest.TestReport, device: str, case: str, result: Result | None) -> None:
        key = CaseKey.of(case) if case else None
        values = (key.subject, key.config, key.dtype, key.shape, key.inputs) if key else ()
        parts = dict(zip(("subject", "config", "type", "shape", "inputs"), values, strict=False))
        test = report.nodeid.partition("[")[0]
        suites = {"parentSuite": device, "suite": test.rpartition("::")[2], "subSuite": parts.get("subject")}
        entry = model.TestResult(
            uuid=str(uuid.uuid4()),
            name=case or report.nodeid,
            fullName=report.nodeid,
            historyId=hashlib.sha256(f"{device}/{test}/{case or report.nodeid}".encode()).hexdigest(),
            status=report.outcome,
            start=round(report.start * 1000),
            stop=round(report.stop * 1000),
            labels=[model.Label(name, value) for name, value in suites.items() if value],
            parameters=[model.Parameter(name, value) for name, value in parts.items() if value],
        )
        if not report.passed:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
            message = f"{result.check}: {result.message}" if result and result.check else reason
            entry.statusDetails = model.StatusDetails(message=message, trace=reason)
        if result and result.times:
            entry.parameters.append(model.Parameter("microseconds", f"{result.seconds * 1e6:.1f}", excluded=True))
        for name, content in result.evidence.items() if result else ():
            file = f"{entry.uuid}-attachment-{name}"
            self._logger.report_attached_data(content, file)
            entry.attachments.append(model.Attachment(name, file, _MEDIA_TYPES[Path(name).suffix]))
        self._logger.report_result(entry)

    def finish(self, run: Run) -> None:
        categories = [
            {"name": name, "matchedStatuses": ["failed"], "messageRegex": f"(?s)({'|'.join(kinds)}):.*"}
            for name, kinds in _CATEGORIES.items()
        ]
        write_atomically(self._folder / "categories.json", json.dumps(categories).encode())
        environment = {"gemmref": run.version, "label": run.label, "tier": run.tier, "seed": str(run.seed)}
        environment |= {f"device.{index}": f"{each.info} on {each.host}" for index, each in enumerate(run.devices)}
        # A properties file takes JSON's escapes.
        lines = [f"{name}={json.dumps(value)[1:-1]}\n" for name, value in environment.items() if value]
        write_atomically(self._folder / "environment.properties", "".join(lines).encode())
