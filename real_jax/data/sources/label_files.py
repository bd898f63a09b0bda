"""Label files: tables of images and their classes, and lists of class names.

Cells are separated by commas, semicolons or tabs. A header, title rows above it, empty rows and
further columns are all allowed. Where two readings are possible, the file is refused.
"""

import csv
import difflib
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable

from etils import epath

from real_jax.data.images import photos
from real_jax.support import spreadsheets
from real_jax.support.errors import UsageError
from real_jax.support.spreadsheets import SEPARATORS, Row

# Column names, in lower case and without spaces or underscores. Of several, the first wins.
_IMAGE_HEADERS = ("path", "filepath", "imagepath", "file", "filename", "image", "photo")
_LABEL_HEADERS = (
    "label",
    "labels",
    "class",
    "classes",
    "classname",
    "category",
    "predictionstring",
)
_CLASS_LIST_HEADERS = (*_LABEL_HEADERS, "name", "names", "wnid", "synset", "id", "classid")


def read_photo_labels(
    path: epath.PathLike, is_photo: Callable[[str], bool] = photos.is_photo
) -> dict[str, list[str]]:
    """Returns the photos of each class in a table of paths and labels.

    Relative paths start at the table's folder. Whether the photos exist is not checked.
    """
    folder = os.path.dirname(os.path.expanduser(path))
    classes: dict[str, list[str]] = {}
    for written, label in read_labels(path, is_photo):
        photo = os.path.join(folder, os.path.expanduser(written))
        if "\\" in written and not os.path.exists(photo):  # The table comes from Windows.
            photo = os.path.join(folder, written.replace("\\", "/"))
        classes.setdefault(label, []).append(photo)
    return classes


def read_labels(
    path: epath.PathLike,
    names_an_image: Callable[[str], bool] = photos.is_photo,
    label_column: int | None = None,
) -> list[tuple[str, str]]:
    """Returns each row's image, as it is written, and its label.

    Args:
        path: The table.
        names_an_image: Recognises the column of images by its cells.
        label_column: By default the column headed "label", or the only one beside the images.
    """
    rows, first = _find_table(path, names_an_image)
    image_columns = [i for i, cell in enumerate(rows[first].cells) if names_an_image(cell)]
    header, body = _split_off_header(rows, first, image_columns[0])
    image_column = _choose_column(path, image_columns, header, _IMAGE_HEADERS)
    if label_column is None:
        filled = {i for row in (header, *body) for i, cell in enumerate(row.cells) if cell}
        label_column = _choose_column(path, filled - {image_column}, header, _LABEL_HEADERS)

    width = len(header.cells) if header.cell(label_column) else None
    for row in body:
        if width and any(row.cells[width:]):
            raise UsageError(
                f"{path}, line {row.line}, has more cells than the header. "
                "Put quotation marks around a cell that contains the separator."
            )
        for column, content in ((image_column, "image"), (label_column, "label")):
            if not row.cell(column):
                raise UsageError(f"{path}, line {row.line}, has no {content}. Fill or remove it.")
    return [(row.cell(image_column), composed(row.cell(label_column))) for row in body]


