"""What a finished run writes and prints."""

import importlib.metadata
import io
import platform
from typing import Any

from etils import epath

import real_jax
from real_jax import files

Results = dict[str, Any]


def versions() -> dict[str, str]:
    libraries = {n: importlib.metadata.version(n) for n in ("jax", "flax", "optax", "numpy")}
    return {"real_jax": real_jax.__version__, "python": platform.python_version(), **libraries}


def write_results(results: Results, *folders: epath.Path) -> None:
    plot = _accuracy_plot(results)
    for folder in folders:
        files.write_whole(folder / "accuracy.png", plot)
        files.write_json(folder / "results.json", results)


def write_phase_scalars(results: Results, folder: epath.Path) -> None:
    from tensorboardX import SummaryWriter  # Slow to import.

    with SummaryWriter(str(folder)) as writer:
        for number, phase in enumerate(results["phases"]):
            writer.add_scalar("analytic/top1", phase["top1"], number)


def closing_table(results: Results) -> str:
    def line(*cells: Any) -> str:
        texts = (
            "-" if c is None else f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells
        )
        return "".join(text.rjust(12) for text in texts)

    lines = [line("phase", "classes", "top-1", "base top-1", "new top-1")]
    for number, phase in enumerate(results["phases"]):
        lines.append(
            line(number, *(phase[k] for k in ("num_classes", "top1", "base_top1", "new_top1")))
        )
    summary = (
        "average top-1 {average_top1:.2f}%, last top-1 {last_top1:.2f}%, on {scored_on} images"
    )
    return "\n".join([*lines, summary.format(**results)])


def _accuracy_plot(results: Results) -> bytes:
    from matplotlib.figure import Figure  # Slow to import.

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for key, label in (("top1", "all"), ("base_top1", "base"), ("new_top1", "new")):
        points = [(p["num_classes"], p[key]) for p in results["phases"] if p[key] is not None]
        if points:
            axes.plot(*zip(*points, strict=True), marker=".", label=f"{label} classes")
    axes.set(xlabel="Classes learned", ylabel="Top-1 (%)")
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.3)
    axes.legend()
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=120)
    return png.getvalue()
