"""reshaped_rhs_only_mmul: its path for the real instruction, on PoCL with a stand-in, and where it is chosen."""

from pathlib import Path

import msgspec
import pyopencl as cl
import pytest

from gemmref.core.case import Case, Inputs, Job, Mode
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.paths import KERNELS
from gemmref.core.problem import Problem, Shape
from gemmref.core.result import Check, Status
from gemmref.core.row import Row
from gemmref.opencl.runtime import Runtime
from gemmref.opencl.source import load_source, with_defines
from gemmref.planning.suite import Selection, plan_run
from gemmref.runner.discovery import find_device
from gemmref.runner.runner import Runner
from gemmref.runner.settings import RunSettings
from gemmref.selection.acl_helpers import MMUL
from gemmref.selection.choice import Choice
from gemmref.selection.described import MALI_G76, MALI_G715
from gemmref.subjects import auto
from gemmref.subjects.arguments import type_defines
from gemmref.tuning.task import Task

NAME = "reshaped_rhs_only_mmul"
SMALL, ACLS = (2, 1, 1, 4, 1, 0), (4, 4, 1, 4, 1, 0, 1)
PREFERRED = Shape(65, 9, 8)
RAGGED = Problem(Shape(11, 7, 13, 2), alpha=-0.5, beta=2.0)
OTHER_GPU = DeviceInfo("Another GPU", images=True, image_max_width=4096, image_max_height=4096)


@pytest.fixture
def on_stand_in(edit_kernel, monkeypatch):
    """Runs RAGGED on a PoCL that claims the extension, once for each kind of inputs."""

    def run(kinds, b_place="4 * k + column", taken="x"):
        device = find_device("pocl")
        stand_in = (Path(__file__).parent / "kernels" / "arm_stand_in.cl").read_text()
        stand_in = with_defines(stand_in, {"B_PLACE(k, column)": b_place, "TAKEN(x)": taken})
        edit_kernel("arm_unit.cl", "#pragma once\n", f"#pragma once\n{stand_in}")
        monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-std=CL3.0")
        device = msgspec.structs.replace(device, extensions=device.extensions | {MMUL})
        with Runner(device, RunSettings(shares_cpu=True)) as runner:
            return [runner.validate(Job(NAME, Case(NAME, SMALL, RAGGED, inputs))) for inputs in kinds]

    return run


def test_an_instruction_of_the_right_layout_passes(on_stand_in):
    for result in on_stand_in([Inputs.EXACT, Inputs.RANDOM, Inputs.NONFINITE]):
        assert result.status is Status.PASSED, result.message


def test_an_instruction_of_another_layout_is_named_in_every_case(on_stand_in):
    for result in on_stand_in([Inputs.EXACT, Inputs.RANDOM], b_place="4 * column + k"):
        assert result.status is Status.FAILED
        assert result.headline == "this device's arm_matrix_multiply differs from gemmref's emulation of it"


def test_after_the_comparison_the_instruction_does_the_work(on_stand_in):
    """This one is right for whole numbers alone, which are all that the comparison gives it."""
    (result,) = on_stand_in([Inputs.RANDOM], taken="trunc(x)")
    assert result.check in (Check.SCALED_ERROR, Check.ERROR_BOUND), result.message


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning", "ignore:Pre-build attribute access")
@pytest.mark.parametrize(("dtype", "more"), [(DType.F32, {"RHS_IMAGE": 1}), (DType.F16, {})])
def test_the_hardware_variant_compiles_against_a_declaration(dtype, more):
    context = Runtime.open(find_device("pocl")).context
    defines = type_defines(Problem(PREFERRED, dtype)) | {"ARM_INSTRUCTION": 1, "GROUP_X": 32, "GROUP_Y": 2, **more}
    defines |= {"M0": 4, "N0": 4, "K0": 1, "LHS_FORM": "1,0,0,0", "RHS_FORM": "0,4,4,16"}
    source = with_defines(load_source(KERNELS / "arm_mmul.cl"), defines)
    overloads = (("float", "float"), ("char4", "int"), ("uchar4", "uint"))
    declared = "".join(f"__attribute__((overloadable)) {s} arm_matrix_multiply({x}, {x}, {s});\n" for x, s in overloads)
    cl.Program(context, declared + source).compile()
    with pytest.raises(cl.Error, match="COMPILE_PROGRAM_FAILURE"):  # so it does call the built-in
        cl.Program(context, source).compile()


@pytest.mark.parametrize(
    ("arguments", "strategy", "config"),
    [
        ("65,1,4", NAME, "4,4,1,4,1,0,1"),
        ("65,64,16388", NAME, "4,4,1,4,1,0"),  # too wide for an image
        ("64,8,4", "reshaped_rhs_only", "2,4,8,2,1,1"),
        ("65,8,6", "reshaped_rhs_only", "2,4,8,2,1,1"),
        ("65,8,4 --dtype f16", "reshaped_rhs_only", "2,4,8,2,1,1"),
        ("65,8,4 --variable-rhs", "native", "2,8,2"),
    ],
)
def test_select_follows_acl_on_a_g715(gemmref, arguments, strategy, config):
    code, output = gemmref("select", *arguments.split(), "--describe", "mali-g715")
    printed = dict(line.split(maxsplit=1) for line in output.splitlines())
    assert (code, printed["strategy"], printed["config"]) == (0, strategy, config)


@pytest.mark.parametrize("device", [MALI_G715, MALI_G76, OTHER_GPU], ids=str)
def test_only_the_real_unit_is_chosen_tuned_and_timed_unasked(device, monkeypatch):
    is_real, task = device is MALI_G715, Task(device, DType.F32, [Row.of(PREFERRED)])
    assert (task.incumbents(Row.of(PREFERRED))[0] == (NAME, ACLS)) == is_real
    assert (NAME in [subject.name for subject in task.subjects]) == is_real

    monkeypatch.setattr(auto, "tuned_choices", lambda *_: [Choice(NAME, SMALL, "a table names it")])
    assert (auto.choose.__wrapped__(device, Problem(PREFERRED)).strategy == NAME) == is_real

    monkeypatch.setattr("gemmref.planning.suite.DEFAULT_SUBJECTS", [NAME])
    for named in ([], [NAME]):
        modes = {job.case.mode for job in plan_run(Selection(subjects=named, rows=[Row.of(PREFERRED)]), device)}
        assert Mode.ONCE in modes
        assert (Mode.TIMED in modes) == (is_real or bool(named))
