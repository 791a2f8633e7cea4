"""`gemmref check`: the whole oracle on one subject."""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from rich.console import Console
from rich.progress import track

from gemmref.cli.options import add_device_options
from gemmref.core.case import Case, Entry
from gemmref.core.config import Config, config_label
from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.core.problem import Function, Problem, Shape
from gemmref.core.result import Result, Status
from gemmref.planning.cases import Planner
from gemmref.runner import lock
from gemmref.runner.diagnosis import explain
from gemmref.runner.discovery import find_device
from gemmref.runner.runner import Runner, RunSettings
from gemmref.selection.catalog import load_subject, may_vary_groups
from gemmref.subjects.manifest.subject import ManifestSubject
from gemmref.subjects.subject import Feature, Subject, Tier

_SANITIZER = "sanitizer"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("subject", metavar="MANIFEST", help="a .toml manifest, a .py subject, a strategy, or clblast")
    parser.add_argument("--tier", choices=("quick", "full"), default="quick", help="default: quick")
    parser.add_argument("--no-sanitizer", action="store_true", help="leave out the cases under Oclgrind")
    parser.add_argument(
        "--config", action="append", metavar="VALUES", help="only this config, as 16,4 or TILE=16,WPT=4; repeatable"
    )
    parser.add_argument("--dtype", action="append", metavar="NAME", help="only this data type; repeatable")
    add_device_options(parser)


def run(args: argparse.Namespace) -> int:
    subject = load_subject(args.subject)
    configs = [_read_config(subject, text) for text in args.config or ()] or subject.configs(args.tier)
    dtypes = [DType.parse(name) for name in args.dtype or ()] or subject.dtypes
    if foreign := [dtype for dtype in dtypes if dtype not in subject.dtypes]:
        raise UsageError(f"{subject.name} has no {foreign[0]} kernel; choose from {', '.join(subject.dtypes)}")
    variants = dict.fromkeys((config, dtype) for dtype in dtypes for config in configs if subject.suits(dtype, config))
    if isinstance(subject, ManifestSubject) and subject.not_varied:
        print(f"Not varied, since the kernel does not take them: {', '.join(subject.not_varied)}")
    settings = RunSettings(args.seed, args.timeout, generic_groups=may_vary_groups(subject))
    with Runner(find_device(args.device), settings) as runner, lock.validating([runner.device]):
        check = _Check(runner, subject, args.tier, sanitize=not args.no_sanitizer)
        passed = all(check.run(config, dtype) for config, dtype in variants)
    return check.conclude(passed)


def _read_config(subject: Subject, text: str) -> Config:
    space, words = subject.space, re.findall(r"[^\s,.]+", text.removeprefix("default"))
    try:
        if "=" in text:
            named = {name: int(value) for name, _, value in (word.partition("=") for word in words)}
            if unknown := [name for name in named if name not in space.names]:
                raise UsageError(f"{unknown[0]!r} is not one of the parameters ({', '.join(space.names)})")
            return space.checked(space.config(**space.settings(subject.configs("quick")[0]) | named))
        return space.checked([int(word) for word in words])
    except ValueError as error:
        cause = error if isinstance(error, UsageError) else "the values must be whole numbers"
        raise UsageError(f"--config {text}: {cause}") from None


def _layers(planner: Planner) -> dict[str, list[Case]]:
    """The oracle's layers, and those for what else the subject says that it takes."""
    layers, features = planner.whole_oracle(), planner.subject.features
    sanitized = layers.pop(_SANITIZER)
    if features and (cases := planner.fit(planner.layers.operands())):
        layers["operands"] = cases
    if Feature.ACTIVATION in features and planner.dtype.is_float:
        layers["activations"] = planner.fit(draft for each in Function for draft in planner.layers.activation(each))
    return {**layers, _SANITIZER: sanitized}


