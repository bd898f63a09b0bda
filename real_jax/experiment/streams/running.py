"""Running one training: resuming, logging and saving."""

import contextlib
import time
from collections.abc import Callable

import jax
import numpy as np
from etils import epath

from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.workdir.checkpoints import Checkpoints, History
from real_jax.support import devices
from real_jax.support.progress import log, progress
from real_jax.training import loop
from real_jax.training.loop import Job
from real_jax.training.step import TrainState, build_step

Probe = Callable[[TrainState], dict[str, float]]  # Further figures to log, now and then.

_COLLAPSED_SPREAD = 0.1
_PROBES = 4


def run_job(
    job: Job, folder: epath.Path, interruptions: Interruptions, probe: Probe | None = None
) -> tuple[TrainState, History]:
    """Trains to the end, from the checkpoint in `folder` if there is one."""
    started = time.process_time()
    checkpoints = Checkpoints(folder / "checkpoints")
    state = job.initial_state()
    state, history = checkpoints.restore(state) or (state, History())
    start, earlier_seconds = int(state.step), history.cpu_seconds
    if start:
        log.info(f"{job.name}: resuming at step {start} of {job.num_steps}")
    elif probe:
        _log_epoch(job, folder, history, {"epoch": 0, **probe(state)})

    began, waited = time.perf_counter(), 0.0
    with progress(job.name, job.num_steps * job.batch_size, initial=start * job.batch_size) as bar:
        pauses = loop.train(
            build_step(job.task),
            state,
            job.batches,
            num_steps=job.num_steps,
            steps_per_epoch=job.steps_per_epoch,
            request=interruptions.request,
            on_step=lambda: bar.update(job.batch_size),
        )
        with contextlib.closing(pauses):
            for step, state, metrics, request, seconds_waited in pauses:
                history.steps += metrics
                waited += seconds_waited
                epoch, into_next = divmod(step, job.steps_per_epoch)
                if not into_next:
                    means = {k: float(np.mean([m[k] for m in history.steps])) for k in metrics[0]}
                    if probe and _is_probed(epoch, job.epochs):
                        means |= probe(state)
                    _log_epoch(job, folder, history, {"epoch": epoch, **means})
                if request or step == job.num_steps:
                    history.cpu_seconds = earlier_seconds + time.process_time() - started
                    checkpoints.save(state, history)
                    interruptions.saved(request, f"at step {step} of {job.name}")
    share = waited / (time.perf_counter() - began)
    log.info(f"{job.name}: {share:.0%} of the time went on waiting for data")
    return jax.device_get(state), history


def report_collapse(name: str, means: dict[str, float]) -> None:
    """Warns if an epoch's embeddings were all alike."""
    if means.get("spread", 1) < _COLLAPSED_SPREAD:
        log.warning(
            f"The {name} stage has collapsed: its embedding's spread is {means['spread']:.2g}, and "
            f"1 is healthy. Lower {name}.learning_rate, or raise {name}.batch_size or {name}.width."
        )


def _is_probed(epoch: int, epochs: int) -> bool:
    return epoch == epochs or epoch % max(5, epochs // _PROBES) == 0


def _log_epoch(job: Job, folder: epath.Path, history: History, means: dict[str, float]) -> None:
    history.epochs.append(means)
    history.steps.clear()
    if not devices.is_leader():
        return
    from tensorboardX import SummaryWriter  # Slow to import.

    epoch, scalars = int(means["epoch"]), {k: v for k, v in means.items() if k != "epoch"}
    figures = ", ".join(f"{name} {value:.4g}" for name, value in scalars.items())
    log.info(f"{job.name}: epoch {epoch}/{job.epochs}, {figures}")
    with SummaryWriter(str(folder / "events"), filename_suffix=f".{epoch}") as writer:
        for name, value in scalars.items():
            writer.add_scalar(f"{job.name}/{name}", value, epoch)
    if epoch < job.epochs and _is_probed(epoch, job.epochs):
        report_collapse(job.name, means)
