def test_no_race_or_stray_access(sanitized_case, validate):
    outcome = validate(sanitized_case)
    assert outcome.passed, outcome.explanation
