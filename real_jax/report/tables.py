"""A table of text, and its forms for a terminal, Markdown, CSV, LaTeX and HTML."""

import csv
import dataclasses
import io
import re
import textwrap
from collections.abc import Callable
from typing import Any

from real_jax.support.spreadsheets import as_text
from real_jax.support.text import printable

_WHOLE_WORDS: Any = {"break_long_words": False, "break_on_hyphens": False}
_LATEX = str.maketrans(
    {
        **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
        **{symbol: f"{{{symbol}}}" for symbol in "[*"},  # After \\ they would start an option.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "λ": r"$\lambda$",
        "₀": r"$_0$",
    }
)


@dataclasses.dataclass(frozen=True)
class Table:
    """A table whose first `num_labels` columns hold names, and the rest figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    num_labels: int = 1
    note: str = ""


def plain(table: Table) -> str:
    """Returns the table for a terminal, with the figures' headers wrapped to keep it narrow."""
    header, *rows = _cells(table)
    for column in range(table.num_labels, len(header)):
        header[column] = textwrap.fill(header[column], 8, **_WHOLE_WORDS)
    note = textwrap.wrap(printable(table.note), 100, **_WHOLE_WORDS)
    return "\n".join([printable(table.title), _tabulated(table, "plain", [header, *rows]), *note])


def aligned(table: Table) -> list[str]:
    """Returns the header and the rows, in columns."""
    return _tabulated(table, "plain", _cells(table)).splitlines()


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", printable(text))

    body = _tabulated(table, "pipe", _cells(table, escape))
    return f"## {escape(table.title)}\n\n{body}\n\n{escape(table.note)}".rstrip() + "\n"


def comma_separated(table: Table) -> str:
    text = io.StringIO()
    for line in _cells(table):
        labels, figures = line[: table.num_labels], line[table.num_labels :]
        csv.writer(text).writerow([*map(as_text, labels), *figures])
    return text.getvalue()


def latex(table: Table) -> str:
    """Returns a table environment, which needs the booktabs package."""

    def escape(text: str) -> str:
        return printable(text).translate(_LATEX)

    body = _tabulated(table, "latex_raw", _cells(table, escape))
    for rule in (r"\toprule", r"\midrule", r"\bottomrule"):
        body = body.replace("\n\\hline\n", f"\n{rule}\n", 1)
    caption = escape(f"{table.title}. {table.note}".strip())
    return "\n".join([r"\begin{table}", rf"\caption{{{caption}}}", body, r"\end{table}", ""])


def html(table: Table) -> str:
    """Returns a table element, without the title and the note."""
    return _tabulated(table, "html", _cells(table))


def _cells(table: Table, escape: Callable[[str], str] = printable) -> list[list[str]]:
    return [[*map(escape, line)] for line in (table.header, *table.rows)]


def _tabulated(table: Table, form: str, cells: list[list[str]]) -> str:
    from tabulate import tabulate  # Help has no need of it.

    header, rows = ([], cells) if form == "plain" else (cells[0], cells[1:])  # It pads a header.
    sides = ["left" if column < table.num_labels else "right" for column in range(len(cells[0]))]
    return tabulate(rows, header, form, disable_numparse=True, colalign=sides if rows else None)
