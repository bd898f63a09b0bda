"""A whole run: config, data, streams, RED, features, phases, results."""

from etils import epath
from ml_collections import ConfigDict

from real_jax.data.dataset import Dataset
from real_jax.experiment.config import checks, methods
from real_jax.experiment.config.backbone import untrained_backbone
from real_jax.experiment.config.data import curriculum_of, open_dataset
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.phases import export, preparation
from real_jax.experiment.phases.checks import check_learner
from real_jax.experiment.phases.running import run_phases
from real_jax.experiment.streams import pipeline
from real_jax.experiment.workdir import results
from real_jax.experiment.workdir.folders import Edited
from real_jax.experiment.workdir.locking import locked
from real_jax.experiment.workdir.results import Results
from real_jax.features import feature_map
from real_jax.features.branch import Branch
from real_jax.support import devices, files
from real_jax.support.progress import log


def run(
    config: ConfigDict,
    workdir: epath.PathLike,
    *,
    dataset: Dataset | None = None,
    edited: Edited = "ask",
    as_latest: bool = True,
    save_model: epath.PathLike = "",
    save_features: epath.PathLike = "",
) -> Results:
    """Runs the stages that the workdir lacks, and returns what `results.json` holds.

    Args:
        config: From `load_config`.
        workdir: A local folder, or one in a bucket that all hosts share.
        dataset: Replaces the source that `config.data` names.
        edited: What to do with a stage whose loss or model was edited since it was trained.
        as_latest: Whether the results and feature map at the top of the workdir become this run's.
        save_model: A new folder for the classifier, which `real-jax learn` can then extend.
        save_features: A .npz file for every image's features, with its label, split and path.
    """
    log.info(f"devices: {devices.describe()}")
    checks.check_values(config)
    check_learner(config)
    if save_model:
        export.check_model(config, save_model)
    if save_features:
        export.check_features(config, save_features)
    workdir = files.locate(workdir)
    interruptions = Interruptions(config.checkpoint_seconds)
    with locked(workdir):
        dataset = dataset or open_dataset(config, workdir)
        curriculum = curriculum_of(config, dataset)
        if not config.backbone.pretrained:
            # Grids that do not fit are refused now, and not after the training.
            Branch(untrained_backbone(config), methods.pooling_of(config)).dim()
        frozen = pipeline.freeze_backbones(config, workdir, curriculum, edited, interruptions)
        with interruptions.listening():
            setup = preparation.prepare(
                config, workdir, curriculum, frozen.backbones, interruptions
            )
            variant = workdir / "variants" / setup.key
            record = run_phases(variant, setup, curriculum, interruptions)
        finished = results.gather(config, dataset, curriculum, frozen, setup, record)
        if devices.is_leader():
            results.write_variant(finished, variant)
            if as_latest:
                feature_map.save(workdir / feature_map.FILE_NAME, setup.feature_map)
                results.copy_to_top(variant, workdir)
    if save_model:
        export.save_model(save_model, curriculum, setup, finished["gamma"])
    if save_features:
        export.save_features(save_features, config, curriculum, setup)
    return finished
