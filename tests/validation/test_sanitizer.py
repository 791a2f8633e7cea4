import pytest


@pytest.mark.gemm_plan("sanitizer")
def test_no_race_or_stray_access(run_case, gemm_case):
    run_case(gemm_case).or_skip().assert_ok()
