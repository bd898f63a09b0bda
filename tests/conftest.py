import os
from pathlib import Path

import jax
import pytest

from real_jax.cli import messages

# Tests and their subprocesses share compiled programs, and leave the user's cache alone.
_COMPILED = os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled")
)
jax.config.update("jax_compilation_cache_dir", _COMPILED)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_platforms", os.environ.get("REAL_JAX_TEST_PLATFORMS", "cpu"))
messages.show_log()


@pytest.fixture(scope="session")
def tiny_overrides():
    """The digits config, cut to a few steps of a very small network."""
    return {
        "backbone.widths": "8",
        "backbone.blocks": "1",
        "simsiam.width": "16",
        "analytic.width": "96",
        **{f"{stage}.epochs": "1" for stage in ("supervised", "simsiam", "red")},
    }


@pytest.fixture(scope="session")
def tiny(tiny_overrides):
    from real_jax.experiment.config import load_config, override

    def make(changes=None):
        return override(load_config("digits"), {**tiny_overrides, **(changes or {})})

    return make


@pytest.fixture
def shared_data():
    if not (folder := os.environ.get("REAL_JAX_TEST_DATA")):
        pytest.skip("REAL_JAX_TEST_DATA is not set")
    return Path(folder)
