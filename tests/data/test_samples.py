import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from aac.data.audio import AudioError, read_audio
from aac.data.batches import samples, shuffled_batches
from aac.data.features import Features, write_features
from aac.data.vocabulary import END, START, UNKNOWN, Vocabulary, words


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A dog barks,loudly!", ["a", "dog", "barks", "loudly"]),
        ("A man’s high-pitched 'cry' - twice", ["a", "man's", "high-pitched", "cry", "twice"]),
        ("कुत्ता भौंकता है।", ["कुत्ता", "भौंकता", "है"]),
        ("<eos> ...", ["eos"]),
    ],
)
def test_words(caption, expected):
    assert words(caption) == expected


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
    batch, lengths = Features(tmp_path).padded([2, 0])
    assert batch.tolist() == [[[2, 2], [2, 2]], [[1, 1], [0, 0]]]
    assert lengths.tolist() == [2, 1]


def test_audio_is_mixed_to_mono_and_keeps_its_pitch_when_resampled(tmp_path):
    tone = np.sin(2 * np.pi * 440 * np.arange(44_100) / 44_100)
    soundfile.write(tmp_path / "tone.flac", np.stack([0.8 * tone, 0 * tone], 1), 44_100)
    mono = read_audio(tmp_path / "tone.flac", 32_000)
    expected = 0.4 * np.sin(2 * np.pi * 440 * np.arange(32_000) / 32_000)
    np.testing.assert_allclose(mono[500:-500], expected[500:-500], atol=1e-3)


@pytest.mark.parametrize(("content", "cause"), [([], "no samples"), ([np.nan], "not numbers")])
def test_a_file_without_sound_is_an_error(tmp_path, content, cause):
    soundfile.write(tmp_path / "bad.wav", np.array(content), 8000, "FLOAT")
    with pytest.raises(AudioError, match=cause):
        read_audio(tmp_path / "bad.wav", 32_000)
