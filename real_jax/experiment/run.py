"""A whole run: config, data, streams, RED, features, phases, results."""

from etils import epath
from ml_collections import ConfigDict

from real_jax import devices, files, runtime
from real_jax.data import protocol, sources
from real_jax.data.dataset import Dataset
from real_jax.data.protocol import Curriculum
from real_jax.experiment import backbone_stages, checks, export, phase_setup, results
from real_jax.experiment.analytic_stage import run_phases
from real_jax.experiment.backbone_stages import Frozen
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.results import Results
from real_jax.experiment.workdir import Edited, locked
from real_jax.incremental import feature_map
from real_jax.progress import say


def run(
    config: ConfigDict,
    workdir: epath.PathLike,
    *,
    dataset: Dataset | None = None,
    edited: Edited = "ask",
    as_latest: bool = True,
    save_model: str = "",
) -> Results:
    """Runs the stages that the workdir lacks, and returns what `results.json` holds.

    Args:
        config: From `load_config`.
        workdir: A local folder, or one in a bucket that all hosts share.
        dataset: Replaces the source that `config.data` names.
        edited: What to do with a stage whose loss or model was edited since it was trained.
        as_latest: Whether the results and feature map at the top of the workdir become this run's.
        save_model: A new folder for the classifier, which `real-jax learn` can then extend.
    """
    say(f"devices: {devices.describe()}")
    checks.check_values(config)
    phase_setup.head_class_of(config)
    if save_model:
        export.check_export(config, save_model)
    workdir = files.locate(workdir)
    interruptions = Interruptions(config.checkpoint_seconds)
    with locked(workdir):
        curriculum = _curriculum_of(config, dataset or open_dataset(config, workdir))
        checks.check_training(config, curriculum.num_base)
        frozen = _freeze_backbone(config, workdir, curriculum, edited, interruptions)
        with interruptions.listening():
            setup = phase_setup.prepare(config, workdir, curriculum, frozen.backbone, interruptions)
            variant = workdir / "variants" / setup.key
            with runtime.returning_freed_memory():
                phases = run_phases(
                    variant, setup.head, setup.train, setup.test, curriculum.seen, interruptions
                )
        finished = results.gather(config, curriculum, frozen, phases, variant.name)
        if devices.is_leader():
            results.write_variant(finished, variant)
            if as_latest:
                feature_map.save(workdir / feature_map.FILE_NAME, setup.feature_map)
                results.copy_to_top(variant, workdir)
    if save_model:
        with runtime.returning_freed_memory():
            export.export_model(save_model, curriculum, setup)
    return finished


def open_dataset(config: ConfigDict, workdir: epath.Path) -> Dataset:
    data = config.data
    return sources.open_dataset(data.name, data.path, data.classes, workdir / "index", data.workers)


def _curriculum_of(config: ConfigDict, dataset: Dataset) -> Curriculum:
    curriculum = protocol.plan(
        dataset,
        order_seed=config.data.order_seed,
        base_share=config.data.base_share,
        phases=config.phases,
        holdout=config.data.holdout,
    )
    say(
        f"data: {len(curriculum.train):,} training and {len(curriculum.test):,} "
        f"{results.scored_on(config)} images; {curriculum.num_base} of "
        f"{len(curriculum.class_names)} classes in the base phase, then {config.phases} phases"
    )
    return curriculum


def _freeze_backbone(
    config: ConfigDict,
    workdir: epath.Path,
    curriculum: Curriculum,
    edited: Edited,
    interruptions: Interruptions,
) -> Frozen:
    if config.backbone.pretrained:
        from real_jax.models import pretrained  # Only it needs the hub's client.

        backbone = pretrained.load(config.backbone.pretrained, config.backbone.pretrained_size)
        return Frozen(backbone, stages={})
    phase_setup.check_pooling(config, backbone_stages.untrained_backbone(config))
    planned = backbone_stages.plan_stages(config, curriculum, workdir, edited)
    with interruptions.listening():
        return backbone_stages.train_backbone(config, curriculum, planned, interruptions)
