"""Time and peak memory of each kind of work at a usual size and at ten times that: python benchmarks/scale.py"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
GEMMREF = Path(sys.executable).with_name("gemmref")
Command = Sequence[str | Path]


def measure(command: Command) -> str:
    """The memory is that of the largest process."""
    start = time.perf_counter()
    process = subprocess.Popen([GEMMREF, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3):
        sys.exit(f"exit {process.returncode}: {command}")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss >> 10} MiB"


def shapes(count: int) -> Path:
    path = Path(f"shapes{count}.csv")
    path.write_text("".join(f"{1 + index % 61},{1 + index % 67},{1 + index % 71}\n" for index in range(count)))
    return path


def collection(times: int) -> Command:
    return ["run", "--collect-only", "-q", f"--gemm-shapes={shapes(30 * times)}"]


def validation(times: int) -> Command:
    selection = [f"--gemm-shapes={shapes(1000 * times)}", "--gemm-strategy=auto", "--gemm-dtype=f32"]
    return ["run", "-q", "-n2", "--benchmark-skip", f"--gemm-out=run{times}", *selection]


def check(times: int) -> Command:
    """Ten times the configs."""
    manifest = (CHECKOUT / "examples/my_gemm.toml").read_text().replace("[16, 8]", f"8\nCOPY = {list(range(times))}")
    source = json.dumps(str(CHECKOUT / "examples/my_gemm.cl"))
    Path(f"kernel{times}.toml").write_text(manifest.replace('"my_gemm.cl"', source))
    return ["check", f"kernel{times}.toml"]


def tune(times: int) -> Command:
    Path("configs.csv").write_text("4,4,4\n8,16,4\n2,8,8\n")
    return ["tune", "-s", "native", "-g", shapes(8 * times), "-c", "configs.csv", "-o", f"tuned{times}"]


def compare(times: int) -> Command:
    return ["compare", f"run{times}", f"run{times}"]


def report(times: int) -> Command:
    nights = [
        sys.executable,
        CHECKOUT / "benchmarks/synthetic_nights.py",
        f"nights{times}",
        "--nights",
        str(365 * times // 10),
    ]
    subprocess.run(nights, check=True, stdout=subprocess.DEVNULL)
    return ["report", f"nights{times}", "-o", f"trends{times}.html"]


WORK: list[Callable[[int], Command]] = [collection, validation, check, tune, compare, report]
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    print(f"| --help | {measure(['--help'])} |")
    for work in WORK:
        print(f"| {work.__name__} | {measure(work(1))} | {measure(work(10))} |", flush=True)
