import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.core import FrozenDict
from flax.training.train_state import TrainState

from real_jax import analytic
from real_jax.experiment.workdir import pytrees
from real_jax.support import archive
from real_jax.support.errors import Damaged, UsageError


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Named:
    values: list
    name: str = dataclasses.field(metadata={"static": True})


def round_trip(tree, like):
    return pytrees.decode(*archive.decode(archive.encode(*pytrees.encode(tree, like)), ""), like)


def test_any_pytree_comes_back_bit_for_bit():
    with jax.enable_x64(True):
        precise = jnp.array([1 / 3])
    tree = {
        "adam": optax.adam(0.1).init({"w": jnp.ones(2, jnp.bfloat16)}),
        "a/b": Named([3, 2.5, float("inf"), "text", None, True, (), {}], "mine"),
        "by label": {np.int32(4): np.eye(3)[:, 1], 7: np.float32(2), 8: np.zeros((0, 3), int)},
        "frozen": FrozenDict(precise=precise, names=np.array(["a", "é"]), zero=np.array(0)),
    }
    restored = round_trip(tree, {})
    assert jax.tree.structure(restored) == jax.tree.structure(tree)
    for new, old in zip(jax.tree.leaves(restored), jax.tree.leaves(tree), strict=True):
        assert type(new) is type(old)
        np.testing.assert_array_equal(np.asarray(new), np.asarray(old), strict=True)


def test_kernel_states_and_random_keys():
    state = analytic.update(analytic.init(3, 2), np.eye(3) / 3, np.array([0, 1, 1]))
    (new_state,), key = round_trip(([state], jax.random.key(5)), {})
    np.testing.assert_array_equal(
        np.asarray(new_state.memory), np.asarray(state.memory), strict=True
    )
    assert jax.random.bits(key) == jax.random.bits(jax.random.key(5))


def test_functions_come_from_the_initial_state_or_are_refused():
    initial = TrainState.create(apply_fn=len, params={"w": jnp.zeros(1)}, tx=optax.sgd(0.1))
    later = initial.replace(step=4, params={"w": jnp.ones(3)})
    restored = round_trip(later, initial)
    assert (restored.step, restored.apply_fn, restored.params["w"].tolist()) == (4, len, [1, 1, 1])
    for state in (later, {"f": len}):
        with pytest.raises(UsageError, match=r"cannot be checkpointed.*len"):
            pytrees.encode(state, {})


def test_a_file_cannot_make_it_import_a_module():
    arrays, description = pytrees.encode(Named([], "mine"), {})
    text = json.dumps(description).replace(Named.__module__, "this")
    with pytest.raises(Damaged, match="not loaded"):
        pytrees.decode(arrays, json.loads(text), {})
