"""The pytest suite from end to end: what it writes, and that it is never green for nothing."""

import json
import re
import shlex
import signal
import subprocess
import time
from xml.etree import ElementTree

import psutil
import pytest
from suite import BIN, CHECKOUT, run_suite, start_suite, write_kernel, write_shapes

pytestmark = pytest.mark.whole_runs


@pytest.fixture
def small(tmp_path):
    return ["--gemm-kernel", write_kernel(tmp_path), "--gemm-shapes", write_shapes(tmp_path, "33,20,17", "8,8,8")]


def test_one_parallel_run_validates_times_and_writes_every_artifact(tmp_path, small):
    arguments = [*small, "-n", "2", "--gemm-label", "build <7>"]
    run = run_suite(tmp_path / "out", *arguments, command=("pytest",), cwd=CHECKOUT)
    assert run.code == 0, run.output
    record = run.record
    (device,) = record["devices"]
    assert (record["format"], record["verdict"], record["label"]) == (2, "passed", "build <7>")
    assert f"PASSED on {device['name']}" in run.output
    assert len(device["validations"]) == 4
    assert [len(result["times"]) >= 5 for result in device["benchmarks"]] == [True, True]
    assert min(device["ceilings"].values()) > 0

    benchmarks = json.loads((run.folder / "benchmark.json").read_text())["benchmarks"]
    recorded = [seconds for samples in device["benchmarks"][0]["times"] for seconds in samples["seconds"]]
    assert benchmarks[0]["stats"]["data"] == recorded
    assert benchmarks[0]["extra_info"]["gflops"] > 0
    assert device["info"]["vendor"] in benchmarks[0]["extra_info"]["device"]
    names = [case.get("classname") for case in ElementTree.parse(run.folder / "junit.xml").iter("testcase")]
    assert sorted(names) == ["tests.benchmark.test_speed"] * 2 + ["tests.validation.test_datasets"] * 4
    assert (len(run.allure), run.allure_counts) == (2, {"passed": 6})
    assert re.search(r"^f32 +33x20x17 +plain ", run.output, re.MULTILINE)
    assert "Name (time in" not in run.output
    assert "build &lt;7&gt;" in (run.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--gemm-device", "no such device"], "no device matches"),
        (["--gemm-strategy", "nativ"], "unknown strategy"),
        (["--gemm-dtype", "f33"], "unknown data type"),
        (["--gemm-strategy", "mmul", "--gemm-dtype", "f32"], "nothing is left to run"),
        (["--gemm-strategy", "mmul", "--gemm-strategy", "tiled", "--gemm-dtype", "f32"], "left to run for mmul"),
        (["--gemm-strategy", "tiled", "--gemm-dtype", "f32", "--gemm-dtype", "qs8"], "left to run in qs8"),
        (
            ["--gemm-configs", f"native={CHECKOUT}/datasets/configs/native.csv", "--gemm-dtype", "f32"],
            "4.8.4.1",
        ),
        (["--gemm-strategy", "skinny", "-k", "no_such_case"], "no case passed"),
        (["--gemm-configs", "native"], "STRATEGY=FILE"),
        (["--gemm-baseline", "nowhere.json"], "cannot read"),
        (["-n", "2", "--tx", "popen"], "drops --tx"),
        (["--gemm-tier", "full"], "does not use the CPU unasked"),
    ],
)
def test_bad_usage_exits_2_with_its_cause(tmp_path, arguments, message):
    no_gpu = {"OCL_ICD_VENDORS": str(tmp_path), "PYOPENCL_CTX": ""}
    run = run_suite(tmp_path / "out", *arguments, env=no_gpu)
    assert (run.code, message in run.output) == (2, True), run.output


def test_a_gpu_driver_without_a_device_is_no_reason_to_use_the_cpu(tmp_path, small):
    (tmp_path / "nvidia.icd").write_text("libnvidia-opencl-absent.so.1\n")
    run = run_suite(tmp_path / "out", *small, env={"OCL_ICD_VENDORS": str(tmp_path), "PYOPENCL_CTX": ""})
    assert (run.code, "shows no device" in run.output) == (2, True), run.output


def test_a_shape_that_cannot_fit_is_refused_not_skipped(tmp_path):
    shapes = write_shapes(tmp_path, "4,4,4", "1000000,1000000,1000")
    run = run_suite(tmp_path / "out", "--gemm-strategy", "native", "--gemm-shapes", shapes)
    assert (run.code, "1000000x1000000x1000 cannot run" in run.output) == (2, True), run.output


