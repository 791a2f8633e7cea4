"""The fixtures, in a project that is not gemmref's."""

import os
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from suite import BIN, CHECKOUT

OWN_TESTS = """
import numpy as np
import pytest

def test_plain():
    assert 1 + 1 == 2

@pytest.mark.gemm_shapes("shapes.csv")
def test_wrong(gemm_shape, run_gemm):
    run_gemm("wrong.toml", gemm_shape, alpha=0.5, beta=2).assert_ok()

def test_a_crash_is_a_result(run_gemm):
    assert "SIGSEGV" in run_gemm("wrong.toml", (77, 1, 1)).explanation

def test_what_a_kernel_cannot_take_is_no_pass(run_gemm):
    with pytest.raises(AssertionError, match="did not run"):
        run_gemm("my_gemm.toml", (4, 4, 4, 2)).assert_ok()

def test_a_result_shows_its_figures(run_gemm, gemm_device):
    result = run_gemm("native", (5, 6, 7), alpha=2, beta=3)
    a, b, c = (x.astype(float) for x in result.inputs)
    assert np.allclose(result.reference, 2 * a @ b + 3 * c, rtol=1e-12)
    assert (abs(result.output - result.reference) <= result.tolerance).all() and result.tolerance.max() < 1e-4
    assert 0 < result.errors.max < result.limits.max and result.device == gemm_device

@pytest.mark.gemm_configs("native", "configs.csv")
@pytest.mark.gemm_dtypes("f32")
def test_configs(run_gemm, gemm_config, gemm_dtype):
    assert run_gemm("native", (3, 3, 3)).case.config == gemm_config == (4, 4, 4)
"""


def run_pytest(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [BIN / "pytest", "--junitxml=junit.xml", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def project(tmp_path):
    folder = shutil.copytree(CHECKOUT / "examples", tmp_path / "project")
    (folder / "conftest.py").write_text('pytest_plugins = ["gemmref.fixtures"]\n')
    return folder


def test_right_kernels_pass_and_wrong_ones_fail_beside_plain_tests(project):
    source = (project / "my_gemm.cl").read_text().replace("first < k;", "first + TILE <= k;")
    (project / "wrong.cl").write_text(source.replace("float sum = 0;", "float sum = m == 77 ? c[1L << 44] : 0;"))
    (project / "wrong.toml").write_text((project / "my_gemm.toml").read_text().replace("my_gemm.cl", "wrong.cl"))
    (project / "shapes.csv").write_text("M,N,K\n32,32,32\n33,20,17\n")
    (project / "configs.csv").write_text("4,4,4\n")
    (project / "test_own.py").write_text(OWN_TESTS)
    code, output = run_pytest(project, "-n", "2")
    cases = list(ElementTree.parse(project / "junit.xml").iter("testcase"))
    assert (code, [case.get("name") for case in cases if case.findall("failure")]) == (1, ["test_wrong[33x20x17]"]), (
        output
    )
    assert {"test_plain", "test_wrong[32x32x32]", "test_my_gemm_is_right[33x20x17]"} < {x.get("name") for x in cases}
    assert "gemmref case my_gemm/16/f32/33x20x17/random/alpha:0.5/beta:2 --kernel" in output
    assert "1 failed, 11 passed" in output
    assert not (project / "artifacts").exists()


def test_without_xdist_a_bad_file_is_named_and_other_projects_options_are_left_alone(project):
    with (project / "conftest.py").open("a") as conftest:
        conftest.write('def pytest_addoption(parser):\n    parser.addoption("--gemm-fast", action="store_true")\n')
    code, output = run_pytest(project, "-p", "no:xdist", "-k", "33x20x17", "--gemm-fast", "test_my_gemm.py")
    assert (code, "1 passed" in output) == (0, True), output
    (project / "shapes.csv").write_text("4,4,4\n4,four,4\n")
    code, output = run_pytest(project)
    assert (code, "shapes.csv" in output, "Traceback" in output) == (2, True, False), output
