"""A fault planted in a built-in shader must fail the quick tier's cases."""

import pytest

from gemmref.core.case import Mode
from gemmref.core.result import Check, Status
from gemmref.planning.suite import Selection, plan_run
from gemmref.runner.discovery import find_device
from gemmref.runner.runner import Runner
from gemmref.runner.settings import RunSettings

IN_PLACE, RESHAPED = "not_reshaped/4.0/", "interleaved_transposed/1.1.0/"
# The start of the ids to run, the file, its right text, the wrong one, and the checks that may catch it.
FAULTS = {
    "scales only the first row": (
        IN_PLACE,
        "not_reshaped.comp",
        "alpha * sums",
        "(i == 0 ? alpha : 1.0) * sums",
        [Check.EXACT],
    ),
    "drops an odd last term": (IN_PLACE, "not_reshaped.comp", "term < k;", "term < k / 2 * 2;", [Check.EXACT]),
    "repeats the first quad": (
        RESHAPED + "f16",
        "interleaved_transposed.comp",
        "_WIDTH + j]",
        "_WIDTH]",
        [Check.EXACT],
    ),
    "ignores the panels' width": (
        "interleaved_transposed/2.4.1/",
        "interleaved_transposed.comp",
        "term * LHS_WIDTH",
        "term",
        [Check.EXACT],
    ),
    "misplaces quads": ("interleaved_transposed/4.2.1/", "panel.glsl", " + quad % width", "", [Check.EXACT]),
    "reshapes one batch only": (RESHAPED, "reshape.comp", "places(b, batch,", "places(b, 0,", [Check.EXACT]),
    "writes past its panels": (RESHAPED, "reshape.comp", " || term >= k", "", [Check.MEMORY]),
    "forgets beta": (IN_PLACE, "matrix_addition.comp", "+ beta * LOAD4", "+ LOAD4", [Check.EXACT]),
    "finds C by D's steps": (IN_PLACE, "matrix_addition.comp", "places(c,", "places(d,", [Check.EXACT]),
    "stores past the last row": (IN_PLACE, "result.glsl", "row < m ? n - column : 0", "n - column", [Check.MEMORY]),
    "clears its neighbour": (IN_PLACE + "f16", "result.glsl", "~(0xFFFFu << shift)", "0u", [Check.MEMORY]),
    "races for a shared word": (
        IN_PLACE + "f16",
        "result.glsl",
        """atomicAnd(d_words[at >> 1], ~(0xFFFFu << shift));
    atomicOr(d_words[at >> 1], packHalf2x16(vec2(value, 0.0)) << shift);""",
        "d_words[at >> 1] = bitfieldInsert(d_words[at >> 1], packHalf2x16(vec2(value, 0.0)), shift, 16);",
        [Check.EXACT],
    ),
    "takes every pair as aligned": (IN_PLACE + "f16", "result.glsl", "(at & 1) == 0 && ", "", [Check.MEMORY]),
    "reads the wrong half": (IN_PLACE + "f16", "types.glsl", "16 * ((at) & 1)", "0", [Check.EXACT]),
    "loses low bits": (IN_PLACE, "types.glsl", "Float(bits)", "Float(bits & ~15u)", [Check.SCALED_ERROR]),
    "ends at 65535 groups": (IN_PLACE, "problem.glsl", "origin + ivec3", "ivec3", [Check.EXACT]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_quick_tier_catches(edit_kernel, fault):
    start, file, right, wrong, checks = FAULTS[fault]
    device = find_device("gles")
    edit_kernel(f"gles/{file}", right, wrong)
    jobs = [job for job in plan_run(Selection(subjects=[start.split("/")[0]]), device) if job.case.id.startswith(start)]
    with Runner(device, RunSettings(shares_cpu=True)) as runner:
        results = (runner.validate(job) for job in jobs if job.case.mode is not Mode.TIMED)
        failure = next((result for result in results if result.status is Status.FAILED), None)
    assert failure
    assert failure.check in checks, failure.message
