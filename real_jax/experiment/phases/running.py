"""Running the phases: resuming, scoring and saving."""

import json
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath

from real_jax import analytic
from real_jax.experiment.interruptions import Interruptions
from real_jax.incremental import metrics
from real_jax.incremental.heads import Head, Memory
from real_jax.incremental.phases import Labelled, learn_phases, predict
from real_jax.models.backbone import flatten, unflatten
from real_jax.support import devices, files
from real_jax.support.progress import progress

Scores = list[dict[str, Any]]


def run_phases(
    folder: epath.Path,
    head: Head,
    train: Labelled,
    test: Labelled,
    seen: list[int],
    interruptions: Interruptions,
) -> Scores:
    """Each phase's scores. `folder` also gets the last phase's predictions."""
    finished, checkpoint = folder / "phases.json", folder / "checkpoint.safetensors"
    if devices.on_all_hosts(finished.exists()):
        return files.read_json(finished)
    can_resume = devices.on_all_hosts(checkpoint.exists())
    memory, scores = _load(checkpoint) if can_resume else ({}, [])
    memories = learn_phases(head, memory, train, seen, first=len(scores))
    with progress("phases", len(seen), initial=len(scores), unit="phase") as bar:
        for memory in memories:
            so_far = seen[: len(scores) + 1]
            features, labels = test.between(0, so_far[-1])
            predictions = predict(head, memory, features)
            scores.append(metrics.score_phase(predictions, labels, so_far))
            bar.update()
            if len(scores) < len(seen) and (agreed := interruptions.agree()):
                _save(checkpoint, memory, scores)
                interruptions.saved(agreed, f"after {len(scores)} of {len(seen)} phases")
    if devices.is_leader():
        arrays = {"predictions": predictions, "labels": labels}
        files.write_whole(folder / "predictions.safetensors", safetensors.numpy.save(arrays))
        files.write_json(finished, scores)
        checkpoint.unlink(missing_ok=True)
    return scores


def _save(path: epath.Path, memory: Memory, scores: Scores) -> None:
    """Not through Orbax, which would restore the float64 state as float32."""
    if devices.is_leader():
        parts = {
            name: analytic.to_arrays(part) if isinstance(part, analytic.State) else part
            for name, part in memory.items()
        }
        tree = {"memory": parts, "scores": np.frombuffer(json.dumps(scores).encode(), np.uint8)}
        files.write_whole(path, safetensors.numpy.save(flatten(tree)))


def _load(path: epath.Path) -> tuple[Memory, Scores]:
    tree = unflatten(safetensors.numpy.load(path.read_bytes()))
    memory = {
        name: analytic.from_arrays(flatten(part)) if isinstance(part, dict) else part
        for name, part in tree["memory"].items()
    }
    return memory, json.loads(tree["scores"].tobytes())
