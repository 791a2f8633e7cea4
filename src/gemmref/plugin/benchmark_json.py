"""Gives pytest-benchmark the device times. Its own fixture turns itself off under xdist, and the test stays green."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec
import pytest
from pytest_benchmark.stats import Metadata
from pytest_benchmark.utils import SafeJSONEncoder

from gemmref.core.case import Case
from gemmref.core.config import config_label
from gemmref.core.files import write_atomically
from gemmref.core.record import DeviceRun
from gemmref.core.result import Result


def _session(config: pytest.Config) -> Any:
    return config.pluginmanager.get_plugin("pytest-benchmark")


def add_benchmark(config: pytest.Config, node_id: str, device: DeviceRun, result: Result) -> None:
    case = Case.parse(result.case)
    problem = case.problem
    name = node_id.partition("::")[2]
    fixture = SimpleNamespace(
        name=name,
        fullname=node_id,
        group=f"{problem.dtype} {problem.shape}",
        param=result.case,
        params={
            "subject": case.subject,
            "config": config_label(case.config),
            "dtype": problem.dtype,
            **problem.shape._asdict(),
        },
        extra_info={
            "gflops": problem.shape.flops / result.seconds / 1e9,
            "device": device.info.identity,
            "driver": device.info.driver,
            "chosen": result.chosen,
            "stage_seconds": result.times[0].stages,
        },
        cprofile_stats=None,
        has_error=False,
    )
    benchmark = Metadata(fixture, iterations=1, options={"timer": "OpenCL profiling events"})
    for samples in result.times:
        for seconds in samples.seconds:
            benchmark.update(seconds)
    _session(config).benchmarks.append(benchmark)


def describe_machine(devices: list[DeviceRun]) -> dict[str, Any]:
    """In place of pytest-benchmark's own, which takes a second to describe the controller's CPU."""
    return {
        "opencl_devices": [
            {
                "name": each.name,
                "identity": each.info.identity,
                "platform": each.info.platform,
                "driver": each.info.driver,
            }
            for each in devices
        ]
    }


def write_benchmark_json(config: pytest.Config, path: Path) -> None:
    session = _session(config)
    document = config.hook.pytest_benchmark_generate_json(
        config=config,
        benchmarks=session.benchmarks,
        include_data=True,
        machine_info=session.get_machine_info(),
        commit_info={},
    )
    write_atomically(path, msgspec.json.encode(document, enc_hook=SafeJSONEncoder().default))
