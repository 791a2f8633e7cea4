"""Writes what an exported case needs on any back end: its operands, its calls, and what each may give."""

import json
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gemmref import __version__
from gemmref.core.case import Case, Job, Mode
from gemmref.core.dtypes import Array
from gemmref.core.errors import UsageError
from gemmref.core.problem import OPERANDS, Layout
from gemmref.device import pages
from gemmref.device.backend import Backend
from gemmref.oracle.inputs import leftover_values, make_inputs
from gemmref.oracle.verdict import allowed
from gemmref.subjects.catalog import load_checkable, load_subject
from gemmref.subjects.reshape import Reshape
from gemmref.subjects.subject import Subject
from gemmref.worker.layout import reshape_example
from gemmref.worker.trial import Purpose, calls_of, shared_buffers


def write_cases(
    backend: Backend, jobs: Sequence[Job], seed: int, folder: Path, timeout: float, oclgrind: dict[str, str] | None
) -> None:
    try:
        folder.mkdir()
        with backend.blaming():
            cases = [
                _Writer(backend, job, seed, folder, f"case{n}_" * (len(jobs) > 1)).write() for n, job in enumerate(jobs)
            ]
        description = {
            "written by": f"gemmref {__version__}",
            "device": {
                "name": backend.device.name,
                "platform": backend.device.platform,
                "driver": backend.device.driver,
            },
            "timeout": timeout,
            "oclgrind": oclgrind,
            "cases": cases,
        }
        text = json.dumps(description, indent=1)
        (folder / "cases.json").write_text(
            re.sub(r"\[\s+([-\d,\s]+?)\s+\]", lambda x: f"[{' '.join(x[1].split())}]", text)
        )
        shutil.copy(pages.__file__, folder / "pages.py")
    except OSError as error:
        raise UsageError(f"cannot write the folder: {error.strerror}") from None


def _buffer(layout: Layout, dtype: np.dtype[Any]) -> dict[str, Any]:
    """In elements, as (batch, plane, row, column)."""
    steps = [layout.stride, layout.plane_rows * layout.ld + layout.plane_pad, layout.ld, 1]
    shape = [layout.batch, layout.depth, layout.plane_rows, layout.columns]
    return {"type": dtype.name, "elements": layout.extent, "offset": layout.offset, "shape": shape, "strides": steps}


class _Writer:
    def __init__(self, backend: Backend, job: Job, seed: int, folder: Path, prefix: str) -> None:
        self._backend, self._case, self._seed, self._folder, self._prefix = backend, job.case, seed, folder, prefix
        self._checkable = load_checkable(job.spec)

    def _save(self, name: str, values: Array, layout: Layout | None = None) -> str:
        """As the operand is stored. numpy has no bfloat16, so those are saved as their bits."""
        stored = values.swapaxes(1, 2) if layout and layout.transposed else values
        np.save(
            self._folder / (file := f"{self._prefix}{name}.npy"),
            stored.view("u2") if stored.dtype.kind == "V" else stored,
        )
        return file

    def _launches(self, plan: Callable[[Any], Sequence[Any]]) -> dict[str, Any]:
        return self._backend.export(plan, self._folder, self._prefix)

    def write(self) -> dict[str, Any]:
        case, checkable = self._case, self._checkable
        how = {"fence": case.fence, "timed": case.mode is Mode.TIMED, "end groups only": case.end_groups}
        body = (
            self._reshape(checkable, case)
            if isinstance(checkable, Reshape)
            else self._gemm(load_subject(checkable.spec), case)
        )
        return {"id": case.id, "seed": self._seed, **how, **body}

    def _gemm(self, subject: Subject, case: Case) -> dict[str, Any]:
        problem = case.problem
        launches = self._launches(lambda workspace: subject.plan(workspace, problem, case.config))
        arithmetic, same_as = (
            subject.arithmetic(self._backend.device, problem, case.config),
            shared_buffers(problem, subject.in_place),
        )
        parts = {part.name: part for operand in OPERANDS for part in problem.parts(operand)}
        calls: list[dict[str, Any]] = []
        for number, call in enumerate(calls_of(case, arithmetic.deterministic, self._seed), start=1):
            if call.purpose is Purpose.SAME_AGAIN:
                calls.append({**calls[-1], "same bits": True})
                continue
            tensors = make_inputs(problem, call.inputs, arithmetic, call.seed, case.leftover)
            values: dict[str, Array | None] = {
                part.name: stored
                for x in OPERANDS[:3]
                if x not in same_as
                for part, stored in zip(problem.parts(x), tensors.stored(problem, x), strict=True)
            }
            if call.purpose is Purpose.FIRST or problem.beta != 0:
                values["d"] = tensors.c if subject.in_place else leftover_values(problem, "d", case.leftover)
            *arrays, limits, for_nan = allowed(problem, call.inputs, arithmetic, tensors)
            named = zip(("expected", "slack", "unit"), arrays, strict=True)
            calls.append(
                {
                    "write": {
                        x: each if each is None else self._save(f"{x}{number}", each, parts[x].layout)
                        for x, each in values.items()
                    },
                    **{name: self._save(f"{name}{number}", array, parts["d"].layout) for name, array in named},
                    "may stand for NaN": for_nan,
                    "limits": {name: limit for name, limit in limits._asdict().items() if limit < np.inf},
                }
            )
        images = {str(x): {"image": True} for x in OPERANDS if problem.encoding(x).image}
        buffers = {x: same_as.get(x) or _buffer(*part[1:]) | images.get(x, {}) for x, part in parts.items()}
        return {"buffers": buffers, "result": "d", **launches, "calls": calls}

    def _reshape(self, reshape: Reshape, case: Case) -> dict[str, Any]:
        problem, side = case.problem, reshape.side
        launches = self._launches(lambda workspace: [reshape.plan(workspace, problem, case.config).launch])
        values, expected = reshape_example(reshape, case, self._seed)
        (target,), (batch, rows, columns) = launches.pop("scratch"), expected.shape
        layouts = {side: problem.layout(side), target: Layout(batch, rows, columns, 0, columns, rows * columns)}
        call = {"write": {side: self._save(side, values), target: None}, "expected": self._save("expected", expected)}
        buffers = {name: _buffer(layout, values.dtype) for name, layout in layouts.items()}
        return {"buffers": buffers, "result": target, "scratch": {}, **launches, "calls": [call]}
