"""A model depends on its photos alone, bit for bit."""

import dataclasses

import numpy as np
import pytest

from real_jax.classifier import grid, store
from real_jax.classifier import model as models
from real_jax.support.errors import UsageError
from tests.classifier.samples import DIM, as_examples, content, tiny_feature_map

NAMES = ["b", "a", "c", "a"] * 8
FEATURES = np.random.default_rng(0).normal(size=(len(NAMES), DIM)).astype(np.float32)
EXAMPLES = as_examples(FEATURES)
ALL = list(range(len(NAMES)))
OF_C = [row for row in ALL if NAMES[row] == "c"]
NOT_OF_C = [row for row in ALL if row not in OF_C]


def examples(rows):
    return [EXAMPLES[row] for row in rows]


def moved(rows, by, seed=0):
    """The examples as another machine would embed them."""
    noise = by * np.random.default_rng(seed).uniform(-1, 1, FEATURES.shape)
    return [as_examples(FEATURES + noise)[row] for row in rows]


@pytest.fixture(scope="module")
def learned(mapping):
    nothing = models.empty(mapping, "tiny")

    def learn(*calls, model=nothing):
        for rows in calls:
            model, _ = models.learn(model, examples(rows), [NAMES[row] for row in rows])
        return model

    return learn


def assert_same(a, b):
    assert a.columns == b.columns
    for part in ("ledger", "sums"):
        for name, array in vars(getattr(a, part)).items():
            theirs = getattr(getattr(b, part), name)
            assert np.asarray(array).tobytes() == np.asarray(theirs).tobytes(), name


@pytest.mark.parametrize("seed", range(12))
def test_any_history_that_ends_with_the_same_photos_gives_the_same_files(learned, tmp_path, seed):
    random, model, held = np.random.default_rng(seed), learned(), set()

    def some(rows):
        return random.permutation(sorted(rows))[: random.integers(1, 14)].astype(int).tolist()

    for action in [*random.choice(["learn", "merge", "forget", "relabel"], 15), "learn"]:
        rows = some({"learn": ALL, "merge": set(ALL) - held}.get(action, held))
        if action == "learn":
            model = learned(rows + rows[:2], model=model)
        elif action == "merge":
            model = models.merge(*random.permutation(np.array([model, learned(rows)])))
        elif action == "forget":
            model = models.forget(model, moved(rows, by=1e-4, seed=seed))
        else:
            model = models.relabel(model, examples(rows), ["mislaid"] * len(rows))
            model = models.relabel(model, examples(rows), [NAMES[row] for row in rows])
        held = held - set(rows) if action == "forget" else held | set(rows)
    store.create(tmp_path / "winding", model)
    store.create(tmp_path / "direct", learned(sorted(held)))
    assert content(tmp_path / "winding") == content(tmp_path / "direct")


def test_features_that_would_round_the_other_way_snap_back(learned):
    model, elsewhere = learned(ALL), moved(OF_C, by=2e-4)
    relearned, _ = models.learn(learned(NOT_OF_C), elsewhere, "c" * len(OF_C))
    assert not np.array_equal(relearned.sums.gram, model.sums.gram)
    assert_same(models.forget(model, elsewhere), learned(NOT_OF_C))


def test_features_that_moved_further_are_refused(learned):
    with pytest.raises(UsageError, match=r"other features than were learned.*\n  0.png$"):
        models.forget(learned([0, 1]), moved([0], by=0.02))


def test_the_low_bits_do_not_show_which_features_are_zero():
    digests = [example.digest for example in EXAMPLES]
    bits = np.unpackbits(grid.low_bits(np.zeros((len(digests), 512)), digests))
    assert bits.mean() == pytest.approx(0.5, abs=0.02)


def test_sums_too_large_to_be_exact_are_not_stored(learned, tmp_path):
    model = learned(ALL)
    huge = dataclasses.replace(model.sums, gram=model.sums.gram * 2**30)
    with pytest.raises(UsageError, match="would be inexact"):
        store.create(tmp_path, dataclasses.replace(model, sums=huge))


