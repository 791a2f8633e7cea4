def test_speed(timed_case, measure):
    outcome = measure(timed_case)
    assert outcome.passed, outcome.explanation
    assert len(outcome.result.times) >= 3, "a gate needs the times of several device processes"
