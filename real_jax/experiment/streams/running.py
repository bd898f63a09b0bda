"""Running one training stage: resuming, logging and saving."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from real_jax.data.loading.batches import Batches
from real_jax.experiment.config.recipes import Recipe
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.workdir.checkpoints import Checkpoints, History
from real_jax.experiment.workdir.folders import StageFolder
from real_jax.models import backbone as backbones
from real_jax.support import devices, files
from real_jax.support.progress import log, progress
from real_jax.training import loop
from real_jax.training.step import backbone_variables, build_step, init_state

Monitor = Callable[[Any], dict[str, float]]  # From a backbone's variables to figures to log.

_COLLAPSED_SPREAD = 0.1
_MONITORINGS = 4


@dataclasses.dataclass(frozen=True)
class Trained:
    """A stage's backbone, and the means of each of its epochs."""

    variables: dict[str, Any]
    epochs: list[dict[str, float]]


def run_stage(
    recipe: Recipe,
    folder: StageFolder,
    make_batches: Callable[[], Batches],
    interruptions: Interruptions,
    *,
    monitor: Monitor | None = None,
    **upstream: Any,
) -> Trained:
    """Trains a stage, or loads its result. `upstream` goes to `init_state`."""
    weights, epochs = folder.path / "backbone.safetensors", folder.path / "epochs.json"
    is_finished = devices.on_all_hosts(weights.exists())
    folder.record()
    if is_finished:
        log.info(f"{recipe.name}: reusing {folder.path}")
        arrays = safetensors.numpy.load(weights.read_bytes())
        trained = Trained(backbones.unflatten(arrays), files.read_json(epochs))
    else:
        trained = _train(recipe, folder, make_batches(), interruptions, monitor, upstream)
        if devices.is_leader():
            files.write_json(epochs, trained.epochs)
            files.write_whole(weights, safetensors.numpy.save(backbones.flatten(trained.variables)))
    _report_collapse(trained.epochs[-1:])
    return trained


def _train(
    recipe: Recipe,
    folder: StageFolder,
    batches: Batches,
    interruptions: Interruptions,
    monitor: Monitor | None,
    upstream: dict[str, Any],
) -> Trained:
    checkpoints = Checkpoints(folder.path / "checkpoints")
    state = jax.jit(functools.partial(init_state, recipe.task))(np.uint32(recipe.seed), **upstream)
    state, history = checkpoints.restore(state) or (state, History())
    start, batch_size = int(state.step), recipe.schedule.batch_size
    if start:
        log.info(f"{recipe.name}: resuming at step {start} of {recipe.num_steps}")
    elif monitor:
        _log_epoch(recipe, folder, history, {"epoch": 0, **monitor(backbone_variables(state))})

    with progress(recipe.name, recipe.num_steps * batch_size, initial=start * batch_size) as bar:
        pauses = loop.train(
            build_step(recipe.task),
            state,
            batches,
            num_steps=recipe.num_steps,
            steps_per_epoch=recipe.steps_per_epoch,
            request=interruptions.request,
            on_step=lambda: bar.update(batch_size),
        )
        with contextlib.closing(pauses):
            for step, state, metrics, request in pauses:
                history.steps += metrics
                epoch, into_next = divmod(step, recipe.steps_per_epoch)
                if not into_next:
                    means = {k: float(np.mean([m[k] for m in history.steps])) for k in metrics[0]}
                    if monitor and _is_monitored(epoch, recipe.schedule.epochs):
                        means |= monitor(backbone_variables(state))
                    _log_epoch(recipe, folder, history, {"epoch": epoch, **means})
                if request or step == recipe.num_steps:
                    checkpoints.save(state, history)
                    interruptions.saved(request, f"at step {step} of {recipe.name}")
    return Trained(jax.device_get(backbone_variables(state)), history.epochs)


def _is_monitored(epoch: int, epochs: int) -> bool:
    return epoch == epochs or epoch % max(5, epochs // _MONITORINGS) == 0


def _log_epoch(
    recipe: Recipe, folder: StageFolder, history: History, means: dict[str, float]
) -> None:
    history.epochs.append(means)
    history.steps.clear()
    if not devices.is_leader():
        return
    from tensorboardX import SummaryWriter  # Slow to import.

    scalars = {name: value for name, value in means.items() if name != "epoch"}
    figures = ", ".join(f"{name} {value:.4g}" for name, value in scalars.items())
    log.info(f"{recipe.name}: epoch {means['epoch']}/{recipe.schedule.epochs}, {figures}")
    with SummaryWriter(str(folder.path / "events"), filename_suffix=f".{means['epoch']}") as writer:
        for name, value in scalars.items():
            writer.add_scalar(f"{recipe.name}/{name}", value, means["epoch"])
    if means["epoch"] < recipe.schedule.epochs and _is_monitored(
        int(means["epoch"]), recipe.schedule.epochs
    ):
        _report_collapse([means])


def _report_collapse(epochs: list[dict[str, float]]) -> None:
    for means in epochs:
        if means.get("spread", 1) < _COLLAPSED_SPREAD:
            log.warning(
                f"SimSiam has collapsed: its embedding's spread is {means['spread']:.2g}, and 1 is "
                "healthy. Lower simsiam.learning_rate, or raise simsiam.batch_size or "
                "simsiam.width."
            )