def test_a_run_of_only_unsupported_cases_fails(tmp_path):
    arguments = ["--gemm-strategy", "mmul", "--gemm-device", "cpu", "-k", "64.64.32.32.3.1.0 and 1x1x1"]
    run = run_suite(tmp_path / "out", *arguments)
    assert (run.code, run.record["verdict"]) == (1, "failed")
    assert "nothing was validated: mma.sync needs" in run.output
    assert run.allure_counts == {"skipped": len(run.record["devices"][0]["validations"]), "failed": 1}


def test_a_crash_a_hang_and_a_wrong_result_each_fail_one_case_in_every_report(tmp_path):
    faults = "if (m == 5) c[1L << 44] = 0; if (m == 6) for (volatile int spin = 1; spin;); if (m == 7) sum += 1"
    kernel, shapes = write_kernel(tmp_path, finish=faults), write_shapes(tmp_path, "5,3,3", "6,3,3", "7,3,3", "8,3,3")
    arguments = ["--gemm-kernel", kernel, "--gemm-shapes", shapes, "--gemm-timeout", "3", "-k", "exact", "-n", "2"]
    run = run_suite(tmp_path / "out", *arguments)
    assert run.code == 1
    assert [result.get("check") for result in run.record["devices"][0]["validations"]] == [
        "crash",
        "hang",
        "exact",
        None,
    ]
    assert len(list(ElementTree.parse(run.folder / "junit.xml").iter("failure"))) == 3
    assert sorted(result["status"] for result in run.allure) == ["failed"] * 3 + ["passed"]
    assert any(file["type"] == "image/svg+xml" for result in run.allure for file in result.get("attachments", ()))
    line = next(line for line in run.output.splitlines() if line.startswith("gemmref case") and "7x3x3" in line)
    again = subprocess.run([BIN / "gemmref", *shlex.split(line)[1:]], capture_output=True, text=True, cwd=tmp_path)
    assert (again.returncode, "exact check failed" in again.stdout) == (1, True)


def test_an_earlier_run_is_never_overwritten(tmp_path, small):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "run.json").write_text("precious")
    run = run_suite(tmp_path / "out", *small)
    assert (run.code, (tmp_path / "out" / "run.json").read_text()) == (2, "precious")


def test_a_users_own_file_is_not_overwritten_but_a_run_without_results_is(tmp_path, small):
    assert run_suite(tmp_path / "out", *small, "-k", "mistyped").code == 2
    assert run_suite(tmp_path / "out", *small, "--benchmark-skip").code == 0
    (tmp_path / "report.html").write_text("mine")
    assert run_suite(tmp_path / "out" / "..", *small).code == 2
    assert (tmp_path / "report.html").read_text() == "mine"


def test_an_output_folder_that_cannot_be_made_gets_a_message(tmp_path, small):
    (tmp_path / "out").write_text("a file")
    run = run_suite(tmp_path / "out", *small)
    assert (run.code, "cannot make the output folder" in run.output) == (2, True), run.output


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_results_and_leaves_no_process(tmp_path, how):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # in a background job, children inherit SIG_IGN
    kernel = write_kernel(tmp_path, finish="if (m == 6) for (volatile int spin = 1; spin;)")
    shapes, out = write_shapes(tmp_path, "5,3,3", "6,3,3"), tmp_path / "out"
    with start_suite(out, "--gemm-kernel", kernel, "--gemm-shapes", shapes, "-v") as process:
        assert any("PASSED" in line for line in process.stdout)
        time.sleep(0.5)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        process.communicate(timeout=30)
    record = json.loads((out / "run.json").read_text())
    (device,) = record["devices"]
    assert (process.returncode, record["verdict"]) == (130, "partial")
    assert (len(device["validations"]), len(device["unfinished"])) == (1, 5)
    assert children
    assert not psutil.wait_procs(children, timeout=5)[1]


def test_each_local_device_runs_every_case(tmp_path, small):
    devices = ["--gemm-device", "cpu", "--gemm-device", "oclgrind"]
    run = run_suite(tmp_path / "out", *small, *devices, "-n", "2", "--benchmark-skip")
    assert run.code == 0, run.output
    assert [len(device["validations"]) for device in run.record["devices"]] == [4, 4]


