import json

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file
from sklearn.datasets import load_digits

import real_jax
from real_jax.cli import main
from real_jax.data.protocol import class_order
from real_jax.support.errors import UsageError
from tests.experiment.phases.samples import DATASET


def test_a_run_on_a_folder_becomes_a_model_that_learns_more(tiny_overrides, tmp_path, capsys):
    digits = load_digits()
    for index, (image, label) in enumerate(zip(digits.images[:500], digits.target, strict=False)):
        split = "train" if index < 400 else "val"
        folder = tmp_path / ("later" if label == 9 else "data") / split / f"digit {label}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((15 * image).astype(np.uint8)).save(folder / f"{index:03}.png")

    changes = {
        **tiny_overrides,
        "data.path": tmp_path / "data",
        "phases": 2,
        "analytic.backbone": "supervised",
        "analytic.grids": 4,
        **{f"analytic.{k}": True for k in ("standardise", "relative_gamma", "calibrate", "mirror")},
    }
    model, workdir = str(tmp_path / "model"), tmp_path / "run"
    command = ["run", "--config=digits", f"--workdir={workdir}", f"--save-model={model}"]
    command += [f"--config.{key}={value}" for key, value in changes.items()]
    assert main(command) == 0
    assert main(command) == 2
    assert "already holds a model" in capsys.readouterr().err

    def predict(*folders):
        capsys.readouterr()
        paths = [str(path) for folder in folders for path in sorted(folder.iterdir())]
        assert main(["predict", model, *paths, "--format=jsonl"]) == 0
        return [json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()]

    names = [f"digit {label}" for label in class_order(9, 1993)]
    (stored,) = workdir.glob("variants/*/predictions.safetensors")
    by_the_run = [names[label] for label in load_file(stored)["predictions"]]
    assert predict(*(tmp_path / "data" / "val" / name for name in names)) == by_the_run
    assert main(["learn", model, str(tmp_path / "later" / "train")]) == 0
    assert predict(tmp_path / "later" / "val" / "digit 9").count("digit 9") >= 3


def test_a_tilde_is_the_home_folder(rerun, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    rerun(save_model="~/shop", save_features="~/features.npz")
    assert sum(real_jax.info(tmp_path / "home" / "shop")["classes"].values()) == len(DATASET.train)
    assert (tmp_path / "home" / "features.npz").exists() and not (tmp_path / "~").exists()


def test_saved_features_name_their_images(rerun, tmp_path):
    results = rerun(save_features=tmp_path / "features.npz")
    saved = np.load(tmp_path / "features.npz")
    assert saved["features"].shape == (520, 128)
    assert saved["class_names"].tolist() == results["class_order"]
    for name, split in (("train", DATASET.train), ("test", DATASET.test)):
        rows = saved["split"] == name
        named = zip(saved["paths"][rows], saved["class_names"][saved["labels"][rows]], strict=True)
        assert dict(named) == {split.read(row)[1]: label for row, label in enumerate(split.labels)}
    with pytest.raises(UsageError, match=r"ends in \.npz"):
        rerun(save_features=tmp_path / "features.csv")
