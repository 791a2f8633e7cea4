"""Python functions as subjects."""

import pytest
from suite import CHECKOUT

SUBJECT = """
import numpy as np
from gemmref.subjects.function import FunctionSubject

def mine(a, b, c, alpha, beta):
    {}

SUBJECT = FunctionSubject("mine", mine)
"""


def test_the_example_passes_and_the_sanitizer_does_not_apply(gemmref):
    code, output = gemmref("check", CHECKOUT / "examples" / "my_function.py")
    assert (code, "sanitizer    does not apply" in output) == (0, True), output


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return alpha * (a @ b) + beta * c", "when beta is 0"),
        ("return alpha * (a.astype('f2').astype('f4') @ b) + (beta * c if beta else 0)", "scaled error check"),
        ("a *= alpha; return a @ b + (beta * c if beta else 0)", "the input A"),
        ("return (a @ b)[0]", "it returned the shape"),
        ("return absent", "line 6: NameError"),
        ("pass", "never written"),
    ],
)
def test_a_wrong_function_fails(gemmref, tmp_path, body, words):
    (tmp_path / "mine.py").write_text(SUBJECT.format(body))
    code, output = gemmref("check", tmp_path / "mine.py")
    assert (code, words in output) == (1, True), output
