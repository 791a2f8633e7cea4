"""Putting a program's text together from its includes."""

import pytest

from gemmref.core.c_source import without_comments
from gemmref.opencl.source import load_source


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("a /* b\nc */ d // e\nf", "a     \n     d     \nf"),
        ("a // b\\\nc\nd", "a      \n \nd"),
        ('"/* \\" //" a /* " */ b', '"/* \\" //" a         b'),
        ("'\"' a // \"", "'\"' a     "),
        ("// /*\na /*/ */ b", "     \na        b"),
        ("#error don't\na /* open", "#error don't\na        "),
    ],
)
def test_comments_become_spaces(text, code):
    assert without_comments(text) == code


@pytest.fixture
def expanded(tmp_path):
    def expand(text):
        (tmp_path / "part.h").write_text("/* a part */ int part;")
        (tmp_path / "main.cl").write_text(text)
        return load_source(tmp_path / "main.cl")

    return expand


@pytest.mark.parametrize("text", ['/*\n#include "part.h"\n*/', "/*\n#pragma once\n*/", '// \\\n#include "part.h"'])
def test_a_directive_in_a_comment_stays(expanded, text):
    assert expanded(text) == f'#line 1 "main.cl"\n{text}'


def test_comments_around_an_include_stay_whole(expanded):
    code = without_comments(expanded('/* a\nb */ #include "part.h" /* c\nd */ int rest;'))
    assert " ".join(code.split()) == '#line 1 "main.cl" #line 1 "part.h" int part; #line 2 "main.cl" int rest;'


def test_a_comment_after_pragma_once_stays_whole(expanded):
    lines = without_comments(expanded("#pragma once /* a\nb */ int rest;")).split("\n")
    assert lines[0].startswith("#ifndef ")
    assert [line.strip() for line in lines[2:]] == ['#line 1 "main.cl"', "", "int rest;", "#endif"]
