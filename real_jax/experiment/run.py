"""A whole run: config, data, streams, RED, features, phases, results."""

import dataclasses

import jax
import jax.numpy as jnp
from etils import epath
from ml_collections import ConfigDict

from real_jax import devices, plugins
from real_jax.data import protocol, sources
from real_jax.data.dataset import Dataset
from real_jax.data.protocol import Curriculum
from real_jax.experiment import backbone_stages, checks, results
from real_jax.experiment.analytic_stage import run_phases
from real_jax.experiment.backbone_stages import Frozen
from real_jax.experiment.feature_cache import cached_features, features_key
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.results import Results
from real_jax.experiment.source_digest import source_digest
from real_jax.experiment.workdir import FORMAT, Edited, key_of, locked
from real_jax.incremental import feature_map, metrics
from real_jax.incremental.feature_map import FeatureMap
from real_jax.incremental.features import Pooling, Scaling, embed
from real_jax.incremental.heads import HEADS, Head
from real_jax.incremental.phases import Labelled
from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.models.buffer import random_buffer
from real_jax.progress import say


def run(
    config: ConfigDict,
    workdir: epath.PathLike,
    *,
    dataset: Dataset | None = None,
    edited: Edited = "ask",
) -> Results:
    """Runs the stages that the workdir lacks, and returns what `results.json` holds.

    Args:
        config: From `load_config`.
        workdir: A local folder, or one in a bucket that all hosts share.
        dataset: Replaces the source that `config.data` names.
        edited: What to do with a stage whose loss or model was edited since it was trained.
    """
    say(f"devices: {devices.describe()}")
    checks.check_values(config)
    head_class = plugins.resolve("head", config.analytic.head, HEADS)
    _check_pooling(backbone_stages.untrained_backbone(config), _pooling_of(config))
    workdir = epath.Path(workdir).expanduser()
    workdir = workdir if "://" in str(workdir) else workdir.resolve()
    interruptions = Interruptions(config.checkpoint_seconds)
    with locked(workdir):
        curriculum = _curriculum_of(config, workdir, dataset)
        checks.check_training(config, curriculum.num_base)
        planned = backbone_stages.plan_stages(config, curriculum, workdir, edited)
        with interruptions.listening():
            frozen = backbone_stages.train_backbone(config, curriculum, planned, interruptions)
            return _learn_classes(config, workdir, curriculum, frozen, head_class, interruptions)


def _curriculum_of(config: ConfigDict, workdir: epath.Path, dataset: Dataset | None) -> Curriculum:
    data = config.data
    curriculum = protocol.plan(
        dataset or sources.open_dataset(data.name, data.path, data.classes, workdir / "index"),
        order_seed=data.order_seed,
        base_share=data.base_share,
        phases=config.phases,
        holdout=data.holdout,
    )
    say(
        f"data: {len(curriculum.train):,} training and {len(curriculum.test):,} {_scored_on(config)} "
        f"images; {curriculum.num_base} of {len(curriculum.class_names)} classes in the base phase, "
        f"then {config.phases} phases"
    )
    return curriculum


def _scored_on(config: ConfigDict) -> str:
    return "held-out" if config.data.holdout else "test"


def _pooling_of(config: ConfigDict) -> Pooling:
    return Pooling(config.analytic.grids, config.analytic.mirror)


def _check_pooling(backbone: Backbone, pooling: Pooling) -> None:
    """Traces the feature map, so that grids that do not fit fail now and not after training."""

    def features(images: jax.Array) -> jax.Array:
        module = backbones.build(backbone.architecture)
        variables = module.init(jax.random.key(0), images.astype(jnp.float32), False)
        return embed(
            dataclasses.replace(backbone, variables=variables), pooling, images, jnp.float32
        )

    if pooling.grids:
        size = backbone.preprocessing.size
        jax.eval_shape(features, jax.ShapeDtypeStruct((1, size, size, 3), jnp.uint8))


def _learn_classes(
    config: ConfigDict,
    workdir: epath.Path,
    curriculum: Curriculum,
    frozen: Frozen,
    head_class: type[Head],
    interruptions: Interruptions,
) -> Results:
    options, pooling = config.analytic, _pooling_of(config)
    splits = [curriculum.train, curriculum.test]
    features = cached_features(workdir, frozen.backbone, pooling, splits, interruptions)
    dim = features[0].shape[1]
    first_phase = curriculum.train.labels < curriculum.seen[0]
    scaling = (
        Scaling.fit(features[0][first_phase]) if options.standardise else Scaling.identity(dim)
    )
    train, test = (Labelled(scaling(f), s.labels) for f, s in zip(features, splits, strict=True))
    del features

    attributes = {field.name for field in dataclasses.fields(head_class)}
    head_options = {key: value for key, value in options.items() if key in attributes}
    buffer = random_buffer(dim, options.width, config.seed)
    head = head_class(buffer=buffer, seed=config.seed, **head_options)
    depends_on = [
        features_key(frozen.backbone, pooling),
        [split.fingerprint() for split in splits],
        [config.seed, curriculum.seen, options.to_dict(), source_digest(head_class)],
    ]
    variant = workdir / "variants" / key_of(depends_on)
    phases = run_phases(variant, head, train, test, curriculum.seen, interruptions)

    finished = {
        "format": FORMAT,
        **metrics.summarise(phases),
        "scored_on": _scored_on(config),
        "phases": phases,
        "class_order": curriculum.class_names,
        "config": config.to_dict(),
        "stages": frozen.stages,
        "variant": variant.name,
        "devices": devices.describe(),
        "versions": results.versions(),
    }
    if devices.is_leader():
        mapping = FeatureMap(frozen.backbone, pooling, scaling, buffer)
        feature_map.save(workdir / feature_map.FILE_NAME, mapping)
        results.write_phase_scalars(finished, variant / "events")
        results.write_results(finished, variant, workdir)
    return finished
