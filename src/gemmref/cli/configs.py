"""Print a config file's rows as read, in ACL's strict form."""

import argparse
from pathlib import Path

from gemmref.datasets.configs import format_config, read_configs
from gemmref.subjects.catalog import load_checkable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("strategy", metavar="STRATEGY", help="such as native, reshaped_rhs_only or reshaped")
    parser.add_argument("file", type=Path, metavar="FILE", help="one config in each row")


def run(args: argparse.Namespace) -> int:
    space = load_checkable(args.strategy).space
    for config in read_configs(args.file, space):
        print(format_config(config, space))
    return 0
