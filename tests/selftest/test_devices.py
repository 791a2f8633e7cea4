"""Devices unlike the one at hand: described ones, and the real one with its limits lowered or its clock changed."""

import subprocess
import sys
import time

import msgspec
import numpy as np
import pyopencl.array
import pytest
from manifests import tiled, write_manifest
from suite import BIN, SLOW_TO_COMPILE, write_kernel

from gemmref.core.case import Case, Job
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.problem import Problem, Shape
from gemmref.core.result import Check, CheckFailed, Clock, Status, Unchecked
from gemmref.device.backend import CallTime
from gemmref.device.guards import Guards
from gemmref.opencl.backend import OpenCLBackend
from gemmref.opencl.probes import KernelProber
from gemmref.opencl.runtime import Recipe, Runtime
from gemmref.opencl.source import load_source
from gemmref.runner.capacity import is_large, unsupported
from gemmref.runner.discovery import find_device
from gemmref.runner.process import DeviceProcess
from gemmref.runner.runner import Runner
from gemmref.runner.settings import RunSettings
from gemmref.selection.described import MALI_G76
from gemmref.subjects.auto import choose
from gemmref.subjects.catalog import load_subject
from gemmref.worker.trial import Trial


def job(case_id):
    case = Case.parse(case_id)
    return Job(case.subject, case)


