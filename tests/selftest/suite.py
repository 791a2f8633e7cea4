"""Runs the suite in a process of its own, as a user does."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent

# A user's kernel gets the whole oracle, which tests of other things have no time for.
ONLY_SHAPES = [f"--ignore={CHECKOUT}/tests/validation/test_{name}.py" for name in ("gemm", "sanitizer")]

KERNEL = """
kernel void plain(int m, int n, int k, global const float *a, global const float *b, global float *c)
{
    const int column = get_global_id(0), row = get_global_id(1);
    if (row >= m || column >= n)
        return;
    float sum = 0;
    for (volatile int again = 0; again < TIMES; again++) {
        sum = 0;
        for (int i = 0; i < k; i++)
            sum = STEP(fma(a[row * k + i], b[i * n + column], sum));
    }
    FINISH;
    c[row * n + column] = sum;
}
"""
# The preprocessor expands millions of macros to nothing, so the code stays the same.
SLOW_TO_COMPILE = "#define E0\n" + "".join(f"#define E{n + 1} E{n} E{n}\n" for n in range(24)) + "E24\n"


def write_kernel(folder, times=1, step="x", finish="", name="plain"):
    """A plain GEMM that does its work `times` over, passes each partial sum x through `step`, then runs `finish`."""
    (folder / "plain.cl").write_text(
        f"#define TIMES {times}\n#define STEP(x) ({step})\n#define FINISH {finish}\n{KERNEL}"
    )
    manifest = folder / "plain.toml"
    manifest.write_text(
        f'name = "{name}"\nsource = "plain.cl"\nkernel = "plain"\ndtype = "f32"\n'
        'args = ["m", "n", "k", "a", "b", "c"]\n'
        'global = ["round_up(n, 4)", "round_up(m, 4)"]\nlocal = [4, 4]\n'
    )
    return manifest


def run_at_start(folder, monkeypatch, code):
    """In every Python process that the test starts."""
    (folder / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def write_shapes(folder, *rows):
    path = folder / "my shapes é.csv"
    path.write_text("\n".join(rows))
    return path


class Finished(NamedTuple):
    code: int
    output: str
    folder: Path

    @property
    def record(self):
        return json.loads((self.folder / "run.json").read_text())

    @property
    def allure(self):
        return [json.loads(path.read_text()) for path in (self.folder / "allure-results").glob("*-result.json")]

    @property
    def allure_counts(self):
        """Of tests, by status."""
        counts = Counter()
        for result in self.allure:
            parameters = {each["name"]: each["value"] for each in result.get("parameters", ())}
            counts[result["status"]] += int(parameters.get("cases", 1))
        return counts


def start_suite(out, *arguments, command=("gemmref", "run"), cwd=None, env=None, oracle=False):
    # Its own lock, so that self-tests running side by side do not wait for one another.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment |= {"GEMMREF_LOCK_DIR": str(out.parent), **(env or {})}
    line = [BIN / command[0], *command[1:], "--gemm-out", out, *arguments]
    line += ONLY_SHAPES * ("--gemm-shapes" in arguments and not oracle)
    return subprocess.Popen(
        line, cwd=cwd or out.parent, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def run_suite(out, *arguments, **options):
    with start_suite(out, *arguments, **options) as process:
        output = process.communicate(timeout=300)[0]
    assert "Traceback" not in output
    return Finished(process.returncode, output, out)
