"""What users name: photos, folders of classes, and backbones."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
from etils import epath

from real_jax.classifier import store
from real_jax.classifier.class_statistics import DEFAULT_WIDTH
from real_jax.classifier.model import refusal
from real_jax.data.dataset import ClassName
from real_jax.data.images import photos
from real_jax.features import feature_map
from real_jax.features.extraction import Pooling, Scaling, embed
from real_jax.features.feature_map import Branch, FeatureMap
from real_jax.models.buffer import random_buffer
from real_jax.models.pretrained import loading
from real_jax.support.errors import UsageError
from real_jax.support.progress import log

Paths = store.Folder | Iterable[store.Folder]  # Photos, and folders that are searched for photos.
Classes = store.Folder | Mapping[ClassName, Paths]  # A folder of class folders, or paths by class.

DEFAULT_BACKBONE = "facebook/dinov2-small"


def list_photos(paths: Paths) -> list[str]:
    found = []
    for path in map(str, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not os.path.isdir(path):
            found.append(path)
            continue
        inside = photos.find_files(epath.Path(path))
        found += filter(photos.is_photo, inside)
        others = Counter(
            Path(p).suffix.lower() or "no suffix" for p in inside if not photos.is_photo(p)
        )
        if others:
            kinds = ", ".join(f"{count} × {suffix}" for suffix, count in sorted(others.items()))
            log.warning(f"Left out of {path}, as they are not photos: {kinds}.")
    return found


def list_classes(images: Classes, model: store.Folder) -> list[tuple[str, ClassName]]:
    """Each photo's path and class. The model's own folder may lie among the class folders."""
    by_class = images if isinstance(images, Mapping) else _class_folders(Path(images), Path(model))
    found = {name: list_photos(paths) for name, paths in by_class.items()}
    if not found:
        raise UsageError(f"{images} has no classes. Put each class's photos in a folder inside it.")
    if bare := [repr(name) for name, paths in found.items() if not paths]:
        raise UsageError(f"These classes have no photos: {', '.join(bare)}. Fill or remove them.")
    return [(path, name) for name, paths in found.items() for path in paths]


def _class_folders(root: Path, model: Path) -> Mapping[ClassName, Paths]:
    try:
        children = sorted(child for child in root.iterdir() if not photos.is_clutter(child.name))
    except OSError as error:
        raise UsageError(f"Cannot list the class folders in {root}: {error.strerror}.") from error
    if broken := [str(child) for child in children if not child.exists()]:
        raise refusal("These links lead nowhere. Mend or remove them:", broken)
    if loose := [str(c) for c in children if photos.is_photo(c.name) and not c.is_dir()]:
        raise refusal(f"These photos have no class. Move them to {root / '<class>'}:", loose)
    return {c.name: c for c in children if c.is_dir() and c.resolve() != model.resolve()}


def open_feature_map(backbone: store.Folder) -> tuple[FeatureMap, str]:
    """That of a model, of a run's workdir or of pretrained weights, and a name for it."""
    folder = Path(backbone).expanduser()
    if store.exists(folder):
        solution = store.load_solution(folder)
        return solution.feature_map, solution.source
    if (folder / feature_map.FILE_NAME).is_file():
        return feature_map.load(folder / feature_map.FILE_NAME), f"the run {folder.resolve().name}"
    if folder.is_dir() and not (folder / loading.WEIGHTS).exists():
        raise UsageError(
            f"{folder} is neither a finished run (no {feature_map.FILE_NAME}), a model "
            f"(no {store.FILE_NAME}) nor pretrained weights (no {loading.WEIGHTS})."
        )
    network = loading.load(os.fspath(backbone))
    image = jax.ShapeDtypeStruct((1, *[network.preprocessing.size] * 2, 3), jnp.uint8)
    dim = jax.eval_shape(lambda x: embed(network, Pooling(), x, jnp.float32), image).shape[1]
    buffer = random_buffer(dim, DEFAULT_WIDTH, seed=0)
    source = folder.resolve().name if folder.is_dir() else os.fspath(backbone)
    return FeatureMap((Branch(network, Pooling()),), Scaling.identity(dim), buffer), source
