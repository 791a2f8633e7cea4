"""`gemmref init`."""

import shutil
import tomllib

import pytest
from suite import CHECKOUT

from gemmref.subjects.catalog import load_subject

EXAMPLES = CHECKOUT / "examples"


def drafted(gemmref, source, *arguments):
    code, output = gemmref("init", source, *arguments)
    assert code == 0, output
    assert load_subject(str(source.with_suffix(".toml")))
    return tomllib.loads(source.with_suffix(".toml").read_text())


@pytest.mark.parametrize(
    ("name", "keys"),
    [("my_gemm", ("args", "global", "local")), ("q4_0_weights", ("args", "global", "column_major", "operands"))],
)
def test_it_drafts_an_examples_manifest(gemmref, tmp_path, name, keys):
    shutil.copy(EXAMPLES / f"{name}.cl", tmp_path)
    draft, shipped = drafted(gemmref, tmp_path / f"{name}.cl"), tomllib.loads((EXAMPLES / f"{name}.toml").read_text())
    assert [draft[key] for key in keys] == [shipped[key] for key in keys]


def test_it_knows_acls_six_arguments(gemmref, tmp_path):
    shutil.copy(EXAMPLES / "acl_style.cl", tmp_path)
    draft = drafted(gemmref, tmp_path / "acl_style.cl")
    assert draft["args"][6:12] == ["b", "4:uint", "0:uint", "4 * ldb:uint", "0:uint", "4 * offset_b:uint"]
    assert draft["computed"] == {"ALPHA": "alpha", "PARTIAL_STORE_N0": "n % N0"}


@pytest.mark.parametrize(
    ("parameters", "args"),
    [
        (
            "global char *src0, ulong offset0, global float *src1, global float *dst, int ne00, ulong nb01, int r2",
            ["a", "offset_a / 32 * 34:ulong", "b", "d", "k", "lda / 32 * 34:ulong", "1"],
        ),
        (
            "const int kSizeM, global half4 *agm, int a_ld, global half *bgm, "
            "unsigned int b_stride_bytes, global half *cgm",
            ["m", "a", "lda", "b", "2 * ldb:uint", "c"],
        ),
        (
            "global float *p, global float *q, global float *r,\n"
            "#ifdef EXTRA\nint extra,\n#endif\nlong odd, local int *t",
            ["a", "b", "c", "0:long", "local:4096"],
        ),
    ],
)
def test_it_reads_names_and_types(gemmref, tmp_path, parameters, args):
    (tmp_path / "x.cl").write_text(f"// kernel void other(void) {{}}\n__kernel void mul_q8_0_f32({parameters})\n{{\n}}")
    assert drafted(gemmref, tmp_path / "x.cl")["args"] == args


def test_it_overwrites_nothing_and_asks_which_kernel(gemmref, tmp_path):
    shutil.copy(EXAMPLES / "two_launches.cl", tmp_path)
    code, output = gemmref("init", tmp_path / "two_launches.cl")
    assert (code, "pack_b, multiply" in output) == (2, True), output
    (tmp_path / "two_launches.toml").write_text("mine")
    assert gemmref("init", tmp_path / "two_launches.cl", "--kernel", "multiply")[0] == 2
    assert (tmp_path / "two_launches.toml").read_text() == "mine"


def test_defines_give_types_and_may_be_macros(gemmref, tmp_path):
    (tmp_path / "x.cl").write_text("kernel void gemm(int k, global T *a, global T *b, global T *c)\n{\n}")
    draft = drafted(gemmref, tmp_path / "x.cl", "-D", "T=double", "-D", "F(x)=x")
    assert (draft["dtype"], draft["defines"]["F(x)"]) == ("f64", "x")
    assert gemmref("init", ".")[0] == 2
