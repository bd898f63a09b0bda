"""The commands, as a user runs them."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from PIL import Image

import real_jax
from real_jax.features import feature_map
from real_jax.features.views import DETAILS
from tests.classifier.samples import content, photo, tiny_feature_map, write_classes


def json_lines(printed):
    return [json.loads(line) for line in printed.out.splitlines()]


@pytest.mark.slow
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


def test_any_route_leads_to_the_same_files(command, shop, monday, tuesday):
    command("learn", "apart", tuesday, "--backbone", shop)
    command("merge", "merged", shop, "apart")
    command("learn", "apart", monday)
    assert content("merged") == content("apart")
    assert "share 6 image" in command("merge", "merged", shop, status=2).err
    command("forget", "merged", tuesday)
    assert content("merged") == content(shop)
    assert "not in the model" in command("forget", "merged", tuesday, status=2).err


def test_a_photo_counts_once_whatever_its_name_or_format(command, tmp_path, shop):
    before = content(shop)
    for name in ("again/red/a.BMP", "again/red/deep/b.tiff", "wrong/blue/c.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        photo("red", 0).save(name)
    assert "Skipped 2 photo(s) as copies" in command("learn", shop, "again").out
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
        (["learn", "shop", "day/red/0.png"], "has no class"),
        (["learn", "shop", "splits"], "such as splits/train"),
        (["learn", "new", "day", "--backbone", "shop", "--detail", "low"], "Leave --detail out"),
        (["learn", "shop", "nowhere"], "No such file"),
        (["learn", "day", "shop"], "day exists and is not a model"),
        (["learn", "day/red/0.png", "day"], "is not a model"),
        (["learn", "gs://bucket/shop", "day"], "local folder"),
        (["learn", "shop", "day", "--backbone", "rerun"], "not those that it holds"),
        (["learn", "new", "day", "--backbone", "empty"], "neither a finished run"),
        (["learn", "new", "day", "--backbone", "./no/such/folder"], "is no file or folder"),
        (["learn", "new", "day", "--backbone", "damaged"], "is damaged"),
        (["predict", "day", "day"], "no model in day"),
        (["predict", "shop", "empty"], "no photos"),
        (["predict", "shop", "day", "--top-k", "0"], "at least 1"),
        (["predict", "shop", "day", "--threshold", "nan"], "finite"),
        (["forget", "shop"], "Name either"),
        (["forget", "shop", "red"], "--class NAME"),
        (["forget", "shop", "--class", "blue"], "no class 'blue'"),
        (["forget", "new", "--class", "red"], "no model in new"),
        (["merge", "new", "shop", "day"], "no model in day"),
        (["rename", "shop", "blue", "red"], "no class 'blue'"),
        (["rename", "shop", "red", ""], "A class name is"),
        (["relabel", "shop", "splits/test", "--to", "red"], "not in the model"),
        (["threshold", "shop", "day"], "takes at least 19 photos"),
        (["threshold", "shop", "day", "--reject", "5"], "like 0.05 or 5%"),
        (["embed", "new", "day", "-o", "kept"], "no model in new"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_mistakes_are_named_and_change_nothing(command, tmp_path, shop, arguments, cause):
    write_classes(tmp_path / "day", ["red"])
    for split in ("train", "test"):
        write_classes(tmp_path / "splits" / split, ["blue"], [0])
    for name in ("empty", "bare/cats", "damaged"):
        os.makedirs(name)
    (tmp_path / "damaged" / feature_map.FILE_NAME).write_text("cut short")
    if "rerun" in arguments:
        feature_map.save(tmp_path / "rerun" / feature_map.FILE_NAME, tiny_feature_map(seed=1))
    before = sorted(tmp_path.rglob("*")), content(shop)
    assert cause in command(*arguments, status=2).err
    assert (sorted(tmp_path.rglob("*")), content(shop)) == before


def test_names_come_back_as_text(command, tmp_path, workdir):
    composed, formula, odd = 'café, "au" lait', "=1+$x^$", "\x1b[2J<b>bad"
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
    photo("red", 8).save(folder / odd / "<script>.png")
    assert r"\x1b[2J<b>bad" in command("evaluate", "day/shop", folder, "--page=page.html").out
    page = (tmp_path / "page.html").read_text("utf-8")
    assert (
        "&lt;b&gt;bad/&lt;script&gt;.png" in page and "<script" not in page and "<b>bad" not in page
    )


def test_top_k_beyond_the_classes_and_the_threshold(command, shop, monday):
    photo("yellow", 0).save("yellow.png")
    paths = monday / "red/0.png", "yellow.png"
    options = "--top-k=5", "--threshold=0.8", "--format=jsonl"
    red, yellow = json_lines(command("predict", shop, paths[0], *options, paths[1]))
    assert (red["path"], red["label"], yellow["label"]) == (str(paths[0]), "red", "unknown")
    assert red["score"] == pytest.approx(1, abs=0.1) and yellow["score"] < 0.8
    assert [guess["label"] for guess in red["top"]] == ["red", "green"]
    assert red["probability"] == pytest.approx(1 - red["top"][1]["probability"])
    assert red["probability"] > max(0.99, yellow["probability"])
    header = command("predict", shop, paths[0], "--top-k=2", "--format=csv").out.split()[0]
    assert header == "path,label,score,label_2,score_2,probability,probability_2"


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
        "single_photo_classes": [],
        "suspects": [
            {
                "path": str(folder / "red" / "misfiled.png"),
                "label": "red",
                "looks_like": "green",
                "probability": pytest.approx(1, abs=0.05),
            }
        ],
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


def test_a_photo_under_two_classes_is_named_and_the_rest_are_learned(command, tmp_path, workdir):
    folder = write_classes(tmp_path / "day", ["red", "green"], range(4))
    shutil.copy(folder / "red/0.png", folder / "green/same.png")
    printed = command("learn", "new", "day", "--backbone", workdir)
    assert "day/green/same.png in 'green' is the same photo as day/red/0.png" in printed.err
    assert real_jax.info("new")["classes"] == {"green": 4, "red": 3}


def test_rename_and_relabel(command, tmp_path, shop, monday, workdir):
    command("relabel", shop, monday / "green" / "1.png", "--to", "lime")
    command("rename", shop, "green", "grass")
    assert real_jax.info(shop)["classes"] == {"grass": 2, "lime": 1, "red": 3}
    assert "lime   0       -1" in command("rename", shop, "lime", "grass").out
    real_jax.learn("direct", {"grass": monday / "green", "red": monday / "red"}, backbone=workdir)
    assert content(shop) == content("direct")


def test_labels_from_a_spreadsheet(command, tmp_path, shop, monday, workdir):
    shutil.copytree(monday, "sheet/photos")
    rows = [f"{name};photos\\{name}\\{n}.png" for name in ("red", "green") for n in range(3)]
    text = "\r\n".join(["Label;Photo", *rows, ";", ""])
    (tmp_path / "sheet/labels.csv").write_text(text, "utf-8-sig")
    command("learn", "new", "sheet/labels.csv", "--backbone", workdir)
    assert content("new") == content(shop)


def test_embeddings_stand_in_for_deleted_photos(command, tmp_path, shop, tuesday):
    before, folder = content(shop), shutil.copytree(tuesday, tmp_path / "day")
    assert "kept: 4 embeddings" in command("embed", shop, "day", "-o", "kept").out
    command("learn", shutil.copytree(shop, "twin"), "day")
    shutil.rmtree(folder)
    command("learn", shop, "kept")
    assert content(shop) == content("twin")
    assert " blue " in command("predict", shop, "kept/blue/3.png.embedding").out
    command("evaluate", shop, "kept", "--page", "page.html")
    command(
        "forget", "twin", "kept/blue/3.png.embedding", "kept/blue/4.png.embedding", "kept/green"
    )
    assert content("twin") == before

    write_classes(folder, {"blue": "yellow"}, [3])
    assert "hold other embeddings" in command("embed", shop, "day", "-o", "kept", status=2).err
    feature_map.save(tmp_path / "rerun" / feature_map.FILE_NAME, tiny_feature_map(seed=1))
    assert "another backbone" in command("learn", "x", "kept", "--backbone=rerun", status=2).err


def test_one_command_fits_unknown(command, tmp_path, shop):
    folder = write_classes(tmp_path / "test", ["red", "green", "yellow"], range(10, 30))
    printed = command("threshold", shop, folder, "--reject", "10%").out
    assert "7.5% of these photos of its classes" in printed and "of other classes" in printed
    command("learn", shop, write_classes(tmp_path / "day", ["red"], [3]))
    assert " unknown " in command("predict", shop, folder / "yellow").out
    assert " unknown " not in command("predict", shop, folder / "yellow", "--threshold=-9").out
    command("threshold", shop, folder, "--reject", "0")
    assert real_jax.info(shop)["threshold"] is None


def test_the_backbone_may_be_named_again_but_no_other_detail(command, tmp_path, monday):
    weights = Path(__file__).parents[1] / "models" / "fixtures" / "tiny-dinov2"
    for options in (["--detail=low"], [], ["--detail=low"]):
        command("learn", "new", monday, "--backbone", weights, *options)
    for detail in DETAILS.keys() - {"low"}:
        refused = command(
            "learn", "new", monday, "--backbone", weights, "--detail", detail, status=2
        )
        assert "not those that it holds" in refused.err
