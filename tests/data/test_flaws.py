import numpy as np
import pytest

from real_jax.data.arrays import from_arrays
from real_jax.data.protocol import plan
from real_jax.support.errors import UsageError

TRAIN, TEST = np.random.default_rng(0).integers(256, size=(2, 200, 4, 4, 3), dtype=np.uint8)
LABELS = np.arange(200) % 40


def with_copies(rows):
    test = TEST.copy()
    test[rows] = TRAIN[rows]
    return from_arrays(TRAIN, LABELS, test, LABELS)


@pytest.mark.parametrize(
    ("dataset", "words"),
    [
        (with_copies(slice(None)), "200 of the 200 scored images are copies"),
        (with_copies(slice(11)), "11 of the 200 scored images are copies"),
        (with_copies(LABELS == 7), "Most scored images of 7 are copies .* such as image 7"),
        (from_arrays(TRAIN, LABELS, TEST[2:40], LABELS[2:40]), r"no test images.*: 0, 1\."),
    ],
)
def test_a_split_that_cannot_give_a_fair_score_is_refused(dataset, words):
    with pytest.raises(UsageError, match=words):
        plan(dataset)
    assert not any(plan(dataset, holdout=0.2).flaws.values())


def test_a_class_too_small_to_hold_out_is_named():
    with pytest.raises(UsageError, match=r"too few different images .*: 39\."):
        plan(from_arrays(TRAIN[:79], LABELS[:79]), holdout=0.1)


def test_a_few_duplicates_are_kept_counted_and_reported(capsys):
    train, test = TRAIN.copy(), TEST.copy()
    test[:3], test[50] = train[:3], test[10]
    train[45], train[7] = train[5], train[6]  # In the same class, and in another.
    curriculum = plan(from_arrays(train, LABELS, test, LABELS))
    assert len(curriculum.train) == len(curriculum.test) == 200
    assert {kind: count for kind, count in curriculum.flaws.items() if count} == {
        "test_images_in_train": 3,
        "repeated_test_images": 1,
        "repeated_training_images": 2,
        "training_images_in_several_classes": 1,
    }
    assert "3 scored image(s) are also training images" in capsys.readouterr().err
