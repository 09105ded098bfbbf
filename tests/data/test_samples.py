import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aac.data.batches import samples, shuffled_batches
from aac.data.features import Features, write_features
from aac.data.vocabulary import END, START, UNKNOWN, Vocabulary, lacks_spaces, letters, words


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A dog barks,loudly!", ["a", "dog", "barks", "loudly"]),
        ("A man’s high-pitched 'cry' - twice", ["a", "man's", "high-pitched", "cry", "twice"]),
        ("कुत्ता भौंकता है।", ["कुत्ता", "भौंकता", "है"]),
        ("سگ پارس می\u200cکند", ["سگ", "پارس", "می\u200cکند"]),
        ("<eos> ...", ["eos"]),
    ],
)
def test_words(caption, expected):
    assert words(caption) == expected


def test_characters_keep_their_marks_and_come_back_without_spaces():
    assert letters("狗叫，OK น้ำ") == ["狗", "叫", " ", "o", "k", " ", "น้", "ำ"]
    vocabulary = Vocabulary.of([["一只狗在叫。"]], characters=True)
    assert vocabulary.learnt == 5 and vocabulary.decode(vocabulary.encode("狗叫")) == "狗叫"
    assert lacks_spaces([["一只狗在叫"]]) and not lacks_spaces([["개가 짖는다", "a dog"]])


def test_a_word_outside_the_training_captions_is_unknown():
    vocabulary = Vocabulary.of([["A dog barks."]])
    assert vocabulary.encode("a cat barks") == [START, 4, UNKNOWN, 5, END]
    assert vocabulary.decode(vocabulary.encode("A dog barks.")) == "a dog barks"


@pytest.mark.parametrize("all_captions", [False, True])
def test_an_epoch_visits_every_pair_once(all_captions):
    pairs = [(clip, c) for clip, chosen in samples([2, 1, 2], all_captions) for c in chosen]
    assert pairs == [(0, 0), (0, 1), (1, 0), (2, 0), (2, 1)]


@given(
    st.lists(st.integers(1, 3000), min_size=1, max_size=300), st.integers(1, 40), st.integers(0, 9)
)
def test_batches_hold_every_sample_once(lengths, size, seed):
    batches = shuffled_batches(np.array(lengths), size, np.random.default_rng(seed))
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    assert len(batches) == -(-len(lengths) // size)


def test_batches_of_clothos_shape_have_little_padding_and_few_repeated_clips():
    rng = np.random.default_rng(0)
    lengths = np.repeat(rng.integers(1500, 3001, 3839), 5)
    batches = shuffled_batches(lengths, 32, rng)
    padded = sum(lengths[batch].max() * len(batch) for batch in batches)
    assert padded / lengths.sum() < 1.08  # padding to the longest of 32 random clips gives 1.31
    assert np.mean([len({index // 5 for index in batch}) for batch in batches]) > 30


def test_features_come_back_padded_and_in_the_order_asked(tmp_path):
    write_features(tmp_path, [np.full((n, 2), n, np.float32) for n in (1, 3, 2)])
    features, batch = Features(tmp_path), np.full((2, 2, 2), np.nan, np.float32)
    features.fill(batch, [2, 0])
    assert batch.tolist() == [[[2, 2], [2, 2]], [[1, 1], [0, 0]]]
    assert features.lengths.tolist() == [1, 3, 2]
