"""Both forms as named arrays and as safetensors files, bit for bit."""

import os
import uuid
import zlib
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy

from real_jax.analytic import forms, symmetric
from real_jax.analytic.forms import Means, State, Statistics

FORMAT_VERSION = 2
_MEANS = ("total_weight", "mean_x", "mean_y")


def to_arrays(form: State | Statistics) -> dict[str, np.ndarray]:
    """Returns a state or statistics as named NumPy arrays, for storing in a file of your own.

    A symmetric matrix becomes its lower triangle, row after row.
    """
    if isinstance(form, Statistics):
        fields = {
            "gram_lower": symmetric.pack(jax.device_get(form.gram_tiles)),
            "cross": form.cross,
            "counts": form.counts,
            "total_weight": np.float64(form.total_weight),
            "rounding": form.rounding,
            "has_float32_products": np.float64(form.has_float32_products),
        }
    else:
        forms.check_state(form)
        forms.check_finite_weights(form)
        fields = {
            "memory_lower": symmetric.pack(form.memory_tiles),
            "weights": np.asarray(form.weights),
            "gamma": np.asarray(form.gamma),
            "penalty_left": np.asarray(form.penalty_left),
        }
        if form.means is not None:
            fields |= dict(zip(_MEANS, form.means, strict=True))
    # safetensors writes an array's buffer as it lies, whatever its strides.
    arrays = {name: np.asarray(value, order="C") for name, value in fields.items()}
    for name, array in arrays.items():
        _check_finite(name, array)
    return {"format_version": np.asarray(FORMAT_VERSION, np.int64), **arrays}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> State | Statistics:
    """Rebuilds what `to_arrays` was given. Arrays of other names are ignored."""
    if "format_version" not in arrays:
        raise ValueError("There is no format_version: this was not made by `save` or `to_arrays`.")
    version = np.asarray(arrays["format_version"]).tolist()
    if version not in (1, FORMAT_VERSION):
        raise ValueError(
            f"This is format version {version}, and this release reads "
            f"versions up to {FORMAT_VERSION}. Upgrade real_jax."
        )

    def read(name: str, *shape: int | None) -> np.ndarray:
        if name not in arrays:
            raise ValueError(f"The array {name!r} is missing. Restore the file from a copy.")
        array = np.asarray(arrays[name])
        fits = array.ndim == len(shape) and all(
            wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
        )
        if array.dtype != np.float64 or not fits:
            raise ValueError(
                f"The array {name!r} is {array.dtype} of shape {array.shape}, not float64 of "
                f"shape {shape}. Store the arrays of `to_arrays` unchanged."
            )
        _check_finite(name, array)
        return array

    is_state = "memory_lower" in arrays
    columns = read("weights" if is_state else "cross", None, None).copy()
    dim, num_classes = columns.shape
    packed = read("memory_lower" if is_state else "gram_lower", symmetric.packed_size(dim))
    tiles = symmetric.unpack(packed, dim)
    if is_state:
        gamma = forms.checked_gamma(read("gamma", *[dim][: np.ndim(arrays.get("gamma", 0))]), dim)
        penalty_left = np.ones(()) if version == 1 else read("penalty_left")
        means = None
        if any(name in arrays for name in _MEANS):
            means = Means(read("total_weight"), read("mean_x", dim), read("mean_y", num_classes))
        return State(tiles, columns, gamma, *jax.tree.map(np.copy, (penalty_left, means)))
    return Statistics(
        gram_tiles=tiles,
        cross=columns,
        counts=read("counts", num_classes).copy(),
        total_weight=float(read("total_weight")),
        rounding=read("rounding", dim).copy(),
        has_float32_products=bool(read("has_float32_products")),
    )


def save(path: str | os.PathLike[str], form: State | Statistics) -> None:
    """Writes a checksummed safetensors file. If that fails, an earlier file is left whole."""
    arrays = to_arrays(form)
    arrays["crc32"] = _checksum(arrays)
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        safetensors.numpy.save_file(arrays, partial)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except safetensors.SafetensorError as error:
        raise OSError(f"Could not write {path} ({error}).") from error
    finally:
        partial.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> State | Statistics:
    """Reads what `save` wrote, or raises a ValueError that names the file if it is damaged."""
    try:
        arrays = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError) as error:
        raise ValueError(
            f"{path} is not a whole safetensors file ({error}). Restore it from a copy."
        ) from error
    stored = arrays.pop("crc32", None)
    is_version_1 = stored is None and np.array_equal(arrays.get("format_version", 1), 1)
    if not is_version_1 and not np.array_equal(np.asarray(stored), _checksum(arrays)):
        raise ValueError(f"{path} is damaged: its checksum does not match. Restore it from a copy.")
    try:
        return from_arrays(arrays)
    except ValueError as error:
        raise ValueError(f"Cannot read {path}. {error}") from error


def _checksum(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """The CRC-32 of each array's name, type, shape and bytes, in the order of their names."""
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.ravel().data, checksum)
    return np.asarray(checksum, np.uint32)


def _check_finite(name: str, array: np.ndarray) -> None:
    if not np.isfinite(array).all():
        raise ValueError(f"The array {name!r} holds NaN or infinity. Go back to an earlier copy.")
