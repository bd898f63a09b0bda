import numpy as np
import pytest

from real_jax.data import protocol
from real_jax.data.arrays import from_arrays
from real_jax.data.augment.crops import Crops
from real_jax.data.loading.resident import resident_batches
from real_jax.support.errors import UsageError

IMAGES = np.random.default_rng(0).integers(256, size=(200, 4, 4, 3), dtype=np.uint8)
LABELS = np.arange(200) % 10


def plan(dataset, **changes):
    settings = {"order_seed": 1993, "base_share": 0.5, "phases": 5, "holdout": 0.0}
    return protocol.plan(dataset, **settings | changes)


def test_the_class_order_is_the_literature_s():
    assert protocol.class_order(100, 1993)[:3].tolist() == [68, 56, 78]


def test_unequal_phases_drop_no_class():
    assert protocol.task_sizes(100, 50, 20) == [50, *[3] * 10, *[2] * 10]
    assert protocol.task_sizes(10, 0, 3) == [4, 3, 3]
    assert protocol.task_sizes(10, 10, 0) == [10]


def test_images_keep_their_names_when_relabelled():
    names = np.array(list("jihgfedcba"))[LABELS]
    curriculum = plan(from_arrays(IMAGES, names, ~IMAGES[:20], names[:20]))
    for split in (curriculum.train, curriculum.test):
        assert [curriculum.class_names[i] for i in split.labels] == names[split.indices].tolist()


def test_holdout_takes_a_share_of_each_class_and_needs_no_test_split():
    curriculum = plan(from_arrays(IMAGES, LABELS), holdout=0.25)
    assert np.bincount(curriculum.test.labels).tolist() == [5] * 10
    assert sorted([*curriculum.train.indices, *curriculum.test.indices]) == list(range(200))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IMAGES / 255, LABELS), "uint8"),
        ((IMAGES, LABELS[1:]), "as many labels"),
        ((IMAGES, LABELS, IMAGES, LABELS + 1), r"\[10\] have no training images"),
        ((IMAGES, LABELS), "data.holdout"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        plan(from_arrays(*arguments))


def test_an_epoch_holds_every_image_and_resumes_anywhere():
    batches = resident_batches(IMAGES, np.arange(200), Crops(shift=0.25), 64, seed=0)
    stream = batches(0)
    drawn = [next(stream) for _ in range(8)]
    assert set(np.ravel([batch.labels for batch in drawn[:4]])) == set(range(200))
    assert (drawn[0].labels != drawn[4].labels).any()
    np.testing.assert_array_equal(drawn[5].images, IMAGES[np.asarray(drawn[5].labels)])
    for resumed, expected in zip(next(batches(5)), drawn[5], strict=True):
        np.testing.assert_array_equal(resumed, expected)
