def test_result_matches_reference(gemm_case, validate):
    outcome = validate(gemm_case)
    assert outcome.passed, outcome.explanation
