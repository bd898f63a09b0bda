"""Divergence, collapse, and damage to what a stage stores."""

import shutil

import chex
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath

from real_jax.data.arrays import from_arrays
from real_jax.experiment.streams import running
from real_jax.experiment.workdir.checkpoints import Checkpoints, History
from real_jax.support.errors import Damaged, UsageError
from real_jax.training.step import TrainState

TEACHER_ONLY = {"analytic.backbone": "supervised"}


def test_a_diverged_loss_stops_the_run_and_keeps_the_last_checkpoint(freeze, tmp_path, monkeypatch):
    def diverging(state, batch, request):
        loss = jnp.array(np.nan if state.step == 5 else 1.0)
        return state._replace(step=state.step + 1), {"loss": loss, "request": request.max()}

    monkeypatch.setattr(running, "build_step", lambda task: diverging)
    with pytest.raises(UsageError, match="diverged at step 6"):
        freeze(tmp_path, {"checkpoint_seconds": "0"})
    assert [path.name for path in tmp_path.glob("stages/*/checkpoints/*")] == ["4"]
    assert not any(tmp_path.glob("stages/*/backbone*"))


def test_a_collapse_is_reported_with_its_remedy(freeze, tmp_path, capsys):
    images, labels = np.zeros((400, 8, 8), np.uint8), np.arange(400) % 10
    marked = np.random.default_rng(0).integers(1, 256, (40, 8, 8), np.uint8)
    blank = from_arrays(images, labels, marked, labels[:40])
    freeze(tmp_path, {"analytic.backbone": "simsiam"}, dataset=blank)
    assert "simsiam stage has collapsed" in (log := capsys.readouterr().err)
    assert "simsiam.learning_rate" in log


def state(step, value):
    weights = value * np.random.default_rng(0).random(2000, np.float32)
    return TrainState(np.array(step, np.int32), np.zeros(2, np.uint32), {"w": weights}, {}, ())


def test_weights_that_are_not_finite_never_replace_a_checkpoint(tmp_path):
    checkpoints = Checkpoints(epath.Path(tmp_path))
    checkpoints.save(state(1, 7), History())
    with pytest.raises(UsageError, match="diverged"):
        checkpoints.save(state(2, np.inf), History())
    restored, _ = Checkpoints(epath.Path(tmp_path)).restore(state(0, 0))
    chex.assert_trees_all_equal(restored, state(1, 7))


def test_a_disk_that_takes_no_more_is_named_and_the_last_checkpoint_stays(tmp_path):
    resource = pytest.importorskip("resource")
    checkpoints, limits = (
        Checkpoints(epath.Path(tmp_path)),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    large = state(2, 1)._replace(params={"w": np.random.default_rng(0).random(2**22, np.float32)})
    checkpoints.save(state(1, 7), History())
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**23, limits[1]))
    try:
        with pytest.raises(OSError, match=f"File too large: '{tmp_path}'"):
            checkpoints.save(large, History())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Checkpoints(epath.Path(tmp_path)).restore(state(0, 0))[0].step == 1


def zero_the_middle(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 8] = bytes(8)
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[:50])


@pytest.mark.parametrize("damage", [zero_the_middle, truncate])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage, tmp_path):
    def spoil(step):
        damage(max((tmp_path / step).rglob("*"), key=lambda p: p.is_file() and p.stat().st_size))

    checkpoints = Checkpoints(epath.Path(tmp_path))
    for step in (1, 2):
        checkpoints.save(state(step, step), History(cpu_seconds=step))
    spoil("2")
    restored, history = Checkpoints(epath.Path(tmp_path)).restore(state(0, 0))
    chex.assert_trees_all_equal(restored, state(1, 1))
    assert history.cpu_seconds == 1 and not (tmp_path / "2").exists()
    spoil("1")
    with pytest.raises(Damaged, match=f"{tmp_path / '1'} is damaged"):
        Checkpoints(epath.Path(tmp_path)).restore(state(0, 0))


@pytest.fixture(scope="module")
def finished(freeze, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    return workdir, freeze(workdir, TEACHER_ONLY)


@pytest.mark.parametrize("damage", [zero_the_middle, truncate])
@pytest.mark.parametrize("name", ["stage.json", "epochs.json", "backbone.safetensors"])
def test_a_damaged_file_of_a_stage_is_refused_by_name(name, damage, freeze, finished, tmp_path):
    workdir = shutil.copytree(finished[0], tmp_path / "copy")
    (path,) = workdir.glob(f"stages/*/{name}")
    damage(path)
    with pytest.raises(Damaged, match=f"{path} is damaged"):
        freeze(workdir, TEACHER_ONLY)


def test_deleted_weights_come_back_from_the_last_checkpoint(freeze, finished, tmp_path, capsys):
    workdir = shutil.copytree(finished[0], tmp_path / "copy")
    next(workdir.glob("stages/*/backbone.safetensors")).unlink()
    (again,), (first,) = freeze(workdir, TEACHER_ONLY).backbones, finished[1].backbones
    chex.assert_trees_all_equal(again.variables, first.variables)
    assert "epoch 1/1" not in capsys.readouterr().err
