"""How runs share a machine, and workers a run."""

import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from gemmref.core.device import DeviceInfo
from gemmref.plugin.scheduling import ProgramScheduling
from gemmref.runner import lock

CPU, OTHER_RUNTIME = DeviceInfo("A CPU", kind="cpu"), DeviceInfo("llvmpipe", kind="cpu")
GPU, TWIN = DeviceInfo("A GPU", bus="01"), DeviceInfo("A GPU", bus="02")


def validating(device):
    return lock.validating([device])


@pytest.mark.parametrize(
    ("held", "wanted", "waits"),
    [
        (validating(CPU), validating(CPU), False),
        (validating(GPU), lock.timing(GPU), True),
        (lock.timing(GPU), lock.timing(GPU), True),
        (lock.timing(GPU), lock.timing(TWIN), False),
        (lock.timing(GPU), validating(CPU), False),
        (lock.timing(CPU), validating(OTHER_RUNTIME), True),
        (lock.timing(CPU), validating(GPU), True),
        (lock.large_case(), lock.large_case(), True),
    ],
)
def test_who_waits(held, wanted, waits):
    entered = threading.Event()

    def enter():
        with wanted:
            entered.set()

    with ExitStack() as stack:
        stack.enter_context(held)
        threading.Thread(target=enter).start()
        assert entered.wait(0.1 if waits else 30) is not waits
    assert entered.wait(30)


class Worker:
    shutting_down = False

    def __init__(self, name):
        self.gateway, self.tests = SimpleNamespace(id=name), []

    def send_runtest_some(self, indices):
        self.tests += indices

    def shutdown(self):
        self.shutting_down = True


def test_one_worker_gets_all_of_a_program_and_one_gets_every_benchmark():
    programs = [f"native/{m0}.4.4/f32" for m0 in range(1, 8)]
    ids = [f"t.py::t[{program}/{m}x1x1/exact]" for rank, program in enumerate(programs) for m in range(1 + 9 * rank)]
    ids += [f"b.py::t[{program}/8x8x8/random/timed]" for program in programs]
    config = SimpleNamespace(getvalue=lambda _: ["3*popen"], getoption=lambda _: None)
    scheduler, workers = ProgramScheduling(config, None), [Worker(name) for name in "abc"]
    for worker in workers:
        scheduler.add_node(worker)
        scheduler.add_node_collection(worker, ids)
    scheduler.schedule()
    while busy := [worker for worker in workers if scheduler.node2pending[worker]]:
        for worker in busy:
            scheduler.mark_test_complete(worker, scheduler.node2pending[worker][0])
    assert sorted(index for worker in workers for index in worker.tests) == list(range(len(ids)))
    assert all(worker.tests for worker in workers)
    for start in (*(f"t.py::t[{program}" for program in programs), "b.py"):
        assert sum(any(ids[index].startswith(start) for index in worker.tests) for worker in workers) == 1
