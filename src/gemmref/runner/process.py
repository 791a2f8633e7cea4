"""Runs work in a child process, so that a crash or a hang costs one case and not the run."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from typing import Any, Self, TypeVar

from gemmref.core.device import DeviceInfo
from gemmref.core.errors import UsageError
from gemmref.core.result import CaseStopped, Check, CheckFailed, Unchecked
from gemmref.device.compiling import Compiling

T = TypeVar("T")
BUILD_TIMEOUT = 600.0
_KEPT_OUTPUT = 64 << 20  # bytes of a job's output, in which a sanitizer's report may follow a kernel's printf


class SlowCompiler(Unchecked):
    pass


class DeviceProcess:
    """A long-lived child, started on first use and again after it is lost.

    It calls module-level functions. Where there is a device, their first argument is its `Backend`.
    """

    def __init__(
        self,
        device: DeviceInfo | None,
        environment: Mapping[str, str] | None = None,
        build_timeout: float = BUILD_TIMEOUT,
    ) -> None:
        self._device, self._build_timeout = device, build_timeout
        # pyopencl's own caches can be left locked by a killed process.
        self._environment = {**os.environ, "PYOPENCL_NO_CACHE": "1", **(environment or {})}
        self._resources: ExitStack | None = None
        self.output = ""  # what the last call printed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_running(self) -> bool:
        return self._resources is not None

    def start(self) -> None:
        if self._resources:
            return
        with ExitStack() as resources:
            self._log = resources.enter_context(tempfile.TemporaryFile("a+b", buffering=0))
            self._connection, child_end = Pipe()
            resources.enter_context(self._connection)
            with child_end:
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-m", "gemmref.worker.main", str(child_end.fileno())],
                    stdin=subprocess.PIPE,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=[child_end.fileno()],
                    env=self._environment,
                    start_new_session=True,  # Ctrl-C is for the parent to handle
                )
            resources.enter_context(self._child)
            resources.callback(self._kill)
            self._resources, self._compiling = resources.pop_all(), True

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)

    def close(self) -> None:
        if self._resources:
            self._resources.close()
            self._resources = None

    def call(self, timeout: float, function: Callable[..., T], *arguments: Any, on_device: bool = True) -> T:
        """Raises CaseStopped if the child dies, or takes over `timeout` seconds apart from compiling."""
        self.start()
        try:
            self._connection.send((self._device if on_device else None, function, arguments))
            reply: T | UsageError | CaseStopped = self._receive(timeout)
        except (EOFError, OSError):
            raise self._lost(self._death()) from None
        except CaseStopped as late:
            raise self._lost(late) from None
        except BaseException:
            self.close()
            raise
        self._take_output()
        if isinstance(reply, UsageError | CaseStopped):
            raise reply
        return reply

    def _receive(self, timeout: float) -> Any:
        left = timeout
        while True:
            start = time.monotonic()
            if self._compiling and not self._connection.poll(self._build_timeout):
                raise SlowCompiler(f"the driver's compiler had not finished after {self._build_timeout:g} s")
            if not self._compiling:
                if not self._connection.poll(max(left, 0)):
                    raise CheckFailed(Check.HANG, f"no result after {timeout:.0f} s, so the device process was killed")
                left -= time.monotonic() - start
            message = self._connection.recv()
            if not isinstance(message, Compiling):
                return message
            self._compiling = message.value

    def _death(self) -> CaseStopped:
        try:
            code = self._child.wait(5)
        except subprocess.TimeoutExpired:
            return CheckFailed(Check.CRASH, "the device process stopped answering")
        if code == -signal.SIGKILL:  # no kernel can send it
            return Unchecked("the device process was killed from outside, as when the host runs out of memory")
        cause = f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        return CheckFailed(Check.CRASH, f"the device process {cause}")

    def _take_output(self) -> None:
        self._log.seek(0)
        self.output = self._log.read(_KEPT_OUTPUT).decode(errors="replace").strip()
        if self.output:
            self._log.truncate(0)

    def _lost(self, stopped: CaseStopped) -> CaseStopped:
        self._take_output()
        self.close()
        if isinstance(stopped, CheckFailed):
            return CheckFailed(stopped.check, f"{stopped}\n{self.output[-2000:]}".strip())
        return stopped
