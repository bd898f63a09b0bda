"""Pretrained backbones from the Hugging Face hub or a folder, without PyTorch."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from real_jax.models.backbone import Backbone
from real_jax.models.pretrained import conversion
from real_jax.support.errors import UsageError

WEIGHTS = "model.safetensors"


class Pin(NamedTuple):
    """A commit of a hub repository, and the SHA-256 of its weights file."""

    revision: str
    sha256: str


PINS = {
    "facebook/dinov2-small": Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "facebook/dinov2-base": Pin(
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    "google/vit-base-patch16-224": Pin(
        "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
        "1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d",
    ),
    "timm/resnet18.a1_in1k": Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
}


def load(name_or_folder: str, side: int = 0) -> Backbone:
    """A timm ResNet-18 or -34, or a transformers ViT or DINOv2, with its own preprocessing.

    A folder holds the files of a hub repository. The hub is asked only for files not yet cached.
    A `side` replaces the input size, and the whole central square is then resized to it.
    """
    try:
        config = _read_config(name_or_folder, "config.json")
        if config.get("architecture") in conversion.TIMM_BLOCKS:
            return conversion.from_timm(config, _read_tensors(name_or_folder), side)
        if config.get("model_type") in conversion.LAYER_NAMES:
            processor = _read_config(name_or_folder, "preprocessor_config.json")
            return conversion.from_transformers(
                config, processor, _read_tensors(name_or_folder), side
            )
        kinds = ", ".join([*conversion.TIMM_BLOCKS, *conversion.LAYER_NAMES])
        found = config.get("architecture") or config.get("model_type")
        raise ValueError(f"its architecture is {found}, and the supported ones are {kinds}")
    except UsageError:
        raise
    except (KeyError, OSError, ValueError, safetensors.SafetensorError) as error:
        cause = f"its files lack {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"Cannot load the backbone {name_or_folder}: {cause}.") from error


def _read_config(source: str, name: str) -> dict[str, Any]:
    return json.loads(_find(source, name).read_bytes())


def _read_tensors(source: str) -> dict[str, np.ndarray]:
    path = _find(source, WEIGHTS)
    content = path.read_bytes()
    if source in PINS and hashlib.sha256(content).hexdigest() != PINS[source].sha256:
        raise UsageError(
            f"{path.resolve()} does not hold the published weights of {source}. "
            "Delete it, and they are downloaded again."
        )
    tensors = safetensors.numpy.load(content)
    return {name: tensor.astype(np.float32, copy=False) for name, tensor in tensors.items()}


def _find(source: str, name: str) -> Path:
    if (folder := Path(source).expanduser()).is_dir():
        return folder / name
    import huggingface_hub  # Slow to import, and a folder does not need it.

    revision = PINS[source].revision if source in PINS else None
    try:
        cached = huggingface_hub.try_to_load_from_cache(source, name, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(source, name, revision=revision))
    except (OSError, ValueError) as error:
        raise UsageError(
            f"{source} is not a folder, and its {name} cannot be fetched from the Hugging Face hub "
            f"({str(error).splitlines()[0]}). Check the name and the connection. "
            f"Known backbones: {', '.join(PINS)}."
        ) from error
