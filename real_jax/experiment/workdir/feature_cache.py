"""Features that are computed once for a backbone, and kept in the workdir."""

import hashlib
import time
from typing import Any

import jax
import numpy as np
from etils import epath

from real_jax.data.dataset import Split
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.workdir import user_code
from real_jax.experiment.workdir.folders import key_of
from real_jax.experiment.workdir.recovery import read_if_intact
from real_jax.features.branch import Branch
from real_jax.features.extraction import Extractor
from real_jax.incremental.frozen import FeatureTable, own_rows
from real_jax.models import backbone as backbones
from real_jax.support import archive, devices
from real_jax.support.errors import UsageError

VERSION = 1  # Raise it when an image's features change. A test holds it to its figures.

_IMAGES_A_FILE = 16384  # The most that a kill loses, and that a host holds beyond its share.


def identity_of(branch: Branch) -> list[Any]:
    """Returns the settings and the weights' digest, as JSON values."""
    return [branch.describe(), backbones.digest(branch.backbone.variables)]


def code_of(branch: Branch) -> list[Any]:
    """Returns JSON values that change with the code that computes the features."""
    kind = branch.backbone.architecture["kind"]
    own = "" if kind in backbones.KINDS else user_code.modules_digest(backbones.module_class(kind))
    return [VERSION, user_code.checkout_digest("features", "models", "data/images"), own]


def cached_features(
    workdir: epath.Path, branches: list[Branch], splits: list[Split], interruptions: Interruptions
) -> tuple[FeatureTable, float]:
    """Returns this host's share of the features, and the CPU seconds that each image once took.

    The branches' features stand side by side. All hosts must call it.
    """
    parts = [
        split.take(np.arange(start, min(start + _IMAGES_A_FILE, len(split))))
        for split in splits
        for start in range(0, len(split), _IMAGES_A_FILE)
    ]
    digests = np.concatenate([part.digests[own_rows(part)] for part in parts])
    columns, seconds = [], 0.0
    for branch in branches:
        folder = workdir / "features" / key_of([identity_of(branch), code_of(branch)])
        extractor, shares = Extractor(branch.backbone, branch.pooling), []
        for part in parts:
            path = folder / f"{hashlib.sha256(part.digests.tobytes()).hexdigest()[:16]}.safetensors"
            if not (stored := read_if_intact(archive.load, path)):
                stored = _compute(extractor, branch, part)
                if devices.is_leader():
                    archive.save(path, *stored)
                interruptions.saved(interruptions.agree(), "while computing features")
            shares.append(stored.arrays["features"][own_rows(part)])
            seconds += stored.description["cpu_seconds"]
        columns.append(np.concatenate(shares))
    features = np.hstack(columns) if len(columns) > 1 else columns[0]
    return FeatureTable(digests, features), seconds / sum(map(len, splits))


def _compute(extractor: Extractor, branch: Branch, images: Split) -> archive.Archive:
    start = time.process_time()
    features = extractor.of_split(branch.backbone.variables, images)
    # The weights too, since XLA's fused ReLU turns NaN into 0 on a CPU.
    if not all(
        np.isfinite(a).all() for a in jax.tree.leaves([branch.backbone.variables, features])
    ):
        raise UsageError("The backbone's weights or features hold NaN or infinity. Replace it.")
    return archive.Archive({"features": features}, {"cpu_seconds": time.process_time() - start})
