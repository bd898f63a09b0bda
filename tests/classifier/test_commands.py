"""The commands, as a user runs them."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from PIL import Image

import real_jax
from real_jax.classifier import ledger, store
from real_jax.classifier import model as models
from real_jax.data import arrays
from real_jax.features import feature_map
from real_jax.features.extraction import Extractor
from tests.classifier.samples import photo, tiny_feature_map, write_classes


def content(model):
    return (model / store.FILE_NAME).read_bytes()


def assert_same_model(a, b):
    a, b = store.load_solution(a), store.load_solution(b)
    assert a.ledger.entries() == b.ledger.entries()
    np.testing.assert_allclose(a.weights, b.weights, rtol=0, atol=1e-12)


def json_lines(printed):
    return [json.loads(line) for line in printed.out.splitlines()]


def test_a_new_process_adds_classes_without_the_old_photos_or_the_workdir(
    command, tmp_path, workdir, monday, tuesday
):
    copies = [shutil.copytree(folder, tmp_path / folder.name) for folder in (monday, workdir)]
    command("learn", "shop", copies[0], "--backbone", copies[1])
    for copy in copies:
        shutil.rmtree(copy)
    photo("blue", 9).save("new.jpg")
    script = (
        "import sys; from real_jax.cli import main; "
        f"main(['learn', 'shop', {str(tuesday)!r}]); "
        "main(['predict', 'shop', 'new.jpg', '--format', 'jsonl']); "
        "assert not {'torch', 'huggingface_hub', 'sklearn'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert printed[-2] == "shop: 3 classes, 10 images"
    assert json.loads(printed[-1])["label"] == "blue"


def test_help_does_not_import_the_heavy_libraries():
    script = (
        "import sys, atexit; from real_jax.cli import main; "
        "atexit.register(lambda: print({'jax', 'numpy', 'PIL'} & set(sys.modules))); main(['-h'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "predict" in printed and printed.endswith("set()\n")


def test_any_route_leads_to_the_same_model(command, tmp_path, shop, monday, tuesday):
    command("learn", "apart", tuesday, "--backbone", shop)
    command("merge", "merged", shop, "apart")
    command("learn", "apart", monday)
    assert_same_model("merged", "apart")
    assert "share 6 image" in command("merge", "merged", shop, status=2).err
    command("forget", "merged", tuesday)
    assert_same_model("merged", shop)
    assert b"blue" not in content(tmp_path / "merged")
    assert "not in the model" in command("forget", "merged", tuesday, status=2).err


def test_a_photo_counts_once_whatever_its_name_or_format(command, tmp_path, shop):
    before = content(shop)
    for name in ("again/red/a.BMP", "again/red/deep/b.tiff", "wrong/blue/c.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        photo("red", 0).save(name)
    assert "already holds" in command("learn", shop, "again").out
    assert "wrong/blue/c.png in 'blue'" in command("learn", shop, "wrong", status=2).err
    assert content(shop) == before


def test_unreadable_files_are_all_named_and_change_nothing(command, tmp_path, shop, workdir):
    folder, before = write_classes(tmp_path / "day", ["blue"]), content(shop)
    (folder / "blue/00.jpg").write_text("not a photo")
    (folder / "blue/zz.png").symlink_to("nowhere")
    (folder / "blue/raw.CR2").touch()
    for model in (shop, "new"):
        error = command("learn", model, folder, "--backbone", workdir, status=2).err
        assert "00.jpg" in error and "zz.png" in error
    assert content(shop) == before and not os.path.exists("new")
    printed = command("learn", shop, folder, "--skip-unreadable")
    assert "00.jpg" in printed.err and "1 × .cr2" in printed.err
    assert real_jax.info(shop)["classes"]["blue"] == 3
    printed = command("predict", shop, folder, status=2)
    assert len(printed.out.splitlines()) == 4 and "zz.png" in printed.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["learn", "shop", "day/red"], "have no class"),
        (["learn", "shop", "empty"], "has no classes"),
        (["learn", "shop", "bare"], "no photos: 'cats'"),
        (["learn", "shop", "nowhere"], "No such file"),
        (["learn", "day", "shop"], "day exists and is not a model"),
        (["learn", "day/red/0.png", "day"], "is not a model"),
        (["learn", "gs://bucket/shop", "day"], "local folder"),
        (["learn", "shop", "day", "--backbone", "rerun"], "not those that it holds"),
        (["learn", "new", "day", "--backbone", "empty"], "neither a finished run"),
        (["learn", "new", "day", "--backbone", "./no/such/folder"], "is not a folder"),
        (["learn", "new", "day", "--backbone", "damaged"], "cannot be read"),
        (["predict", "day", "day"], "no model in day"),
        (["predict", "shop", "empty"], "no photos"),
        (["predict", "shop", "day", "--top-k", "0"], "at least 1"),
        (["predict", "shop", "day", "--threshold", "nan"], "finite"),
        (["forget", "shop"], "Name either"),
        (["forget", "shop", "red"], "--class NAME"),
        (["forget", "shop", "--class", "blue"], "no class 'blue'"),
        (["forget", "new", "--class", "red"], "no model in new"),
        (["merge", "new", "shop", "day"], "no model in day"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_mistakes_are_named_and_change_nothing(command, tmp_path, shop, arguments, cause):
    write_classes(tmp_path / "day", ["red"])
    for name in ("empty", "bare/cats", "damaged"):
        os.makedirs(name)
    (tmp_path / "damaged" / feature_map.FILE_NAME).write_text("cut short")
    if "rerun" in arguments:
        feature_map.save(tmp_path / "rerun" / feature_map.FILE_NAME, tiny_feature_map(seed=1))
    before = sorted(tmp_path.rglob("*")), content(shop)
    assert cause in command(*arguments, status=2).err
    assert (sorted(tmp_path.rglob("*")), content(shop)) == before


def test_names_come_back_as_text(command, tmp_path, workdir):
    composed, formula, odd = 'café, "au" lait', "=1+$x^$", os.fsdecode(b"\x1b[2Jbad\xff")
    decomposed = unicodedata.normalize("NFD", composed)
    folder = write_classes(tmp_path / "day", {decomposed: "red", formula: "green", odd: "blue"})
    write_classes(folder, {composed: "red"}, [7])
    for _ in range(2):  # The second time, the model's folder lies among the classes.
        command("learn", "day/shop", folder, "--backbone", workdir)
    assert json.loads(command("info", "day/shop", "--format=json").out)["classes"][composed] == 4

    paths = [
        shutil.copy(folder / name / "0.png", f"@{i}.png")
        for i, name in enumerate((decomposed, formula, odd))
    ]
    rows = json_lines(command("predict", "day/shop", *paths, "--format=jsonl"))
    assert [row["label"] for row in rows] == [composed, formula, odd]
    rows = [
        *csv.DictReader(io.StringIO(command("predict", "day/shop", *paths, "--format=csv").out))
    ]
    assert [(row["path"], row["label"]) for row in rows[:2]] == [
        ("'@0.png", composed),
        ("'@1.png", f"'{formula}"),
    ]
    assert r"\x1b[2Jbad" in command("evaluate", "day/shop", folder).out


def test_top_k_beyond_the_classes_and_the_threshold(command, shop, monday):
    photo("yellow", 0).save("yellow.png")
    paths = monday / "red/0.png", "yellow.png"
    options = "--top-k=5", "--threshold=0.8", "--format=jsonl"
    red, yellow = json_lines(command("predict", shop, paths[0], *options, paths[1]))
    assert (red["path"], red["label"], yellow["label"]) == (str(paths[0]), "red", "unknown")
    assert red["score"] == pytest.approx(1, abs=0.1) and yellow["score"] < 0.8
    assert [guess["label"] for guess in red["top"]] == ["red", "green"]


def test_a_closed_pipe_ends_quietly(command, shop, monday, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert command("predict", shop, monday, status=141).err == ""


def test_evaluate(command, tmp_path, shop):
    folder = write_classes(tmp_path / "test", ["red", "green", "yellow"], [2, 8, 9])
    photo("green", 7).save(folder / "red" / "misfiled.png")
    (tmp_path / "confusion.png").write_text("mine")
    assert json.loads(command("evaluate", shop, folder, "--format=json").out) == {
        "top1": pytest.approx(600 / 7),
        "images": 7,
        "seen": 2,
        "left_out": ["yellow"],
        "classes": [
            {"class": "green", "images": 3, "top1": 100, "mistaken_for": None},
            {"class": "red", "images": 4, "top1": 75, "mistaken_for": "green"},
        ],
    }
    assert (tmp_path / "confusion.png").read_text() == "mine"
    with Image.open("confusion-2.png") as picture:
        assert picture.format == "PNG"
    assert real_jax.evaluate(shop, folder, threshold=0.8).top1_by_class["yellow"] == 100


def test_retiring_says_that_it_is_not_unlearning(command, shop, monday):
    assert "not unlearning" in command("forget", shop, "--class", "red").out
    assert "retired images: 3" in command("info", shop).out
    assert {p.label for p in real_jax.predict(shop, monday)} == {"green"}
    command("forget", shop, "--class", "green")
    assert "no classes left" in command("predict", shop, monday, status=2).err


def test_python_with_numbers_as_labels_and_images_in_memory(tmp_path, workdir, monday):
    classes = {42: monday / "red", 7: sorted((monday / "green").iterdir())}
    assert real_jax.learn(tmp_path, classes, backbone=workdir).after == {42: 3, 7: 3}
    images = [photo(colour, seed) for seed in range(40) for colour in ("green", "red")]
    assert [p.label for p in real_jax.Predictor(tmp_path).of_images(images)] == [7, 42] * 40


def test_a_model_from_a_runs_features_takes_more_classes(tmp_path, mapping, shop, tuesday):
    colours = ["red"] * 3 + ["green"] * 3
    split = arrays.from_arrays([photo(c, i % 3) for i, c in enumerate(colours)], colours).train
    network = mapping.branches[0].backbone
    features = Extractor(network, mapping.branches[0].pooling).of_split(network.variables, split)
    hashes = ledger.content_hashes(split, network.preprocessing)
    store.create(tmp_path / "result", models.from_features(mapping, features, colours, hashes))
    for model in (tmp_path / "result", shop):
        real_jax.learn(model, tuesday)
    assert_same_model(tmp_path / "result", shop)
