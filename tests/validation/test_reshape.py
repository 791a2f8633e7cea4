import pytest


@pytest.mark.gemm_plan("reshapes")
def test_layout_matches_acl(run_case, gemm_case):
    run_case(gemm_case).or_skip().assert_ok()
