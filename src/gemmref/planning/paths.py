"""Sorts many random problems by how a kernel's conditions come out on them. Each outcome is a path through it."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gemmref.core.dtypes import Array, DType
from gemmref.core.problem import Placement, Problem, Shape
from gemmref.planning.conditions import Columns, Conditions

Path = list[Problem]  # a cheap one that is as ragged as the path allows, then its extremes, then others
_MOST_PATHS, _PROBLEMS_ON_A_PATH = 200, 48
_SCALARS = {"alpha": (1.0, 1.0, -0.5, 2.0, -1.0, 0.0), "beta": (0.0, 0.0, 2.0, 1.0, 0.5, -1.0)}
_AXES = {"a": ("m", "k"), "b": ("k", "n"), "c": ("m", "n")}
_PADS = [f"{field}_{operand}" for operand in _AXES for field in Placement._fields]


class Paths(NamedTuple):
    every: list[Path]  # the most telling first
    essential: int  # so many of the first show each condition both ways


def _draw(sizes: Sequence[int], count: int, rng: np.random.Generator) -> dict[str, Array]:
    """Problems, as a column for each size, scalar and padding."""

    def one_of(*choices: tuple[float, Any]) -> Array:
        shares, values = zip(*choices, strict=True)
        return np.array(np.choose(rng.choice(len(values), count, p=np.array(shares) / sum(shares)), values), np.int64)

    def size() -> Array:
        own, any_size = rng.choice(sizes, count), np.rint(2 ** rng.uniform(0, 12, count)).astype(np.int64)
        near = own * rng.integers(1, 4, count) + rng.integers(0, 8, count)
        return one_of((4, own), (1, near), (2, any_size), (1.5, rng.integers(1, 8, count)), (0.5, 1))

    pool = {axis: size() for axis in "mnk"}
    for axis, other in ("nm", "km", "kn"):
        pool[axis] = one_of((15, pool[axis]), (1, pool[other]))
    pool["batch"] = one_of((4, 1), (1, rng.integers(2, 9, count)), (1, size()))
    pool |= {name: rng.choice(values, count) for name, values in _SCALARS.items()}
    is_padded = rng.random(count) < 0.6
    for operand, (_, columns) in _AXES.items():
        width, own, few = pool[columns], rng.choice(sizes, count), rng.integers(1, 4, count)
        aligning, reaching = -width % rng.choice([4, 16, 64], count), np.maximum(own - width, 0)
        pool[f"row_pad_{operand}"] = one_of((2, 0), (1, few), (3, aligning), (1, reaching), (1, -width % own))
        pool[f"offset_{operand}"] = one_of((5, 0), (1, few), (1, own))
        pool[f"batch_pad_{operand}"] = one_of((6, 0), (1, few))
    return pool | {pad: pool[pad] * is_padded for pad in _PADS}


def _as_kernels_see(pool: Columns) -> Columns:
    named = dict(pool)
    for x, (rows, columns) in _AXES.items():
        named[f"ld{x}"] = pool[columns] + pool[f"row_pad_{x}"]
        named[f"stride_{x}"] = pool[rows] * named[f"ld{x}"] + pool[f"batch_pad_{x}"]
    return named | {name.replace("_c", "_d").replace("ldc", "ldd"): column for name, column in named.items()}


def _rows(pool: Columns, indices: Any) -> dict[str, Array]:
    return {name: column[indices] for name, column in pool.items()}


def _problems(pool: Columns, dtype: DType) -> list[Problem]:
    def problem(row: dict[str, Any]) -> Problem:
        places: dict[str, Any] = {x: Placement(*(row[f"{field}_{x}"] for field in Placement._fields)) for x in _AXES}
        return Problem(Shape(*(row[axis] for axis in Shape._fields)), dtype, row["alpha"], row["beta"], **places)

    rows = zip(*(column.tolist() for column in pool.values()), strict=True)
    return [problem(dict(zip(pool, row, strict=True))) for row in rows]


def _made_ragged(pool: dict[str, Array], outcomes: Callable[[Columns], Array]) -> Columns:
    """Each size, offset, leading dimension and stride becomes odd where that leaves the problem on its path."""
    codes = outcomes(pool)
    seen_as = {f"row_pad_{x}": f"ld{x}" for x in _AXES} | {f"batch_pad_{x}": f"stride_{x}" for x in _AXES}
    for name in (*"mnk", *_PADS):
        changed = pool | {name: pool[name] + 1 - _as_kernels_see(pool)[seen_as.get(name, name)] % 2}
        pool = pool | {name: np.where(outcomes(changed) == codes, changed[name], pool[name])}
    return pool


def find_paths(
    conditions: Conditions,
    sizes: Sequence[int],
    dtype: DType,
    cost: Callable[..., Any],
    most_cost: float,
    count: int,
    rng: np.random.Generator,
) -> Paths:
    """Among `count` problems, of which `cost(m, n, k, batch)` rules some out."""
    pool = _draw(sizes, count, rng)
    stored = 1.0 * pool["batch"] * sum(_as_kernels_see(pool)[f"stride_{operand}"] for operand in _AXES)
    costs = cost(*(pool[axis] for axis in Shape._fields)) + stored / 1e6
    # Sizes of 1 and 2 skip most of a kernel, and with alpha 0 a wrong product would not show.
    plainness = sum((pool[axis] < 3) * 1 for axis in "mnk") + 8 * (pool["alpha"] == 0)
    order = np.argsort(costs * 1.5**plainness, kind="stable")
    order = order[costs[order] <= most_cost]
    pool, costs = _rows(pool, order), costs[order]
    telling = conditions.telling(_as_kernels_see(pool))

    def outcomes(problems: Columns) -> Array:
        return conditions.outcomes(telling, _as_kernels_see(problems))

    codes = outcomes(pool)
    firsts = np.sort(np.unique(codes, return_index=True)[1])
    essential = _most_telling(codes[firsts], len(telling), most_together=1)
    chosen = _most_telling(codes[firsts], len(telling), most_together=3 if len(telling) <= 24 else 2)
    firsts = firsts[list(dict.fromkeys([*chosen, *range(len(firsts))]))[:_MOST_PATHS]]
    paths = [[each] for each in _problems(_made_ragged(_rows(pool, firsts), outcomes), dtype)]
    for path, first in zip(paths, firsts, strict=True):
        members = np.flatnonzero((codes == codes[first]) & (costs <= 3 * costs[first] + 4))
        extremes = [members[pick(pool[axis][members])] for axis in "mnk" for pick in (np.argmax, np.argmin)]
        drawn = rng.permutation(members)[: min(_PROBLEMS_ON_A_PATH, 4 * _MOST_PATHS // len(paths))]
        path += _problems(_rows(pool, list(dict.fromkeys([*drawn[:1], *extremes, *drawn]))), dtype)
    return Paths(paths, len(essential))


def _most_telling(codes: Array, conditions: int, most_together: int) -> list[int]:
    """Indices that show each condition both ways, the rarest first; then each two of them, and so on."""
    bits = [1 << bit for bit in range(conditions)]
    bits.sort(key=lambda bit: -abs(np.count_nonzero(codes & bit) - len(codes) / 2))
    chosen: list[int] = []
    for together in itertools.chain(*(itertools.combinations(bits, size + 1) for size in range(most_together))):
        if len(chosen) >= min(_MOST_PATHS, len(codes)):
            break
        values, at = np.unique(masked := codes & sum(together), return_index=True)
        shown = set(masked[chosen].tolist())
        chosen += [index for value, index in zip(values.tolist(), at.tolist(), strict=True) if value not in shown]
    return chosen
