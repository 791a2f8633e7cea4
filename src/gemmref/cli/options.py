"""The options of every command that uses a device."""

import argparse

from gemmref.core.case import DEFAULT_SEED
from gemmref.core.values import positive_number, whole_number
from gemmref.runner.discovery import find_device
from gemmref.runner.runner import Runner, RunSettings


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", metavar="SPEC", help="index, name fragment, gpu or cpu (default: a GPU, else a CPU)"
    )
    parser.add_argument(
        "--seed", type=whole_number, default=DEFAULT_SEED, metavar="N", help="of the inputs (default: 0)"
    )
    parser.add_argument(
        "--timeout", type=positive_number, metavar="SECONDS", help="for one job (default: 30, more for large ones)"
    )


def open_runner(args: argparse.Namespace) -> Runner:
    return Runner(find_device(args.device), RunSettings(args.seed, args.timeout))
