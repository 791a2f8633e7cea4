"""The suite's session: it knows the run's devices and cases, and times the benchmarks together."""

import tempfile
from dataclasses import replace
from functools import cached_property

import msgspec

from gemmref.core.case import Job
from gemmref.core.device import CHOSEN_BY_SPEC, DeviceInfo, backend_of
from gemmref.core.record import DeviceRun
from gemmref.core.result import CaseStopped, Result
from gemmref.fixtures import Target
from gemmref.fixtures.result import GemmResult
from gemmref.fixtures.session import Session
from gemmref.planning.suite import Part
from gemmref.plugin.options import RunOptions, describe_device
from gemmref.plugin.refusals import plan_for
from gemmref.runner import lock
from gemmref.runner.compile_time import CompileTimer
from gemmref.runner.discovery import find_device
from gemmref.runner.stopwatch import measure
from gemmref.worker.jobs import measure_ceilings

_TIMED_TOGETHER = 96  # cases that share their device processes, and whose results come in at once


class CaseReport(msgspec.Struct, omit_defaults=True):
    """It travels to the controller on the test's report."""

    device: str
    result: Result
    header: DeviceRun | None = None  # sent when it is new or has changed


class SuiteSession(Session):
    def __init__(self, options: RunOptions, worker: str, plans: list[dict[Job, Part]] | None) -> None:
        settings = replace(options.settings, shares_cpu=bool(worker) and not options.is_farm)
        if options.compiles_afresh and not settings.cache_folder:
            self._cache = tempfile.TemporaryDirectory(prefix="gemmref-cache-", ignore_cleanup_errors=True)
            settings = replace(settings, cache_folder=self._cache.name)
        super().__init__(settings, ())
        self.options, self._worker, self._plans = options, worker, plans
        self.to_time: list[Target] = []  # the selected benchmarks, in their order
        self._timed: dict[Target, Result] = {}
        self._compile_timers: dict[str, CompileTimer] = {}
        self._announced: set[str] = set()

    @cached_property
    def devices(self) -> dict[str, DeviceRun]:
        return dict(self.options.devices or self.options.find_devices(self._worker))

    @cached_property
    def device_keys(self) -> list[str]:
        return [name for name, each in self.devices.items() if each.info.backend in CHOSEN_BY_SPEC]

    @cached_property
    def plan(self) -> dict[Target, Part]:
        options = self.options
        plans = self._plans or plan_for(options.selection, [each.info for each in self.devices.values()])
        return {
            Target(name, job): part
            for name, plan in zip(self.devices, plans, strict=True)
            for job, part in plan.items()
            if (options.times if part is Part.BENCHMARKS else options.selection.validates)
        }

    def test_id(self, target: Target) -> str:
        assert target.job
        one_device = len(self.devices) == 1 and not self.options.is_farm
        return target.job.case.id + ("" if one_device else f"@{target.device}")

    def device_spec(self, key: str | None) -> str | None:
        return self.devices[key].info.spec if key else next(iter(self.options.device_specs), None)

    def device(self, key: str | None, backend: str | None = None) -> DeviceInfo:
        """A user's own test may need a kind of device that the run does not have."""
        backend = backend or backend_of(self.device_spec(key))
        named = [self.devices[key]] if key else []
        known = (each.info for each in (*named, *self.devices.values()) if each.info.backend == backend)
        return next(known, None) or find_device(next(iter(self.options.device_specs), None), backend)

    def _name(self, device: DeviceInfo) -> str:
        if not (name := next((name for name, each in self.devices.items() if each.info == device), None)):
            name = f"{device.model} through {device.platform}"
            self.devices[name] = describe_device(name, device)
        return name

    def report(self, gemm: GemmResult) -> CaseReport:
        name = self._name(gemm.device)
        header = None if name in self._announced else self.devices[name]
        self._announced.add(name)
        return CaseReport(name, gemm.record, header)

    def excuse(self, device: DeviceInfo, result: Result) -> str:
        return self.options.policy.excuse_for(self.devices[self._name(device)], result.case)

    def _is_worth_shrinking(self, device: DeviceInfo, result: Result) -> bool:
        return super()._is_worth_shrinking(device, result) and not self.excuse(device, result)

    def _measure(self, device: DeviceInfo, job: Job) -> Result:
        target = Target(name := self._name(device), job)
        if target not in self._timed:
            waiting = (each for each in self.to_time if each.device == name and each not in self._timed)
            together = dict.fromkeys([target, *(waiting if target in self.to_time else ())])
            self._time_together(name, list(together)[:_TIMED_TOGETHER])
        return self._timed[target]

    def _time_together(self, name: str, targets: list[Target]) -> None:
        self.close()
        header, gate = self.devices[name], self.options.gate
        runner = self.runner(header.info)

        def is_steady(result: Result, _: bool) -> bool:
            return self.options.policy.is_steady(name, header.info, result)

        judge = gate and gate.for_device(name, header.info)
        compile_rules = (judge.compiled, judge.needs_another_compile) if judge else ()
        compile_timer = self._compile_timers.setdefault(name, CompileTimer(header.info, self.settings, *compile_rules))
        jobs = [each.job for each in targets if each.job]
        with lock.timing(header.info, announce=False):
            groups = measure(runner, [[job] for job in jobs], judge.is_settled if judge else is_steady)
            results = compile_timer.add_times({job: result for job, (result,) in zip(jobs, groups, strict=True)})
            if not header.ceilings:
                self._measure_ceilings(header)
        self._timed |= dict(zip(targets, results.values(), strict=True))

    def _measure_ceilings(self, header: DeviceRun) -> None:
        try:
            with self.settings.process(header.info, alone=True) as process:
                header.ceilings = process.call(60, measure_ceilings)
        except CaseStopped:
            return  # the report then says that it has no roofline
        self._announced.discard(header.name)
