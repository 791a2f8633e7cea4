"""The suite's options, and the order that the controller makes of them for every worker."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
import pytest

from gemmref.core.case import DEFAULT_SEED
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.core.record import Run
from gemmref.core.values import positive_number, whole_number
from gemmref.datasets.configs import read_configs
from gemmref.datasets.shapes import read_shapes
from gemmref.gate.gate import Gate, load_baseline
from gemmref.gate.policy import Policy, load_policy
from gemmref.planning.suite import Selection
from gemmref.runner.discovery import find_device
from gemmref.selection.catalog import load_subject
from gemmref.selection.tuned import TABLES_VARIABLE, own_tables

GATEWAY_DEVICE = "GEMMREF_DEVICE"


def add_options(parser: pytest.Parser) -> None:
    add = parser.getgroup("gemmref").addoption
    many = {"action": "append", "default": []}
    add("--gemm-device", metavar="SPEC", help="index, name fragment, gpu or cpu; repeat it for several devices", **many)
    add("--gemm-tier", choices=("quick", "full"), default="quick", help="how much to run (default: quick)")
    add("--gemm-shapes", type=Path, metavar="FILE", help="shapes in place of the shipped ones", **many)
    add("--gemm-configs", metavar="STRATEGY=FILE", help="a strategy's configs, in place of the shipped ones", **many)
    add("--gemm-strategy", metavar="NAME", help="run only this strategy (or clblast); repeatable", **many)
    add("--gemm-dtype", metavar="NAME", help="run only this data type; repeatable", **many)
    add("--gemm-kernel", metavar="MANIFEST", help="test this kernel in place of the built-in strategies", **many)
    add("--gemm-seed", type=whole_number, metavar="N", help="of the inputs (default: 0, or the baseline's)")
    add(
        "--gemm-timeout", type=positive_number, metavar="SECONDS", help="for one job (default: 30, more for large ones)"
    )
    add("--gemm-baseline", type=Path, metavar="RUN_JSON", help="gate speed and accuracy against this earlier run")
    add("--gemm-gate", type=Path, metavar="FILE", help="thresholds and known failures")
    add("--gemm-renamed", metavar="OLD_NAME", help="the baseline's name for this same device")
    add("--gemm-label", default="", metavar="TEXT", help="your build id, kept in the run record")
    add("--gemm-out", type=Path, metavar="DIR", help="where the results go (default: a new folder under artifacts/)")


class Order(msgspec.Struct):
    """It holds the contents of the user's files, which a remote gateway cannot read."""

    selection: Selection
    seed: int
    timeout: float | None
    device_specs: list[str]
    is_farm: bool  # each gateway finds its own devices, and runs every case
    validates: bool
    times: bool
    policy: Policy
    baseline: Run | None
    renamed: str | None
    devices: dict[str, DeviceInfo] = {}  # by name; empty for a farm
    cache_folder: str | None = None

    @property
    def compiles_afresh(self) -> bool:
        """A nightly driver often keeps its version string, and so the key of its cache."""
        return self.selection.tier == "full" or self.baseline is not None

    @property
    def gate(self) -> Gate | None:
        return Gate(self.baseline, self.policy, self.renamed) if self.baseline else None

    def find_devices(self, gateway: str = "") -> dict[str, DeviceInfo]:
        specs = os.environ[GATEWAY_DEVICE].split(",") if gateway and GATEWAY_DEVICE in os.environ else self.device_specs
        found = list(dict.fromkeys(map(find_device, specs))) or [find_device(None)]
        if self.selection.tier == "full" and found[0].kind == "cpu" and not (specs or os.environ.get("PYOPENCL_CTX")):
            raise UsageError("no GPU was found, and the full tier does not use the CPU unasked: give --gemm-device cpu")
        devices: dict[str, DeviceInfo] = {}
        for index, device in enumerate(found):
            twins = sum(other.model == device.model for other in found[: index + 1])
            name = device.model + (f" #{twins}" if twins > 1 else "") + (f" on {gateway}" if gateway else "")
            devices[name.encode("ascii", "replace").decode().replace("@", "at")] = device  # it goes into test ids
            if gate := self.gate:
                gate.for_device(name, device)
        return devices


def _read_selection(config: pytest.Config) -> Selection:
    option = config.option
    for manifest in option.gemm_kernel:
        if not Path(manifest).is_file():
            raise UsageError(f"--gemm-kernel: there is no file {manifest}")
    subjects = {subject.spec: subject for subject in map(load_subject, [*option.gemm_strategy, *option.gemm_kernel])}
    by_name = {subject.name: subject for subject in subjects.values()}
    if len(by_name) < len(subjects):
        raise UsageError("two kernels have the same name, so their results could not be told apart")
    configs: dict[str, list[tuple[int, ...]]] = {}
    for pair in option.gemm_configs:
        name, _, file = pair.partition("=")
        if not file:
            raise UsageError(f"--gemm-configs takes STRATEGY=FILE, not {pair!r}")
        subject = by_name.get(name) or load_subject(name)
        if subjects and subject.name not in by_name:
            raise UsageError(f"--gemm-configs names {subject.name}, which this run does not test")
        configs.setdefault(subject.name, []).extend(read_configs(Path(file).expanduser(), subject.space))
    shapes = [shape for path in option.gemm_shapes for shape in read_shapes(path)]
    return Selection(
        option.gemm_tier, list(subjects), [DType.parse(name) for name in option.gemm_dtype], shapes, configs
    )


def read_order(config: pytest.Config) -> Order:
    option = config.option
    baseline = load_baseline(option.gemm_baseline) if option.gemm_baseline else None
    seed = baseline.seed if baseline else DEFAULT_SEED if option.gemm_seed is None else option.gemm_seed
    if option.gemm_seed not in (None, seed):
        raise UsageError(f"the baseline's seed is {seed}, and a gated run must use it; leave out --gemm-seed")
    order = Order(
        selection=_read_selection(config),
        seed=seed,
        timeout=option.gemm_timeout,
        device_specs=option.gemm_device,
        is_farm=bool(option.tx) and not option.numprocesses,
        validates=not option.benchmark_only,
        times=option.benchmark_only or not (option.benchmark_skip or option.benchmark_disable),
        policy=load_policy(option.gemm_gate),
        baseline=baseline,
        renamed=option.gemm_renamed,
    )
    order.devices = {} if order.is_farm else order.find_devices()
    for path, table in own_tables().items():
        if order.devices and not any(map(table.serves, order.devices.values())):
            raise UsageError(f"{TABLES_VARIABLE} names {path}, which is for another device ({table.device})")
    return order


def describe_selection(config: pytest.Config, order: Order) -> dict[str, str]:
    """Two runs that agree in this must run the same cases. No contents count, so that a lost row shows."""
    option = config.option
    described: dict[str, Sequence[str]] = {
        "subjects": sorted(load_subject(spec).name for spec in order.selection.subjects),
        "dtypes": sorted(order.selection.dtypes),
        "shapes": [path.name for path in option.gemm_shapes],
        "configs": sorted(order.selection.configs),
        "phase": [] if order.validates and order.times else ["validation" if order.validates else "timing"],
        "keywords": [option.keyword, option.markexpr, *(option.deselect or ())],
        "ignored": [*(option.ignore or ()), *(option.ignore_glob or ())],
        "rerun": [name for name in ("lf", "stepwise") if getattr(option, name, False)],
        "paths": [Path(path).name for path in config.args if config.args_source is pytest.Config.ArgsSource.ARGS],
    }
    return {name: text for name, values in described.items() if (text := " ".join(filter(None, values)))}
