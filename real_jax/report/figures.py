"""Results as figures. Each curve is the mean of a row's runs, in a band of one deviation."""

import collections
import io
import itertools
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from real_jax.incremental import metrics
from real_jax.report import naming, published
from real_jax.report.records import Results
from real_jax.report.rows import Row
from real_jax.support.text import printable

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
    "axes.titlesize": "medium",
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": "small",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
_MARKERS = "os^DvP<X>*"
_MOST_WRITTEN_CELLS = 200  # More numbers than this in the accuracy matrices would not be read.
_styled = matplotlib.rc_context(_STYLE)


@_styled
def render(figure: Figure, suffixes: Iterable[str] = ("png", "pdf", "svg")) -> dict[str, bytes]:
    """Returns the figure's file in each format."""
    contents = {}
    for suffix in suffixes:
        figure.savefig(file := io.BytesIO(), format=suffix, dpi=130)
        figure.set_layout_engine("none")  # Laying it out takes most of the time.
        contents[suffix] = file.getvalue()
    return contents


@_styled
def accuracy_of_one_run(results: Results) -> bytes:
    """Returns a PNG of the accuracy on all, base and new classes after each phase."""
    figure, (axes,) = _panels(1)
    keys = {"all classes": "top1", "base classes": "base_top1", "new classes": "new_top1"}
    for label, key in keys.items():
        _curve(axes, [results], lambda phases, key=key: phases[-1][key], label=label, marker=".")
    axes.set(ylabel="Top-1 (%)", title=_wrapped(naming.method_of(results), results))
    axes.legend()
    return render(figure, ["png"])["png"]


@_styled
def accuracy_by_phase(rows: list[Row]) -> Figure:
    return _by_phase(rows, lambda phases: phases[-1]["top1"], "Top-1 on all classes so far (%)")


@_styled
def forgetting(rows: list[Row]) -> Figure:
    return _by_phase(rows, lambda p: metrics.forgetting(p) or 0.0, "Forgetting (points of top-1)")


@_styled
def beside_cited(rows: list[Row]) -> Figure:
    """Draws the paper's Figure 2: a panel for each protocol, with the cited methods' last top-1.

    The paper gives its curves only as pictures, so a cited method is one point, from Table 1.
    """
    by_protocol = collections.defaultdict(list)
    for row in rows:
        by_protocol[naming.protocol_of(row.runs[0])].append(row)
    figure, panels = _panels(len(by_protocol), columns=2)
    names, handles = list(dict.fromkeys(row.name for row in rows)), {}
    for axes, (protocol, same) in zip(panels, by_protocol.items(), strict=True):
        for row in same:
            style = _line_style(names.index(row.name), row)
            line = _curve(axes, row.runs, lambda phases: phases[-1]["top1"], **style)
            handles[_wrapped(row.name, row.runs[0])] = line
        axes.set(title=f"{protocol} classes", ylabel="Top-1 on all classes so far (%)")
    for axes, (first, *_) in zip(panels, by_protocol.values(), strict=True):
        handles |= _cited_points(axes, first.runs[0])
    _legend(figure, list(handles.values()), list(handles))
    return figure


def _cited_points(axes: Axes, results: Results) -> dict[str, Any]:
    if not (found := published.benchmark_of(results)):
        return {}
    benchmark, num_phases = found
    handles: dict[str, Any] = {}
    strip = axes.inset_axes((1.02, 0, 0.2, 1), sharey=axes, xticks=[], xlabel="Cited, last")
    strip.tick_params(labelleft=False, left=False)
    strip.margins(x=0.15)
    for number, (label, figures) in enumerate(published.cited_rows(benchmark).items()):
        if top1 := figures.get(("last_top1", num_phases)):
            marker, ink = _MARKERS[number % 10], "0.5" if number >= 10 else "black"
            (handles[label],) = strip.plot(len(handles), float(top1), marker, c=ink, mfc="none")
    return handles


@_styled
def base_against_new(rows: list[Row]) -> Figure:
    figure, (axes,) = _panels(1, height=1.3 + 0.42 * len(rows))
    places = np.arange(len(rows))
    for offset, kind in ((-0.2, "base"), (0.2, "new")):
        means, spreads = zip(*(_mean(row.values(f"last_{kind}_top1")) for row in rows), strict=True)
        errors = spreads if any(spreads) else None
        bars = axes.barh(places + offset, means, 0.38, xerr=errors, label=f"{kind} classes")
        axes.bar_label(bars, fmt="%.1f", padding=3, fontsize="small")
    axes.set_yticks(places, [_label(row, 40) for row in rows], fontsize="small")
    axes.set(xlabel="Last top-1 (%)", xlim=(0, 112), ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="y", visible=False)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@_styled
