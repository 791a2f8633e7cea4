"""Runs jobs in a child process, so that a crash or a hang costs one job and not the run."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from typing import Any, Self, TypeVar

from gemmref.core.device import DeviceInfo
from gemmref.core.errors import UsageError
from gemmref.core.result import Check, CheckFailed

T = TypeVar("T")
_KEPT_OUTPUT = 64 << 20  # bytes of a job's output, in which a sanitizer's report may follow a kernel's printf


class DeviceProcess:
    """A long-lived child, started on first use and again after it is lost.

    A job is a module-level function. Where there is a device, its first argument is the child's `Runtime`.
    """

    def __init__(self, device: DeviceInfo | None, environment: Mapping[str, str] | None = None) -> None:
        self._device = device
        # pyopencl's own caches can be left locked by a killed process.
        self._environment = {**os.environ, "PYOPENCL_NO_CACHE": "1", **(environment or {})}
        self._resources: ExitStack | None = None
        self.output = ""  # what the last job printed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        if self._resources:
            return
        with ExitStack() as resources:
            self._log = resources.enter_context(tempfile.TemporaryFile("a+b", buffering=0))
            self._connection, child_end = Pipe()
            resources.enter_context(self._connection)
            with child_end:
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-m", "gemmref.runner.child", str(child_end.fileno())],
                    stdin=subprocess.PIPE,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=[child_end.fileno()],
                    env=self._environment,
                    start_new_session=True,  # Ctrl-C is for the parent to handle
                )
            resources.enter_context(self._child)
            resources.callback(self._kill)
            self._resources = resources.pop_all()

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)

    def close(self) -> None:
        if self._resources:
            self._resources.close()
            self._resources = None

    def call(self, timeout: float, job: Callable[..., T], *arguments: Any) -> T:
        """Raises CheckFailed, with CRASH or HANG, if the child dies or takes longer than `timeout` seconds."""
        self.start()
        try:
            self._connection.send((self._device, job, arguments))
            if not self._connection.poll(timeout):
                raise CheckFailed(Check.HANG, f"no result after {timeout:.0f} s, so the device process was killed")
            reply: T | UsageError = self._connection.recv()
        except (EOFError, OSError):
            raise self._lost(CheckFailed(Check.CRASH, f"the device process {self._cause_of_death()}")) from None
        except CheckFailed as hang:
            raise self._lost(hang) from None
        except BaseException:
            self.close()
            raise
        self._take_output()
        if isinstance(reply, UsageError):
            raise reply
        return reply

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            code = self._child.wait(5)
            return f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        return "stopped answering"

    def _take_output(self) -> None:
        self._log.seek(0)
        self.output = self._log.read(_KEPT_OUTPUT).decode(errors="replace").strip()
        if self.output:
            self._log.truncate(0)

    def _lost(self, failure: CheckFailed) -> CheckFailed:
        self._take_output()
        self.close()
        return CheckFailed(failure.check, f"{failure}\n{self.output[-2000:]}".strip())
