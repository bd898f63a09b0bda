"""The config, turned into the learner that takes the phases."""

import dataclasses

from etils import epath
from ml_collections import ConfigDict

from real_jax.data.protocol import Curriculum
from real_jax.experiment.config import learners
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.workdir import feature_cache
from real_jax.experiment.workdir.folders import key_of
from real_jax.experiment.workdir.user_code import modules_digest
from real_jax.features import feature_map
from real_jax.features.branch import Branch
from real_jax.features.feature_map import FeatureMap
from real_jax.features.scaling import Scaling
from real_jax.incremental import catalogue, metrics
from real_jax.incremental.frozen import HeadLearner
from real_jax.incremental.learner import Learner
from real_jax.models.backbone import Backbone


@dataclasses.dataclass(frozen=True)
class Setup:
    """A learner that is ready for its first phase.

    Attributes:
        learner: It learns and scores the phases.
        feature_map: That of the frozen backbones.
        key: Names the variant. It covers the images, the backbones' weights and the settings.
        code: Changes with the code that computes the variant's figures.
        is_built_in: Whether the learner is ours, so that `code` cannot miss a change.
        seconds_an_image: The CPU time that was spent ahead, on each image's features.
    """

    learner: Learner
    feature_map: FeatureMap
    key: str
    code: str
    is_built_in: bool
    seconds_an_image: float


def prepare(
    config: ConfigDict,
    workdir: epath.Path,
    curriculum: Curriculum,
    backbones: tuple[Backbone, ...],
    interruptions: Interruptions,
) -> Setup:
    """Builds the learner on these backbones, and computes the features that it reads."""
    branches = [Branch(backbone, learners.pooling_of(config)) for backbone in backbones]
    splits = [curriculum.train, curriculum.test]
    table, seconds = feature_cache.cached_features(workdir, branches, splits, interruptions)
    scaling = Scaling.identity(table.features.shape[1])
    if config.analytic.standardise:
        scaling = Scaling.fit(table.own(curriculum.train.take(curriculum.train_rows(0))))
    mapping = feature_map.build(branches, config.analytic.width, config.seed, scaling)
    learner = HeadLearner(learners.head_of(config, mapping.buffer), table, scaling)

    name, kind = config.analytic.head, type(learner.head)
    is_built_in = name in catalogue.VERSIONS
    version = catalogue.VERSIONS[name] if is_built_in else modules_digest(kind)
    data = [curriculum.fingerprint(), curriculum.classes_so_far]
    settings = [config.seed, config.analytic.to_dict()]
    key = key_of([*map(feature_cache.identity_of, branches), data, settings])
    code = key_of([*map(feature_cache.code_of, branches), version, metrics.VERSION])
    return Setup(learner, mapping, key, code, is_built_in, seconds)
