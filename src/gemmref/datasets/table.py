"""The reader of shape and config files: a table of integers, in the columns of a `ConfigSpace`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gemmref.core.config import FLAG, Config, ConfigSpace, Parameter
from gemmref.core.errors import UsageError
from gemmref.datasets.header import Columns, column_order, find_preamble
from gemmref.datasets.records import Line, read_lines, split_records

_FLAGS = {"true": 1, "false": 0, "yes": 1, "no": 0}
_WHOLE = re.compile(r"([-+]?[0-9]{1,18})(?:[.,]0+)?")
_GROUPED = re.compile(r"[0-9]{1,3}([.,'\s][0-9]{3})+([.,][0-9]+)?|0[0-9]{2}")  # 024: the end of an unquoted 1,024
_STATISTIC = r"sum|average|avg|mean|geomean|median|min|max|summe|gesamt|mittelwert|somme|moyenne|合计|总计|平均值?"
_SUMMARY = re.compile(rf"((\S+ )?(sub-?)?totals?( \S+)?|({_STATISTIC})( of \S+)?)( \(.*\))?[ :.]*", re.IGNORECASE)


def read_table(path: Path, space: ConfigSpace) -> list[Config]:
    """Every row in order, checked by `space` and without its trailing defaults."""
    lines = read_lines(path)
    header, first_row = find_preamble(split_records(path, lines), space.parameters)
    order: Columns = list(space.parameters)
    if header:
        with _at(path, header):
            order = column_order(header, space.parameters)
    if first_row is None:
        raise UsageError(f"{path} has no rows of {','.join(space.names)}")
    if header and not header.is_comment:
        # In a label such as "conv #2", the mark must not hide the values after it.
        records = split_records(path, lines, header.line, header.delimiter, end_comments=None not in order[:-1])
    else:
        records = split_records(path, lines, first_row.line - 1)
    rows = []
    for record in records:
        if not (record.is_comment or (header and record.cells == header.cells)):  # joined files repeat the header
            with _at(path, record):
                _refuse_summary(record.cells, order)
                rows.append(read_row(record.cells, space, order))
    return rows


def _refuse_summary(cells: Sequence[str], order: Columns) -> None:
    """A spreadsheet's totals look like any other row, but for their label."""
    for column, cell in zip(order, cells, strict=False):
        if column is None and _SUMMARY.fullmatch(cell):
            raise UsageError(f"{cell!r} marks a summary of other rows; delete the row, start it with # or relabel it")


def read_row(cells: Sequence[str], space: ConfigSpace, order: Columns) -> Config:
    if len(cells) > len(order):
        names = ",".join(column.name if column else "label" for column in order)
        raise UsageError(f"expected at most {len(order)} values ({names}), found {len(cells)}")
    given = {column.name: _value(cell, column) for column, cell in zip(order, cells, strict=False) if column and cell}
    values = []
    for column in space.parameters:
        value = given.get(column.name, column.default)
        if value is None:
            raise UsageError(f"{column.name} is missing; it must be {column.describe()}")
        values.append(value)
    return space.checked(values)


def _value(cell: str, column: Parameter) -> int:
    if column.allowed == FLAG and cell.lower() in _FLAGS:
        return _FLAGS[cell.lower()]
    if _GROUPED.fullmatch(cell):
        raise UsageError(f"{column.name} is {cell!r}, which is ambiguous; write it without a thousands separator")
    if whole := _WHOLE.fullmatch(cell):
        return int(whole[1])
    raise UsageError(f"{column.name} is {cell[:40]!r}, but must be a whole number, {column.describe()}")


@contextmanager
def _at(path: Path, record: Line) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{path}, line {record.line}: {error}") from None
