"""One case on the device: its operands, its launches, and the checks of a run."""

from gemmref.core.case import Case, Inputs
from gemmref.core.dtypes import Arithmetic, Array
from gemmref.core.problem import OPERANDS, Problem
from gemmref.core.result import CheckFailed, Errors
from gemmref.opencl.buffers import GuardedMatrix
from gemmref.opencl.launch import enqueue_all
from gemmref.opencl.runtime import Runtime
from gemmref.opencl.workspace import Workspace
from gemmref.oracle.evidence import gather_evidence
from gemmref.oracle.inputs import Tensors, make_inputs
from gemmref.oracle.verdict import judge
from gemmref.subjects.subject import Subject


class Operands:
    """A problem's guarded buffers. Trials of one problem can share them."""

    tensors: Tensors

    def __init__(self, runtime: Runtime, problem: Problem, in_place: bool) -> None:
        self._problem, self._in_place = problem, in_place
        names = {"a": "A", "b": "B", "c": "C", "d": "C" if in_place else "D"}
        self._matrices = {
            operand: GuardedMatrix(
                runtime, names[operand], problem.layout(operand), problem.storage(operand), operand == "d"
            )
            for operand in OPERANDS
            if operand != "c" or not in_place
        }
        self.buffers = {"c": self._matrices["d"].buffer} | {str(name): x.buffer for name, x in self._matrices.items()}

    def fill(self, kind: Inputs, arithmetic: Arithmetic, seed: int) -> None:
        self.tensors = make_inputs(self._problem, kind, arithmetic, seed)
        for operand, matrix in self._matrices.items():
            if operand != "d":
                matrix.write(getattr(self.tensors, operand))
        self.reset_result()

    def reset_result(self) -> None:
        self._matrices["d"].write(self.tensors.c if self._in_place else None)

    def read_result(self) -> Array:
        """Raises if an input, or anything around an operand, has changed."""
        return [matrix.read() for matrix in self._matrices.values()][-1]


class Trial:
    def __init__(self, runtime: Runtime, subject: Subject, case: Case, operands: Operands | None = None) -> None:
        self.runtime, self.case = runtime, case
        self.arithmetic = subject.arithmetic(runtime.device, case.problem, case.config)
        self._workspace = Workspace(runtime)
        self.launches = subject.plan(self._workspace, case.problem, case.config)
        self.operands = operands or Operands(runtime, case.problem, subject.in_place)

    def run(self) -> Array:
        # Only the last event is waited for, as a user would: it must cover all the work.
        enqueue_all(self.launches, self.runtime.queue, self.operands.buffers).wait()
        result = self.operands.read_result()
        self._workspace.check_scratch()
        return result

    def check(self, kind: Inputs, seed: int) -> tuple[Array, Errors | None]:
        """Runs on new inputs, and raises CheckFailed unless the result is right."""
        self.operands.fill(kind, self.arithmetic, seed)
        result, tensors = self.run(), self.operands.tensors
        failure, errors = judge(self.case.problem, kind, self.arithmetic, tensors, result)
        if failure:
            raise CheckFailed(failure.check, failure.message, gather_evidence(failure, tensors, result))
        return result, errors
