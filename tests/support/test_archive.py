import json

import numpy as np
import pytest
import safetensors.numpy

from real_jax.support import archive, files
from real_jax.support.errors import Damaged

ARRAYS = {"a": np.arange(3.0), "b/c": np.arange(6, dtype=np.uint64).reshape(2, 3).T}


def test_arrays_and_description_come_back_and_safetensors_reads_them():
    content = archive.encode(ARRAYS, {"name": "caf\udce9"})
    assert content == archive.encode(dict(reversed(ARRAYS.items())), {"name": "caf\udce9"})
    arrays, description = archive.decode(content, "it")
    np.testing.assert_equal(arrays, ARRAYS)
    assert description == {"name": "caf\udce9"}
    np.testing.assert_equal(safetensors.numpy.load(content)["a"], ARRAYS["a"])


def test_every_flipped_bit_and_every_truncation_is_refused():
    content = archive.encode(ARRAYS, {"format": 2})
    number = int.from_bytes(content)
    flipped = [(number ^ 1 << bit).to_bytes(len(content)) for bit in range(8 * len(content))]
    for damaged in [*flipped, *(content[:length] for length in range(len(content)))]:
        with pytest.raises(Damaged, match="my file is damaged"):
            archive.decode(damaged, "my file")


def test_a_changed_figure_in_json_is_refused(tmp_path):
    path = tmp_path / "results.json"
    files.write_json(path, {"top1": 76.25, "name": "caf\udce9"})
    assert files.read_json(path)["name"] == "caf\udce9"
    path.write_text(path.read_text("utf-8").replace("76.25", "96.25"), "utf-8")
    with pytest.raises(Damaged, match=r"results\.json"):
        files.read_json(path)


def test_the_layout_is_that_of_safetensors():
    arrays = {f"é{kind}": np.arange(6).astype(kind).reshape(2, 3) for kind in "?bBhHeiIfqQd"}
    arrays |= {"scalar": np.array(1.5), "none": np.zeros((3, 0))}
    ours = archive.encode(arrays)
    assert ours == safetensors.numpy.save(arrays, json.loads(ours[24:44]))