def test_merging_refuses_what_would_be_wrong(learned, mapping):
    with pytest.raises(UsageError, match="share 2 image"):
        models.merge(learned([0, 1, 2]), learned([1, 2, 3]))
    with pytest.raises(UsageError, match="feature maps differ"):
        models.merge(learned([0]), models.empty(tiny_feature_map(seed=1), "other"))
    with pytest.raises(UsageError, match="different settings"):
        models.merge(learned([0]), models.empty(mapping, "tiny", step=1.0))


def test_a_class_goes_with_its_last_photo(learned):
    assert models.forget(learned(ALL), examples([0, 0, *OF_C])).columns == ("a", "b")
    assert_same(models.forget(learned(OF_C, NOT_OF_C), EXAMPLES), learned())


def test_forgetting_a_photo_that_was_not_learned_is_refused(learned):
    with pytest.raises(UsageError, match=r"not in the model.*\n  5.png$"):
        models.forget(learned([0, 1]), examples([0, 5]))


def test_copies_are_counted_and_photos_with_two_classes_are_left_as_they_were(learned):
    model, skipped = models.learn(learned([0, 1]), examples([0, 1, 2, 2, 3, 3]), "zaccaz")
    assert_same(model, learned([0, 1, 2]))
    assert skipped == (
        2,
        [
            "0.png in 'z' is a photo that the model holds in 'b'",
            "3.png in 'a' is the same photo as 3.png in 'z'",
        ],
    )


def test_renaming_and_joining_equal_learning_under_the_new_name(learned):
    for new in ("zebra", "a"):
        names = [new if name == "b" else name for name in NAMES]
        assert_same(
            models.rename(learned(ALL), "b", new), models.learn(learned(), EXAMPLES, names)[0]
        )
    with pytest.raises(UsageError, match="no class 'x'"):
        models.rename(learned(ALL), "x", "a")


def test_a_retired_class_stays_in_the_sums_until_forgotten_or_learned_again(learned):
    retired = models.retire(learned(ALL), ["c"])
    assert retired.counts() == {"a": 16, "b": 8}
    np.testing.assert_array_equal(retired.sums.gram, learned(ALL).sums.gram)
    assert_same(models.forget(retired, examples(OF_C)), learned(NOT_OF_C))
    assert_same(learned(ALL, model=retired), learned(ALL))
    assert_same(models.merge(learned(NOT_OF_C), models.retire(learned(OF_C), "c")), retired)


def test_all_classes_can_be_retired(learned):
    retired = models.retire(learned(ALL), "abc")
    assert_same(models.retire(models.retire(learned(ALL), "c"), "ba"), retired)
    assert_same(learned(ALL[1:], model=models.forget(retired, examples([0]))), learned(ALL[1:]))


def test_numbers_stay_numbers_and_folder_names_reach_them(learned):
    model, _ = models.learn(learned(), examples([0, 1]), np.array([42, 7]))
    model, _ = models.learn(model, examples([2, 3]), ["7", "007"])
    assert model.counts() == {"007": 1, 42: 1, 7: 2}


def test_a_runs_repeated_rows_are_kept_and_forgotten_together(mapping):
    def of_run(rows, names):
        digests = [example.digest for example in examples(rows)]
        return models.from_features(mapping, FEATURES[rows], names, digests, 0.1, None)

    model = of_run([0, 1, 0], "baz")
    assert model.counts() == {"a": 1, "b": 1, "z": 1}
    assert_same(models.forget(model, examples([0])), of_run([1], "a"))


def test_features_that_are_not_finite_are_refused(learned):
    with pytest.raises(UsageError, match=r"NaN or infinity.*\n  0.png"):
        models.learn(learned(), as_examples(np.full((1, DIM), np.nan)), "a")
