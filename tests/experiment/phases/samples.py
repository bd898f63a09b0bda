import numpy as np
from sklearn.datasets import load_digits

from real_jax.data.arrays import from_arrays
from real_jax.experiment.interruptions import Interruptions
from real_jax.support import archive
from real_jax.training.loop import Request

_DIGITS = load_digits()
_ROWS = np.array([np.flatnonzero(_DIGITS.target == digit)[:52] for digit in range(10)])
IMAGES, LABELS = (_DIGITS.images * 15).astype(np.uint8), _DIGITS.target
TRAIN, TEST = _ROWS[:, :32].ravel(), _ROWS[:, 32:].ravel()
DATASET = from_arrays(IMAGES[TRAIN], LABELS[TRAIN], IMAGES[TEST], LABELS[TEST])
ONE_STAGE = {"analytic.backbone": "supervised", "data.tasks": "4,2,2,2", "analytic.grids": "4"}


def last_scores(workdir, results):
    return archive.load(
        workdir / "variants" / results["variant"] / "predictions.safetensors"
    ).arrays["scores"]


def stop_at(monkeypatch, call):
    """Asks for a checkpoint each time that the run can take one, and for a stop at this one."""
    requests = iter([Request.SAVE] * (call - 1) + [Request.STOP])
    monkeypatch.setattr(Interruptions, "request", lambda _: next(requests, Request.CONTINUE))


def damage(path):
    content = bytearray(path.read_bytes())
    content[-len(content) // 3] ^= 1
    path.write_bytes(content)
