"""The suite's options, as the controller reads them for every worker."""

import os
import socket
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from gemmref.core.device import OPENCL, DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.core.record import DeviceRun
from gemmref.core.row import of_types
from gemmref.datasets.configs import read_configs
from gemmref.datasets.sources import find_file, read_rows
from gemmref.fixtures.session import read_settings
from gemmref.gate.baseline import Baseline, load_baseline
from gemmref.gate.gate import Gate
from gemmref.gate.policy import Policy, load_policy
from gemmref.planning.suite import Selection
from gemmref.runner.discovery import find_device, probe
from gemmref.runner.settings import RunSettings
from gemmref.selection.tuned import TABLES_VARIABLE, own_tables
from gemmref.subjects.catalog import for_device, load_checkable, on_devices
from gemmref.subjects.checkable import Checkable

GATEWAY_DEVICE = "GEMMREF_DEVICE"
_BUILD_VARIABLES = ("PYOPENCL_BUILD_OPTIONS", "POCL_EXTRA_BUILD_FLAGS", "POCL_WORK_GROUP_METHOD", TABLES_VARIABLE)


def add_options(parser: pytest.Parser) -> None:
    """Besides those of the fixtures. arguments.py lists the ones that take a file."""
    add = parser.getgroup("gemmref").addoption
    many = {"action": "append", "default": []}
    add("--gemm-tier", choices=("quick", "full"), default="quick", help="how much to run (default: quick)")
    add("--gemm-shapes", type=Path, metavar="FILE", help="a shape file, a log or a shipped set such as bert", **many)
    add("--gemm-configs", metavar="STRATEGY=FILE", help="a strategy's configs, in place of the shipped ones", **many)
    add(
        "--gemm-strategy",
        metavar="NAME",
        help="run only this strategy, or clblast, numpy or cublas; repeatable",
        **many,
    )
    add("--gemm-kernel", metavar="MANIFEST", help="test this kernel in place of the built-in strategies", **many)
    add("--no-sanitizer", "--gemm-no-sanitizer", action="store_true", help="leave out the cases under Oclgrind")
    add("--gemm-baseline", type=Path, metavar="RUNS", help="gate against this earlier run, or folder of runs")
    add("--gemm-gate", type=Path, metavar="FILE", help="thresholds and known failures")
    add("--gemm-renamed", metavar="OLD_NAME", help="the baseline's name for this same device")
    add("--gemm-label", default="", metavar="TEXT", help="your build id, kept in the run record")
    add("--gemm-out", type=Path, metavar="DIR", help="where the results go (default: a new folder under artifacts/)")


def describe_device(name: str, device: DeviceInfo) -> DeviceRun:
    environment = {name: os.environ[name] for name in _BUILD_VARIABLES if name in os.environ}
    return DeviceRun(name, device, socket.gethostname(), environment)


class RunOptions(msgspec.Struct):
    """It holds the contents of the user's files, which a remote gateway cannot read."""

    selection: Selection
    settings: RunSettings
    device_specs: list[str]
    is_farm: bool  # each gateway finds its own devices, and runs every case
    times: bool
    policy: Policy
    baseline: Baseline | None
    renamed: str | None
    devices: dict[str, DeviceRun] = {}  # by name, and without results; empty for a farm

    @property
    def compiles_afresh(self) -> bool:
        """A nightly driver often keeps its version string, and so the key of its cache."""
        return self.selection.tier == "full" or self.baseline is not None

    @property
    def gate(self) -> Gate | None:
        return Gate(self.baseline, self.policy, self.renamed) if self.baseline else None

    def placed(self, device_specs: Sequence[str]) -> list[tuple[str | None, Checkable]]:
        """What runs on each device. No subject or device that the user named may be left idle."""
        for named in map(load_checkable, self.selection.subjects):
            for_device(named, *device_specs)
        placed = [pair for each in self.selection.checkables for pair in on_devices(each, device_specs)]
        for idle in set(device_specs) - {spec for spec, _ in placed}:
            raise UsageError(f"nothing that is selected runs on the device {idle!r}")
        return placed

    def find_devices(self, gateway: str = "") -> dict[str, DeviceRun]:
        specs = os.environ[GATEWAY_DEVICE].split(",") if gateway and GATEWAY_DEVICE in os.environ else self.device_specs
        found = list(dict.fromkeys(find_device(spec, each.backend) for spec, each in self.placed(specs)))
        on_cpu = any(device.kind == "cpu" and device.backend == OPENCL for device in found)
        if self.selection.tier == "full" and on_cpu and not (specs or os.environ.get("PYOPENCL_CTX")):
            raise UsageError("no GPU was found, and the full tier does not use the CPU unasked: give --gemm-device cpu")
        devices: dict[str, DeviceRun] = {}
        for index, device in enumerate(found):
            twins = sum(other.model == device.model for other in found[: index + 1])
            name = device.model + (f" #{twins}" if twins > 1 else "") + (f" on {gateway}" if gateway else "")
            name = name.encode("ascii", "replace").decode().replace("@", "at")  # it goes into test ids
            devices[name] = describe_device(name, device)
            devices[name].probes = probe(device) if gateway else None
            if gate := self.gate:
                gate.for_device(name, device)
        return devices

    def probe_devices(self) -> None:
        for device in self.devices.values():
            device.probes = probe(device.info)


