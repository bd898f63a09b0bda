"""The trainings within one phase, which resume as a stage does."""

import dataclasses
import time
import zlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn
from etils import epath

from real_jax.data.dataset import Split
from real_jax.data.loading.batches import Batches, steps_per_epoch
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.streams.running import run_job
from real_jax.models.preprocessing import Preprocessing
from real_jax.training import optimiser
from real_jax.training.loop import Job
from real_jax.training.stage import Stage
from real_jax.training.step import Task


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How a method trains.

    Attributes:
        stage: Its name, schedule, optimiser and views.
        preprocessing: The backbone's.
        seed: The run's.
        batches: Makes the batches of some images from a seed.
    """

    stage: Stage
    preprocessing: Preprocessing
    seed: int
    batches: Callable[[Split, int], Batches]


@dataclasses.dataclass
class PhaseTrainer:
    """What a learner calls as `phase.train`. Each call keeps its checkpoints in its own folder.

    Attributes:
        calls: The number of trainings so far.
        earlier_seconds: The CPU time that they took in runs before this one.
    """

    recipe: Recipe
    phase: int
    folder: epath.Path
    interruptions: Interruptions
    calls: int = 0
    earlier_seconds: float = 0.0

    def __call__(
        self,
        network: nn.Module,
        loss: Callable[..., Any],
        images: Split,
        start: Any,
        constants: Any = None,
        epochs: int | None = None,
    ) -> dict[str, Any]:
        stage, schedule = self.recipe.stage, self.recipe.stage.schedule
        epochs = schedule.epochs if epochs is None else epochs
        num_steps = epochs * steps_per_epoch(len(images), schedule.batch_size)
        descent = optimiser.build(stage.optimiser, schedule, num_steps)
        seed = zlib.crc32(f"{self.recipe.seed} {self.phase} {self.calls}".encode())
        job = Job(
            f"{stage.name}, phase {self.phase}",
            Task(network, loss, descent, stage.augmentation, self.recipe.preprocessing),
            self.recipe.batches(images, seed),
            len(images),
            schedule.batch_size,
            epochs,
            seed,
            start,
            constants,
        )
        began = time.process_time()
        state, history = run_job(job, self.folder / str(self.calls), self.interruptions)
        self.earlier_seconds += max(0.0, history.cpu_seconds - (time.process_time() - began))
        self.calls += 1
        return {"params": state.params, "batch_stats": state.batch_stats}
