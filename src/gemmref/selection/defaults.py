"""What to run on a device that has no tuned table, or on a shape far from all the tuned ones."""

from collections.abc import Iterator

from gemmref.core.config import Config
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import WEIGHTS, DType
from gemmref.core.problem import Problem, ceil_div, round_up
from gemmref.selection import mali_g76, mali_g715
from gemmref.selection.choice import Choice, FindStrategy

_WORTH_SPLITTING = 512  # a shorter K is summed before a second launch has started
_WORTH_CHOOSING = 2**19  # flops. Less takes about as long as a launch, and each config is a program to compile
_WORTH_PACKING = 64  # rows of A, for each of which a CPU reads all of B
_LAST_CACHE = 2**24  # bytes. From further away, B must be read in whole rows
# The patches of sums that suit 32 registers of 16 floats, and the time that each takes for a multiply-add.
_PATCHES = {(6, 64): 1.0, (8, 48): 1.03, (4, 64): 1.08, (8, 32): 1.08, (8, 16): 1.7}
_NARROW_PATCHES = ((6, 16), (4, 16), (2, 32), (1, 32))  # those that suit 16 registers of 8 floats
LAST_RESORT = Choice("native", (4, 4, 4), "it takes every type, and needs no local or scratch memory")


def _cpu_default(device: DeviceInfo, usual: Config, problem: Problem) -> Choice:
    m, n, _, _ = problem.shape
    m0, n0, slab_k, slab_n, _, _ = usual
    sums, slab = problem.dtype.usual_accumulator, slab_k * slab_n
    converts = problem.dtype is not sums  # packing then does it once, by vectors
    if problem.shape.flops < _WORTH_CHOOSING:
        return Choice(
            "blocked",
            (m0, min(n0, 32), slab_k, slab_n, int(converts), int(converts)),
            "a CPU, and too little work to choose for",
        )
    is_narrow, is_far = device.vector_width < 16, problem.nbytes("b") > _LAST_CACHE
    if is_narrow and is_far and m <= 2 * m0 and problem.dtype is DType.F32:
        m0, n0 = min(_NARROW_PATCHES, key=lambda x: (ceil_div(m, x[0]), x[0]))
        return Choice("blocked", (m0, n0, 8, min(slab // 8, 8192), 0, 0), "a CPU, and B is used few times")
    if m == 1:
        width = next((times * n0 for times in (4, 2) if n % (times * n0) <= n // 16), n0)  # a ragged panel is copied
        if not is_far:  # many work-groups, so that a core that wakes late takes fewer
            return Choice("blocked", (1, width, min(512, slab // width), width, 1, 0), "a CPU, and B is in its cache")
        return Choice("blocked", (1, width, 16, min(slab // 16, 8192), 1, 0), "a CPU, and B is used once")
    if not is_narrow and sums is DType.F32:
        m0, n0 = min(_PATCHES, key=lambda x: round_up(m, x[0]) * round_up(n, x[1]) * _PATCHES[x])
    depth = min(2 * slab_k, slab // n0)
    # A narrow panel's row is one cache line, so from memory it is slow to read in place.
    worth_packing = (m0 if is_far else _WORTH_PACKING // 2) if is_narrow else _WORTH_PACKING
    packs = (int(converts), int(converts or (m > worth_packing and n > n0)))
    return Choice("blocked", (m0, n0, depth, slab // depth // n0 * n0, *packs), "a CPU")


def _weight_defaults(device: DeviceInfo, problem: Problem, strategy: FindStrategy) -> Iterator[Choice]:
    m, usual = problem.shape.m, strategy("quantised").timed_config(device, problem.dtype) or ()
    few_rows = Choice(
        "quantised", (1 if m <= 1 else 2 if m == 2 else 4, *usual[1:]), "quantised weights, used few times"
    )
    if m <= (48 if device.has_fast_cores else 16) or mali_g76.is_mali(device):
        yield few_rows
    if blocked := strategy("blocked").timed_config(device, problem.dtype):
        yield Choice("blocked", blocked, "a CPU")
    yield from _tiled_defaults(device, problem)
    yield few_rows._replace(config=(1, 4, 16, 1, 1, 0))


def _tiled_defaults(device: DeviceInfo, problem: Problem) -> Iterator[Choice]:
    m, n, k, batch = problem.shape
    if min(m, n) >= 128 and ceil_div(m, 128) * ceil_div(n, 128) * batch >= 2 * device.compute_units:
        yield Choice("tiled", (128, 128, 8, 8, 8, 1, 0), "enough large blocks to fill the device")
    groups_per_unit = 2 if k >= _WORTH_SPLITTING else 0
    yield Choice("tiled", (64, 64, 16, 8, 4, 1, groups_per_unit), "too few large blocks to fill the device")
    yield Choice("tiled", (32, 32, 8, 4, 4, 1, groups_per_unit), "the device has little local memory")


def _dot_default(device: DeviceInfo, problem: Problem, strategy: FindStrategy) -> Choice:
    """The usual config is for few rows."""
    _, many, lanes, slices, down, across, groups = strategy("dot").timed_config(device, problem.dtype) or ()
    m, n, _, _ = problem.shape
    few = 1 if min(m, n) <= 1 or 1 < device.vector_width < 16 else 2 if min(m, n) == 2 else 4  # as registers allow
    config = (few, many, lanes, slices, down, across) if m <= n else (many, few, lanes, slices, across, down)
    return Choice("dot", (*config, groups), "dot products of stored rows: memory bandwidth is the limit")


def _matrix_unit_defaults(device: DeviceInfo, problem: Problem, strategy: FindStrategy) -> Iterator[Choice]:
    m, n, k, batch = problem.shape
    name, why = "mmul_f32" if problem.dtype is DType.F32 else "mmul", "the device has a matrix unit for this type"
    if min(m, n, k) >= 512 and m * n * batch >= 128 * 256 * device.compute_units * 3 // 4:
        large = {DType.F32: (128, 128, 16, 128, 2, 2, 0, 2), DType.F64: (128, 128, 64, 32, 6, 1, 0, 2)}
        yield Choice(name, large.get(problem.dtype, (128, 256, 16, 256, 4, 2, 0, 2)), why)
    if (usual := strategy(name).timed_config(device, problem.dtype)) and (name == "mmul" or min(m, n, k) >= 32):
        yield Choice(name, usual, why)


def default_choices(device: DeviceInfo, problem: Problem, strategy: FindStrategy) -> Iterator[Choice]:
    """Best first."""
    m, n, k, _ = problem.shape
    if problem.dtype in WEIGHTS:
        yield from _weight_defaults(device, problem, strategy)
        return
    if mali_g76.is_mali(device):  # its local memory is ordinary memory, so tiles only cost
        yield from mali_g715.mmul_choices(device, problem.shape, problem.dtype)
        yield mali_g76.choose(device, problem.shape, constant_rhs=m > 1)  # one row does not repay reshaping B
        return
    if min(m, n) <= (16 if device.has_fast_cores else 2) and k >= 64 and problem.shape.flops >= _WORTH_CHOOSING // 8:
        yield _dot_default(device, problem, strategy)
    if blocked := strategy("blocked").timed_config(device, problem.dtype):
        yield _cpu_default(device, blocked, problem)
        yield Choice("blocked", blocked, "a CPU with little local memory")
    if m <= 8:
        yield Choice("skinny", (1 if m <= 1 else 4, 8, 32, 4), "few rows: memory bandwidth is the limit")
    if n <= 4:
        yield Choice("skinny", (4, 1, 64, 4), "few columns: memory bandwidth is the limit")
    yield from _matrix_unit_defaults(device, problem, strategy)
    yield from _tiled_defaults(device, problem)
