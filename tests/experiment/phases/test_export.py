import json

import numpy as np
from PIL import Image
from safetensors.numpy import load_file
from sklearn.datasets import load_digits

from real_jax.cli import main
from real_jax.data.protocol import class_order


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
