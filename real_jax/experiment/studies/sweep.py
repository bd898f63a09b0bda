"""Running a study in one workdir, so that its variants share finished stages."""

import dataclasses
import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from real_jax.data.dataset import Dataset
from real_jax.experiment.config import override
from real_jax.experiment.config.data import most_phases, open_dataset
from real_jax.experiment.run import run
from real_jax.experiment.studies import planning
from real_jax.experiment.studies.catalogue import Study
from real_jax.experiment.workdir.folders import Edited
from real_jax.report import records
from real_jax.report.records import Results, StudyRecord
from real_jax.report.rows import as_setting
from real_jax.support import devices, files
from real_jax.support.progress import log


def run_study(
    study: Study,
    config: ConfigDict,
    workdir: epath.PathLike,
    *,
    swept: Mapping[str, Sequence[Any]] | None = None,
    pinned: Collection[str] = (),
    seeds: int | None = None,
    orders: int = 1,
    only: Collection[str] = (),
    edited: Edited = "ask",
) -> StudyRecord:
    """Runs what the workdir lacks of a study, and returns what `studies/NAME.json` then holds.

    The workdir's own `results.json` is left alone.

    Args:
        study: One of `catalogue.STUDIES`, or your own.
        config: What each variant changes.
        workdir: As for `run`.
        swept: The values of keys to sweep, which replace the study's own for those keys.
        pinned: The keys whose values in `config` replace the study's own.
        seeds: How many to run, counting up from `config.seed`. The default is the study's.
        orders: How many class orders to run with each seed.
        only: The names of the rows to run. By default all are run.
        edited: As for `run`.
    """
    workdir = files.locate(workdir)
    path = workdir / "studies" / f"{study.name}.json"
    if path.exists():
        records.read_study(path)  # If it is damaged, say so before the training.
    dataset_of = _dataset_opener(workdir)
    chosen = planning.with_choices(study, config, swept or {}, pinned)
    if "phases" in chosen.grid and "phases" not in (*(swept or {}), *pinned):
        chosen = _with_possible_phases(chosen, config, dataset_of)
    planned = planning.plan(chosen, config, study.seeds if seeds is None else seeds, orders, only)

    runs = []
    for number, (variant, row, point) in enumerate(planned, 1):
        repeat = {"seed": variant.seed, "data.order_seed": variant.data.order_seed}
        settings = ", ".join(f"{key}={as_setting(v)}" for key, v in (point | repeat).items())
        log.info(f"{study.name}, run {number} of {len(planned)}: {row}, {settings}")
        results = run(variant, workdir, dataset=dataset_of(variant), edited=edited, as_latest=False)
        runs.append({"row": row, "point": point, "results": _without_epochs(results)})
    about = {"name": study.name, "title": study.title, "note": study.note}
    record = files.with_checksum({"format": records.STUDY_FORMAT, **about, "runs": runs})
    if devices.is_leader():
        _store(record, path)
    return record


def _dataset_opener(workdir: epath.Path) -> Callable[[ConfigDict], Dataset]:
    """Returns a function that opens a config's data, unless the config before it had the same."""
    latest: dict[str, Dataset] = {}

    def dataset_of(config: ConfigDict) -> Dataset:
        if (key := repr(config.data.to_dict())) not in latest:
            latest.clear()
            latest[key] = open_dataset(config, workdir)
        return latest[key]

    return dataset_of


def _with_possible_phases(
    study: Study, config: ConfigDict, dataset_of: Callable[[ConfigDict], Dataset]
) -> Study:
    """Leaves out the study's own numbers of phases for which some data set has too few classes."""
    on_data = {key: values for key, values in study.grid.items() if key.startswith("data.")}
    configs = (override(config, point) for point in planning.points(on_data))
    most = min(most_phases(each, len(dataset_of(each).class_names)) for each in configs)
    phases = tuple(count for count in study.grid["phases"] if count <= most) or (most,)
    return dataclasses.replace(study, grid=study.grid | {"phases": phases})


def _without_epochs(results: Results) -> Results:
    stages = {name: stage | {"epochs": []} for name, stage in results["stages"].items()}
    return {key: value for key, value in results.items() if key != "checksum"} | {"stages": stages}


def _store(record: StudyRecord, path: epath.Path) -> None:
    """Writes the study. An earlier one that it does not contain stays, as `NAME.DIGEST.json`."""

    def runs_of(study: StudyRecord) -> set[str]:
        return {repr([r["row"], r["point"], r["results"]["variant"]]) for r in study["runs"]}

    def place_of(study: StudyRecord) -> epath.Path:
        digest = hashlib.sha256("".join(sorted(runs_of(study))).encode()).hexdigest()
        return path.with_name(f"{path.stem}.{digest[:8]}.json")

    if path.exists() and not runs_of(earlier := records.read_study(path)) <= runs_of(record):
        files.write_json(place_of(earlier), earlier)
        log.info(f"The earlier {path.stem}, with other settings, is kept as {place_of(earlier)}.")
    files.write_json(path, record)
    place_of(record).unlink(missing_ok=True)