def accuracy_matrices(rows: list[Row]) -> Figure:
    """Draws, for each row, the top-1 on each phase's classes after each later phase."""
    figure, panels = _panels(len(rows), columns=5, width=2.7, height=2.8)
    num_cells = sum(sum(range(len(row.runs[0]["phases"]) + 1)) for row in rows)
    for axes, row in zip(panels, rows, strict=True):
        size = len(row.runs[0]["phases"])
        matrices = np.full((len(row.runs), size, size), np.nan)
        for matrix, run in zip(matrices, row.runs, strict=True):
            for after, phase in enumerate(run["phases"]):
                matrix[after, : after + 1] = np.array(phase["top1_by_phase_learned"], float)
        mean = matrices.mean(axis=0)
        image = axes.imshow(mean, vmin=0, vmax=100, interpolation="none")
        for (after, learned), top1 in np.ndenumerate(mean):
            if num_cells <= _MOST_WRITTEN_CELLS and size <= 11 and np.isfinite(top1):
                ink = "white" if top1 < 60 else "black"
                text = f"{top1:.0f}"
                axes.text(learned, after, text, color=ink, size=7, ha="center", va="center")
        ticks = range(0, size, -(-size // 6))
        axes.set(xticks=ticks, yticks=ticks, xlabel="Classes of phase", ylabel="After phase")
        axes.set_title(_label(row, 32), fontsize="small")
        axes.grid(visible=False)
    figure.colorbar(image, ax=panels, label="Top-1 (%)", shrink=min(1, 5 / len(rows)))
    return figure


@_styled
def sweep(key: str, lines: dict[str, list[Row]]) -> Figure:
    """Draws each line's rows against their values of a numeric key."""
    figure, panels = _panels(len(_SWEPT), columns=2, width=5, height=3)
    for axes, (metric, quantity) in zip(panels, _SWEPT.items(), strict=True):
        for number, rows in enumerate(lines.values()):
            points = sorted((row.point[key], *_mean(row.values(metric))) for row in rows)
            _band(axes, *np.array(points).T, **_line_style(number, rows[0]))
        axes.set(xlabel=printable(key), ylabel=quantity)
        axes.locator_params(axis="x", integer=isinstance(rows[0].point[key], int))
    labels = [_wrapped(name, rows[0].runs[0]) for name, rows in lines.items()]
    _legend(figure, panels[0].lines, labels)
    return figure


@_styled
def training_curves(stages: dict[str, Any]) -> Figure:
    curves = {
        f"{stage}: {name}": [(e["epoch"], e[name]) for e in trained["epochs"] if name in e]
        for stage, trained in stages.items()
        for name in dict.fromkeys(itertools.chain(*reversed(trained["epochs"])))
        if name != "epoch"
    }
    figure, panels = _panels(len(curves), columns=4, width=3.3, height=2.4)
    for axes, (title, points) in zip(panels, curves.items(), strict=True):
        axes.plot(*zip(*points, strict=True), marker=".")
        axes.set(title=printable(title), xlabel="Epoch")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    return figure


def _by_phase(rows: list[Row], score: Callable[[list[Any]], float], quantity: str) -> Figure:
    figure, (axes,) = _panels(1)
    for number, row in enumerate(rows):
        _curve(axes, row.runs, score, **_line_style(number, row))
    axes.set(ylabel=quantity)
    _legend(figure, axes.lines, [_label(row) for row in rows])
    return figure


def _curve(axes: Axes, runs: list[Results], score: Callable[..., float], **style: Any) -> Any:
    """Draws a score of the phases so far against the number of classes."""
    phases = runs[0]["phases"]
    heights = [[score(run["phases"][: end + 1]) for run in runs] for end in range(len(phases))]
    axes.set(xlabel="Classes learned")
    axes.locator_params(axis="x", integer=True)
    classes = [phase["num_classes"] for phase in phases]
    return _band(axes, classes, *np.array([_mean(h) for h in heights]).T, **style)


def _band(axes: Axes, places: Any, means: Any, spreads: Any, **style: Any) -> Any:
    (line,) = axes.plot(places, means, **style)
    if np.any(spreads > 0):
        axes.fill_between(places, means - spreads, means + spreads, fc=line.get_color(), alpha=0.15)
    return line


def _mean(values: Sequence[float | None]) -> tuple[float, float]:
    """Returns the mean and the standard deviation. NaN, the mean of nothing, is not drawn."""
    array = np.array(values or [None], float)
    return array.mean(), array.std(ddof=1) if len(array) > 1 else 0.0


def _line_style(number: int, row: Row) -> dict[str, Any]:
    """A hundred rows differ in colour or marker. As in the paper, exemplar methods are dashed."""
    marker = _MARKERS[(number + number // 10) % 10]
    dashes = "--" if row.runs[0].get("keeps_exemplars") else "-"
    return {"color": f"C{number % 10}", "marker": marker, "markersize": 4, "linestyle": dashes}


def _label(row: Row, width: int = 48) -> str:
    number = f"{row.columns['Row']}. " if "Row" in row.columns else ""
    return _wrapped(number + row.title, row.runs[0], width)


def _wrapped(name: str, results: Results, width: int = 48) -> str:
    """Shortens a name to two lines. The mark of exemplars is never cut off."""
    short = textwrap.fill(printable(name), width, max_lines=2, placeholder=" …")
    return naming.marked(short, results)


def _legend(figure: Figure, handles: Sequence[Any], labels: list[str]) -> None:
    """Adds a legend below the panels, and makes the figure as much taller."""
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=2)
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def _panels(
    count: int, columns: int = 1, width: float = 7, height: float = 4
) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(4.5, width * columns), height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
