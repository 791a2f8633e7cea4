"""`gemmref init`: drafts a manifest."""

import argparse
import shlex
from pathlib import Path

from gemmref.core.errors import UsageError
from gemmref.core.files import write_atomically
from gemmref.subjects.manifest.draft import draft_manifest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="FILE.cl")
    add("--kernel", metavar="NAME", help="the entry point, if the file has several")
    add("-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="a define; repeatable")
    add("-I", dest="includes", action="append", default=[], type=Path, metavar="DIR", help="a folder of includes")
    add("-o", dest="output", type=Path, metavar="FILE.toml", help="default: beside the source")


def run(args: argparse.Namespace) -> int:
    output = args.output or args.source.parent / f"{args.source.stem}.toml"
    defines = {name: value if equals else "1" for name, equals, value in (x.partition("=") for x in args.defines)}
    draft = draft_manifest(args.source, output.parent, args.kernel, defines, args.includes)
    if output.exists():
        raise UsageError(f"{output} exists already; name another file with -o")
    write_atomically(output, draft.encode())
    print(f"{draft}\nWrote {output}. Mend it, and then run: gemmref check {shlex.quote(str(output))}")
    return 0
