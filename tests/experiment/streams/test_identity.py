"""A stored stage is reused exactly when training it anew would give the same weights."""

import dataclasses
import functools
import importlib
import shutil
import sys
from pathlib import Path

import pytest
from etils import epath

from real_jax.experiment.config.backbone import untrained_backbone
from real_jax.experiment.config.stages import stages_of
from real_jax.experiment.streams import identity
from real_jax.experiment.workdir import user_code
from real_jax.experiment.workdir.stage_folders import Code, find_stage
from real_jax.support.errors import UsageError

LOSS = """
import json, pathlib
import jax.numpy as jnp
WEIGHTS = {"scale": 2.0}
TABLE = [1.0] * 5000

def unrelated():
    return 0

def loss(network, views, labels):
    import sibling
    stored = json.loads(pathlib.Path(__file__).with_name("value.json").read_text())
    logits = sibling.helper(network(views[0])[1])
    return WEIGHTS["scale"] * stored * (logits.mean() * jnp.array(TABLE)).mean(), {}
"""
FILES = {"mine.py": LOSS, "sibling.py": "def helper(x):\n    return x + 1\n", "value.json": "3"}


def test_the_code_of_a_user_s_loss_follows_all_that_it_reads(tiny, tmp_path, monkeypatch):
    def code(name, old="", new=""):
        (tmp_path / name).mkdir()
        for file, text in FILES.items():
            (tmp_path / name / file).write_text(text.replace(old, new))
        monkeypatch.syspath_prepend(tmp_path / name)
        config = tiny({"supervised.loss": "mine:loss", "analytic.backbone": "supervised"})
        try:
            return identity.code_of(*stages_of(config), untrained_backbone(config), 5)
        finally:
            del sys.modules["mine"], sys.modules["sibling"]

    original = code("original")
    assert code("unrelated", "return 0", "return 1  # Why.") == original
    assert code("dict", "2.0", "2.5") != original
    assert code("list", "[1.0] * 5000", "[1.0] * 2500 + [2.0] + [1.0] * 2499") != original
    assert code("sibling", "x + 1", "x * x") != original
    assert code("file", "3", "4") != original


def test_an_edit_to_our_own_code_changes_just_the_stages_that_run_it(tiny, tmp_path, monkeypatch):
    ours = shutil.copytree(Path(identity.__file__).parents[2], tmp_path / "real_jax")
    monkeypatch.setattr(user_code, "_OURS", ours)
    monkeypatch.setattr(identity, "_own_digest", identity._own_digest.__wrapped__)

    def codes():
        return [identity.code_of(s, untrained_backbone(tiny()), 5) for s in stages_of(tiny())]

    def changed(file, old, new):
        before = codes()
        (ours / file).write_text((ours / file).read_text("utf-8").replace(old, new), "utf-8")
        return [a != b for a, b in zip(before, codes(), strict=True)]

    assert changed("training/losses.py", "(1 - teacher_weight)", "1") == [False, False, True]
    assert changed("training/optimiser.py", "momentum=0.9", "momentum=0.8") == [True] * 3
    assert changed("data/augment/views.py", "flip < 0.5", "flip < 0.4") == [True] * 3
    assert changed("training/optimiser.py", "Returns the", "Gives the") == [False] * 3


def test_a_key_set_to_zero_is_not_a_key_left_out(tiny):
    def loss(network, views, labels, *, margin=1.0): ...

    def settings(**options):
        stage = dataclasses.replace(stages_of(tiny())[0], loss=functools.partial(loss, **options))
        return identity.settings_of(stage, untrained_backbone(tiny()))

    assert settings() == settings() != settings(margin=0)


def test_an_edit_stops_the_run_until_a_flag_decides_and_an_upgrade_does_not(tmp_path):
    def find(code, edited="ask"):
        return find_stage(epath.Path(tmp_path), "red", {"seed": 0}, code, edited)

    first = Code(version=1, release="0.2.0", source="a", program="")
    upgraded = first._replace(release="0.3.0", source="b")
    (folder := find(first)).record()
    assert find(upgraded).path == folder.path
    find(upgraded).record()
    edits = upgraded._replace(source="c"), first._replace(release="0.4.0", version=2)
    for edit in (*edits, first._replace(release="0.4.0", program="mine")):
        with pytest.raises(UsageError, match=r"red stage.*--edited=rerun.*--edited=reuse"):
            find(edit)
    assert find(edits[0], "rerun").path != folder.path
    find(edits[0], "reuse").record()
    assert find(edits[0]).path == folder.path


def test_the_digest_of_loaded_modules_follows_code_and_ignores_prose(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def digest(source):
        (tmp_path / "loaded.py").write_text(source)
        importlib.import_module("loaded")
        return user_code.modules_digest()

    assert digest("K = [2]") == digest('"""Why."""\nK = [ 2 ]  # Because.') != digest("K = [3]")
    del sys.modules["loaded"]
