"""Named arrays with a JSON description, as one safetensors file with a checksum.

Equal contents give equal bytes. The description is the uint8 array "description". The checksum is
the header's only metadata: the CRC-32 of the whole file, taken with its own digits set to zero.
"""

import json
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from etils import epath

from real_jax.support import files
from real_jax.support.errors import Damaged

_BLANK = "0" * 8
_BEFORE_CHECKSUM = b'{"__metadata__":{"crc32":"'
_START = 8 + len(_BEFORE_CHECKSUM)  # The header follows its length, in 8 bytes.
_END = _START + len(_BLANK)
# In the order in which safetensors stores them, which keeps each array aligned.
_TYPES = {
    "uint64": "U64",
    "int64": "I64",
    "float64": "F64",
    "complex64": "C64",
    "float32": "F32",
    "uint32": "U32",
    "int32": "I32",
    "bfloat16": "BF16",
    "float16": "F16",
    "uint16": "U16",
    "int16": "I16",
    "int8": "I8",
    "uint8": "U8",
    "bool": "BOOL",
}


class Archive(NamedTuple):
    """The arrays of a file, and its description, which is None if it has none."""

    arrays: dict[str, np.ndarray]
    description: Any


def encode(arrays: Mapping[str, Any], description: Any = None) -> bytes:
    """Returns the content of the file."""
    return b"".join(_pieces(arrays, description))


def decode(content: bytes, where: object) -> Archive:
    """Reads what `encode` returned, or raises `Damaged`, naming `where`.

    A file with no metadata at all is from format 1, which had no checksums.
    """
    try:
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        if "__metadata__" in header and content[_START:_END] != _checksum(memoryview(content)):
            raise ValueError("its checksum does not match")
        arrays = safetensors.numpy.load(content)
        text = arrays.pop("description", None)
        return Archive(arrays, None if text is None else json.loads(text.tobytes()))
    except (ValueError, TypeError, safetensors.SafetensorError) as error:
        raise Damaged(f"{where} is damaged ({str(error)[:80]}).") from error


def save(path: epath.PathLike, arrays: Mapping[str, Any], description: Any = None) -> None:
    """Writes the file whole, or not at all."""
    files.write_whole(path, *_pieces(arrays, description))


def load(path: epath.PathLike) -> Archive:
    """Reads a file that `save` wrote, or raises `Damaged`."""
    return decode(epath.Path(path).read_bytes(), path)


def _pieces(arrays: Mapping[str, Any], description: Any) -> list[Any]:
    """What `safetensors.numpy.save` would join. Its copies take longer than writing the file."""
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    if description is not None:
        text = json.dumps(description, sort_keys=True)
        tensors["description"] = np.frombuffer(text.encode(), np.uint8)
    header: dict[str, Any] = {"__metadata__": {"crc32": _BLANK}}
    data, end = [], 0
    for name in sorted(tensors, key=lambda name: ([*_TYPES].index(tensors[name].dtype.name), name)):
        array = tensors[name]
        span = [end, end := end + array.nbytes]
        header[name] = {
            "dtype": _TYPES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": span,
        }
        data.append(array.astype(array.dtype.newbyteorder("<"), copy=False).ravel().view(np.uint8))
    head = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    head += b" " * (-len(head) % 8)
    head = len(head).to_bytes(8, "little") + head
    return [head[:_START], _checksum(head, *data), head[_END:], *data]


def _checksum(start: Any, *rest: Any) -> bytes:
    checksum = 0
    for piece in (start[:_START], _BLANK.encode(), start[_END:], *rest):
        checksum = zlib.crc32(piece, checksum)
    return b"%08x" % checksum
