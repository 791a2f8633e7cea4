"""Runs the case in this folder: python repro.py [DEVICE]

It needs numpy and pyopencl. DEVICE is a fragment of a device's or a platform's name; by default it is the device that
the case was exported on. The exit code is 0 if the kernel is right, 1 if it is wrong, crashes or hangs, and 2 if there
is no such device.

cases.json lists the buffers, programs, launches and calls. The .npy files hold the operands as they are stored, and the
expected values. An element is wrong if z = (|result - expected| - slack) / unit is past the limit `max`.
"""

import importlib
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

HERE = Path(__file__).resolve().parent
POISON, CANARY = 0xFF, 0x3C  # around inputs, where it is NaN, and around the result
MARGIN = 1 << 16  # bytes on each side of a buffer
RIGHT, WRONG, NO_DEVICE = 0, 1, 2
_CHILD = "GEMM_REPRO_CHILD"


class Wrong(Exception):
    pass


class Buffer:
    """Memory with known bytes around its elements. On a CPU it lies between pages without access."""

    def __init__(
        self, queue: cl.CommandQueue, name: str, layout: dict[str, Any], filler: int, fence: str | None
    ) -> None:
        self.queue, self.name, self.layout, self.pages = queue, name, layout, None
        self.type = np.dtype("uint16" if layout["type"] == "bfloat16" else layout["type"])
        self.size = max(layout["elements"] * self.type.itemsize, 1)
        self.area: dict[str, Any] = {}
        self.handle: Any
        if layout.get("image"):
            pixels = layout["strides"][2] // 4, layout["shape"][0] * layout["shape"][2]
            channels = "FLOAT" if self.type.itemsize == 4 else "HALF_FLOAT"
            self.whole: Any = make_image(queue.context, {"channels": channels, "size": pixels, "buffer": None}, {})
            self.handle, self.host, self.start = self.whole, np.empty(self.size, np.uint8), 0
            self.area = {"origin": (0, 0), "region": pixels}
        elif fence:
            alignment = queue.device.mem_base_addr_align // 8
            self.pages, self.host, self.start = _pages().fenced_bytes(self.size, alignment, fence == "end")
            self.handle = cl.Buffer(
                queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=self.host[self.start :][: self.size]
            )
        else:
            self.start = MARGIN * (layout.get("margins", True) and "Oclgrind" not in queue.device.platform.name)
            self.host = np.empty(self.size + 2 * self.start, np.uint8)
            self.whole = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, len(self.host))
            self.handle = self.whole.get_sub_region(self.start, self.size) if self.start else self.whole
        self.written = np.full(len(self.host), filler, np.uint8)

    def elements(self, memory: Any) -> Any:
        layout, item = self.layout, self.type.itemsize
        if 0 in layout["shape"]:
            return np.empty(layout["shape"], self.type)
        strides = [stride * item for stride in layout["strides"]]
        return np.ndarray(layout["shape"], self.type, memory, self.start + layout["offset"] * item, strides)

    def write(self, file: str | None, filler: int = POISON) -> None:
        elements = self.elements(self.written)
        filling = np.frombuffer(bytes([filler]) * self.type.itemsize, self.type)
        elements[...] = np.load(HERE / file).reshape(elements.shape) if file else filling
        if self.pages:
            self.host[:] = self.written
        else:
            cl.enqueue_copy(self.queue, self.whole, self.written, **self.area)

    def read(self, may_change: bool) -> Any:
        if not self.pages:
            cl.enqueue_copy(self.queue, self.host, self.whole, **self.area)
        elif address := self.pages.written_at or self.pages.read_at:
            verb, at = "written" if self.pages.written_at else "read", address - self.host.ctypes.data - self.start
            raise Wrong(f"byte {at} of {self.name} was {verb}, but it has {self.size} bytes")
        values = self.elements(self.host).copy()
        if may_change:
            self.elements(self.written)[...] = values
        if len(changed := np.flatnonzero(self.host != self.written)):
            raise Wrong(f"byte {changed[0] - self.start} of {self.name} was written, and must not be")
        return values


def _pages() -> Any:
    """pages.py lies beside this file."""
    return importlib.import_module("pages")


def build(queue: cl.CommandQueue, file: str, recipe: dict[str, Any]) -> cl.Program:
    options = recipe["options"]
    if "Oclgrind" in queue.device.platform.name:
        options = [option for option in options if option != "-cl-std=CL3.0"]
    if "Portable" in queue.device.platform.name:  # PoCL 7 refuses 2.0, and has its features in 3.0
        options = [option.replace("-cl-std=CL2.0", "-cl-std=CL3.0") for option in options]
    program: cl.Program = cl.Program(queue.context, (HERE / file).read_text(encoding="utf-8")).build(options)
    if recipe["replace in binary"]:
        binary = program.binaries[0]
        for old, new in recipe["replace in binary"]:
            binary = binary.replace(old.encode(), new.encode())
        program = cl.Program(queue.context, [queue.device], [binary]).build()
    return program


