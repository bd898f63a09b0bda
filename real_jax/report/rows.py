"""Grouping runs into the rows of a table, which are also the curves of a figure."""

import collections
import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any

from real_jax.report import naming
from real_jax.report.records import Results, StudyRecord
from real_jax.support.settings import flatten

REPEATED_KEYS = ("seed", "data.order_seed")  # Runs that differ only in these are averaged.
_KEYS_WITHOUT_EFFECT = ("checkpoint_seconds", "data.loader", "data.path", "data.workers")
_KEYS_IN_COLUMNS = {"method", "analytic.head", "analytic.backbone", "red.start", "simsiam.loss"}
_KEYS_IN_COLUMNS |= {"phases", "data.base_share", "data.cold_start", "data.tasks"}
_KEYS_IN_COLUMNS |= {"data.name", "data.classes", "backbone.kind", "backbone.pretrained"}


@dataclasses.dataclass(frozen=True)
class Row:
    """Runs that differ only in their seed or class order.

    Attributes:
        runs: The results of each.
        columns: The cells before the row's figures in a table, by their headers.
        name: What tells it from the other rows, apart from its phases.
        phases: Its phases in words, if other rows have others.
        point: In a study, its value of each swept key.
    """

    runs: list[Results]
    columns: dict[str, str]
    name: str
    phases: str = ""
    point: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def title(self) -> str:
        """Its name and its phases."""
        return ", ".join(filter(None, [self.name, self.phases]))

    def values(self, metric: str) -> list[float]:
        """Returns a figure of each run that has it."""
        return [value for run in self.runs if (value := _figure_of(run, metric)) is not None]


def _figure_of(results: Results, metric: str) -> float | None:
    if metric == "first_top1":  # Results of release 0.1.0 hold it only here.
        return results["phases"][0]["top1"]
    if metric == "cpu_seconds":
        return results.get("cpu_seconds", {}).get("incremental")
    if metric == "training_cpu_seconds":
        seconds = [stage.get("cpu_seconds") for stage in results["stages"].values()]
        return sum(seconds) if seconds and all(seconds) else None
    return results.get(metric)


def as_setting(value: Any) -> str:
    """Returns a value as it is typed on the command line."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def study_rows(study: StudyRecord, renamed: Mapping[str, str] | None = None) -> list[Row]:
    """Returns a row for each variant of a study at each point of its grid."""
    groups: dict[tuple[str, str], dict[str, Results]] = collections.defaultdict(dict)
    for run in study["runs"]:  # Seeds that change nothing share a variant, which counts once.
        groups[run["row"], json.dumps(run["point"])][run["results"]["variant"]] = run["results"]
    swept = _varying(run["point"] for run in study["runs"])
    rows = []
    for (name, encoded_point), by_variant in groups.items():
        point, runs = json.loads(encoded_point), list(by_variant.values())
        if name == "REAL" and not runs[0]["stages"]:  # Release 0.1.0 called any backbone so.
            name = naming.method_of(runs[0])
        name = (renamed or {}).get(name, name)
        cells = {key: as_setting(value) for key, value in point.items()}
        settings = {key: f"{key}={cells[key]}" for key in swept}
        phases = settings.pop("phases", "")
        columns = {"Variant": naming.marked(name, runs[0]), **cells}
        rows.append(Row(runs, columns, ", ".join([name, *settings.values()]), phases, point))
    return rows


def overview_rows(
    workdirs: Mapping[str, list[Results]], renamed: Mapping[str, str] | None = None
) -> tuple[list[Row], str]:
    """Returns a row for each variant in the workdirs, and the settings that most of them have.

    `renamed` gives new names for workdirs, for methods, and for rows by their numbers.
    """
    renamed = renamed or {}
    groups = [(name, runs) for name, every in workdirs.items() for runs in _repeats(every)]
    settings = [_settings_in_use(runs[0]) for _, runs in groups]
    usual = {
        key: collections.Counter(s[key] for s in settings if key in s).most_common(1)[0][0]
        for key in _varying(settings)
        if key not in _KEYS_IN_COLUMNS
    }
    described = [
        {
            "Workdir": renamed.get(workdir, workdir),
            "Method": renamed.get(naming.method_of(runs[0]), naming.method_of(runs[0])),
            **{header: fact(runs[0]) for header, fact in naming.FACTS.items()},
            "Other settings": _listed({k: own[k] for k, v in usual.items() if own.get(k, v) != v}),
        }
        for (workdir, runs), own in zip(groups, settings, strict=True)
    ]
    varying, rows = _varying(described), []
    for number, ((_, runs), cells) in enumerate(zip(groups, described, strict=True), 1):
        if described.count(cells) > 1:  # The images or the user's code changed in between.
            other = filter(None, [cells["Other settings"], f"variant {runs[0]['variant']}"])
            cells = cells | {"Other settings": ", ".join(other)}
        shown = [key for key in cells if key in (*varying, "Method", "Other settings")]
        name = ", ".join(cells[key] for key in shown if cells[key] and key != "Classes")
        phases = cells["Classes"] * ("Classes" in varying)
        name, method = (renamed.get(str(number), old) for old in (name, cells["Method"]))
        columns = {"Row": str(number), "Workdir": cells["Workdir"]} | {k: cells[k] for k in shown}
        columns["Method"] = naming.marked(method, runs[0])
        rows.append(Row(runs, columns, name, phases))
    return rows, _listed(usual)


def _repeats(runs: list[Results]) -> list[list[Results]]:
    """Groups the runs that differ only in their seeds or class orders."""
    groups: list[list[Results]] = []
    by_identity: dict[str, list[list[Results]]] = collections.defaultdict(list)
    for run in runs:
        code = [stage.get("folder", "").rpartition("-")[2] for stage in run["stages"].values()]
        identity = _images_of(run), _settings_in_use(run), code
        alike = by_identity[json.dumps(identity, sort_keys=True)]
        group = next((g for g in alike if repeat_of(run) not in map(repeat_of, g)), None)
        if group is None:
            alike.append(group := [])
            groups.append(group)
        group.append(run)
    return groups


def repeat_of(results: Results) -> tuple[int, int | None]:
    """Returns a run's seed and the seed of its class order."""
    return results["config"]["seed"], results["config"]["data"]["order_seed"]


def _images_of(results: Results) -> Any:
    """Identifies the data set. Release 0.1.0 stored no digest of it."""
    classes = sorted(map(str, results["class_order"]))
    sizes = results["num_train_images"], results["phases"][-1]["num_images"]
    return results.get("dataset_sha256") or [results["config"]["data"]["path"], classes, sizes]


def _settings_in_use(results: Results) -> dict[str, str]:
    config = results["config"]
    used = {config.get("method"), *results["stages"]}
    unused = {*naming.METHODS, "simsiam", "red", "adapt"} - used
    return {
        key: as_setting(value)
        for key, value in flatten(config).items()
        if key not in REPEATED_KEYS + _KEYS_WITHOUT_EFFECT and key.split(".")[0] not in unused
    }


def _varying(records: Iterable[Mapping[str, Any]]) -> list[str]:
    """Returns the keys that have more than one value among the records."""
    values = collections.defaultdict(set)
    for record in records:
        for key, value in record.items():
            values[key].add(as_setting(value))
    return [key for key, distinct in values.items() if len(distinct) > 1]


def _listed(settings: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())
