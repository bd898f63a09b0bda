"""The config, turned into the features and the head that the phases take."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from real_jax.data.protocol import Curriculum
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.workdir.feature_cache import cached_features, features_key
from real_jax.experiment.workdir.folders import key_of
from real_jax.experiment.workdir.source_digest import source_digest
from real_jax.features.extraction import Pooling, Scaling, embed
from real_jax.features.feature_map import Branch, FeatureMap
from real_jax.incremental.heads import Head
from real_jax.incremental.phases import Labelled
from real_jax.incremental.rival_heads import HEADS
from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.models.buffer import random_buffer
from real_jax.support import plugins
from real_jax.support.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Setup:
    """What the phases take.

    Attributes:
        feature_map: From an image to a row.
        head: The classifier.
        train: Scaled features.
        test: Likewise.
        unscaled: The training images' features, as the backbone gave them.
        key: Covers all that the phases depend on.
    """

    feature_map: FeatureMap
    head: Head
    train: Labelled
    test: Labelled
    unscaled: np.ndarray
    key: str


def head_class_of(config: ConfigDict) -> type[Head]:
    head_class = plugins.resolve("head", config.analytic.head, HEADS)
    if not (isinstance(head_class, type) and issubclass(head_class, Head)):
        raise UsageError(
            f"The head {config.analytic.head!r} must subclass real_jax.incremental.heads.Head."
        )
    return head_class


def check_pooling(config: ConfigDict, untrained: Backbone) -> None:
    """Traces the feature map, so that grids that do not fit fail now and not after training."""

    def features(images: jax.Array) -> jax.Array:
        module = backbones.build(untrained.architecture)
        variables = module.init(jax.random.key(0), images.astype(jnp.float32), False)
        backbone = dataclasses.replace(untrained, variables=variables)
        return embed(backbone, _pooling_of(config), images, jnp.float32)

    if config.analytic.grids:
        size = untrained.preprocessing.size
        jax.eval_shape(features, jax.ShapeDtypeStruct((1, size, size, 3), jnp.uint8))


def prepare(
    config: ConfigDict,
    workdir: epath.Path,
    curriculum: Curriculum,
    frozen: tuple[Backbone, ...],
    interruptions: Interruptions,
) -> Setup:
    options, pooling = config.analytic, _pooling_of(config)
    splits = [curriculum.train, curriculum.test]
    by_backbone = [cached_features(workdir, b, pooling, splits, interruptions) for b in frozen]
    train, test = (np.hstack(side_by_side) for side_by_side in zip(*by_backbone, strict=True))
    unscaled, scaling = train, Scaling.identity(train.shape[1])
    if options.standardise:
        scaling = Scaling.fit(train[curriculum.train.labels < curriculum.seen[0]])
        train, test = scaling(train), scaling(test)

    buffer = random_buffer(train.shape[1], options.width, config.seed)
    head_class = head_class_of(config)
    attributes = {field.name for field in dataclasses.fields(head_class)}
    head_options = {key: value for key, value in options.items() if key in attributes}
    depends_on = [
        *(features_key(backbone, pooling) for backbone in frozen),
        [split.fingerprint() for split in splits],
        [config.seed, curriculum.seen, options.to_dict(), source_digest(head_class)],
    ]
    return Setup(
        FeatureMap(tuple(Branch(backbone, pooling) for backbone in frozen), scaling, buffer),
        head_class(buffer=buffer, **{"seed": config.seed, **head_options}),
        Labelled(train, curriculum.train.labels),
        Labelled(test, curriculum.test.labels),
        unscaled,
        key_of(depends_on),
    )


def _pooling_of(config: ConfigDict) -> Pooling:
    return Pooling(config.analytic.grids, config.analytic.mirror)