def read_class_names(path: epath.PathLike, known: Collection[str]) -> list[str]:
    """Returns the names in a list of some of the `known` classes, in the file's order.

    The names stand one on a line, or in one column of a table.
    """
    text = spreadsheets.read_text(path)
    lines = [Row(number, [line.strip()]) for number, line in enumerate(text.splitlines(), 1)]
    readings = [[row for row in lines if row.cell(0)], *_readings(text)[0]]

    def count_known(rows: list[Row], column: int) -> int:
        return sum(composed(row.cell(column)) in known for row in rows)

    def best_columns(rows: list[Row]) -> tuple[int, list[int]]:
        width = max((len(row.cells) for row in rows), default=1)
        counts = [count_known(rows, column) for column in range(width)]
        return max(counts), [column for column in range(width) if counts[column] == max(counts)]

    rows = max(readings, key=lambda rows: best_columns(rows)[0])
    columns = best_columns(rows)[1]
    # Only a usual column name makes a header, since any other word may be a misspelt class.
    header = Row(0, [])
    for place, row in enumerate(rows):
        if count_known([row], columns[0]):
            break
        if any(_plain(row.cell(column)) in _CLASS_LIST_HEADERS for column in columns):
            header, rows = row, rows[place + 1 :]
            break
    column = _choose_column(path, columns, header, _CLASS_LIST_HEADERS)

    line_of: dict[str, int] = {}
    for row in rows:
        name = composed(row.cell(column))
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            advice = ' If that line is a header, write "class" in it.' * (row is rows[0])
            raise UsageError(
                f"{path}, line {row.line}: the data set has no class {name[:80]!r}; "
                f"its nearest name is {nearest!r}.{advice}"
            )
        if line_of.setdefault(name, row.line) != row.line:
            raise UsageError(
                f"{path} names {name!r} on line {line_of[name]} and on line {row.line}."
            )
    if not line_of:
        raise UsageError(f"{path} names no class.")
    return list(line_of)


def composed(name: str) -> str:
    """Returns the name with each accent joined to its letter. macOS stores them apart."""
    return unicodedata.normalize("NFC", name)


def _readings(text: str) -> tuple[list[list[Row]], str]:
    """The rows under each separator that parses, and why the last of the others does not."""
    readings, fault = [], ""
    for separator in SEPARATORS:
        try:
            readings.append(spreadsheets.parse_rows(text, separator))
        except csv.Error as error:
            fault = str(error)
    return readings, fault


def _find_table(
    path: epath.PathLike, names_an_image: Callable[[str], bool]
) -> tuple[list[Row], int]:
    """The rows under the separator that sets images apart on most, and the first such row."""
    readings, fault = _readings(spreadsheets.read_text(path))

    def image_rows(rows: list[Row]) -> list[int]:
        return [i for i, row in enumerate(rows) if any(map(names_an_image, row.cells))]

    rows = max(
        readings, key=lambda rows: sum(len(rows[i].cells) > 1 for i in image_rows(rows)), default=[]
    )
    found = image_rows(rows)
    if not any(len(rows[i].cells) > 1 for i in found):
        cause = fault or "no row has an image's file name and a label"
        raise UsageError(f"{path} is not a table of images and labels: {cause}.")
    return rows, found[0]


def _split_off_header(rows: list[Row], first: int, image_column: int) -> tuple[Row, list[Row]]:
    """The header, which may be empty, and the rows below it. `first` is the first with an image."""
    for place in reversed(range(first)):
        if any(_plain(cell) in _LABEL_HEADERS for cell in rows[place].cells):
            return rows[place], rows[place + 1 :]
    # A file of another kind is no header, and must not be passed over as one.
    while first and re.search(r"\.[A-Za-z]\w*$", rows[first - 1].cell(image_column)):
        first -= 1
    return rows[first - 1] if first else Row(0, []), rows[first:]


def _choose_column(
    path: epath.PathLike, columns: Iterable[int], header: Row, usual_names: tuple[str, ...]
) -> int:
    columns = sorted(columns)
    if len(columns) == 1:
        return columns[0]
    if not columns:
        raise UsageError(f"{path} has no {usual_names[0]}s.")
    for name in usual_names:
        if len(named := [column for column in columns if _plain(header.cell(column)) == name]) == 1:
            return named[0]
    raise UsageError(
        f"{path} could have its {usual_names[0]}s in any of the columns "
        f"{', '.join(str(column + 1) for column in columns[:10])}. "
        f'Give it a header row, with "{usual_names[0]}" above one of them.'
    )


def _plain(column_name: str) -> str:
    return re.sub(r"[\W_]", "", column_name.lower())