def _read_selection(config: pytest.Config, seed: int) -> Selection:
    option = config.option
    for manifest in option.gemm_kernel:
        if not Path(manifest).is_file():
            raise UsageError(f"--gemm-kernel: there is no file {manifest}")
    subjects = {subject.spec: subject for subject in map(load_checkable, [*option.gemm_strategy, *option.gemm_kernel])}
    by_name = {subject.name: subject for subject in subjects.values()}
    if len(by_name) < len(subjects):
        raise UsageError("two kernels have the same name, so their results could not be told apart")
    configs: dict[str, list[tuple[int, ...]]] = {}
    for pair in option.gemm_configs:
        name, _, file = pair.partition("=")
        if not file:
            raise UsageError(f"--gemm-configs takes STRATEGY=FILE, not {pair!r}")
        subject = by_name.get(name) or load_checkable(name)
        if subjects and subject.name not in by_name:
            raise UsageError(f"--gemm-configs names {subject.name}, which this run does not test")
        configs.setdefault(subject.name, []).extend(read_configs(Path(file).expanduser(), subject.space))
    dtypes = [DType.parse(name) for name in option.gemm_dtype]
    rows, left_out = of_types([row for path in option.gemm_shapes for row in read_rows(find_file(path))], dtypes)
    sanitizes, validates = not option.no_sanitizer, not config.getoption("benchmark_only", False)
    return Selection(option.gemm_tier, list(subjects), dtypes, rows, configs, seed, sanitizes, left_out, validates)


def read_options(config: pytest.Config) -> RunOptions:
    option, settings = config.option, read_settings(config)
    baseline = load_baseline(option.gemm_baseline).without_repeated_validations() if option.gemm_baseline else None
    seed = baseline.seed if baseline else settings.seed
    if option.gemm_seed not in (None, seed):
        raise UsageError(f"the baseline's seed is {seed}, and a gated run must use it; leave out --gemm-seed")
    only, skip, disable = (bool(config.getoption(f"benchmark_{name}", False)) for name in ("only", "skip", "disable"))
    options = RunOptions(
        selection=_read_selection(config, seed),
        settings=replace(settings, seed=seed),
        device_specs=option.gemm_device,
        is_farm=bool(config.getoption("tx", None)) and not option.numprocesses,
        times=only or not (skip or disable),
        policy=load_policy(option.gemm_gate),
        baseline=baseline,
        renamed=option.gemm_renamed,
    )
    options.devices = {} if options.is_farm else options.find_devices()
    for path, table in own_tables().items():
        if options.devices and not any(table.serves(each.info) for each in options.devices.values()):
            raise UsageError(f"{TABLES_VARIABLE} names {path}, which is for another device ({table.device})")
    return options


def describe_selection(config: pytest.Config, options: RunOptions) -> dict[str, str]:
    """Two runs that agree in this must run the same cases. No contents count, so that a lost row shows."""
    option, validates = config.option, options.selection.validates
    described: dict[str, Sequence[str]] = {
        "subjects": sorted(load_checkable(spec).name for spec in options.selection.subjects),
        "dtypes": sorted(options.selection.dtypes),
        "shapes": [path.name for path in option.gemm_shapes],
        "configs": sorted(options.selection.configs),
        "phase": [] if validates and options.times else ["validation" if validates else "timing"],
        "sanitizer": [] if options.selection.sanitizes else ["waived"],
        "keywords": [option.keyword, option.markexpr, *(option.deselect or ())],
        "ignored": [*(option.ignore or ()), *(option.ignore_glob or ())],
        "rerun": [name for name in ("lf", "stepwise") if getattr(option, name, False)],
        "paths": [Path(path).name for path in config.args if config.args_source is pytest.Config.ArgsSource.ARGS],
    }
    return {name: text for name, values in described.items() if (text := " ".join(filter(None, values)))}
