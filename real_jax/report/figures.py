"""Results as PNG figures. `runs` maps a label to the results of each seed."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from real_jax.incremental import metrics

Runs = dict[str, list[dict[str, Any]]]

_SWEPT = {
    "average_top1": "Average top-1 (%)",
    "last_top1": "Last top-1 (%)",
    "last_base_top1": "Last top-1, base classes (%)",
    "last_new_top1": "Last top-1, new classes (%)",
}
_STYLE: Any = {
    "text.parse_math": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def accuracy_by_phase(runs: Runs) -> bytes:
    curves = {
        label: [[p["top1"] for p in run["phases"]] for run in seeds]
        for label, seeds in runs.items()
    }
    return _by_phase(runs, curves, "Top-1 on all classes so far (%)")


def accuracy_of_one_run(results: dict[str, Any]) -> bytes:
    keys = {"all classes": "top1", "base classes": "base_top1", "new classes": "new_top1"}
    curves = {label: [[phase[key] for phase in results["phases"]]] for label, key in keys.items()}
    return _by_phase({label: [results] for label in keys}, curves, "Top-1 (%)")


def forgetting(runs: Runs) -> bytes:
    def curve(phases: list[dict[str, Any]]) -> list[float]:
        return [metrics.forgetting(phases[: end + 1]) or 0.0 for end in range(len(phases))]

    curves = {label: [curve(run["phases"]) for run in seeds] for label, seeds in runs.items()}
    return _by_phase(runs, curves, "Forgetting (points of top-1)")


def base_against_new(runs: Runs) -> bytes:
    with _drawing() as (png, (axes,)):
        places = np.arange(len(runs))
        for offset, kind in ((-0.2, "base"), (0.2, "new")):
            lengths = [_mean(seeds, f"last_{kind}_top1") for seeds in runs.values()]
            bars = axes.barh(places + offset, lengths, 0.38, label=f"{kind} classes")
            axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set_yticks(places, list(runs))
        axes.set(xlabel="Last top-1 (%)", xlim=(0, 108))
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
        axes.figure.legend(loc="outside upper center", ncols=2)
    return png.getvalue()


def sweep(key: str, lines: dict[str, dict[Any, list[dict[str, Any]]]]) -> bytes:
    """For each line's label, the runs at each value of the swept key."""
    with _drawing(len(_SWEPT), height=3, columns=2) as (png, panels):
        for axes, (metric, quantity) in zip(panels, _SWEPT.items(), strict=True):
            for points in lines.values():
                heights = [_mean(seeds, metric) for seeds in points.values()]
                axes.plot(list(points), heights, marker="o")
            axes.set(xlabel=key, ylabel=quantity)
        panels[0].legend(panels[0].lines, list(lines))
    return png.getvalue()


def training_curves(stages: dict[str, Any]) -> bytes:
    curves = [
        (
            stage,
            name,
            [(epoch["epoch"], epoch[name]) for epoch in trained["epochs"] if name in epoch],
        )
        for stage, trained in stages.items()
        for name in dict.fromkeys(name for epoch in reversed(trained["epochs"]) for name in epoch)
        if name != "epoch"
    ]
    with _drawing(len(curves), height=2.4) as (png, panels):
        for axes, (stage, name, points) in zip(panels, curves, strict=True):
            axes.plot(*zip(*points, strict=True), marker=".")
            axes.set(title=f"{stage}: {name}", xlabel="Epoch")
            axes.locator_params(axis="x", integer=True)
    return png.getvalue()


def _mean(seeds: list[dict[str, Any]], key: str) -> float:
    return float(np.array([run[key] for run in seeds], float).mean())


def _by_phase(runs: Runs, curves: dict[str, list[list[float]]], quantity: str) -> bytes:
    with _drawing() as (png, (axes,)):
        for label, seeds in runs.items():
            classes = [phase["num_classes"] for phase in seeds[0]["phases"]]
            heights = np.array(curves[label], float)
            mean, spread = heights.mean(axis=0), heights.std(axis=0, ddof=int(len(seeds) > 1))
            (line,) = axes.plot(classes, mean, marker=".")
            axes.fill_between(
                classes, mean - spread, mean + spread, color=line.get_color(), alpha=0.15
            )
        axes.set(xlabel="Classes learned", ylabel=quantity)
        axes.locator_params(axis="x", integer=True)
        axes.legend(axes.lines, list(runs))
    return png.getvalue()


@contextlib.contextmanager
def _drawing(
    panels: int = 1, height: float = 4, columns: int = 3
) -> Iterator[tuple[io.BytesIO, list[Any]]]:
    """Yields the axes, and the file that holds the picture once the block has ended."""
    columns = min(panels, columns)
    rows = -(-panels // columns)
    png = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(7 if panels == 1 else 10, height * rows), layout="constrained")
        yield png, [figure.add_subplot(rows, columns, place + 1) for place in range(panels)]
        figure.savefig(png, format="png", dpi=130)
