"""The oracle passes right kernels, and fails each wrong one for the right reason."""

import pytest
from manifests import RIGHT, WRONG, write_manifest

from gemmref.core.case import Job
from gemmref.core.result import Check, Status
from gemmref.planning.oracle import Scope, oracle_cases
from gemmref.runner import diagnosis, shrinking
from gemmref.runner.discovery import find_device, find_sanitizer
from gemmref.runner.runner import Runner
from gemmref.runner.settings import RunSettings
from gemmref.subjects.catalog import load_subject


@pytest.fixture(scope="module")
def runner():
    with Runner(find_device(None), RunSettings()) as runner:
        yield runner


SEARCHED = ("data", "paths", "combinations", "sampled")


def entries(runner, path, sanitized, step=1, thinned=SEARCHED):
    """A `step` thins out some layers."""
    subject = load_subject(str(path))
    for config in subject.configs("quick"):
        layers = oracle_cases(subject, config, subject.dtypes[0], runner.device, Scope())
        for name, cases in layers.items():
            if (name == "sanitizer") == sanitized:
                yield from (Job(subject.spec, case) for case in cases[:: step if name in thinned else 1])


def first_that_does_not_pass(runner, entries):
    results = ((entry, runner.validate(entry)) for entry in entries)
    return next(((entry, result) for entry, result in results if result.status is not Status.PASSED), None)


def need_sanitizer():
    if not find_sanitizer():
        pytest.skip("Oclgrind is not installed")


@pytest.mark.whole_runs
@pytest.mark.parametrize("name", RIGHT)
def test_right_kernel_passes(runner, tmp_path, name):
    path = write_manifest(tmp_path, name, RIGHT[name])
    with Runner(runner.device, RunSettings(generic_groups="local" not in RIGHT[name])) as own:
        thinned = SEARCHED if name == "f32" else (*SEARCHED, "shapes", "long axes")
        assert first_that_does_not_pass(own, entries(own, path, False, step=5, thinned=thinned)) is None


@pytest.mark.parametrize("name", ["f16", "clamped_rows", "split_k", "column_major", "vectorised"])
def test_right_kernel_passes_the_sanitizer(runner, tmp_path, name):
    need_sanitizer()
    path = write_manifest(tmp_path, name, RIGHT[name])
    assert first_that_does_not_pass(runner, entries(runner, path, sanitized=True)) is None


@pytest.mark.whole_runs
@pytest.mark.parametrize("name", WRONG)
def test_wrong_kernel_fails_for_the_right_reason(runner, tmp_path, monkeypatch, short_search, name):
    keys, checks, words = WRONG[name]
    if sanitized := Check.SANITIZER in checks:
        need_sanitizer()
    path = write_manifest(tmp_path, "wrong", keys)
    caught = first_that_does_not_pass(runner, entries(runner, path, sanitized, step=1000))
    assert caught, "every case passed"
    entry, result = caught
    assert result.check in checks, result
    monkeypatch.setattr(shrinking, "_SECONDS", 60)  # so that a busy machine finds the same
    assert words in result.message or words in diagnosis.explain(runner, entry, result)