def make_image(context: cl.Context, image: dict[str, Any], memory: dict[str, Any]) -> cl.Image:
    pixels = cl.ImageFormat(cl.channel_order.RGBA, getattr(cl.channel_type, image["channels"]))
    if not image["buffer"]:
        return cl.create_image(context, cl.mem_flags.READ_ONLY, pixels, tuple(image["size"]))
    alias: Any = cl.ImageDescriptor()
    alias.image_type, alias.shape, alias.buffer = (
        cl.mem_object_type.IMAGE2D,
        tuple(image["size"]),
        memory[image["buffer"]],
    )
    alias.pitches, alias.num_mip_levels, alias.num_samples = (image["pitch"], 0), 0, 0
    return cl.Image(context, cl.mem_flags.READ_ONLY, pixels, desc=alias)


def argument(value: Any, memory: dict[str, Any]) -> Any:
    if not isinstance(value, dict):
        return value and memory[value]
    ((kind, content),) = value.items()
    return (
        cl.LocalMemory(content)
        if kind == "local"
        else bytes.fromhex(content)
        if kind == "bytes"
        else np.dtype(kind).type(content)
    )


def enqueue(queue: cl.CommandQueue, launch: dict[str, Any], kernel: Any, memory: dict[str, Any]) -> cl.Event:
    if "copy" in launch:
        area: dict[str, Any] = {"offset": 0, "origin": (0, 0), "region": memory[launch["to"]].shape}
        return cl.enqueue_copy(queue, memory[launch["to"]], memory[launch["copy"]], **area)
    if 0 in launch["global"]:
        return cl.enqueue_marker(queue)
    event: cl.Event = kernel(
        queue, launch["global"], launch["local"], *(argument(x, memory) for x in launch["arguments"])
    )
    return event


def judge(result: Any, type_name: str, call: dict[str, Any]) -> None:
    expected = np.load(HERE / call["expected"])
    result, z = result.reshape(expected.shape), None
    if "limits" not in call:
        wrong = result != expected
    else:
        largest = (
            3.3895e38 if type_name == "bfloat16" else np.finfo(result.dtype).max if result.dtype.kind == "f" else np.inf
        )
        result = ((result.astype(np.uint32) << 16).view(np.float32) if type_name == "bfloat16" else result).astype(
            np.float64
        )
        slack, unit = (np.load(HERE / call[name]) for name in ("slack", "unit"))
        overflows = np.isinf(result) & (expected * np.sign(result) + slack + call["limits"]["max"] * unit >= largest)
        like_nan = np.isnan(result) | np.isin(result, call["may stand for NaN"])
        agrees = (result == expected) | (like_nan & np.isnan(expected)) | overflows
        excess = np.abs(result - expected) - slack
        z = np.where(agrees | (excess <= 0), 0, np.copysign(excess / unit, (result - expected) * np.sign(expected)))
        wrong = ~(np.abs(z) <= call["limits"]["max"])
    if wrong.any():
        at = tuple(map(int, np.argwhere(wrong)[0]))
        raise Wrong(
            f"{wrong.sum()} of {wrong.size} elements are wrong; at {at} it is {result[at]}, expected {expected[at]}"
        )
    for name, figure in {} if z is None or not z.size else {"rms": np.sqrt(np.mean(z**2)), "mean": z.mean()}.items():
        if abs(figure) > call["limits"].get(name, np.inf):
            raise Wrong(f"the {name} of z is {figure:.3g}, and its limit {call['limits'][name]:.3g}")


