"""One self-contained HTML page."""

import base64
import dataclasses
from html import escape

from real_jax.report.tables import Table

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1e21; background: #fff;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #ddd; text-align: right }
th { border-color: #333; vertical-align: bottom; min-width: 4em }
td { white-space: nowrap }
.label { text-align: left; white-space: normal }
p { color: #555 }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 28rem), 1fr)) }
img { width: 100% }
img.wide { grid-column: 1 / -1 }
"""


@dataclasses.dataclass(frozen=True)
class Section:
    """`name` starts the names of its files, and `figures` are PNGs by name."""

    name: str
    table: Table
    figures: dict[str, bytes] = dataclasses.field(default_factory=dict)


def page(title: str, sections: list[Section]) -> str:
    head = (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>"
    )
    return "\n".join([head, *map(_section, sections), "</html>\n"])


def _section(section: Section) -> str:
    table = section.table

    def line(tag: str, cells: list[str]) -> str:
        kinds = [' class="label"' * (column < table.num_labels) for column in range(len(cells))]
        pairs = zip(kinds, cells, strict=True)
        return (
            "<tr>"
            + "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for kind, cell in pairs)
            + "</tr>"
        )

    lines = "\n".join([line("th", table.header), *(line("td", row) for row in table.rows)])
    images = "".join(_image(name, png) for name, png in section.figures.items())
    return (
        f'<h2>{escape(table.title)}</h2><div class="table"><table>{lines}</table></div>'
        f'<p>{escape(table.note)}</p><div class="figures">{images}</div>'
    )


def _image(name: str, png: bytes) -> str:
    kind = ' class="wide"' * name.startswith(("training", "sweep"))
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img{kind} alt="{escape(name.replace("-", " "))}" src="{source}">'