def command(*arguments, **variables):
    environment = {"PATH": "/usr/bin:/bin", **variables}
    done = subprocess.run([BIN / "gemmref", *arguments], env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("misread", [lambda _: 1e-9, lambda seconds: seconds / 42, lambda seconds: 42 * seconds])
def test_a_wrong_clock_is_not_used(misread):
    class Misreading(OpenCLBackend):
        def time(self, *arguments):
            return [CallTime(misread(call.seconds), {}) for call in super().time(*arguments)]

    assert Misreading(find_device("cpu")).clock is Clock.HOST


def test_the_kernels_need_no_fma_that_may_be_slow(monkeypatch):
    device = find_device("pocl")
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-Dfma=absent -Dmad=absent")
    with Runner(device, RunSettings()) as runner:
        for name in ("native", "auto"):
            case = Case(name, load_subject(name).usual_config(device, DType.F32), Problem(Shape(3, 3, 3)))
            assert runner.validate(Job(name, case)).status is Status.PASSED


def test_devices_shows_what_was_measured_and_why_a_driver_is_idle(tmp_path):
    (tmp_path / "vendor.icd").write_text("libvendor-absent.so\n")
    code, output = command("devices", OCL_ICD_VENDORS=str(tmp_path))
    assert code == 2, output
    assert all(words in output for words in ("measured: its clock", "a * b + c is", "libvendor-absent.so"))
    for device, expected in (("0", 2), ("1", 2), ("cpu", 0)):
        code, output = command(
            "case", "native/4.4.4/f32/3x3x3/exact", "--device", device, OCL_ICD_VENDORS=str(tmp_path)
        )
        assert code == expected, output


def test_discovery_needs_no_constant_that_macos_lacks():
    script = "import pyopencl; del pyopencl.device_info.IMAGE_PITCH_ALIGNMENT\n"
    script += "from gemmref.opencl import devices; devices.IMAGE_FROM_BUFFER = 'cl_khr_byte_addressable_store'\n"
    assert subprocess.run([sys.executable, "-c", f"{script}assert devices.describe_all()"]).returncode == 0


def test_a_work_group_past_the_kernels_limit_is_unsupported_and_auto_gives_way(monkeypatch):
    """The device is described as a GPU that takes large work-groups, and then refuses them."""
    monkeypatch.setenv("POCL_MAX_WORK_GROUP_SIZE", "32")
    device = msgspec.structs.replace(find_device("pocl"), kind="gpu", vector_width=1, name="A GPU")
    with Runner(device, RunSettings()) as runner:
        refused = runner.validate(job("tiled/64.64.16.8.4.1.0/f32/70x70x70/exact"))
        assert (refused.status, "work-group" in refused.message) == (Status.UNSUPPORTED, True), refused
        result = runner.validate(job("auto/default/f32/70x70x70/exact"))
        assert (result.status, result.chosen.partition("/")[0]) == (Status.PASSED, "native"), result


def test_a_board_that_shares_its_memory_runs_large_cases_alone_or_not_at_all():
    memory = dict.fromkeys(("host_memory", "global_memory", "max_allocation"), 8 << 30)
    board = DeviceInfo("A board", shares_memory=True, **memory)
    small, large, vast = (job(f"native/4.4.4/f32/{size}x{size}x64/exact") for size in (64, 8000, 20000))
    assert (is_large(board, small), is_large(board, large), unsupported(board, large)) == (False, True, None)
    assert "too little memory" in unsupported(board, vast)


def test_the_hosts_own_lack_of_memory_is_no_crash():
    with DeviceProcess(None) as process, pytest.raises(Unchecked, match="host ran out of memory"):
        process.call(30, bytearray, 1 << 50)


def test_a_gpu_gets_no_long_work_item_and_a_mali_no_local_memory():
    assert "for CPUs" in unsupported(DeviceInfo("A GPU", local_memory=1 << 20), _long_blocked_case())
    shapes = (Shape(1, 1000, 1000), Shape(500, 500, 500), Shape(3000, 64, 64, 4))
    chosen = {choose(MALI_G76, Problem(shape)).strategy for shape in shapes}
    assert chosen <= {"native", "reshaped", "reshaped_rhs_only"}


def _long_blocked_case():
    config = load_subject("blocked").configs("quick")[0]
    return Job("blocked", Case("blocked", config, Problem(Shape(512, 512, 4096))))


def test_each_type_has_its_own_subnormals_and_rounding():
    device = DeviceInfo("A phone", subnormals=False, half_subnormals=True, rounds_toward_zero=frozenset({DType.F16}))
    half, single = device.arithmetic(DType.F16), device.arithmetic(DType.F32)
    assert (half.flushes_subnormals, half.truncates, single.flushes_subnormals, single.truncates) == (0, 1, 1, 0)


def test_a_patch_that_does_not_apply_is_an_error():
    with pytest.raises(CheckFailed, match="no 'absent' to replace") as raised:
        Runtime.open(find_device("cpu")).program(Recipe("kernel void f(void) {}", patch=(("absent", "x"),)))
    assert raised.value.check is Check.BUILD


def test_compiling_has_its_own_limit(tmp_path):
    manifest = write_kernel(tmp_path, finish=f"sum += 0 * {time.time_ns()}L")  # in no cache
    manifest.with_suffix(".cl").write_text(SLOW_TO_COMPILE + manifest.with_suffix(".cl").read_text())
    slow, device = Job(str(manifest), Case("plain", (), Problem(Shape(3, 3, 3)))), find_device("pocl")
    with Runner(device, RunSettings(build_timeout=1)) as runner:
        result = runner.validate(slow)
        assert (result.status, "compiler" in result.message) == (Status.UNCHECKED, True), result
    with Runner(device, RunSettings(timeout=1)) as runner:
        assert runner.validate(slow).status is Status.PASSED


@pytest.mark.parametrize(
    ("code", "words", "owner"),
    [
        ("half h = 1.0h", "cl_khr_fp16", "intel-opencl-rt"),
        ("uint sum = arm_dot((uchar4)1, (uchar4)2)", "Arm's", "a Mali GPU"),
    ],
)
def test_a_missing_feature_is_named_and_is_no_failure(gemmref, tmp_path, code, words, owner):
    path = write_manifest(tmp_path, "x", tiled(ON_ENTRY=code))
    found, output = gemmref("check", path, "--device", "pocl")
    assert (found, words in output.splitlines()[-1], owner in output) == (3, True, True), output


def test_missing_sub_groups_are_named():
    """PoCL has sub-groups, so it is described without them, and asked for one of their built-ins that it lacks."""
    runtime = Runtime.open(msgspec.structs.replace(find_device("pocl"), extensions=frozenset()))
    with pytest.raises(Unchecked, match=r"needs sub-groups.*intel-opencl-rt"):
        runtime.program(Recipe("kernel void f(global int *x) { *x = sub_group_clustered_reduce_add(1, 2u); }"))


def test_the_embedded_pocl_builds_code_that_asks_for_opencl_2(gemmref, tmp_path):
    generic = "const float *anywhere = b"
    path = write_manifest(tmp_path, "x", tiled(keys={"options": "-cl-std=CL2.0"}, ON_ENTRY=generic))
    code, output = gemmref("case", "x/default/f32/3x3x3/exact", "--kernel", path, "--device", "pocl")
    assert code == 0, output


def test_the_sanitizer_builds_code_that_only_asks_for_opencl_3(gemmref, tmp_path):
    path = write_manifest(
        tmp_path, "x", tiled(keys={"options": "-cl-std=CL3.0"}, ON_EXIT="volatile float x = b[k * n]")
    )
    code, output = gemmref("case", "x/default/f32/3x3x3/exact/sanitized", "--kernel", path)
    assert (code, "B, 4 bytes past its end" in output) == (1, True), output


@pytest.mark.parametrize(
    "case",
    [
        "native/4.4.4/f32/37x51x23/exact",
        "reshaped/4.4.4.1.1.0.0.0/f32/37x51x23x2/exact",
        "auto/default/f32/5x3x0/exact",
    ],
)
def test_queued_calls_do_the_whole_product(case):
    backend, case = OpenCLBackend(find_device(None)), Case.parse(case)
    trial = Trial(backend, load_subject(case.subject), case, Guards(backend))
    trial.check(trial.calls(0)[0])
    right = trial.output
    trial.operands.reset_result()
    assert backend.time_queued(trial.launches, trial.operands.buffers, 2) > 0
    assert (trial.read() == right).all()


@pytest.mark.parametrize(("call", "is_spared"), [("sqrt(x[0])", True), ("JOIN(sq, rt)(x[0])", False)])
def test_the_embedded_pocl_builds_with_only_the_built_ins_in_use_or_else_with_all(call, is_spared):
    runtime = Runtime.open(find_device("pocl"))
    source = f"#define JOIN(a, b) a##b\nkernel void root(global float *x) {{ x[0] = {call} + __LINE__; }}"
    values = pyopencl.array.to_device(runtime.queue, np.float32([9]))
    runtime.kernel(Recipe(source), "root")(runtime.queue, (1,), None, values.data)
    assert values.get() == 5
    built = runtime.program(Recipe(source)).source
    assert ("sqrt(double16)" in built, "acos" in built) == (is_spared, False)


@pytest.mark.parametrize("end", ["#endif", "#else /* no */\n#endif // B", "#elif 0 \\\n || 0\n#endif"])
def test_an_error_keeps_its_line_after_an_include_that_is_left_out(tmp_path, end):
    (tmp_path / "b.h").write_text("\n" * 50)
    (tmp_path / "a.cl").write_text(text := f'#ifdef B\n#include "b.h"\n{end}\nmistake')
    with pytest.raises(CheckFailed, match=f"a.cl:{len(text.splitlines())}:"):
        Runtime.open(find_device("pocl")).program(Recipe(load_source(tmp_path / "a.cl")))


def test_calls_that_are_queued_ahead_as_on_a_gpu_each_get_a_time():
    backend = OpenCLBackend(msgspec.structs.replace(find_device("cpu"), kind="gpu"))
    prober = KernelProber(backend)
    times = backend.time([prober.multiply_add(1, 1000), prober.multiply_add(1, 2000)], {}, 7)
    assert len(times) == 7
    assert all(call.seconds >= call.stages["multiply"] > 0 for call in times)
