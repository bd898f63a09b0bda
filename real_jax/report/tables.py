"""A table of text, and its Markdown, CSV and LaTeX forms."""

import csv
import dataclasses
import io
import re

from real_jax.support.spreadsheets import as_text

_LATEX = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "λ": r"$\lambda$",
    "\n": " ",
}


@dataclasses.dataclass(frozen=True)
class Table:
    """The first `num_labels` columns hold names, and the rest figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    num_labels: int = 1
    note: str = ""


def plain(table: Table) -> str:
    return "\n".join([table.title, *aligned(table), table.note]).rstrip()


def aligned(table: Table) -> list[str]:
    """The header and the rows, in columns."""
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if column < table.num_labels else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    ]


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text).replace("\n", " ")

    header, *rows = ([*map(escape, line)] for line in (table.header, *table.rows))
    rule = ["---" if column < table.num_labels else "---:" for column in range(len(header))]
    lines = "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *rows))
    return f"## {escape(table.title)}\n\n{lines}\n{escape(table.note)}".rstrip() + "\n"


def comma_separated(table: Table) -> str:
    text = io.StringIO()
    for line in (table.header, *table.rows):
        labels, figures = line[: table.num_labels], line[table.num_labels :]
        csv.writer(text).writerow([*map(as_text, labels), *figures])
    return text.getvalue()


def latex(table: Table) -> str:
    """Needs the booktabs package."""
    symbols = str.maketrans(_LATEX)
    header, *rows = (
        " & ".join(cell.translate(symbols) for cell in line) + r" \\"
        for line in (table.header, *table.rows)
    )
    columns = ("l" * table.num_labels).ljust(len(table.header), "r")
    caption = f"{table.title}. {table.note}".strip().translate(symbols)
    body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    opening = [r"\begin{table}", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    return "\n".join([*opening, *body, r"\end{tabular}", r"\end{table}", ""])
