"""Manifests: what they describe, how problems are fitted to them, and how a wrong one is refused."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from manifests import RIGHT, tiled, write_manifest

from gemmref.core.case import Case, Job
from gemmref.core.device import DeviceInfo
from gemmref.core.errors import UsageError
from gemmref.core.problem import PADDED, Placement, Problem, Shape
from gemmref.core.result import Status
from gemmref.runner.discovery import find_device
from gemmref.runner.runner import Runner
from gemmref.runner.settings import RunSettings
from gemmref.subjects.catalog import load_subject

ARGS = tiled()["args"]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load(base=None, name="mine", **keys):
        return load_subject(
            str(write_manifest(tmp_path_factory.mktemp("manifest"), name, {**(base or tiled()), **keys}))
        )

    return load


@pytest.fixture(scope="module")
def runner():
    with Runner(find_device(None), RunSettings()) as runner:
        yield runner


def typed(**types):
    return [f"{name}:{types[name]}" if name in types else name for name in ARGS]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"kernal": "x"}, "unknown key 'kernal' (did you mean 'kernel'?)"),
        ({"kernel": None}, "missing required field `kernel`"),
        ({"name": "a/b"}, "goes into case ids"),
        ({"name": "Native"}, "built-in"),
        ({"source": "absent.cl"}, "cannot read"),
        ({"dtype": "qs8"}, "must be one of f32, f16, bf16, f64"),
        ({"dtype": "f64", "accumulator": "f32"}, "cannot hold every f64"),
        ({"rounding": "up"}, "`rounding`"),
        ({"args": [*ARGS, "ld_a"]}, "unknown name 'ld_a'"),
        ({"args": typed(m="size_t")}, "the type must be one of"),
        ({"args": typed(alpha="int")}, "half, float, double"),
        ({"args": ["m", "n", "k", "a", "c"]}, "lacks the buffer 'b'"),
        ({"beta": 1}, "cannot also have a fixed value"),
        ({"global": ["n", "m"]}, "global has 2 axes, but local has 3"),
        ({"global": ["n +", 1, 1]}, "not an expression"),
        ({"global": ["n * 0.3", 1, 1]}, "not a whole number"),
        ({"global": ["n / (m - m)", 1, 1]}, "divides by zero"),
        ({"global": ["9 ** 9 ** 9", 1, 1]}, "too large"),
        ({"global": ["__import__('os')", 1, 1]}, "the only functions are"),
        ({"global": ["n.real", 1, 1]}, "only numbers, names"),
        ({"global": ["round_up(n)", 1, 1]}, "round_up"),
        ({"local": [0, 1, 1]}, "outside 1 to"),
        ({"requires": ["k % 4"]}, "not a condition"),
        ({"requires": ["k > 1 && m > 1"]}, "write `and`"),
        ({"requires": ["k % 2 == 0", "k % 4 == 1"]}, "found no sizes"),
        ({"requires": ["m < n", "n < k", "k < m"]}, "found no sizes"),
        ({"requires": ["SIDE > 8"]}, "found no sizes"),
        ({"include": ["absent"]}, "does not exist"),
        ({"options": "$(reboot)"}, "not a build option"),
        ({"defines": {"SIDE": 8, "X": "1\n#error"}}, "one line of text"),
        ({"defines": {"SIDE": []}}, "a list of whole numbers"),
        ({"defines": {"SIDE": 8, "requires": "k > 1"}}, "move it above"),
    ],
)
def test_a_wrong_manifest_names_the_cause(load, keys, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        load(**keys)


def validate(runner, subject):
    return runner.validate(
        Job(subject.spec, Case("mine", (), subject.admit(Problem(Shape(4, 4, 4), subject.dtypes[0]), ())))
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"kernel": "absent"}, "has no kernel 'absent'; it has: tiled"),
        ({"args": ARGS[:-1]}, "16 entries, but the kernel takes 17"),
        ({"args": typed(lda="long")}, "argument 8, 'lda:long'"),
        ({"args": typed(k="float")}, "`int k`"),
        ({"args": typed(beta="double")}, "`float beta`"),
        ({"args": ["a", *ARGS[1:]]}, "is a buffer of f32"),
        ({"args": ["local:4", *ARGS[1:]]}, "is local memory"),
        ({**RIGHT["pairwise"], "local": None, "dtype": "f16"}, "is a buffer of f16"),
        ({"options": "-cl-no-such-option"}, "options:"),
    ],
)
def test_a_manifest_that_disagrees_with_its_kernel_is_refused(load, runner, keys, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        validate(runner, load(**keys))


def test_typedefs_are_seen_through(load, runner, tmp_path):
    (tmp_path / "typedefs.cl").write_text(
        "typedef long index; typedef float real;\n"
        "kernel void f(index k, unsigned int one, constant real *a, global real *b, global real *c)\n"
        "{ real sum = 0; for (index p = 0; p < k; p++) sum += a[p] * b[p]; *c = one * sum; }\n"
    )
    keys = {"source": str(tmp_path / "typedefs.cl"), "kernel": "f", "dtype": "f32", "global": [1]}
    assert validate(runner, load(keys, args=["k:long", 1, "a", "b", "c"])).status is Status.PASSED
    with pytest.raises(UsageError, match="`index k`"):
        validate(runner, load(keys, args=["k", 1, "a", "b", "c"]))


@pytest.mark.parametrize(
    ("requires", "wanted", "nearest"),
    [
        ("k % 4 == 0", (5, 6, 7), (5, 6, 8)),
        ("m % 128 == 0 and n % (SIDE * 12) == 0", (130, 1, 7), (256, 96, 7)),
        ("m == n", (300, 2, 7), (300, 300, 7)),
        ("m >= 16", (1, 1, 1), (16, 1, 1)),
        ("k <= 256 and k % 12 == 0", (1, 1, 4099), (1, 1, 252)),
        ("n & (n - 1) == 0", (3, 70001, 3), (3, 131072, 3)),
        ("k == 4096", (3, 3, 3), (3, 3, 4096)),
        ("k > 0", (3, 3, 0), (3, 3, 1)),
    ],
)
def test_a_problem_moves_to_the_nearest_sizes(load, requires, wanted, nearest):
    fitted = load(requires=requires).admit(Problem(Shape(*wanted), **PADDED), ())
    assert fitted == Problem(Shape(*nearest), **PADDED)


def test_conditions_keep_what_they_do_not_name(load):
    fitted = load(requires=["lda % 4 == 0", "offset_b % 8 == 0"]).admit(Problem(Shape(5, 6, 7, 2), **PADDED), ())
    assert (fitted.a, fitted.b, fitted.c) == (Placement(1, 5, 5), Placement(8, 5, 9), PADDED["c"])


def test_what_a_kernel_does_not_take_is_not_varied(load):
    wanted = Problem(Shape(5, 6, 7, 2), alpha=3.0, beta=2.0, shared="a", **PADDED)
    assert load(RIGHT["split_k"]).admit(wanted, ()) == Problem(Shape(5, 6, 7), beta=1.0)
    assert load(RIGHT["split_k"], requires="lda % 4 == 0").admit(wanted, ()).shape == Shape(5, 6, 8)
    dense_batches = load(RIGHT["reversed"]).admit(wanted, ())
    assert dense_batches == wanted.but(a=Placement(), b=Placement(), c=Placement(0, 7), d=Placement(5, 7), shared="")


def test_no_argument_gets_a_value_that_its_type_cannot_hold(load):
    assert load(args=typed(m="ushort")).admit(Problem(Shape(70_000, 1, 1)), ()) is None
    far = Problem(Shape(1, 1, 1), a=Placement(offset=2**31))
    assert load().admit(far, ()) is None
    assert load(args=typed(offset_a="long")).admit(far, ()) == far


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.builds(Shape, *[st.integers(0, 300)] * 4), *[st.builds(Placement, *[st.integers(0, 9)] * 3)] * 3)
def test_fitting_meets_every_condition_and_is_idempotent(demanding, shape, a, b, c):
    fitted = demanding.admit(Problem(shape, a=a, b=b, c=c), ())
    (m, n, k, _), (a, b, c) = fitted.shape, map(fitted.layout, "abc")
    assert (k % 6, m >= n, a.ld % 4, b.ld, c.stride % 16, a.offset % 2) == (0, True, 0, c.ld, 0, 0)
    assert demanding.admit(fitted, ()) == fitted


@pytest.fixture(scope="module")
def demanding(load):
    return load(
        requires=["k % 6 == 0", "m >= n", "lda % 4 == 0", "ldb == ldc", "stride_c % 16 == 0", "offset_a % 2 == 0"]
    )


def test_listed_defines_are_the_config_space(load):
    subject = load(defines={"SIDE": [8, 16, 64], "WIDE": [1, 4, 16]}, requires=["WIDE < SIDE", "k % WIDE == 0"])
    full, quick = subject.configs("full"), subject.configs("quick")
    assert len(full) == 7
    assert set(quick) < set(full)
    assert [set(values) for values in zip(*quick, strict=True)] == [{8, 16, 64}, {1, 4, 16}]
    with pytest.raises(UsageError, match="WIDE < SIDE"):
        subject.space.checked((8, 16))
    assert "work-group" in subject.obstacle(DeviceInfo("small"), Problem(Shape(4, 4, 4)), (64, 1))


def test_the_tile_is_read_off_the_range(load):
    subject = load(**{"global": ["ceil_div(n, 96) * 8", "(m + 127) / 128 * 8", 1]}, defines={"SIDE": 8, "BK": 32})
    assert subject.tile(()) == (128, 96, 32)


def test_the_digest_follows_includes_and_the_manifest(load, tmp_path):
    digests = set()
    for index, (header, side) in enumerate([("// one", 8), ("// two", 8), ("// one", 4), ("// one", 8)]):
        (folder := tmp_path / str(index)).mkdir()
        (folder / "main.cl").write_text('#include "header.h"\n')
        (folder / "header.h").write_text(header)
        digests.add(load_subject(str(write_manifest(folder, "x", tiled(keys={"source": "main.cl"}, SIDE=side)))).digest)
    assert len(digests) == 3
