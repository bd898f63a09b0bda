import itertools

import numpy as np
import pytest

from real_jax.data import protocol
from real_jax.data.arrays import from_arrays
from real_jax.data.augment.crops import Crops
from real_jax.data.loading.resident import resident_batches
from real_jax.experiment.config.data import curriculum_of, most_phases
from real_jax.support.errors import UsageError

IMAGES = np.random.default_rng(0).integers(256, size=(200, 4, 4, 3), dtype=np.uint8)
LABELS = np.arange(200) % 10
DATASET = from_arrays(IMAGES, LABELS, ~IMAGES[:40], LABELS[:40])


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


def test_copies_of_the_first_image_do_not_empty_a_holdout():
    dataset = from_arrays(np.concatenate([IMAGES, IMAGES]), np.tile(LABELS, 2))
    assert np.bincount(plan(dataset, holdout=0.01).test.labels).tolist() == [2] * 10


@pytest.mark.parametrize(
    ("changes", "num_base", "classes_so_far"),
    [
        ({"data.tasks": "4,1,5"}, 4, [4, 5, 10]),
        ({"data.tasks": "10", "data.cold_start": "true"}, 10, [10]),
        ({"data.cold_start": "true", "phases": "5"}, 2, [2, 4, 6, 8, 10]),
        ({"data.cold_start": "true", "phases": "2"}, 5, [5, 10]),
        ({"data.cold_start": "true", "phases": "3"}, 4, [4, 7, 10]),
    ],
)
def test_task_sizes_from_the_config(changes, num_base, classes_so_far, tiny):
    curriculum = curriculum_of(tiny(changes), DATASET)
    assert (curriculum.num_base, curriculum.classes_so_far) == (num_base, classes_so_far)
    for phase, (start, stop) in enumerate(itertools.pairwise([0, *classes_so_far])):
        assert set(curriculum.train.labels[curriculum.train_rows(phase)]) == {*range(start, stop)}
        assert set(curriculum.test.labels[curriculum.test_rows(phase)]) == {*range(stop)}


def test_impossible_tasks_are_refused(tiny):
    with pytest.raises(UsageError, match="adds up to 9 classes, but the data set has 10"):
        plan(DATASET, tasks=(5, 4))
    with pytest.raises(UsageError, match=r"Set phases from 1 to 10\."):
        plan(DATASET, cold_start=True, phases=11)
    assert most_phases(tiny({"data.cold_start": "true"}), 10) == 10


def test_few_shots_shrink_only_the_increments_and_are_nested():
    whole, five, two = (plan(DATASET, shots=shots) for shots in (0, 5, 2))
    assert np.bincount(five.train.labels).tolist() == [20] * 5 + [5] * 5
    assert set(two.train.indices) < set(five.train.indices)
    assert five.base(five.train).fingerprint() == whole.base(whole.train).fingerprint()
    assert five.test.fingerprint() == whole.test.fingerprint()


def test_a_long_tail_falls_exponentially_in_learning_order_or_shuffled():
    ordered, shuffled = (
        np.bincount(plan(DATASET, imbalance=10, shuffle_tail=shuffle).train.labels).tolist()
        for shuffle in (False, True)
    )
    assert ordered == [20, 15, 11, 9, 7, 5, 4, 3, 2, 2]
    assert shuffled != ordered == sorted(shuffled, reverse=True)
    assert np.bincount(plan(DATASET, imbalance=1e6).train.labels)[-1] == 1


def test_recurring_classes_bring_new_images_that_the_backbone_never_sees():
    disjoint, recurring = plan(DATASET), plan(DATASET, recurring=0.25)
    train, late = recurring.train, recurring.train_phases > disjoint.train_phases
    assert train.fingerprint() == disjoint.train.fingerprint()
    assert recurring.fingerprint() != disjoint.fingerprint()
    assert (recurring.train_phases >= disjoint.train_phases).all()
    assert np.bincount(train.labels, late).tolist() == [5] * 9 + [0]  # The last has no later phase.
    assert set(recurring.train_phases[train.labels < 5]) == {*range(6)}
    first_rows = recurring.train_rows(0)
    assert recurring.base(train).indices.tolist() == train.indices[first_rows].tolist()
    assert len(recurring.base(recurring.test)) == 20


def test_a_class_with_one_image_has_it_in_its_first_phase():
    curriculum = plan(DATASET, shots=1, recurring=0.9)
    assert curriculum.train_phases[curriculum.train.labels >= 5].tolist() == [1, 2, 3, 4, 5]


def test_an_epoch_holds_every_image_and_resumes_anywhere():
    batches = resident_batches(IMAGES, np.arange(200), Crops(shift=0.25), 64, seed=0)
    stream = batches(0)
    drawn = [next(stream) for _ in range(8)]
    assert set(np.ravel([batch.labels for batch in drawn[:4]])) == set(range(200))
    assert (drawn[0].labels != drawn[4].labels).any()
    np.testing.assert_array_equal(drawn[5].images, IMAGES[np.asarray(drawn[5].labels)])
    for resumed, expected in zip(next(batches(5)), drawn[5], strict=True):
        np.testing.assert_array_equal(resumed, expected)
