"""Choosing the source that a name and a path describe."""

from etils import epath

from real_jax.data import arrays, folder
from real_jax.data.dataset import Dataset
from real_jax.errors import UsageError


def open_dataset(name: str, path: str, classes: str, cache: epath.Path) -> Dataset:
    """A folder with `train/` at `path`; else the digits; else the TFDS data set `name`."""
    if path:
        root = epath.Path(path).expanduser()
        if not root.is_dir():
            raise UsageError(f"data.path: there is no folder {path}.")
        if (root / "train").is_dir():
            return folder.from_folder(root, cache)
    elif name == "digits":
        return arrays.digits()
    raise UsageError(f"{name} was not found. Set --config.data.path to a folder with train/.")
