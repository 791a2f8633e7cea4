"""Fills a template. Everything that goes into one is escaped, so users' names and messages stay text."""

import math
from pathlib import Path
from typing import Any

import jinja2

from gemmref.core.files import write_atomically


def figure(value: float) -> str:
    """Three significant digits, or a large number whole."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:#.3g}".removesuffix(".") if value else "0"


def duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds / 60:,.0f} min"
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds * 1e6)} µs"


def ratio(value: float) -> str:
    return f"{value:.3f}" if value < 10 else figure(value) if math.isfinite(value) else "∞"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def render(template: str, path: Path, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gemmref.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": figure,
        "duration": duration,
        "ratio": ratio,
        "counted": counted,
        "whole": "{:,}".format,
        "percent": "{:.1%}".format,
    }
    # A path or an option that is not valid Unicode must not cost a run its report.
    write_atomically(path, environment.get_template(template).render(values).encode(errors="backslashreplace"))
