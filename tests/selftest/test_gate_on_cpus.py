"""The gate's decisions on a device that other work disturbs."""

import random

import pytest
from test_gate import changes, gated, record

from gemmref.core.device import DeviceInfo
from gemmref.core.record import Change
from gemmref.core.result import Samples
from gemmref.gate.baseline import Baseline
from gemmref.gate.gate import Gate


def test_on_a_cpu_a_spell_of_disturbance_is_not_a_regression():
    cpu = DeviceInfo("Many Cores", kind="cpu")
    run = record(1, {0: 1.6, 1: 1.15}, processes=17, device=cpu)
    run.devices[0].benchmarks[0].times[14:] = record(2).devices[0].benchmarks[0].times[:3]
    assert changes(gated(record(0, device=cpu), run))[:2] == [Change.SAME, Change.SLOWER]


@pytest.mark.parametrize(("crossing", "change"), [(1.1e-5, Change.SLOWER), (4e-5, Change.INCONCLUSIVE)])
def test_a_slowdown_is_blamed_on_the_kernel_only_while_the_machine_is_as_it_was(crossing, change):
    runs = [record(seed, slow, device=DeviceInfo("Many Cores", kind="cpu")) for seed, slow in enumerate(({}, {0: 1.5}))]
    for run, seconds in zip(runs, (1e-5, crossing), strict=True):
        for result in run.devices[0].benchmarks:
            result.times[:] = [Samples(each.seconds, core_transfer=seconds) for each in result.times]
    assert changes(gated(*runs))[:2] == [change, Change.SAME]


def on_a_busy_cpu(seed, factor=1.0, processes=17):
    """Other work slows two processes in three, and the transfers between cores, by an amount that varies by run."""
    rng, run = random.Random(seed), record(seed, device=DeviceInfo("Many Cores", kind="cpu"), processes=processes)
    most = rng.uniform(1.2, 1.8)
    for result in run.devices[0].benchmarks:
        delays = [rng.uniform(1.05, most) if index % 3 else rng.uniform(1, 1.02) for index in range(processes)]
        result.times[:] = [Samples([1e-3 * factor * delay], core_transfer=1e-5 * delay) for delay in delays]
    return run


@pytest.mark.parametrize(("factor", "change"), [(1, Change.SAME), (1.15, Change.SLOWER), (0.85, Change.FASTER)])
def test_a_busy_cpu_is_judged_by_its_calm_moments(factor, change):
    for seed in range(0, 60, 6):
        run = on_a_busy_cpu(seed, factor)
        Gate(Baseline({str(night): on_a_busy_cpu(seed + night, processes=8) for night in range(1, 6)})).apply(run)
        assert set(changes(run)) == {change}


def on_a_cpu(factor, transfer):
    run = record(0, {0: factor}, cases=1, device=DeviceInfo("A CPU", kind="cpu"))
    times = run.devices[0].benchmarks[0].times
    times[:] = [Samples(each.seconds, core_transfer=transfer) for each in times]
    return run


def test_a_baseline_from_a_busy_spell_does_not_hide_a_slowdown():
    assert changes(gated(on_a_cpu(1.15, 1.4e-5), on_a_cpu(1.15, 1e-5))) == [Change.INCONCLUSIVE]
    assert changes(gated(on_a_cpu(1.15, 1.4e-5), on_a_cpu(1, 1e-5))) == [Change.SAME]


def test_slow_cores_do_not_excuse_a_gross_slowdown():
    assert changes(gated(on_a_cpu(1, 1e-3), on_a_cpu(4.94, 3e-3))) == [Change.SLOWER]


@pytest.mark.parametrize(("processes", "change"), [(11, Change.INCONCLUSIVE), (60, Change.SLOWER)])
def test_where_few_processes_are_fast_it_takes_many_to_show_that_none_is(processes, change):
    def spread(factors):
        run = on_a_cpu(1, 0)
        run.devices[0].benchmarks[0].times[:] = [Samples([1e-3 * factor]) for factor in factors]
        return run

    baseline = spread([1.0] * 3 + [1.2 + index / 50 for index in range(27)])
    assert changes(gated(baseline, spread([1.24 + index / 100 for index in range(processes)]))) == [change]


def with_a_shared_cache(*moments):
    """Each is how much slower the kernel and the cache are, in eight processes."""
    run = on_a_cpu(1, 0)
    times = [Samples([1e-3 * kernel], streaming=2e-4 * cache) for kernel, cache in moments for _ in range(8)]
    run.devices[0].benchmarks[0].times[:] = times
    return run


def test_a_cache_that_others_fill_is_not_blamed_on_the_kernel():
    baseline = with_a_shared_cache((1, 1), (1, 1))
    assert changes(gated(baseline, with_a_shared_cache((1.3, 1.4), (1.3, 1.4)))) == [Change.INCONCLUSIVE]
    assert changes(gated(baseline, with_a_shared_cache((1.3, 1.4), (1.3, 1)))) == [Change.SLOWER]


@pytest.mark.parametrize(
    ("kernel", "cache", "change"), [(1.12, 1.4, Change.SAME), (1.29, 1.4, Change.SLOWER), (1.12, 1, Change.SLOWER)]
)
def test_a_run_is_held_against_the_baselines_moments_that_were_no_calmer(kernel, cache, change):
    baseline = with_a_shared_cache((1, 1), (1.12, 1.4), (1.12, 1.4))
    assert changes(gated(baseline, with_a_shared_cache((kernel, cache), (kernel, cache)))) == [change]


@pytest.mark.parametrize(("kernel", "change"), [(1, Change.SAME), (1.15, Change.INCONCLUSIVE)])
def test_a_baseline_with_a_full_cache_throughout_passes_only_a_kernel_that_gained_by_the_calm(kernel, change):
    baseline = with_a_shared_cache((1.08, 1.65), (1.08, 1.65))
    assert changes(gated(baseline, with_a_shared_cache((kernel, 1), (kernel, 1)))) == [change]


def test_a_baseline_without_that_probe_counts_whole():
    baseline = with_a_shared_cache((1.12, 0), (1.12, 0), (1, 0), (1, 0))
    assert changes(gated(baseline, with_a_shared_cache((1.12, 1.4), (1.12, 1.4)))) == [Change.SLOWER]
