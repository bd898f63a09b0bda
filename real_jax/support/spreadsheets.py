"""Tables as spreadsheets open and save them."""

import csv
import io
from typing import NamedTuple

from etils import epath

from real_jax.support import files
from real_jax.support.errors import UsageError

SEPARATORS = "\t;,"  # The rarest inside a cell comes first.

_FORMULA_STARTS = ("=", "+", "-", "@")


class Row(NamedTuple):
    """The cells of a row, without surrounding spaces, and the line on which it starts."""

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Returns a cell, which is empty beyond the row's end."""
        return self.cells[column] if column < len(self.cells) else ""


def as_text(cell: str) -> str:
    """Returns the cell so that a spreadsheet does not run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def read_text(path: epath.PathLike) -> str:
    """Returns the content of a UTF-8 file that the user named."""
    try:
        return files.locate(path).read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or 'no such file'}.") from None
    except UnicodeDecodeError:
        raise UsageError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None


def parse_rows(text: str, separator: str) -> list[Row]:
    """Returns the rows that are not empty, and undoes `as_text`.

    Raises:
        csv.Error: A quotation mark is misplaced, as it may be for the wrong separator.
    """
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append(Row(line, [_as_written(cell).strip() for cell in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line} has a misplaced quotation mark ({error})") from None
    return rows


def _as_written(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell
