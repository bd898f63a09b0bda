"""Reading the results and the studies that a workdir holds."""

from typing import Any

from etils import epath

from real_jax.support import files
from real_jax.support.errors import Damaged, UsageError

Results = dict[str, Any]  # What a run's results.json holds.
StudyRecord = dict[str, Any]  # What a file in studies/ holds.

STUDY_FORMAT = 1

_RESULTS_KEYS = {"average_top1", "last_top1", "last_base_top1", "last_new_top1", "forgetting"}
_RESULTS_KEYS |= {"class_order", "config", "num_train_images", "phases", "scored_on", "stages"}
_RESULTS_KEYS |= {"variant"}
_STUDY_KEYS = {"format", "name", "title", "note", "runs"}


def read_runs(workdir: epath.Path) -> list[Results]:
    """Returns the results of the workdir's latest run, then the others from the oldest on."""
    found = (workdir / "variants").glob("*/results.json")
    paths = sorted(found, key=lambda path: (path.stat().mtime, path))
    if not paths:
        raise UsageError(f"{workdir} holds no finished run. Give the --workdir of one.")
    if (workdir / "results.json").exists():
        paths.insert(0, workdir / "results.json")
    by_variant: dict[str, Results] = {}
    for path in paths:
        results = _read(path)
        _require(path, results, _RESULTS_KEYS)
        by_variant.setdefault(results["variant"], results)
    return list(by_variant.values())


def read_study(path: epath.Path) -> StudyRecord:
    """Returns a stored study, or raises `Damaged` with the file's name."""
    study = _read(path)
    _require(path, study, _STUDY_KEYS)
    if study["format"] > STUDY_FORMAT:
        raise UsageError(f"{path} was made by a later release. Upgrade real_jax.")
    for run in study["runs"] or [None]:
        _require(path, run, {"row", "point", "results"})
        _require(path, run["results"], _RESULTS_KEYS)
    return study


def _read(path: epath.Path) -> Any:
    try:
        return files.read_json(path)
    except Damaged as error:
        raise Damaged(f"{error} Delete it, and repeat the command that wrote it.") from error


def _require(path: epath.Path, record: Any, keys: set[str]) -> None:
    """Files of release 0.1.0 have no checksum, so this is all that can be asked of them."""
    if missing := keys - set(record if isinstance(record, dict) else ()):
        raise Damaged(f"{path} is damaged: it lacks {min(missing)!r}.")
