"""Features that are computed once for a backbone, and kept in the workdir."""

import dataclasses
import hashlib

import numpy as np
import safetensors.numpy
from etils import epath

from real_jax.data.dataset import Split
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.workdir.folders import key_of
from real_jax.experiment.workdir.source_digest import source_digest
from real_jax.features.extraction import Extractor, Pooling, embed
from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.support import devices, files

_IMAGES_A_FILE = 16384  # The most that a kill loses.


def features_key(backbone: Backbone, pooling: Pooling) -> str:
    """Changes with anything, other than the image, that changes a feature."""
    module = backbones.module_class(backbone.architecture["kind"])
    settings = [dataclasses.asdict(backbone.preprocessing), dataclasses.asdict(pooling)]
    described = [backbone.architecture, *settings]
    return key_of([described, backbones.digest(backbone.variables), source_digest(embed, module)])


def cached_features(
    workdir: epath.Path,
    backbone: Backbone,
    pooling: Pooling,
    splits: list[Split],
    interruptions: Interruptions,
) -> list[np.ndarray]:
    folder = workdir / "features" / features_key(backbone, pooling)
    extractor = Extractor(backbone, pooling)

    def of_part(part: Split) -> np.ndarray:
        path = folder / f"{hashlib.sha256(part.digests.tobytes()).hexdigest()[:16]}.safetensors"
        if devices.on_all_hosts(path.exists()):
            return safetensors.numpy.load(path.read_bytes())["features"]
        features = extractor.of_split(backbone.variables, part)
        if devices.is_leader():
            files.write_whole(path, safetensors.numpy.save({"features": features}))
        interruptions.saved(interruptions.agree(), "while computing features")
        return features

    def of_split(split: Split) -> np.ndarray:
        parts = np.split(np.arange(len(split)), range(_IMAGES_A_FILE, len(split), _IMAGES_A_FILE))
        return np.concatenate([of_part(split.take(rows)) for rows in parts])

    return [of_split(split) for split in splits]
