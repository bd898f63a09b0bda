"""Choosing the source that a name and a path describe."""

from etils import epath

from real_jax.data import arrays
from real_jax.data.dataset import Dataset
from real_jax.data.sources import folder, subsets, tfds
from real_jax.support import files
from real_jax.support.errors import UsageError


def open_dataset(
    name: str, path: str, classes: str, cache: epath.Path, workers: int = -1
) -> Dataset:
    """Returns the digits, the folder of images at `path`, or the TFDS data set `name` in it.

    Args:
        name: The config's `data.name`.
        path: The config's `data.path`.
        classes: The config's `data.classes`.
        cache: A folder for the index, which spares later runs from reading every file.
        workers: The config's `data.workers`.
    """
    if name == "digits" and not path:
        return _digits(classes)
    root = files.locate(path or tfds.default_root())
    is_given = bool(path) and root.is_dir()
    if is_given and (splits := folder.find(root)):
        return folder.from_folders(splits, cache, classes, workers)
    if prepared := tfds.find(root, name):
        return tfds.from_tfds(prepared, cache, classes, workers)
    if is_given and (splits := folder.find_undivided(root)):
        return folder.from_folders(splits, cache, classes, workers)
    raise UsageError(_not_found(name, path, root))


def _digits(classes: str) -> Dataset:
    whole = arrays.digits()
    chosen = subsets.choose(whole.class_names, classes)
    test = whole.test and subsets.keep(whole.test, chosen)
    return Dataset(subsets.keep(whole.train, chosen), test, [whole.class_names[i] for i in chosen])


def _not_found(name: str, path: str, root: epath.Path) -> str:
    cause = f"{root} has neither class folders of images nor the TFDS data set {name}."
    if path and not root.is_dir():
        cause = f"data.path: there is no folder {path}."
    remedy = f"{cause} Set --config.data.path to a folder of images or of TFDS data sets"
    if name == "digits":
        return f"{remedy}."
    if name == "tiny_imagenet":  # TFDS has no builder for it.
        return f"{cause} Unpack tiny-imagenet-200.zip, and set --config.data.path to that folder."
    if name.startswith("imagenet2012"):
        archives = "ILSVRC2012_img_train.tar and ILSVRC2012_img_val.tar from image-net.org"
        remedy += f", or put {archives} in {root / 'downloads' / 'manual'} and prepare {name}"
    else:
        remedy += f", or download and prepare {name}"
    return f"{remedy}:\n  {tfds.prepare_command(name, root)}"
