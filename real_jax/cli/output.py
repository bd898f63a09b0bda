"""What the classifier's commands print. Names come from users' folders, and stay text."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from real_jax.report.tables import Table, aligned
from real_jax.support.spreadsheets import as_text
from real_jax.support.text import printable

if TYPE_CHECKING:
    from real_jax.classifier.answers import Prediction
    from real_jax.classifier.evaluation import Evaluation, FittedThreshold
    from real_jax.classifier.live import Change

UNKNOWN = "unknown"
_DECIMALS = 4
_MOST_SUSPECTS = 10


def print_change(model: str, change: "Change") -> None:
    """Prints the classes that changed, what was skipped, and the model's size."""
    before, after = change.before, change.after
    rows = [
        (name, after.get(name, 0), f"{difference:+}")
        for name in sorted(before | after, key=str)
        if (difference := after.get(name, 0) - before.get(name, 0))
    ]
    if rows:
        _print_table(("class", "images", "change"), rows)
    if change.copies:
        print(f"Skipped {change.copies:,} photo(s) as copies of ones that the model already holds.")
    if change.conflicts:
        print(f"Skipped {len(change.conflicts):,} photo(s) with two classes, named above.")
    print(f"{printable(model)}: {len(after):,} classes, {sum(after.values()):,} images")


def print_info(info: dict[str, Any], form: str) -> None:
    """Prints what `real_jax.info` returned, as "json" or as a "table"."""
    if form == "json":
        print(json.dumps(info))
        return
    for key, value in (info | {"classes": len(info["classes"])}).items():
        print(f"{key.replace('_', ' ')}: {printable('none' if value is None else value)}")
    print()
    _print_table(("class", "images"), info["classes"].items())


def print_threshold(fitted: "FittedThreshold") -> None:
    """Prints the threshold, and what it rejects."""
    if fitted.threshold is None:
        print('The model has no threshold, and never answers "unknown".')
        return
    print(f'The model now answers "unknown" below a score of {fitted.threshold:g}.')
    print(f"That rejects {fitted.known_rejected:.1f}% of these photos of its classes.")
    if fitted.others_rejected is not None:
        print(f"It rejects {fitted.others_rejected:.1f}% of these photos of other classes.")
    if fitted.learned_images:
        print(
            f"The model has learned {fitted.learned_images:,} of these photos. If new ones differ "
            "more than these do, it will reject more of them; fitting on new ones avoids that."
        )


def print_evaluation(evaluation: "Evaluation", form: str) -> None:
    """Prints each class's accuracy and the likely wrong labels, as "json" or as a "table"."""
    usual_mistake: dict[Any, Any] = {}
    for (name, answer), _ in evaluation.confusions.most_common():
        usual_mistake.setdefault(name, _shown(answer))
    classes = [
        (name, evaluation.answers[name].total(), top1, usual_mistake.get(name))
        for name, top1 in evaluation.top1_by_class.items()
    ]
    suspects = [
        (r.prediction.path, r.label, r.prediction.top[0].label, r.prediction.probability)
        for r in evaluation.suspects
    ]
    class_keys = "class", "images", "top1", "mistaken_for"
    suspect_keys = "path", "label", "looks_like", "probability"
    if form == "json":
        summary = {
            "top1": evaluation.top1,
            "images": evaluation.images,
            "seen": evaluation.learned_images,
            "left_out": [c for c in evaluation.missing_classes if c not in evaluation.answers],
            "single_photo_classes": evaluation.single_photo_classes,
            "classes": [dict(zip(class_keys, row, strict=True)) for row in classes],
            "suspects": [dict(zip(suspect_keys, row, strict=True)) for row in suspects],
        }
        print(json.dumps(summary))
        return
    _print_table(
        ("class", "images", "top-1", "mistaken for"),
        ((name, count, f"{top1:.1f}", other) for name, count, top1, other in classes),
    )
    if suspects:
        print(f"\nThe likeliest wrong labels, of {len(suspects):,} (--page FILE shows them):")
        _print_table(("path", "label", "looks like", "probability"), suspects[:_MOST_SUSPECTS])
    print(f"\ntop-1: {evaluation.top1:.1f}% of {evaluation.images:,} images")
    for note in evaluation.notes():
        print(printable(note))


def _print_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    def cell(value: object) -> str:
        return (
            ""
            if value is None
            else printable(f"{value:.2f}" if isinstance(value, float) else value)
        )

    cells = [[*map(cell, row)] for row in rows]
    print(*aligned(Table("", list(header), cells, num_labels=len(header))), sep="\n")


def _shown(label: str | int | None) -> str | int:
    return UNKNOWN if label is None else label


def _columns(prediction: "Prediction") -> dict[str, Any]:
    columns: dict[str, Any] = {"path": prediction.path}
    for rank, guess in enumerate(prediction.top, start=1):
        suffix, label = ("", prediction.label) if rank == 1 else (f"_{rank}", guess.label)
        columns[f"label{suffix}"] = _shown(label)
        columns[f"score{suffix}"] = round(guess.score, _DECIMALS)
        columns[f"probability{suffix}"] = round(guess.probability, _DECIMALS)
    return columns


def _print_prediction_table(predictions: Iterable["Prediction"]) -> None:
    rows = []
    try:
        for prediction in predictions:
            rows.append(_columns(prediction))
    finally:  # Unreadable files are refused last, and the others' answers still stand.
        if rows:
            _print_table(list(rows[0]), map(dict.values, rows))


def _print_csv(predictions: Iterable["Prediction"]) -> None:
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for index, columns in enumerate(map(_columns, predictions)):
        # Programs find labels and scores by their place, so the probabilities come last.
        names = sorted(columns, key=lambda name: name.startswith("probability"))
        if index == 0:
            print(",".join(names))
        writer.writerow(as_text(c) if isinstance(c, str) else c for c in map(columns.get, names))


def _print_json_lines(predictions: Iterable["Prediction"]) -> None:
    for prediction in predictions:
        shown = {"label": _shown(prediction.label), "top": [*map(vars, prediction.top)]}
        print(json.dumps(vars(prediction) | shown))


PREDICTION_FORMATS = {
    "table": _print_prediction_table,
    "csv": _print_csv,
    "jsonl": _print_json_lines,
}
