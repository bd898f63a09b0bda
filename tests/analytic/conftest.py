import jax
import pytest

from real_jax.analytic import symmetric


@pytest.fixture(autouse=True, scope="module")
def small_tiles():
    """Makes the tests' small matrices span several tiles, of unequal width."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(symmetric, "TILE_WIDTH", 11)
        jax.clear_caches()  # Compiled functions hold the width that they were traced with.
        yield
    jax.clear_caches()
