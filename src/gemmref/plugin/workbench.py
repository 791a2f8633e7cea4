"""Where the cases of one pytest process run: its devices, their processes and their locks."""

import os
import socket
import tempfile
from collections import Counter
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

import msgspec

from gemmref.core.case import Entry, Mode
from gemmref.core.device import DeviceInfo
from gemmref.core.record import DeviceRun
from gemmref.core.result import CheckFailed, Result, Status
from gemmref.plugin.options import Order
from gemmref.plugin.refusals import plan_for
from gemmref.runner import lock
from gemmref.runner.ceilings import measure_ceilings
from gemmref.runner.diagnosis import explain
from gemmref.runner.process import DeviceProcess
from gemmref.runner.runner import Runner, RunSettings
from gemmref.runner.stopwatch import measure
from gemmref.selection.catalog import load_subject, may_vary_groups

_BUILD_VARIABLES = ("PYOPENCL_BUILD_OPTIONS", "POCL_EXTRA_BUILD_FLAGS", "POCL_WORK_GROUP_METHOD", "GEMMREF_TUNED")
_TIMED_TOGETHER = 64  # cases that share their device processes; results come in after each lot
_SHRUNK = 2  # failures of one program that are shrunk to a smallest case


class Assignment(NamedTuple):
    """A test's parameter."""

    device: str
    entry: Entry


class Outcome(msgspec.Struct, omit_defaults=True):
    """It travels to the controller on the test's report."""

    device: str
    result: Result
    explanation: str = ""
    excuse: str = ""
    header: DeviceRun | None = None  # sent when it is new or has changed

    @property
    def passed(self) -> bool:
        return self.result.status is Status.PASSED


class Workbench:
    def __init__(self, order: Order, worker: str) -> None:
        self.order, self._worker = order, worker
        self.to_time: list[Assignment] = []  # the selected benchmarks, in their order
        self._timed: dict[Assignment, Result] = {}
        self._resources, self._validation_lock = ExitStack(), ExitStack()
        self._validating = False
        self._announced: set[str] = set()
        self._failures: Counter[str] = Counter()

    def close(self) -> None:
        self._resources.close()
        self._validation_lock.close()

    @cached_property
    def devices(self) -> dict[str, DeviceInfo]:
        return self.order.devices or self.order.find_devices(self._worker)

    @cached_property
    def assignments(self) -> list[Assignment]:
        return [
            Assignment(name, entry)
            for name, device in self.devices.items()
            for entry in plan_for(self.order.selection, device)
            if (self.order.times if entry.case.mode is Mode.TIMED else self.order.validates)
        ]

    def test_id(self, assignment: Assignment) -> str:
        one_device = len(self.devices) == 1 and not self.order.is_farm
        return assignment.entry.case.id + ("" if one_device else f"@{assignment.device}")

    @cached_property
    def _runners(self) -> dict[str, Runner]:
        order, cache = self.order, self.order.cache_folder
        if order.compiles_afresh and not cache:
            cache = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="gemmref-cache-"))
        shares_cpu = bool(self._worker) and not order.is_farm
        generic_groups = any(may_vary_groups(load_subject(spec)) for spec in order.selection.subjects)
        settings = RunSettings(order.seed, order.timeout, cache, shares_cpu, generic_groups)
        return {name: self._resources.enter_context(Runner(device, settings)) for name, device in self.devices.items()}

    @cached_property
    def _headers(self) -> dict[str, DeviceRun]:
        environment = {name: os.environ[name] for name in _BUILD_VARIABLES if name in os.environ}
        return {
            name: DeviceRun(name, device, socket.gethostname(), environment) for name, device in self.devices.items()
        }

    def validate(self, assignment: Assignment) -> Outcome:
        if not self._validating:
            self._validation_lock.enter_context(lock.validating(self.devices.values(), announce=False))
            self._validating = True
        return self._outcome(assignment, self._runners[assignment.device].validate(assignment.entry))

    def time(self, assignment: Assignment) -> Outcome:
        if assignment not in self._timed:
            waiting = (each for each in self.to_time if each.device == assignment.device and each not in self._timed)
            self._time_lot(assignment.device, list(dict.fromkeys([assignment, *waiting]))[:_TIMED_TOGETHER])
        return self._outcome(assignment, self._timed[assignment])

    def _time_lot(self, name: str, lot: list[Assignment]) -> None:
        for runner in self._runners.values():
            runner.close()
        self._validation_lock.close()
        self._validating = False
        runner, header, gate = self._runners[name], self._headers[name], self.order.gate

        def is_steady(result: Result, _: bool) -> bool:
            return self.order.policy.is_steady(name, runner.device, result)

        judge = gate and gate.for_device(name, runner.device)
        is_settled, calm = (judge.is_settled, judge.calm) if judge else (is_steady, 0)
        # The other workers hold the lock until they have validated their last case.
        with lock.timing(runner.device, announce=False):
            groups = measure(runner, [[each.entry] for each in lot], is_settled, calm)
            if not header.ceilings:
                self._measure_ceilings(runner, header)
        self._timed |= {each: result for each, (result,) in zip(lot, groups, strict=True)}

    def _measure_ceilings(self, runner: Runner, header: DeviceRun) -> None:
        try:
            with DeviceProcess(runner.device, runner.settings.environment(alone=True)) as process:
                header.ceilings = process.call(60, measure_ceilings)
        except CheckFailed:
            return  # the report then says that it has no roofline
        self._announced.discard(header.name)

    def _outcome(self, assignment: Assignment, result: Result) -> Outcome:
        name, entry = assignment
        outcome = Outcome(name, result, header=None if name in self._announced else self._headers[name])
        self._announced.add(name)
        if result.status is Status.FAILED:
            self._failures[entry.case.program] += 1
            outcome.excuse = self.order.policy.excuse_for(name, result.case)
            shrink = self._validating and not outcome.excuse and self._failures[entry.case.program] <= _SHRUNK
            outcome.explanation = explain(self._runners[name], entry, result, shrink)
        return outcome
