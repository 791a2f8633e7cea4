"""Each strategy, config and data type on the shapes of a dataset, beside the CPU reference.

The shapes are those of --gemm-shapes, or else of the heuristic and tuned tables; the full tier adds every workload.
"""

import pytest


@pytest.mark.gemm_plan("datasets", inputs="exact")
def test_alpha_beta_and_c_are_exact_on_small_integers(
    run_gemm, gemm_subject, gemm_config, gemm_dtype, gemm_shape, alpha, beta
):
    """alpha * A @ B + beta * C, with offsets and padded rows. No sum rounds, so the tolerance is 0."""
    result = run_gemm(
        gemm_subject,
        gemm_shape,
        config=gemm_config,
        dtype=gemm_dtype,
        alpha=alpha,
        beta=beta,
        inputs="exact",
        padded=True,
    )
    result.or_skip().assert_ok()


@pytest.mark.gemm_plan("datasets", inputs="random")
def test_random_data_is_within_the_types_tolerance(
    run_gemm, gemm_subject, gemm_config, gemm_dtype, gemm_shape, alpha, beta
):
    result = run_gemm(gemm_subject, gemm_shape, config=gemm_config, dtype=gemm_dtype, alpha=alpha, beta=beta).or_skip()
    assert result.errors.max <= result.limits.max, result.explanation
    assert result.errors.rms <= result.limits.rms, result.explanation
    result.assert_ok()  # the errors also have no bias
