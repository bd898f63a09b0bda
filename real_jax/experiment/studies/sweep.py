"""Running a study in one workdir, so that its variants share finished stages."""

import dataclasses
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from real_jax.data.dataset import Dataset
from real_jax.data.protocol import count_base
from real_jax.experiment.config import checks, override
from real_jax.experiment.config.data import open_dataset
from real_jax.experiment.run import run
from real_jax.experiment.studies.catalogue import STUDIES, Overrides
from real_jax.experiment.workdir.folders import FORMAT, Edited
from real_jax.support import devices, files
from real_jax.support.errors import UsageError
from real_jax.support.progress import log
from real_jax.support.settings import flatten


def run_study(
    name: str,
    config: ConfigDict,
    workdir: epath.PathLike,
    *,
    grid: dict[str, tuple[Any, ...]] | None = None,
    seeds: int | None = None,
    dataset: Dataset | None = None,
    edited: Edited = "ask",
) -> dict[str, Any]:
    """Returns what `studies/NAME.json` holds. The workdir's own `results.json` is left alone.

    Args:
        name: A key of `STUDIES`.
        config: What each variant changes.
        workdir: As for `run`.
        grid: The values of keys to sweep, which replace the study's own for those keys.
        seeds: How many to run, counting up from `config.seed`.
        dataset: As for `run`.
        edited: As for `run`.
    """
    study, workdir = STUDIES[name], files.locate(workdir)
    dataset = dataset or open_dataset(config, workdir)
    study = dataclasses.replace(study, grid=_possible(study.grid, config, dataset) | (grid or {}))
    seeds = study.seeds if seeds is None else seeds
    if seeds < 1:
        raise UsageError(f"The number of seeds must be 1 or more, not {seeds}.")
    planned = [
        (row, point, override(config, {**study.fixed, "seed": seed, **point, **study.rows[row]}))
        for seed in range(config.seed, config.seed + seeds)
        for row, point in study.variants()
    ]
    for _, _, variant in planned:
        checks.check_values(variant)
        if config.backbone.pretrained and name not in ("table1", "heads"):
            raise UsageError(f"{name} compares trained backbones. Unset backbone.pretrained.")

    runs = []
    for number, (row, point, variant) in enumerate(planned, 1):
        point = {key: flatten(variant)[key] for key in point}
        log.info(f"{name}, run {number} of {len(planned)}: {row}, {_describe(point, variant.seed)}")
        results = run(variant, workdir, dataset=dataset, edited=edited, as_latest=False)
        runs.append({"row": row, "point": point, "results": {**results, "stages": {}}})
    record = {
        "format": FORMAT,
        "name": name,
        "title": study.title,
        "note": study.note,
        "runs": runs,
    }
    if devices.is_leader():
        files.write_json(workdir / "studies" / f"{name}.json", record)
    return record


def _possible(grid: dict[str, Any], config: ConfigDict, dataset: Dataset) -> dict[str, Any]:
    """Leaves out the paper's numbers of phases that this data set has too few classes for."""
    if "phases" not in grid:
        return grid
    num_classes = len(dataset.class_names)
    num_new = num_classes - count_base(num_classes, config.data.base_share)
    return {**grid, "phases": tuple(k for k in grid["phases"] if k <= num_new) or (num_new,)}


def _describe(point: Overrides, seed: int) -> str:
    return ", ".join(f"{key}={value}" for key, value in {**point, "seed": seed}.items())
