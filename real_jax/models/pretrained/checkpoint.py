"""The files of a published network, in a folder or on the Hugging Face hub."""

import functools
import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  It teaches NumPy, and so safetensors, bfloat16.
import numpy as np
import safetensors

from real_jax.support.errors import UsageError

WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"

Tensors = dict[str, np.ndarray]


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
    "google/siglip-base-patch16-224": Pin(
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    ),
    "timm/resnet18.a1_in1k": Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "timm/resnet50.a1_in1k": Pin(
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "microsoft/resnet-50": Pin(
        "34c2154c194f829b11125337b98c8f5f9965ff19",
        "9c6061af1f450bb0847e529fd742aa5066017be379c71bbf5546b198e5b13a1e",
    ),
}


class Checkpoint:
    """Reads each file when it is first needed. The hub is asked only for files not yet cached.

    The source is a hub name, a folder with a hub repository's files, or one safetensors file.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        self._path = Path(source).expanduser()

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """The content of config.json. It is empty for local weights that have none."""
        is_bare = self._path.exists() and not (self._path / "config.json").exists()
        return {} if is_bare else self._read_json("config.json")

    @functools.cached_property
    def processor(self) -> dict[str, Any]:
        """The settings of transformers' image processor."""
        if (self._path / "processor_config.json").exists():  # Saved along with a tokenizer.
            settings = self._read_json("processor_config.json")
            if "image_processor" in settings:
                return settings["image_processor"]
        return self._read_json("preprocessor_config.json")

    @functools.cached_property
    def tensors(self) -> Tensors:
        """The weights by name, as float32, without those of a text tower."""
        tensors = {}
        for path in self._weight_files():
            with safetensors.safe_open(path, "numpy") as file:
                for name in file.offset_keys():
                    if not name.startswith("text_model."):
                        tensors[name] = file.get_tensor(name).astype(np.float32, copy=False)
        return tensors

    def _weight_files(self) -> list[Path]:
        if self._path.is_file():
            return [self._path]
        if self._source in PINS:
            return [self._checked(self._find(WEIGHTS))]
        try:
            return [self._find(WEIGHTS)]
        except UsageError as no_single_file:
            try:
                shards = set(self._read_json(SHARD_INDEX)["weight_map"].values())
            except UsageError:
                raise no_single_file from None
        return [self._find(Path(shard).name) for shard in sorted(shards)]

    def _checked(self, path: Path) -> Path:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == PINS[self._source].sha256:
                return path
        raise UsageError(
            f"{path.resolve()} does not hold the published weights of {self._source}. "
            "Delete it, and they are downloaded again."
        )

    def _read_json(self, name: str) -> dict[str, Any]:
        return json.loads(self._find(name).read_bytes())

    def _find(self, name: str) -> Path:
        if self._path.is_dir():
            if not (self._path / name).is_file():
                raise UsageError(f"The backbone's folder, {self._source}, has no {name}.")
            return self._path / name
        import huggingface_hub  # Slow to import, and a folder does not need it.

        source = self._source
        revision = PINS[source].revision if source in PINS else None
        try:
            cached = huggingface_hub.try_to_load_from_cache(source, name, revision=revision)
            if isinstance(cached, str):
                return Path(cached)
            return Path(huggingface_hub.hf_hub_download(source, name, revision=revision))
        except (OSError, ValueError) as error:
            raise UsageError(
                f"{source} is no file or folder, and its {name} cannot be fetched from the Hugging "
                f"Face hub ({str(error).splitlines()[0]}). Check the name and the connection. "
                f"Known backbones: {', '.join(PINS)}."
            ) from error
