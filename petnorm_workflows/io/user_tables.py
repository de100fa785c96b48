"""Tables that people type or save from a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from petnorm_workflows.errors import PetnormError

_EMPTY = {"", "n/a", "na", "nan", "null", "#n/a"}


def column_key(name: str) -> str:
    """Column names are compared without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def read_user_table(path: Path, required: Sequence[str]) -> list[dict[str, str]]:
    """The rows under the first line that names the ``required`` columns.

    Cells may be divided by tabs, commas or semicolons. Empty cells and n/a come back as "".
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise PetnormError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    spelling = {column_key(name): name for name in required}
    widest: list[str] = []
    for delimiter in "\t;,|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [[cell.strip() for cell in line] for line in reader]
        except csv.Error as error:
            raise PetnormError(f"{path} cannot be read as a table ({error})") from error
        for number, line in enumerate(lines):
            if set(spelling) <= set(map(column_key, line)):
                header = [spelling.get(column_key(name), name) for name in line]
                return _rows(path, header, lines, number)
            widest = max(widest, line, key=len)
    raise PetnormError(
        f"{path} needs the columns {', '.join(required)}; it has {', '.join(widest) or 'none'}"
    )


def _rows(
    path: Path, header: list[str], lines: list[list[str]], header_line: int
) -> list[dict[str, str]]:
    names = [column_key(name) for name in header if name]
    if len(set(names)) < len(names):
        raise PetnormError(f"{path} has two columns of the same name")
    rows = []
    for number, line in enumerate(lines[header_line + 1 :], header_line + 2):
        if not any(line) or line == lines[header_line] or line[0].startswith("#"):
            continue
        if any(line[len(header) :]):
            raise PetnormError(f"{path}, line {number}: more cells than there are columns")
        cells = ["" if cell.casefold() in _EMPTY else cell for cell in line] + [""] * len(header)
        rows.append({name: cell for name, cell in zip(header, cells, strict=False) if name})
    return rows