def test_each_gateway_validates_and_times_every_case(tmp_path, small):
    run = run_suite(tmp_path / "out", *small, "--tx", "popen//id=one", "--tx", "popen//id=two//env:GEMMREF_DEVICE=cpu")
    assert run.code == 0, run.output
    devices = run.record["devices"]
    assert [device["name"][-6:] for device in devices] == ["on one", "on two"]
    assert [(len(device["validations"]), len(device["benchmarks"])) for device in devices] == [(4, 2), (4, 2)]


def test_a_gateway_without_its_device_fails_the_run(tmp_path, small):
    gateways = ["--tx", "popen//id=one", "--tx", "popen//id=two//env:GEMMREF_DEVICE=absent"]
    run = run_suite(tmp_path / "out", *small, *gateways, "--benchmark-skip")
    assert (run.code, "no device matches 'absent'" in run.output) == (2, True), run.output
    assert run.record["verdict"] != "passed"


def test_a_loss_of_accuracy_inside_the_tolerance_fails_the_gate(tmp_path):
    shapes = write_shapes(tmp_path, "64,64,256")
    arguments = ["--gemm-kernel", write_kernel(tmp_path), "--gemm-shapes", shapes, "--benchmark-skip"]
    assert run_suite(tmp_path / "base", *arguments, "--gemm-seed", "5").code == 0
    gated = [*arguments, "--gemm-baseline", tmp_path / "base" / "run.json"]
    assert run_suite(tmp_path / "same", *gated).code == 0

    # Each partial sum is rounded once more, to an even last bit.
    write_kernel(tmp_path, step="as_float(as_int(x) + (as_int(x) >> 1 & as_int(x) & 1) & ~1)")
    run = run_suite(tmp_path / "worse", *gated)
    (device,) = run.record["devices"]
    assert (run.code, run.record["seed"]) == (1, 5)
    assert {result["status"] for result in device["validations"]} == {"passed"}
    assert [finding["change"] for finding in device["findings"]] == ["less accurate"]
    (failure,) = ElementTree.parse(run.folder / "junit.xml").iter("failure")
    assert "the rms of z was" in failure.text
    assert [result["status"] for result in run.allure].count("failed") == 1
    assert "the source changed: plain" in run.output
    compared = subprocess.run(
        [BIN / "gemmref", "compare", tmp_path / "base", run.folder], capture_output=True, text=True
    )
    assert (compared.returncode, "less accurate" in compared.stdout) == (1, True)


def test_a_regression_is_measured_again_and_fails_as_a_test(tmp_path):
    """The baseline's times are scaled down, so that nothing depends on this machine's speed."""
    arguments = ["--gemm-kernel", write_kernel(tmp_path), "--gemm-shapes", write_shapes(tmp_path, "128,128,128")]
    record = run_suite(tmp_path / "base", *arguments, "--benchmark-only").record
    assert len(record["devices"][0]["benchmarks"][0].pop("compile_seconds")) == 1
    assert "Compile times of 1 program" in (tmp_path / "base" / "report.html").read_text()
    driver = ElementTree.parse(tmp_path / "base" / "junit.xml").find(".//property[@name='driver']")
    assert driver.get("value").endswith(record["devices"][0]["info"]["driver"])
    record["devices"][0]["benchmarks"][0]["times"] = [{"seconds": [1e-9] * 5}] * 5
    (tmp_path / "fast.json").write_text(json.dumps(record))
    run = run_suite(tmp_path / "out", *arguments, "--benchmark-only", "--gemm-baseline", tmp_path / "fast.json")
    assert run.code == 1
    assert len(run.record["devices"][0]["benchmarks"][0]["times"]) > 5
    (failure,) = ElementTree.parse(run.folder / "junit.xml").iter("failure")
    assert failure.text.startswith("slower: ")


def test_a_known_failure_is_excused_and_a_stale_one_is_reported(tmp_path):
    kernel, shapes = write_kernel(tmp_path, finish="if (m == 7) sum += 1"), write_shapes(tmp_path, "7,3,3", "8,3,3")
    gate = tmp_path / "gate.toml"
    gate.write_text(
        '[[known_failure]]\ncase = "*/7x3x3/*"\nreason = "compiler fault"\n'
        '[[known_failure]]\ncase = "*/8x3x3/*"\nreason = "mended since"\n'
    )
    run = run_suite(
        tmp_path / "out", "--gemm-kernel", kernel, "--gemm-shapes", shapes, "--gemm-gate", gate, "--benchmark-skip"
    )
    assert (run.code, "2 xfailed" in run.output) == (0, True), run.output
    assert run.record["notes"] == ["the known failure */8x3x3/* no longer applies: no such case failed"]
