"""An evaluation as a picture."""

import os
import warnings
from typing import Any, BinaryIO

import numpy as np
from matplotlib.figure import Figure

from real_jax.classifier.evaluation import Evaluation
from real_jax.support.errors import UsageError
from real_jax.support.text import printable

_MOST_NAMED = 120
_MOST_COUNTED = 25
_LONGEST_NAME = 30


def draw(evaluation: Evaluation, path: str | os.PathLike[str] | BinaryIO) -> None:
    """Draws a row for each class and a column for each answer, in the suffix's format or PNG."""
    answers = evaluation.answers
    rows = sorted(answers, key=lambda name: name in evaluation.missing_classes)
    columns = [name for name in rows if name not in evaluation.missing_classes]
    others = {label for row in answers.values() for label in row} - set(columns)
    labels = [*columns, *sorted(others, key=lambda label: (label is None, str(label)))]
    counts = np.array([[answers[name][label] for label in labels] for name in rows])
    shares = 100 * counts / counts.sum(axis=1, keepdims=True)

    side = max(counts.shape)
    inches = min(4 + 0.25 * side, 16)
    figure = Figure(figsize=(inches + 1, inches), layout="constrained")
    axes = figure.add_subplot(xlabel="answer", ylabel="class of the photo")
    axes.set_title(f"top-1: {evaluation.top1:.1f}% of {evaluation.images:,} images")
    shading = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
    figure.colorbar(shading, shrink=0.6, label="% of the class's photos")
    if side <= _MOST_NAMED:
        style: dict[str, Any] = {"parse_math": False, "fontsize": 9 if side <= _MOST_COUNTED else 7}
        axes.set_xticks(range(len(labels)), map(_caption, labels), rotation=90, **style)
        axes.set_yticks(range(len(rows)), map(_caption, rows), **style)
    if side <= _MOST_COUNTED:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 50 else "black"
            axes.text(column, row, counts[row, column], color=colour, ha="center", va="center")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(path)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot write the picture {path}: {error}.") from error


def _caption(label: object) -> str:
    text = "(unknown)" if label is None else printable(label)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"
