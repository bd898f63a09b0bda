"""An evaluation as one HTML page, which needs no other file."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

from real_jax.classifier import confusion
from real_jax.classifier.evaluation import Evaluation, Result
from real_jax.data.images import photos
from real_jax.support.errors import UsageError
from real_jax.support.text import printable

_MOST_MISTAKES = 48
_MOST_CONFUSIONS = 20
_THUMBNAIL_SIDE = 256

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1e21; background: #fff;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin: 2.5rem 0 .5rem }
p, small { color: #555 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.5rem .25rem 0; border-bottom: 1px solid #ddd; text-align: left }
th { border-color: #333; overflow-wrap: normal }
.photos { display: grid; gap: 1.5em; grid-template-columns: repeat(auto-fill, minmax(13em, 1fr)) }
figure { margin: 0; font-size: 14px; line-height: 1.35 }
figure img, .blank { width: 100%; aspect-ratio: 1; object-fit: contain; background: #f1f2f4 }
.blank { display: grid; place-items: center; color: #555 }
.matrix { max-width: 100% }
"""


def render(evaluation: Evaluation, title: str) -> str:
    """Returns the page: the accuracy, the worst mistakes' thumbnails, and the confusions."""
    picture = io.BytesIO()
    confusion.draw(evaluation, picture)
    suspects, by_class = evaluation.suspects, evaluation.top1_by_class
    confused = evaluation.confusions.most_common(_MOST_CONFUSIONS)
    parts = [
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>{_text(title)}</title><style>{_STYLE}</style><h1>{_text(title)}</h1>",
        f"<p><b>Top-1: {evaluation.top1:.1f}% of {evaluation.images:,} images.</b>",
        *map(_text, evaluation.notes()),
        "</p><h2>Worst mistakes, and likely wrong labels</h2>",
        f"<p>{len(suspects):,} photo(s) fit another class better than their own. "
        "Those that the model is surest about come first.</p>",
        '<div class="photos">',
        *map(_figure, suspects[:_MOST_MISTAKES]),
        "</div><h2>Most frequent confusions</h2>",
        _table(
            ("Class of the photo", "Answer", "Photos"),
            (
                (name, "(unknown)" if answer is None else answer, n)
                for (name, answer), n in confused
            ),
        ),
        f'<p><img class="matrix" alt="Confusion matrix" src="{_inline(picture, "png")}"></p>',
        "<h2>Classes, weakest first</h2>",
        _table(
            ("Class", "Photos", "Top-1"),
            (
                (name, evaluation.answers[name].total(), f"{by_class[name]:.1f}%")
                for name in sorted(by_class, key=by_class.__getitem__)
            ),
        ),
        "</html>\n",
    ]
    return "\n".join(parts)


def _figure(result: Result) -> str:
    guess = result.prediction.top[0]
    return (
        f"<figure>{_thumbnail(result)}<figcaption>Labelled <b>{_text(result.label)}</b><br>"
        f"Looks like <b>{_text(guess.label)}</b> ({guess.probability:.0%})<br>"
        f"<small>{_text(result.prediction.path or '')}</small></figcaption></figure>"
    )


def _thumbnail(result: Result) -> str:
    try:
        image = photos.load(result.photo).copy()
    except UsageError:  # An embedding has no pixels.
        return '<div class="blank">no picture</div>'
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    image.info.clear()  # Or its comment would be copied into the page.
    image.save(file := io.BytesIO(), "JPEG")
    return f'<img alt="A photo labelled {_text(result.label)}" src="{_inline(file, "jpeg")}">'


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    return "\n".join(["<table>", line("th", header), *(line("td", r) for r in rows), "</table>"])


def _inline(file: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _text(value: object) -> str:
    return escape(printable(value))
