"""The backbone that a config describes, before any stage has trained it."""

import dataclasses

from ml_collections import ConfigDict

from real_jax.experiment.config.stages import stages_of
from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.models.preprocessing import Preprocessing
from real_jax.support.errors import UsageError


def untrained_backbone(config: ConfigDict) -> Backbone:
    """Returns the config's architecture and preprocessing, with no weights."""
    module, data = backbones.module_class(config.backbone.kind), config.data
    attributes = {"kind", *(field.name for field in dataclasses.fields(module))}
    architecture = {key: value for key, value in config.backbone.items() if key in attributes}
    preprocessing = Preprocessing(data.image_size, data.resize, data.mean, data.std)
    return Backbone(architecture, preprocessing, {})


def initial_backbone(config: ConfigDict) -> Backbone:
    """Returns the pretrained backbone if the config names one, and else the untrained one.

    A pretrained one that is to be trained gets adapters, which have no weights yet.
    """
    if not config.backbone.pretrained:
        return untrained_backbone(config)
    from real_jax.models.pretrained import loading  # Only it needs the hub's client.

    backbone = loading.load(config.backbone.pretrained, config.backbone.pretrained_size)
    if not stages_of(config):
        return backbone
    if not hasattr(backbones.module_class(backbone.architecture["kind"]), "adapter"):
        raise UsageError(f"Only a ViT can be adapted, and {config.backbone.pretrained} is not one.")
    architecture = {**backbone.architecture, "adapter": config.adapt.width}
    return dataclasses.replace(backbone, architecture=architecture)
