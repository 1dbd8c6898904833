"""Near copies: which inputs are alike, that all are found, and how they are held out."""

import io

import numpy as np
import pytest
from PIL import Image

from keras_selcurr.data import copies
from keras_selcurr.data.readers import reader_class
from keras_selcurr.data.splitting import TEST, TRAIN, VALIDATION, hold_out
from keras_selcurr.selection.roles import FOR_COPIES, UNDRAWN
from tests.helpers import job_for


def sets_of(inputs, kind, similarity=None):
    array = np.array(inputs, object if kind == "text" else None)
    hashes = np.arange(len(array), dtype=np.uint64)
    found = copies.copy_hashes(array, hashes, similarity or reader_class(kind).similarity)
    return found.astype(int).tolist()


WORDS = " ".join(f"w{number}" for number in range(40))


@pytest.mark.parametrize(
    "a, b, alike",
    [
        ("Has my top-up gone through?", "has my top up gone through", True),
        ("What is the top-up limit?", "What is the auto top-up limit?", False),
        (f"{WORDS} one", f"{WORDS} two", True),
        ("雨の日です。", "雨の日です", True),
        ("?", "!", False),
        ("balance is +500", "balance is -500", False),
        ("balance is 500", "balance is -500", False),
        ("it rose by 1.5", "it rose by 15", False),
        ("a fee of 5%", "a fee of $5", False),
        ("I write C#", "I write C++", False),
        ("the film 👍", "the film 👎", False),
        ("the film :)", "the film :(", False),
        ("काम", "कीम", False),
    ],
)
def test_which_texts_are_alike(a, b, alike):
    assert sets_of([a, b], "text") == ([0, 0] if alike else [0, 1])


def test_a_picture_that_was_saved_again_is_alike():
    field = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
    picture, encoded = Image.fromarray(field).resize((128, 128)), io.BytesIO()
    picture.resize((90, 90)).save(encoded, "JPEG", quality=60)
    original, again = np.array(picture), np.array(Image.open(encoded).resize((128, 128)))
    marked = original.copy()
    marked[60:68, 60:68] = 255 * (marked[60:68, 60:68] < 128)
    assert sets_of([original, again, marked], "image") == [0, 0, 2]


def twice(kind, count):
    """Inputs that have much in common, and then a near copy of each."""
    random = np.random.default_rng(0)
    if kind == "text":
        slots = [" ".join(map(str, row)) for row in random.integers(10**6, size=(count, 5))]
        return [f"{word} {WORDS[:90]} {own}" for word in ("hello", "hi") for own in slots]
    if kind == "image":
        x = random.integers(0, 100, (8, 8, 1)) + random.integers(0, 100, (count, 8, 8, 1))
        return np.concatenate([x, 1.1 * x + random.integers(0, 6, x.shape)]).astype(np.uint8)
    x = random.normal(size=(count, 5)) * [1, 10, 100, 1e-3, 0] + 7
    return np.concatenate([x, x + x.std(axis=0) * random.uniform(-0.004, 0.004, x.shape)])


@pytest.mark.parametrize("kind", ["text", "image", "vector"])
def test_near_copies_are_found_with_a_few_comparisons_each(kind):
    calls = []

    def counting(inputs):
        own = reader_class(kind).similarity(inputs)
        return own._replace(are_alike=lambda *pair: calls.append(pair) or own.are_alike(*pair))

    found = np.array(sets_of(twice(kind, 1000), kind, counting))
    assert found[:1000].tolist() == list(range(1000))
    assert np.mean(found[1000:] == found[:1000]) > 0.98 and len(calls) < 16 * 2000


def test_texts_that_differ_only_in_punctuation_are_always_found():
    """Even where a template is nearly all of every text."""
    own = [f"{WORDS} {n} {n + 1000} {n + 2000}" for n in range(500)]
    assert sets_of([*own, *(f"{text}!" for text in own)], "text") == [*range(500)] * 2


@pytest.mark.parametrize("features", [1, 2])
def test_rows_that_are_close_by_chance_are_no_copies(features):
    x = np.random.default_rng(0).normal(size=(20_000, features))
    assert len(set(sets_of(x, "vector"))) > 0.95 * len(x)


def test_every_row_has_the_same_chance_whatever_its_class_and_its_copies():
    labels = np.repeat(np.arange(61), [3] * 20 + [7] * 20 + [18] * 20 + [440])
    rows = np.arange(1000)
    sets = np.where(rows >= 750, 750, rows)
    draws = np.array([hold_out(labels, rows, sets, 200, 160, seed)[1] for seed in range(300)])
    for part in np.split(draws != UNDRAWN, [60, 200, 560, 750], axis=1):
        assert part.mean() == pytest.approx(0.16, abs=0.012)
    assert np.mean((draws[:, 750:] == FOR_COPIES).sum(axis=1)) == pytest.approx(0.16, abs=0.06)


def test_no_copy_of_a_test_row_or_of_a_leader_trains():
    sets = np.arange(1000) // 5
    places, draws = hold_out(sets % 2, np.arange(1000), sets, 200, 160, 0)
    leading = sets[draws == FOR_COPIES]
    assert not np.isin(sets[places == TRAIN], [*sets[places == TEST], *leading]).any()
    assert len(set(leading)) == len(leading) > 20 and np.sum(draws != UNDRAWN) == 160
    assert (places[draws != UNDRAWN] == VALIDATION).all()


def test_train_counts_the_copies_and_certifies_each_input_once(tmp_path, capsys):
    rows = [f"about {i}{end},{i % 2}" for i in range(300) for end in ("", "", "?", "!", "...")]
    (tmp_path / "t.csv").write_text("\n".join(["text,label", *rows]))
    job = job_for(tmp_path / "t.csv", method="plain")
    assert "300 distinct inputs, with 300 exact and 900 near copies" in capsys.readouterr().err
    train, held_out, test = (part.names.astype(int) // 5 for part in vars(job.splits).values())
    roles = job.data.validation_roles
    own, used = held_out[roles.certify], [*train, *held_out[roles.tune]]
    assert len(set(own) - {*used, *test}) == len(own) > 20 and not np.isin(test, used).any()
    assert np.isin(held_out[roles.drawn], train).any()


def test_a_table_of_few_distinct_rows_is_still_split_by_rows(tmp_path, capsys):
    rows = [f"{i % 2},{i % 3},{'ab'[i % 2]}" for i in range(300)]
    (tmp_path / "t.csv").write_text("\n".join(["x,y,label", *rows]))
    job = job_for(tmp_path / "t.csv")
    assert job.facts.examples == {"train": 192, "validation": 48, "test": 60}
    assert "60 test examples are identical to training" in capsys.readouterr().err
    assert not job.data.validation_roles.certify.any()
