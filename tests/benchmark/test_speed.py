import pytest


@pytest.mark.gemm_plan("benchmarks")
def test_speed(time_gemm, gemm_subject, gemm_config, gemm_dtype, gemm_shape, alpha, beta):
    """The result must be right before and after the timed calls. With a baseline, the gate then judges the times."""
    result = time_gemm(gemm_subject, gemm_shape, config=gemm_config, dtype=gemm_dtype, alpha=alpha, beta=beta)
    result.or_skip().assert_ok()
