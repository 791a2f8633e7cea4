"""Every result of a tuning run, appended as it comes, so that the same command can go on after any stop."""

import fcntl
import hashlib
import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

import msgspec

from gemmref import __version__
from gemmref.core.config import Config
from gemmref.core.errors import UsageError
from gemmref.tuning.task import Candidate, Task

FORMAT = 1
_HEADER = msgspec.json.encode({"format": FORMAT, "journal": "gemmref tune"}) + b"\n"
_SYNC_SECONDS = 1.0  # a kill loses nothing; a reset of the machine loses at most this

Phase = Literal["screen", "time", "sweep", "final", "oracle", "clock"]


class JournalEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    step: Phase
    spec: str
    config: Config
    detail: str = ""  # the shape, or the oracle's layer
    seconds: float = 0.0
    stages: dict[str, float] = {}
    passed: int = 0  # cases
    failure: str = ""
    unchecked: str = ""  # why the sanitizer could not judge it
    origin: str = ""  # a digest of the source, device, driver and type

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.spec, self.config)

    def cost(self, constant_rhs: bool) -> float:
        return self.stage_seconds(constant_rhs) if constant_rhs else self.seconds

    def stage_seconds(self, constant_rhs: bool) -> float:
        return sum(seconds for stage, seconds in self.stages.items() if stage != "reshape_rhs" or not constant_rhs)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


class Journal:
    """Records of another origin stay in the file, and are never returned."""

    def __init__(self, path: Path, task: Task, seed: int) -> None:
        self.path, device = path, task.device
        self._setting = (device.identity, device.platform, device.driver, str(task.dtype), seed, __version__)
        self._records: dict[tuple[Phase, Candidate, str], JournalEntry] = {}
        self._lock, self._synced = threading.Lock(), time.monotonic()
        self.failures: dict[Candidate, str] = {}
        self.foreign = 0
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a+b")
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        try:
            self._load()
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._file.close()

    def _load(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another gemmref tune is writing {self.path}; give this one its own folder") from None
        self._file.seek(0)
        content = self._file.read()
        if not _HEADER.startswith(content[: len(_HEADER)]):
            raise UsageError(f"{self.path} is not a tuning journal of format {FORMAT}; choose another folder")
        whole = content[: content.rfind(b"\n") + 1]  # a kill can cut the last line short
        for number, line in enumerate(whole.splitlines()[1:], start=2):
            try:
                record = msgspec.json.decode(line, type=JournalEntry)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise UsageError(f"{self.path}, line {number}: {error}; delete that line to go on") from None
            if self._is_current(record):
                self._keep(record)
            else:
                self.foreign += record.step != "clock"
        self._file.truncate(len(whole))
        self._append(b"" if whole else _HEADER)

    def _origin(self, record: JournalEntry) -> str:
        return digest(self._setting, record.candidate.subject.digest)

    def _is_current(self, record: JournalEntry) -> bool:
        try:
            return record.origin == self._origin(record)
        except UsageError:  # its manifest is gone
            return False

    def _keep(self, record: JournalEntry) -> None:
        self._records[record.step, record.candidate, record.detail] = record
        if record.failure:
            self.failures.setdefault(record.candidate, record.failure)

    def _append(self, content: bytes) -> None:
        try:
            self._file.write(content)
            self._file.flush()
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        except OSError as error:
            raise UsageError(f"cannot write {self.path}: {error.strerror}") from None

    def add(self, records: Iterable[JournalEntry]) -> None:
        stamped = [msgspec.structs.replace(record, origin=self._origin(record)) for record in records]
        with self._lock:
            self._append(b"".join(msgspec.json.encode(record) + b"\n" for record in stamped))
            for record in stamped:
                self._keep(record)

    def find(self, step: Phase, candidate: Candidate, detail: str = "") -> JournalEntry | None:
        return self._records.get((step, candidate, detail))

    def records(self, *steps: Phase) -> list[JournalEntry]:
        with self._lock:
            return [record for record in self._records.values() if record.step in steps]
