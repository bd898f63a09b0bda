import pytest
from etils import epath

from real_jax.experiment.config.data import curriculum_of, open_dataset
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.streams.pipeline import freeze_backbones


@pytest.fixture(scope="session")
def freeze(tiny):
    """Runs the tiny config's stages alone, without features or phases."""

    def freeze(workdir, changes=None, edited="ask", dataset=None):
        config, workdir = tiny(changes), epath.Path(workdir)
        curriculum = curriculum_of(config, dataset or open_dataset(config, workdir))
        interruptions = Interruptions(config.checkpoint_seconds)
        return freeze_backbones(config, workdir, curriculum, edited, interruptions)

    return freeze
