"""The figures of Table 1 in REAL (arXiv 2403.13522 v1), and which of our runs they compare with."""

import csv
from importlib import resources
from typing import Any

PHASES = (5, 10, 25, 50)
METRICS = ("average_top1", "last_top1")


def benchmark_of(results: dict[str, Any]) -> str | None:
    """The data set of Table 1 whose protocol the run follows, if there is one."""
    config, last = results["config"], results["phases"][-1]
    data = config["data"]
    if data["holdout"] or data["base_share"] != 0.5 or config["backbone"]["pretrained"]:
        return None
    facts = data["name"], data["classes"], last["num_classes"], last["num_images"]
    benchmark, num_train_images = {
        ("cifar100", "", 100, 10_000): ("cifar100", 50_000),
        ("imagenet2012", "podnet100", 100, 5_000): ("imagenet100", None),
        ("imagenet2012", "", 1000, 50_000): ("imagenet1k", 1_281_167),
    }.get(facts, (None, None))
    is_whole = num_train_images in (None, results["num_train_images"])
    return benchmark if is_whole and config["phases"] in PHASES else None


def cited_rows(benchmark: str) -> dict[str, dict[tuple[str, int], str]]:
    """For each method's label, its figure for each (metric, phases)."""
    rows: dict[str, dict[tuple[str, int], str]] = {}
    text = resources.files(__package__).joinpath("table1.csv").read_text("utf-8")
    for line in csv.DictReader(text.splitlines()):
        if line["dataset"] == benchmark:
            marks = ["cited", *filter(None, [line["backbone"]])]
            marks += ["keeps exemplars"] * (line["keeps_exemplars"] == "yes")
            marks += ["rerun by REAL's authors"] * (line["reproduced_by_real_authors"] == "yes")
            figures = rows.setdefault(f"{line['method']} ({', '.join(marks)})", {})
            figures |= {(line["metric"], phases): line[str(phases)] for phases in PHASES}
    return rows
