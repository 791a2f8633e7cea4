"""Refuses a run that would leave out something that the user named."""

from gemmref.core.case import Entry
from gemmref.core.config import config_label
from gemmref.core.device import DeviceInfo
from gemmref.core.errors import UsageError
from gemmref.core.problem import Shape
from gemmref.planning.suite import Selection, plan_run
from gemmref.runner.runner import unsupported
from gemmref.selection.catalog import load_subject
from gemmref.subjects.reshape import Reshape


def plan_for(selection: Selection, device: DeviceInfo) -> list[Entry]:
    entries = plan_run(selection, device)
    programs = {(entry.case.subject, entry.case.config, entry.case.problem.dtype) for entry in entries}
    for subject in map(load_subject, selection.subjects):
        if not any(name == subject.name for name, _, _ in programs):
            raise UsageError(f"nothing is left to run for {subject.name}, whose types are {', '.join(subject.dtypes)}")
    for dtype in set(selection.dtypes) - {dtype for _, _, dtype in programs}:
        raise UsageError(f"nothing is left to run in {dtype}: no selected strategy and config has that type")
    planned = {program[:2] for program in programs}
    for name, configs in selection.configs.items():
        for config in (config for config in configs if (name, config) not in planned):
            raise UsageError(f"the {name} config {config_label(config)} is for no selected strategy and type")
    _refuse_idle_shapes(selection.shapes, entries, device)
    return entries


def _refuse_idle_shapes(shapes: list[Shape], entries: list[Entry], device: DeviceInfo) -> None:
    gemms = [entry for entry in entries if not isinstance(load_subject(entry.spec), Reshape)]
    unproven = dict.fromkeys(shapes, "no selected config takes it")
    for entry in gemms or entries:
        if (shape := entry.case.problem.shape) in unproven:
            if reason := unsupported(device, entry):
                unproven[shape] = reason
            else:
                del unproven[shape]
    for shape, reason in unproven.items():
        raise UsageError(f"the shape {shape} cannot run on {device.model}: {reason}")
