def test_layout_matches_acl(reshape_case, validate):
    outcome = validate(reshape_case)
    assert outcome.passed, outcome.explanation