def run_case(queue: cl.CommandQueue, case: dict[str, Any], programs: dict[str, cl.Program]) -> None:
    has_pages = queue.device.type == cl.device_type.CPU and sys.platform == "linux" and not case["timed"]
    fence, result = case["fence"] if has_pages and _works_in_place(queue) else None, case["result"]
    layouts = {name: each for name, each in case["buffers"].items() if isinstance(each, dict)}
    for name, size in case["scratch"].items():  # PoCL cannot fill an image from a part of a buffer
        layouts[name] = {
            "type": "uint8",
            "elements": size,
            "offset": 0,
            "shape": [size],
            "strides": [1],
            "margins": not case["images"],
        }
    buffers = {
        name: Buffer(
            queue, name, each, POISON if name[0] in "abc" else CANARY, fence if each.get("margins", True) else None
        )
        for name, each in layouts.items()
    }
    memory: dict[str, Any] = {name: buffer.handle for name, buffer in buffers.items()}
    memory |= {name: memory[other] for name, other in case["buffers"].items() if isinstance(other, str)}
    memory |= {name: make_image(queue.context, image, memory) for name, image in case["images"].items()}
    for name in case["scratch"]:
        buffers[name].write(None, 0 if name in case["zeroed"] else POISON)
    kernels = [
        cl.Kernel(programs[each["program"]], each["kernel"]) if "kernel" in each else None for each in case["launches"]
    ]
    os.environ["OCLGRIND_QUICK"] = str(int(case["end groups only"]))

    def call_once() -> float:
        events = [enqueue(queue, *pair, memory) for pair in zip(case["launches"], kernels, strict=True)]
        queue.finish()
        return float(events[-1].profile.end - events[0].profile.start) / 1e3 if case["timed"] else 0

    earlier = None
    for call in case["calls"]:
        for name, file in call["write"].items():
            buffers[name].write(file)
        if fence:
            _pages().catch_faults()
        call_once()
        values = {name: each.read(name == result or name in case["scratch"]) for name, each in buffers.items()}[result]
        if call.get("same bits") and values.tobytes() != earlier:
            raise Wrong("the same inputs gave other bits")
        if not case["end groups only"]:
            judge(values, layouts[result]["type"], call)
        if case["timed"] and earlier is None:
            print(f"{np.median([call_once() for _ in range(25)]):.1f} us by the device's clock")
        earlier = values.tobytes()


def _works_in_place(queue: cl.CommandQueue) -> bool:
    _, host, _ = _pages().fenced_bytes(4096, 4096, at_end=True)
    cl.enqueue_fill_buffer(
        queue, cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host), np.ones(1, np.uint8), 0, 4
    ).wait()
    return bool(host[0])


def find_device(description: dict[str, Any], wanted: str | None) -> cl.Device | None:
    devices = []
    try:
        for platform in cl.get_platforms():
            devices += platform.get_devices()
    except cl.Error:
        pass
    recorded = description["device"]
    fragment = wanted or ("Oclgrind" if description["oclgrind"] else recorded["name"])
    found = [each for each in devices if fragment.lower() in f"{each.name} {each.platform.name}".lower()]
    if not found:
        print(f"No device is called {fragment!r}. Name one of: {[each.name for each in devices]}")
    return max(found, key=lambda each: each.driver_version.strip() == recorded["driver"], default=None)


def run(description: dict[str, Any], wanted: str | None) -> int:
    if not (device := find_device(description, wanted)):
        return NO_DEVICE
    print(f"On {device.name} ({device.platform.name}, driver {device.driver_version})")
    queue = cl.CommandQueue(cl.Context([device]), properties=cl.command_queue_properties.PROFILING_ENABLE)
    built: dict[str, cl.Program] = {}  # by all that makes one, so that cases share what a program keeps
    for case in description["cases"]:
        try:
            programs = {}
            for file, recipe in case["programs"].items():
                key = (HERE / file).read_text(encoding="utf-8") + repr(recipe)
                programs[file] = built[key] = built.get(key) or build(queue, file, recipe)
            if not case["launches"]:
                print("The program builds now. Export the case again to run it.")
                continue
            with np.errstate(all="ignore"):
                run_case(queue, case, programs)
        except (Wrong, cl.Error) as fault:
            print(f"{case['id']}: {fault}")
            return WRONG
    return RIGHT


def main() -> int:
    """The kernel runs in a child process, so that a crash or a hang still gives an answer."""
    description = json.loads((HERE / "cases.json").read_text())
    if _CHILD in os.environ:
        warnings.simplefilter("ignore", cl.CompilerWarning)
        return run(description, next(iter(sys.argv[1:]), None))
    environment = {**os.environ, _CHILD: "1", "PYOPENCL_NO_CACHE": "1", **(description["oclgrind"] or {})}
    limit = float(os.environ.get("TIMEOUT", description["timeout"] + 30))
    try:
        child = subprocess.run(
            [sys.executable, __file__, *sys.argv[1:]], env=environment, stderr=subprocess.PIPE, timeout=limit
        )
    except subprocess.TimeoutExpired:
        print(f"FAILED: no result after {limit:.0f} s. If the compiler is slow, set TIMEOUT to more seconds.")
        return WRONG
    messages = child.stderr.decode(errors="replace")
    print(messages, end="", file=sys.stderr)
    if child.returncode == NO_DEVICE:
        return NO_DEVICE
    is_wrong = child.returncode != RIGHT or (bool(description["oclgrind"]) and "\tKernel: " in messages)
    print(f"FAILED: signal {-child.returncode}" if child.returncode < 0 else "FAILED" if is_wrong else "PASSED")
    return WRONG if is_wrong else RIGHT


if __name__ == "__main__":
    sys.exit(main())
