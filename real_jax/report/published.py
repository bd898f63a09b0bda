"""The figures of Table 1 in REAL (arXiv 2403.13522 v1), and which of our runs they compare with."""

import csv
from importlib import resources

from real_jax.report import naming
from real_jax.report.records import Results

PHASES = (5, 10, 25, 50)
METRICS = ("average_top1", "last_top1")

# By the data set's name, its subset, its classes and its test images: the name, training images.
_BENCHMARKS = {
    ("cifar100", "", 100, 10_000): ("cifar100", 50_000),
    ("imagenet2012", "podnet100", 100, 5_000): ("imagenet100", None),
    ("imagenet2012", "", 1000, 50_000): ("imagenet1k", 1_281_167),
}
_PAPERS_PROTOCOL = {"holdout": 0, "shots": 0, "imbalance": 1, "recurring": 0}


def benchmark_of(results: Results) -> tuple[str, int] | None:
    """Returns the data set and the number of phases in Table 1 that the run follows, if any."""
    config, last = results["config"], results["phases"][-1]
    data, (num_base, *later) = config["data"], naming.task_sizes(results)
    facts = data["name"], data["classes"], last["num_classes"], last["num_images"]
    if facts not in _BENCHMARKS or config["backbone"]["pretrained"]:
        return None
    name, num_train_images = _BENCHMARKS[facts]
    is_whole = num_train_images in (None, results["num_train_images"])
    is_plain = all(data.get(key, value) == value for key, value in _PAPERS_PROTOCOL.items())
    is_half_first = num_base == sum(later) and len(set(later)) == 1 and len(later) in PHASES
    return (name, len(later)) if is_whole and is_plain and is_half_first else None


def cited_rows(benchmark: str) -> dict[str, dict[tuple[str, int], str]]:
    """Returns, for each method's label, its figure for each metric and number of phases."""
    rows: dict[str, dict[tuple[str, int], str]] = {}
    text = resources.files(__package__).joinpath("table1.csv").read_text("utf-8")
    for line in csv.DictReader(text.splitlines()):
        if line["dataset"] == benchmark:
            marks = ["cited", *filter(None, [line["backbone"]])]
            marks += [naming.EXEMPLAR_MARK] * (line["keeps_exemplars"] == "yes")
            marks += ["rerun by REAL's authors"] * (line["reproduced_by_real_authors"] == "yes")
            figures = rows.setdefault(f"{line['method']} ({', '.join(marks)})", {})
            figures |= {(line["metric"], phases): line[str(phases)] for phases in PHASES}
    return rows
