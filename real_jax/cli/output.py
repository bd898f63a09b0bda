"""What the classifier's commands print. Names come from users' folders, and stay text."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from real_jax.report.tables import Table, aligned
from real_jax.support.spreadsheets import as_text

if TYPE_CHECKING:
    from real_jax.classifier.editing import Change
    from real_jax.classifier.evaluation import Evaluation
    from real_jax.classifier.prediction import Prediction

UNKNOWN = "unknown"
_DECIMALS = 4


def printable(value: object) -> str:
    """With control characters as escapes, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def print_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    print(*aligned(Table("", list(header), cells, num_labels=len(header))), sep="\n")


def print_change(model: str, change: "Change") -> None:
    before, after = change.before, change.after
    rows = [
        (name, after.get(name, 0), f"{difference:+}")
        for name in sorted(before | after, key=str)
        if (difference := after.get(name, 0) - before.get(name, 0))
    ]
    if rows:
        print_table(("class", "images", "change"), rows)
    print(f"{printable(model)}: {len(after):,} classes, {sum(after.values()):,} images")


def print_info(info: dict[str, Any], form: str) -> None:
    if form == "json":
        print(json.dumps(info))
        return
    for key, value in (info | {"classes": len(info["classes"])}).items():
        print(f"{key.replace('_', ' ')}: {printable(value)}")
    print()
    print_table(("class", "images"), info["classes"].items())


def print_evaluation(evaluation: "Evaluation", form: str) -> None:
    rows = []
    for name, top1 in evaluation.top1_by_class.items():
        answers, right = evaluation.answers[name], evaluation.right_answer(name)
        wrong = [_spoken(label) for label, _ in answers.most_common() if label != right]
        mistake = wrong[0] if wrong else None
        rows.append(
            {"class": name, "images": answers.total(), "top1": top1, "mistaken_for": mistake}
        )
    left_out = [name for name in evaluation.strangers if name not in evaluation.answers]
    if form == "json":
        totals = {"top1": evaluation.top1, "images": evaluation.images, "seen": evaluation.seen}
        print(json.dumps({**totals, "left_out": left_out, "classes": rows}))
        return
    print_table(
        ("class", "images", "top-1", "mistaken for"),
        (
            (name, n, f"{top1:.1f}", "" if other is None else other)
            for name, n, top1, other in map(dict.values, rows)
        ),
    )
    print(f"\ntop-1: {evaluation.top1:.1f}% of {evaluation.images:,} images")
    if left_out:
        print(f"Left out, as the model lacks them: {printable(', '.join(map(str, left_out)))}")
    if evaluation.seen:
        print(f"The model has learned {evaluation.seen:,} of these images, which flatters it.")


def _spoken(label: str | int | None) -> str | int:
    return UNKNOWN if label is None else label


def _columns(prediction: "Prediction") -> dict[str, Any]:
    columns: dict[str, Any] = {"path": prediction.path}
    for rank, (label, score) in enumerate(prediction.top, start=1):
        suffix, answer = ("", prediction.label) if rank == 1 else (f"_{rank}", label)
        columns |= {f"label{suffix}": _spoken(answer), f"score{suffix}": round(score, _DECIMALS)}
    return columns


def _print_prediction_table(predictions: Iterable["Prediction"]) -> None:
    rows = []
    try:
        for prediction in predictions:
            rows.append(_columns(prediction))
    finally:  # Unreadable files are refused last, and the others' answers still stand.
        if rows:
            cells = ([f"{c:.2f}" if isinstance(c, float) else c for c in r.values()] for r in rows)
            print_table(list(rows[0]), cells)


def _print_csv(predictions: Iterable["Prediction"]) -> None:
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for index, columns in enumerate(map(_columns, predictions)):
        if index == 0:
            print(",".join(columns))
        writer.writerow(as_text(c) if isinstance(c, str) else c for c in columns.values())


def _print_json_lines(predictions: Iterable["Prediction"]) -> None:
    for path, label, score, top in predictions:
        guesses = [{"label": name, "score": value} for name, value in top]
        print(json.dumps({"path": path, "label": _spoken(label), "score": score, "top": guesses}))


PREDICTION_FORMATS = {
    "table": _print_prediction_table,
    "csv": _print_csv,
    "jsonl": _print_json_lines,
}
