"""A subject with two launches: it packs B into scratch memory, then multiplies."""

from pathlib import Path

import numpy as np

from gemmref.core.config import Config
from gemmref.core.problem import Layout, Problem
from gemmref.opencl.launch import KernelLaunch, Launch
from gemmref.opencl.workspace import Workspace
from gemmref.subjects.subject import Subject

SOURCE = Path(__file__).with_suffix(".cl")


def long4(layout: Layout) -> bytes:
    return np.array([layout.offset, layout.ld, layout.stride, 0], np.int64).tobytes()


class TwoLaunches(Subject):
    name = "two_launches"
    in_place = True

    def plan(self, workspace: Workspace, problem: Problem, config: Config) -> list[Launch]:
        m, n, k, batch = problem.shape
        a, b, c = map(long4, (problem.layout("a"), problem.layout("b"), problem.layout("c")))
        packed = workspace.scratch(4 * batch * n * k)
        arguments = [np.int32(k), np.float32(problem.alpha), "a", a, packed, np.float32(problem.beta), "c", c]
        return [
            KernelLaunch("reshape_rhs", workspace.kernel(SOURCE, "pack_b"), ["b", b, packed], (k, n, batch)),
            KernelLaunch("multiply", workspace.kernel(SOURCE, "multiply"), arguments, (n, m, batch)),
        ]


SUBJECT = TwoLaunches()
