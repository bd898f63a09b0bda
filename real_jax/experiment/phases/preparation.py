"""The config, turned into the learner that takes the phases."""

import dataclasses

from etils import epath
from ml_collections import ConfigDict

from real_jax.data.dataset import Split
from real_jax.data.loading.batches import Batches
from real_jax.data.protocol import Curriculum
from real_jax.experiment.config import methods
from real_jax.experiment.config.loaders import batches_for
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.phases.training import Recipe
from real_jax.experiment.streams import identity
from real_jax.experiment.workdir import feature_cache, user_code
from real_jax.experiment.workdir.folders import key_of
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
        recipe: How it trains, if it does.
        feature_map: That of the backbones as the first phase finds them.
        key: Names the variant. It covers the images, the backbones' weights and the settings.
        code: Changes with the code that computes the variant's figures.
        is_built_in: Whether the learner is ours, so that `code` cannot miss a change.
        seconds_an_image: The CPU time that was spent ahead, on each image's features.
    """

    learner: Learner
    recipe: Recipe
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
    """Builds the learner on these backbones, and computes any frozen features that it reads."""
    branches = [Branch(backbone, methods.pooling_of(config)) for backbone in backbones]
    options = methods.method_settings(config, len(curriculum.classes_so_far))
    recipe = _recipe(config, options, backbones[0])
    name, parts = methods.learner_name(config), [methods.learner_class(config)]
    is_built_in = name in catalogue.VERSIONS
    learner: Learner
    if config.method == "analytic":
        splits = [curriculum.train, curriculum.test]
        table, seconds = feature_cache.cached_features(workdir, branches, splits, interruptions)
        scaling = Scaling.identity(table.features.shape[1])
        if config.analytic.standardise:
            scaling = Scaling.fit(table.own(curriculum.train.take(curriculum.train_rows(0))))
        mapping = feature_map.build(branches, config.analytic.width, config.seed, scaling)
        learner = HeadLearner(methods.head_of(config, mapping.buffer), table, scaling)
        settings, versions = [config.analytic.to_dict()], []
    else:
        mapping, seconds = feature_map.build(branches, config.analytic.width, config.seed), 0.0
        learner = methods.method_of(config, options, backbones[0])
        settings = [options, vars(recipe.stage.crops), vars(recipe.stage.augmentation)]
        versions = [
            identity.VERSION,
            user_code.checkout_digest("training", "data/augment", "data/loading"),
        ]
        parts.append(recipe.stage.optimiser)
        is_built_in &= ":" not in options["optimiser"]

    data = [curriculum.fingerprint(), curriculum.classes_so_far]
    key = key_of([*map(feature_cache.identity_of, branches), data, config.seed, name, settings])
    own = catalogue.VERSIONS[name] if is_built_in else user_code.modules_digest(*parts)
    versions += [metrics.VERSION, user_code.checkout_digest("incremental", "analytic")]
    code = key_of([*map(feature_cache.code_of, branches), own, versions])
    return Setup(learner, recipe, mapping, key, code, is_built_in, seconds)


def _recipe(config: ConfigDict, options: dict, backbone: Backbone) -> Recipe:
    stage = methods.training_of(config, options)

    def batches(images: Split, seed: int) -> Batches:
        make = batches_for(config, images, backbone.preprocessing)
        return make(stage.crops, stage.schedule.batch_size, seed)

    return Recipe(stage, backbone.preprocessing, config.seed, batches)
