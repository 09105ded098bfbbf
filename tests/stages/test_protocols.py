"""Merging validation into training, and starting from a trained run."""

import dataclasses
import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from aac.common.errors import InputError
from aac.data.corpus import Split
from aac.metrics.meteor import Meteor
from aac.reports.analysis import Options, analyse
from aac.reports.layout.scores import main_table
from aac.reports.sources.runs import read_rows
from aac.training.transfer import initialise_from
from tests.support import quick_job, quick_plan, run_in_process, trainer_for


def test_a_merged_run_trains_on_both_splits_and_chooses_nothing(tmp_path, corpus, no_java):
    plan = quick_plan(
        tmp_path, corpus, {"train.merge_validation": True, "lambda": [0, 1]}, seeds=[0]
    )
    for trial in plan.trials:
        run_in_process(trial.job, Meteor())
    training = plan.trials[1].training
    data = trainer_for(plan.trials[1].job)[0].data
    assert len(data.features) == len(data.captions) == len(data.proxies) == 12 + 6
    assert training.step.require().details["chosen_epoch"] == 3
    assert training.proxy.step.require().details["chosen_epoch"] == 2
    assert "val" not in json.dumps(json.loads((training.step.folder / "history.json").read_text()))
    apart = quick_job(tmp_path, corpus, {"lambda": 1}).decoding.training
    assert apart.proxy.step.is_due() and apart.step.is_due()

    analysis = analyse(read_rows(tmp_path, plan.manifest), Options())
    assert (
        analysis.chosen is None
        and "trained on validation too" in main_table(analysis).for_paper().title
    )
    assert all(row.test and not row.val for row in analysis.sweep.rows)


def reworded(corpus):
    """Some words are new, and the rest have other numbers."""
    clips = [
        dataclasses.replace(
            clip, captions=tuple(c.replace("and", "aardvark") for c in clip.captions)
        )
        for clip in corpus.train.clips
    ]
    return dataclasses.replace(corpus, train=Split("train", tuple(clips)))


@pytest.mark.parametrize(
    ("settings", "by_word"),
    [
        ({"fusion": "dual", "decoder.embedding": "word2vec"}, "embedding.weight"),
        ({"decoder": "attention_gru"}, "decoders.0.output.bias"),
        ({"decoder": "gpt2"}, "decoders.0.model.lm_head.weight"),
        ({"decoder": "bert"}, "decoders.0.model.cls.predictions.decoder.bias"),
    ],
    ids=["dual", "gru", "gpt2", "bert"],
)
def test_a_trained_run_starts_another_with_other_words(tmp_path, corpus, settings, by_word):
    run_in_process(first := quick_job(tmp_path, corpus, settings))
    folder = first.decoding.training.step.folder
    trained = load_file(folder / "weights.safetensors")
    old = json.loads((folder / "vocabulary.json").read_text())

    trainer, vocabulary = trainer_for(
        quick_job(tmp_path, reworded(corpus), settings | {"train.init": folder})
    )
    started, new = trainer.model.state_dict(), vocabulary.tokens
    assert set(new) ^ set(old) == {"and", "aardvark"} and new.index("alarm") != old.index("alarm")
    for word in set(new) & set(old):
        assert started[by_word][new.index(word)].equal(trained[by_word][old.index(word)])
    assert all(started[name].equal(trained[name]) for name in trained if name.startswith("encoder"))
    assert trainer.run_epoch(0)["loss"] < trainer_for(first)[0].run_epoch(0)["loss"]


def test_a_new_words_vector_is_turned_into_the_trained_space():
    # The trained space is the new one turned a quarter and doubled: (x, y) is (-2y, 2x) there.
    model = torch.nn.ModuleDict({"embedding": torch.nn.Embedding(3, 2)})
    model.embedding.weight.data = torch.tensor([[1.0, 0], [3, 4], [0, 1]])
    trained = {"embedding.weight": torch.tensor([[-2.0, 0], [0, 2]])}
    initialise_from(model, trained, ["b", "a"], ["a", "new", "b"], align=True)
    torch.testing.assert_close(
        model.embedding.weight.data, torch.tensor([[0.0, 2], [-8, 6], [-2, 0]])
    )


def test_the_starting_run_counts_by_content_and_must_be_the_same_model(tmp_path, corpus):
    def key(folder, **settings):
        return quick_job(tmp_path, corpus, {"train.init": folder, **settings}).step.key

    folders = []
    for seed in (0, 1):
        run_in_process(job := quick_job(tmp_path, corpus, {"epochs": 1}, seed))
        folders.append(job.decoding.training.step.folder)
    assert key(shutil.copytree(folders[0], tmp_path / "copy")) == key(folders[0]) != key(folders[1])
    with pytest.raises(InputError, match="fusion is high there and dual here"):
        key(folders[0], fusion="dual")
    with pytest.raises(InputError, match="not the folder of a finished run"):
        key(tmp_path)
    with pytest.raises(InputError, match="embedding is trained there and random here"):
        key(folders[0], **{"decoder.embedding": "random"})


def test_a_run_inherits_what_its_starting_runs_went_through(tmp_path, corpus):
    merged = {"train.merge_validation": True, "epochs": 1}
    run_in_process(first := quick_job(tmp_path, corpus, merged))
    elsewhere = dataclasses.replace(reworded(corpus), val=corpus.test)
    start = {"train.init": first.decoding.training.step.folder}
    run_in_process(second := quick_job(tmp_path, elsewhere, start | {"epochs": 1}))

    start = {"train.init": second.decoding.training.step.folder}
    (configuration,) = quick_plan(tmp_path, corpus, start | merged).manifest.configurations
    assert {"encoder not pretrained", "started from another run"} <= set(configuration.labels)
    with pytest.raises(InputError, match="was trained on the val split"):
        quick_plan(tmp_path, corpus, start)
    swapped = dataclasses.replace(corpus, test=Split("test", corpus.train.clips))
    with pytest.raises(InputError, match="was trained on the test split"):
        quick_plan(tmp_path, swapped, start | merged)
