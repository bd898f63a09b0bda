"""What a finished run writes."""

import hashlib
import importlib.metadata
import json
import platform
from typing import Any

from etils import epath
from ml_collections import ConfigDict

import real_jax
from real_jax.data.dataset import Dataset
from real_jax.data.protocol import Curriculum
from real_jax.experiment.config.data import scored_on
from real_jax.experiment.phases.checkpoints import Record
from real_jax.experiment.phases.preparation import Setup
from real_jax.experiment.streams.pipeline import Frozen
from real_jax.experiment.workdir.folders import FORMAT
from real_jax.incremental import metrics
from real_jax.models import backbone as backbones
from real_jax.support import devices, files

Results = dict[str, Any]

_LIBRARIES = ("jax", "flax", "optax", "numpy")


def gather(
    config: ConfigDict,
    dataset: Dataset,
    curriculum: Curriculum,
    frozen: Frozen,
    setup: Setup,
    record: Record,
) -> Results:
    """Returns what `results.json` holds. docs/learners.md describes it."""
    splits = [split.fingerprint() for split in (dataset.train, dataset.test) if split is not None]
    described_data = json.dumps([splits, dataset.class_names])
    return files.with_checksum(
        {
            **record.described,
            "format": FORMAT,
            **metrics.summarise(record.phases),
            "keeps_exemplars": setup.learner.keeps_exemplars,
            "scored_on": scored_on(config),
            "num_train_images": len(curriculum.train),
            "dataset_sha256": hashlib.sha256(described_data.encode()).hexdigest(),
            "data_flaws": curriculum.flaws,
            "phases": record.phases,
            "cpu_seconds": {
                "phases": record.learning_seconds,
                "incremental": sum(record.learning_seconds[1:]),
                "scoring": record.scoring_seconds,
            },
            "class_order": curriculum.class_names,
            "config": json.loads(json.dumps(config.to_dict())),
            "stages": frozen.stages,
            "backbone_sha256": "+".join(backbones.digest(b.variables) for b in frozen.backbones),
            "variant": setup.key,
            "devices": devices.describe(),
            "versions": {
                "real_jax": real_jax.__version__,
                "python": platform.python_version(),
                **{name: importlib.metadata.version(name) for name in _LIBRARIES},
            },
        }
    )


def write_variant(results: Results, folder: epath.Path) -> None:
    """Writes the results, and draws them unless they are those of an earlier run."""
    if not all((folder / name).exists() for name in ("results.json", "accuracy.png")):
        # Both are slow to import.
        from tensorboardX import SummaryWriter

        from real_jax.report import figures

        (folder / "events").rmtree(missing_ok=True)
        with SummaryWriter(str(folder / "events")) as writer:
            for number, phase in enumerate(results["phases"]):
                writer.add_scalar("analytic/top1", phase["top1"], number)
        files.write_whole(folder / "accuracy.png", figures.accuracy_of_one_run(results))
    files.write_json(folder / "results.json", results)


def copy_to_top(variant: epath.Path, workdir: epath.Path) -> None:
    """Makes a variant's results the workdir's latest."""
    for name in ("accuracy.png", "results.json"):
        files.write_whole(workdir / name, (variant / name).read_bytes())
