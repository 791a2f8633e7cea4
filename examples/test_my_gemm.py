"""A user's own tests. They need one line in conftest.py: pytest_plugins = ["gemmref.fixtures"]"""

import pytest


@pytest.mark.gemm_shapes("shapes.csv")
def test_my_gemm_is_right(gemm_shape, run_gemm):
    run_gemm("my_gemm.toml", gemm_shape, alpha=0.5, beta=2).assert_ok()


@pytest.mark.gemm_configs("my_gemm.toml")
def test_each_tile_size_uses_under_half_the_tolerance(gemm_config, run_gemm):
    result = run_gemm("my_gemm.toml", (64, 48, 300), config=gemm_config)
    result.assert_ok()
    assert (abs(result.output - result.reference) < result.tolerance / 2).all()


def test_my_gemm_can_be_timed(time_gemm, record_property):
    result = time_gemm("my_gemm.toml", (128, 128, 128))
    result.assert_ok()
    record_property("GFLOP/s", result.gflops)
