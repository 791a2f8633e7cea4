"""The oracle finds the paths of a kernel, and tries the data that kernels take shortcuts on."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from manifests import tiled, write_manifest

from gemmref.core.case import Case, Job, Mode
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.result import Check, Status
from gemmref.planning.conditions import Conditions
from gemmref.planning.oracle import Scope, oracle_cases
from gemmref.runner.discovery import find_device
from gemmref.runner.runner import Runner
from gemmref.runner.settings import RunSettings
from gemmref.subjects.catalog import load_subject

DEVICE = DeviceInfo("described")


def layers_of(folder, keys, seed=0, device=DEVICE):
    subject = load_subject(str(write_manifest(folder, "x", keys)))
    return subject, oracle_cases(subject, (), DType.F32, device, Scope(seed=seed))


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("m > 700 && n > 900", lambda m, n, k, _: m > 700 and n > 900),
        ("n == 1 && k % 96 == 0 && m > 200", lambda m, n, k, _: n == 1 and k % 96 == 0 and m > 200),
        ("(long)m * n < 50 && k >= 3 * 1000", lambda m, n, k, _: m * n < 50 and k >= 3000),
        ("k / 1000 > 8 && m == n", lambda m, n, k, _: k >= 9000 and m == n),
        ("ldb % 32 == 0 && n % 32 != 0 && k > 40", lambda m, n, k, p: k > 40 and n % 32 and not p.layout("b").ld % 32),
        ("beta == 1 && alpha == -1 && m < 4", lambda m, n, k, p: (p.alpha, p.beta) == (-1, 1) and m < 4),
    ],
)
def test_a_path_is_run_and_sanitized(tmp_path, condition, holds):
    _, layers = layers_of(tmp_path, tiled(ON_ENTRY=f"if ({condition}) return"))
    taken = [case for cases in layers.values() for case in cases if holds(*case.problem.shape[:3], case.problem)]
    assert {Mode.ONCE, Mode.SANITIZED} <= {case.mode for case in taken}


def test_the_cases_depend_on_the_seed_and_the_subject_alone(tmp_path):
    first, again, other = (layers_of(tmp_path, tiled(), seed)[1] for seed in (0, 0, 1))
    assert first == again
    assert first["sampled"] != other["sampled"]
    assert all(Case.parse(case.id) == case for cases in first.values() for case in cases)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from([*"()[]{};,?:=<>!&|+-*/%#\n\\'\"", "m", "k", "min", "if", "define", "0", "9" * 30, "1e999"])
    )
)
def test_any_text_can_be_read(tokens):
    conditions = Conditions(" ".join(tokens))
    assert all(number > 0 for number in (*conditions.numbers, *conditions.thresholds))


@pytest.mark.parametrize(
    ("layer", "macros", "check"),
    [
        ("data", {"INSIDE": "i < m && j < n && (k < 9 || a[i * lda] != 0 || a[i * lda + 5] != 0)"}, Check.EXACT),
        ("data", {"INSIDE": "i < m && j < n && (beta != 0 || c[AT_C] != 0)"}, Check.EXACT),
        ("data", {"SCALED": "a == b && m != n ? 0 : alpha * sum"}, Check.EXACT),
        ("guard pages", {"ON_EXIT": "if (n > 60) { volatile float x = b[(k - 1) * ldb + j + 1]; }"}, Check.STRAY_READ),
        ("guard pages", {"ON_EXIT": "if (m > 60) { volatile float x = a[-1]; }"}, Check.STRAY_READ),
    ],
)
def test_the_layer_catches(tmp_path, layer, macros, check):
    device = find_device("cpu")
    subject, layers = layers_of(tmp_path, tiled(**macros), device=device)
    with Runner(device, RunSettings()) as runner:
        results = (runner.validate(Job(subject.spec, case)) for case in layers[layer])
        assert next(result for result in results if result.status is not Status.PASSED).check is check
