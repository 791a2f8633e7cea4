"""An exported case gives the same answer without gemmref."""

import subprocess
import sys

import pytest
from manifests import RIGHT, WRONG, tiled, write_manifest
from suite import CHECKOUT

_WITHOUT_GEMMREF = "import sys\nsys.modules.update(dict.fromkeys(['gemmref', 'msgspec', 'ml_dtypes']))\n"


@pytest.fixture
def repro(gemmref, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(_WITHOUT_GEMMREF)

    def run(*arguments, **variables):
        code, output = gemmref("case", *arguments, "--export", tmp_path / "case")
        assert code == 0, output
        moved = (tmp_path / "case").rename(tmp_path / "sent")
        environment = {"PYTHONPATH": str(tmp_path), "PATH": "/usr/bin:/bin", **variables}
        done = subprocess.run([sys.executable, moved / "repro.py"], env=environment, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, done.stdout + done.stderr

    return run


def test_right_cases_pass(repro):
    code, output = repro(
        "native/4.4.4/f32/37x51x23x2/random/alpha:0.37/beta:-1.7/padded/repeat",
        "native/4.4.4/f32/9x9x9/nonfinite/beta:1",
        "native/4.4.4/f32/0x9x9/exact",
        "native/4.4.4/f32/5x9x9/exact/one_buffer/fence:start",
        "native/4.4.4/f32/64x64x64/random/timed",
        "native/4.4.4/bf16/9x10x11/random/beta:2/transposed:ab",
        "native/4.4.4/qs8/9x10x11/exact/fraction_bits:3",
        "reshaped_rhs_only/4.4.4.2.1.1.1/f32/9x16x16/exact",
        "reshape_lhs/2.3.2.0.0/f32/9x1x11/exact",
        *("two_launches/default/f32/7x8x9/exact/beta:2", "--kernel", CHECKOUT / "examples" / "two_launches.py"),
    )
    assert (code, output.splitlines()[-1]) == (0, "PASSED"), output


@pytest.mark.parametrize(
    ("keys", "case", "code", "words"),
    [
        (WRONG["ignores_ldb"][0], "f32/3x3x3/exact/padded", 1, "elements are wrong"),
        (WRONG["undeclared_truncation"][0], "f32/48x64x16/random", 1, "of z is"),
        (WRONG["writes_before_the_start"][0], "f32/3x3x3/exact", 1, "was written"),
        (tiled(ON_EXIT="volatile float x = b[k * ldb]"), "f32/8x8x8/exact", 1, "byte 256 of b was read"),
        (WRONG["no_barrier_after_use"][0], "f32/8x8x17/exact/sanitized", 1, "data race"),
        (RIGHT["f16"], "f16/8x8x17/exact/sanitized", 0, "PASSED"),
        (WRONG["crashes"][0], "f32/3x3x3/exact", 1, "FAILED"),
        (WRONG["does_not_build"][0], "f32/3x3x3/exact", 1, "undeclared"),
    ],
)
def test_a_kernels_fault_comes_along(repro, tmp_path, keys, case, code, words):
    found, output = repro(f"x/default/{case}", "--kernel", write_manifest(tmp_path, "x", keys))
    assert (found, words in output) == (code, True), output


def test_what_cannot_be_exported_is_refused_and_nothing_is_lost(gemmref, tmp_path):
    code, output = gemmref("case", "numpy/default/f32/3x3x3/exact", "--export", tmp_path / "new")
    assert (code, "kernel launches" in output, list(tmp_path.iterdir())) == (2, True, []), output
    (tmp_path / "mine").write_text("precious")
    code, output = gemmref("case", "native/4.4.4/f32/3x3x3/exact", "--export", tmp_path)
    assert (code, "not an empty folder" in output) == (2, True), output
