import soundfile

from aac.data.loading import read_corpus
from aac.data.synthetic import write_synthetic

FEW = {"train": 12, "val": 6, "test": 6}


def test_the_seed_fixes_the_corpus(tmp_path, corpus):
    for seed in (1, 2):
        write_synthetic(tmp_path / str(seed), seed, FEW)
    assert read_corpus(tmp_path / "1").digest == corpus.digest != read_corpus(tmp_path / "2").digest


def test_it_is_labelled_whatever_its_folder_is_called(corpus):
    assert corpus.synthetic and corpus.name == "synthetic"


def test_clips_differ_in_length_and_arrangement_and_have_five_wordings(corpus):
    clips = corpus.train.clips
    assert len({soundfile.info(clip.path).frames for clip in clips}) == len(clips)
    assert {clip.name.split("_")[3] for clip in clips} == {"alone", "sequence", "overlap"}
    assert {len(set(clip.captions)) for clip in clips} == {5}


def test_captions_name_the_events_of_their_clip(corpus):
    for clip in corpus.train.clips:
        kinds = clip.path.stem.split("_")[4:]
        assert all(kind in caption.lower() for kind in kinds for caption in clip.captions)
