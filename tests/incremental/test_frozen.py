"""Heads on two hosts. The file is also the program that each host runs."""

import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from real_jax.data.dataset import Split
from real_jax.features.scaling import Scaling
from real_jax.incremental.frozen import FeatureTable, HeadLearner, own_rows
from real_jax.incremental.learner import ImagePhase
from real_jax.incremental.rivals.analytic import DualStream
from real_jax.incremental.rivals.baselines import FineTuned
from tests.incremental.blobs import BUFFER, FEATURES, LABELS

# The second host holds a third of the images, and none of the last phase's.
DIGESTS = (2 * np.arange(240) + (np.arange(240) % 5 < 2) * (LABELS < 5)).astype(np.uint64)


def scores_of_two_heads():
    """One head works on each host's share, and one gathers. Phases take both routes to a state."""
    images = Split(None, np.arange(240), LABELS, DIGESTS)
    table = FeatureTable(DIGESTS[own_rows(images)], FEATURES[own_rows(images)])
    scaling, scores = Scaling.fit(table.own(images.take(LABELS < 3))), []
    for head in (DualStream(BUFFER, calibrate=True), FineTuned()):
        learner, state = HeadLearner(head, table, scaling), {}
        for number, (old, count) in enumerate([(0, 3), (3, 5), (5, 6)]):
            new = images.take((old <= LABELS) & (count > LABELS))
            state = learner.learn(state, ImagePhase(number, new, old, count, None, None))
        scores.append(learner.scores(state, images))
    return {"scores": np.stack(scores), "rows_held": len(table.features)}


@pytest.mark.slow
def test_each_host_holds_its_share_and_all_score_as_one_host_does(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    command = [sys.executable, "-m", "tests.incremental.test_frozen", address]
    outputs = [tmp_path / f"{host}.npz" for host in range(2)]
    hosts = [subprocess.Popen([*command, path], cwd=Path(__file__).parents[2]) for path in outputs]
    try:
        assert [host.wait(300) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    alone = scores_of_two_heads()["scores"]
    for path, rows_held in zip(outputs, (160, 80), strict=True):
        assert np.load(path)["rows_held"] == rows_held
        np.testing.assert_allclose(np.load(path)["scores"], alone, atol=1e-3)


if __name__ == "__main__":
    address, output = sys.argv[1], Path(sys.argv[2])
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address,
        2,
        int(output.stem),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    np.savez(output, **scores_of_two_heads())
