"""The inputs of benchmarks, which take longer to draw than their kernels take to time."""

import hashlib
import os
import pickle
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from gemmref.core.case import Inputs, Leftover
from gemmref.core.dtypes import Arithmetic
from gemmref.core.problem import Problem
from gemmref.oracle.inputs import make_inputs
from gemmref.oracle.tensors import Tensors

INPUTS_FOLDER = "GEMMREF_INPUTS_FOLDER"  # where the processes of one measurement leave what they drew
_MOST_BYTES = 2**29  # in that folder


@lru_cache(maxsize=2)  # benchmarks of one problem follow one another
def timed_inputs(problem: Problem, kind: Inputs, arithmetic: Arithmetic, seed: int, leftover: Leftover) -> Tensors:
    key = (problem, kind, arithmetic, seed, leftover)
    # Exact inputs serve only the first process.
    if kind is not Inputs.RANDOM or not (folder := os.environ.get(INPUTS_FOLDER)):
        return make_inputs(*key)
    path = Path(folder, hashlib.sha256(repr(key).encode()).hexdigest())
    with suppress(FileNotFoundError), path.open("rb") as file:
        tensors: Tensors = pickle.load(file)
        return tensors
    tensors = make_inputs(*key)
    with suppress(OSError):  # a full disk only costs time
        if sum(each.stat().st_size for each in path.parent.iterdir()) + sum(x.nbytes for x in tensors) <= _MOST_BYTES:
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_bytes(pickle.dumps(tensors, pickle.HIGHEST_PROTOCOL))
            draft.replace(path)
    return tensors
