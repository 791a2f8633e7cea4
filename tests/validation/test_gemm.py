import pytest


@pytest.mark.gemm_plan("oracle")
def test_result_matches_reference(run_case, gemm_case):
    """The oracle's layers: edges, scalars, special data, strides, long axes, and the kernel's own paths."""
    run_case(gemm_case).or_skip().assert_ok()
