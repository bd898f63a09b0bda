"""`real_jax.Classifier`, as a service uses it."""

import io
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import real_jax
from real_jax import Classifier, UsageError
from real_jax.classifier import embedding, store
from real_jax.classifier import model as models
from real_jax.data import arrays
from real_jax.features.extraction import Extractor
from tests.classifier.samples import COLOURS, content, photo


class DataFrame(dict):
    """What pandas and Polars have in common."""

    @property
    def columns(self):
        return list(self)


def encoded(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_an_image_is_a_path_bytes_a_pil_image_or_an_array(tmp_path, workdir, shop, monday):
    classifier = Classifier(tmp_path / "new", backbone=workdir)
    assert classifier.classes == {}
    reds = [monday / "red" / "0.png", encoded(photo("red", 1)), photo("red", 2)]
    classifier.learn(reds, ["red"] * 3)
    classifier.learn(np.stack([photo("green", seed) for seed in range(3)]), "green")
    assert content(tmp_path / "new") == content(shop)

    first, second, _ = classifier.predict(reds)
    assert (first.path, first.label, second.path) == (str(reds[0]), "red", None)
    assert first.probability > 0.99
    for alone in (reds[1], np.asarray(photo("red", 1)), *classifier.embed(reds[1])):
        assert classifier.predict(alone)[0].score == pytest.approx(second.score)
    assert classifier.predict([]) == []


def test_a_data_frame_of_paths_and_labels(tmp_path, workdir, monday):
    paths = sorted(monday.glob("*/*"))
    frame = DataFrame(Label=np.array([7] * 3 + [42] * 3), path=paths, price=[1] * 6)
    assert real_jax.learn(tmp_path, frame, backbone=workdir).after == {7: 3, 42: 3}
    assert [label for _, label, _, _ in real_jax.predict(tmp_path, frame)] == [7] * 3 + [42] * 3


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("learn", ([photo("red", 5)], ["a", "b"]), "1 images, but 2 labels"),
        ("learn", ([photo("red", 5)], [0.5]), "A class name is"),
        ("learn", ([photo("red", 5)], [bytes(10**5)]), "A class name is"),
        ("learn", ([photo("red", 0)], ["green"]), "holds in 'red'"),
        ("learn", (encoded(photo("red", 5)),), "have no classes"),
        ("learn", ([], []), "no photos"),
        ("learn", (DataFrame(a=[1]),), "column called label"),
        ("predict", ([photo("red", 5), bytes(10**5)],), "image 1 cannot be read"),
        ("predict", (["x" * 10**5],), "not a file"),
        ("predict", ([np.zeros((8, 8, 7))],), "image 0"),
        ("predict", (None,), "image 0"),
        ("predict", ({"red": []},), "as a list"),
        ("forget", ([photo("red", 5)],), "not in the model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_inputs_get_a_short_error(shop, method, arguments, cause):
    before = content(shop)
    with pytest.raises(UsageError, match=cause) as refusal:
        getattr(Classifier(shop), method)(*arguments)
    assert len(str(refusal.value)) < 500 and content(shop) == before


def test_photos_that_share_their_centre_are_different_photos(shop):
    classifier, twins = Classifier(shop), np.stack([photo("blue", 0, (300, 100))] * 2)
    twins[1, 0, 0, 0] ^= 1
    assert classifier.learn(twins, ["one", "other"]).copies == 0
    assert classifier.forget(twins[0]).after == {"green": 3, "other": 1, "red": 3}


def test_it_sees_what_others_change(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    classifier, predictor, blue = Classifier("shop"), real_jax.Predictor("shop"), photo("blue", 0)
    os.chdir(shop)
    assert classifier.predict([blue])[0].label != "blue"
    Classifier(shop).learn([blue], ["blue"])
    assert classifier.predict([blue])[0].label == predictor.of_images([blue])[0].label == "blue"
    real_jax.retire(shop, "red")
    assert classifier.rename("blue", "navy").after == {"green": 3, "navy": 1}
    shutil.rmtree(shop)
    with pytest.raises(UsageError, match="no model in shop"):
        classifier.learn([blue], ["blue"])


def test_threads_and_classifiers_at_the_same_time_lose_nothing(tmp_path, workdir):
    two = [Classifier(tmp_path / "model", backbone=workdir) for _ in range(2)]
    jobs = [(colour, seed) for seed in range(4) for colour in COLOURS]

    def serve(number):
        colour, seed = jobs[number]
        two[number // 2 % 2].learn([photo(colour, seed)], [colour])
        return two[number % 2].predict([photo(colour, seed)])[0].label

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(serve, range(len(jobs)))) == [colour for colour, _ in jobs]
    at_once = Classifier(tmp_path / "at_once", backbone=workdir)
    at_once.learn([photo(*job) for job in jobs], [colour for colour, _ in jobs])
    assert content(tmp_path / "model") == content(tmp_path / "at_once")


def test_a_runs_model_knows_its_photos_and_forgets_them_exactly(tmp_path, mapping, monday):
    def save_run(name, colours):
        images = [photo(colour, index % 3) for index, colour in enumerate(colours)]
        split, (branch,) = arrays.from_arrays(images, colours).train, mapping.branches
        extractor = Extractor(branch.backbone, branch.pooling)
        features = extractor.of_split(branch.backbone.variables, split)
        digests = embedding.photo_digests(split)
        store.create(name, models.from_features(mapping, features, colours, digests, 0.1, None))

    save_run(tmp_path / "all", ["red"] * 3 + ["green"] * 3)
    save_run(tmp_path / "reds", ["red"] * 3)
    assert real_jax.learn(tmp_path / "all", monday).copies == 6
    real_jax.forget(tmp_path / "all", monday / "green")
    assert content(tmp_path / "all") == content(tmp_path / "reds")
