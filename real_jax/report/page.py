"""One self-contained HTML page."""

import base64
import dataclasses
import html

from real_jax.report import tables
from real_jax.report.tables import Table
from real_jax.support.text import printable

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1e21; background: #fff;
       max-width: 84rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem }
.table { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .5rem; border-bottom: 1px solid #ddd }
th { border-color: #333; vertical-align: bottom; text-align: left }
td[style] { white-space: nowrap }
p { color: #555 }
img { max-width: 100%; margin: 0 1rem 1.5rem 0; vertical-align: top }
"""


@dataclasses.dataclass(frozen=True)
class Section:
    """A table and its figures.

    Attributes:
        name: The start of its files' names.
        table: What it shows first.
        figures: By each figure's name, its content by the file's suffix.
    """

    name: str
    table: Table
    figures: dict[str, dict[str, bytes]] = dataclasses.field(default_factory=dict)


def page(title: str, sections: list[Section]) -> str:
    head = (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{_text(title)}</title><style>{_STYLE}</style><h1>{_text(title)}</h1>"
    )
    return "\n".join([head, *map(_section, sections), "</html>\n"])


def _section(section: Section) -> str:
    table = section.table
    images = "".join(_image(name, forms["png"]) for name, forms in section.figures.items())
    return (
        f'<h2>{_text(table.title)}</h2><div class="table">{tables.html(table)}</div>'
        f"<p>{_text(table.note)}</p>{images}"
    )


def _image(name: str, png: bytes) -> str:
    width = int.from_bytes(png[16:20]) * 2 // 3  # Figures are drawn finer than they are shown.
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img alt="{_text(name.replace("-", " "))}" width="{width}" src="{source}">'


def _text(text: str) -> str:
    return html.escape(printable(text))