class _Check:
    def __init__(self, runner: Runner, subject: Subject, tier: Tier, sanitize: bool) -> None:
        self._runner, self._subject, self._tier, self._sanitize = runner, subject, tier, sanitize
        self._results: dict[Case, Result] = {}
        self._declared: dict[str, None] = {}  # the arithmetic of each type that ran
        self._left_out: dict[str, None] = {}
        self._idle: list[str] = []  # the configs and types of which the device runs nothing

    def run(self, config: Config, dtype: DType) -> bool:
        """Whether nothing failed."""
        subject, device = self._subject, self._runner.device
        layers = _layers(Planner(subject, config, dtype, device, self._tier, every_residue=True))
        title = f"{subject.name} {dtype}" + f", config {config_label(config)}" * bool(config)
        reasons = (subject.unsupported(device, case.problem, config) for cases in layers.values() for case in cases)
        if (reason := next(reasons, "it takes none of the oracle's problems")) and all(reasons):
            print(f"{title}: not run, since {reason}")
            self._idle.append(title)
            return True
        print(title)
        self._declared[f"{dtype} with {subject.arithmetic(device, Problem(Shape(1, 1, 1), dtype), config)}"] = None
        sanitized = layers.pop(_SANITIZER)
        with closing(_Background(self._runner)) as background:
            for name, cases in layers.items():
                if not self._layer(name, cases, map(self._validate, cases)):
                    return False
                # Only now, so that a kernel that hangs or does not build is not tried twice.
                background.start(Entry(subject.spec, case) for case in sanitized if self._sanitize)
            return not self._sanitize or self._layer(_SANITIZER, sanitized, background.results())

    def _validate(self, case: Case) -> Result:
        return self._results.get(case) or self._runner.validate(Entry(self._subject.spec, case))

    def _layer(self, name: str, cases: list[Case], results: Iterator[Result]) -> bool:
        passed, not_run, failed = 0, Counter[str](), None
        console, quiet = Console(stderr=True), not sys.stderr.isatty()
        for case in track(cases, f"  {name:<12}", console=console, transient=True, disable=quiet):
            result = self._results[case] = next(results)
            if result.status is Status.FAILED:
                failed = case
                break
            passed += result.status is Status.PASSED
            if result.status is not Status.PASSED:
                not_run[result.message] += 1
        counts = [f"{passed:4} passed", *["1 failed"] * bool(failed), *[f"{not_run.total()} not run"] * bool(not_run)]
        print(f"  {name:<12} {', '.join(counts)}")
        for reason, count in not_run.items():
            print(f"    {count} not run: {reason}".replace("\n", "\n      "))
        if failed:
            print(f"\n{explain(self._runner, Entry(self._subject.spec, failed), self._results[failed])}\n")
        elif name == _SANITIZER and not_run:
            cause = next(iter(not_run)).partition("\n")[0]
            self._left_out[f"the sanitizer, which finds races and stray reads ({cause}; --no-sanitizer waives it)"] = (
                None
            )
        elif not passed:
            self._left_out[f"the layer `{name}`, of which no case ran"] = None
        return not failed

    def conclude(self, passed: bool) -> int:
        what = f"{self._subject.name} on {self._runner.device}"
        if not self._declared:
            print(f"INCONCLUSIVE: {what}: nothing ran")
            return 3
        what += f", declared {'; '.join(self._declared)}"
        if not passed:
            print(f"FAILED: {what}")
            return 1
        count = sum(result.status is Status.PASSED for result in self._results.values())
        notes = [f"{count} cases passed", *["without the sanitizer"] * (not self._sanitize)]
        notes += [f"not run: {'; '.join(self._idle)}"] * bool(self._idle)
        if self._left_out:
            print(f"INCONCLUSIVE: {what}: {', '.join(notes)}; left out: {'; '.join(self._left_out)}")
            return 3
        print(f"PASSED: {what}: {', '.join(notes)}")
        return 0


class _Background:
    """Runs the sanitizer's cases, in a process of their own, while the device runs the others."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._thread = Runner(runner.device, runner.settings), ThreadPoolExecutor(1)
        self._results: Iterator[Result] | None = None

    def start(self, entries: Iterable[Entry]) -> None:
        self._results = self._results or self._thread.map(self._runner.validate, entries)

    def results(self) -> Iterator[Result]:
        return self._results or iter(())

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._runner.close()  # which ends the case that the thread is waiting for
        self._thread.shutdown()
        self._runner.close()
