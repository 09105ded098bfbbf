"""The validation loss, and choosing the epoch by `train.select_by`."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

import aac
from aac import Experiment, Sweep, plugin
from aac.common.errors import InputError
from aac.config.registry import REGISTERED
from aac.data.corpus import Split
from aac.data.vocabulary import UNKNOWN
from aac.inference.stored_run import open_run
from aac.planning.grid import expand
from aac.stages.criterion import check_criteria
from aac.stages.validation import Validator
from aac.store import watchdog
from aac.training.audio_inputs import AudioInputs
from aac.training.best_epoch import best_epoch
from tests.stages.test_runs import history, outcome
from tests.support import (
    prepare,
    pretend_edit,
    quick_job,
    quick_plan,
    read_csv,
    run_in_process,
    tensors_of,
    trainer_for,
)


class Words:
    better = "higher"

    def __init__(self, *, scale: float = 1.0):
        self.scale = scale

    def __call__(self, captions, references):
        return [self.scale * len(caption.split()) for caption in captions]


class FewWords(Words):
    better = "lower"


class Undecided(Words):
    better = None


class Loss(Words):
    pass


@pytest.fixture
def own_metrics(forgetting_plugins):
    for cls in (Words, FewWords, Undecided, Loss):
        plugin("metric")(cls)


def chosen(training):
    return training.step.require().details["chosen_epoch"]


def val_captions(job):
    return [
        row["caption_predicted"] for row in read_csv(job.decoding.step.folder / "captions_val.csv")
    ]


@pytest.mark.parametrize("decoder", ["transformer", "attention_gru", "gpt2"])
def test_the_validation_loss_is_torchs_cross_entropy_over_every_reference(
    tmp_path, corpus, decoder
):
    """The references differ in number and length, and one has a word that training lacks."""
    first, *others = corpus.val.clips
    first = replace(first, captions=(f"a zebra {first.captions[0]}",))
    corpus = replace(corpus, val=Split("val", (first, *others)))
    trainer, vocabulary = trainer_for(job := quick_job(tmp_path, corpus, {"decoder": decoder}))
    trainer.run_epoch(0)
    training, model = job.decoding.training, trainer.model
    found = Validator(training, training.val)(model, vocabulary)["val_loss"]

    hear, log_p, targets = AudioInputs(model, training.val.open(), torch.device("cpu")), [], []
    for clip, captions in enumerate(corpus.val.captions):
        for tokens in (torch.tensor([vocabulary.encode(text)]) for text in captions):
            log_p.append(model(tokens[:, :-1], model.start(hear(hear.load([clip]))))[0][0])
            targets.append(tokens[0, 1:])
    assert UNKNOWN in targets[0]
    expected = functional.cross_entropy(torch.cat(log_p), torch.cat(targets), ignore_index=UNKNOWN)
    assert found == pytest.approx(expected.item(), rel=1e-5)


def test_the_validation_loss_changes_nothing_else(tmp_path, corpus, monkeypatch):
    settings = {"encoder.dropout": 0.1, "decoder.dropout": 0.1}
    logged, plain = (prepare(quick_job(tmp_path / name, corpus, settings)) for name in "ab")
    logged.run()
    monkeypatch.setattr("aac.stages.validation.ValidationLoss.add", lambda *_: None)
    monkeypatch.setattr("aac.stages.validation.ValidationLoss.mean", lambda _: float("nan"))
    plain.run()
    epochs, weights = outcome(logged)
    assert all(entry.pop("val_loss") > 0 for entry in epochs)
    assert (epochs, weights) == outcome(plain)


def test_the_progress_line_has_the_last_validation_loss(tmp_path, corpus, monkeypatch):
    lines = {}
    monkeypatch.setattr(watchdog, "report_position", lambda at: lines.update({at.epoch: str(at)}))
    (training := prepare(quick_job(tmp_path, corpus, {"epochs": 2}))).run()
    assert "validation" not in lines[1]
    assert f"last validation loss {history(training)[0]['val_loss']:.3f}" in lines[2]


@pytest.mark.parametrize(
    ("criterion", "extra", "epoch"),
    [
        ("loss", "none", 2),
        ("val_bleu_4", "none", 3),
        ("spider", "none", 3),
        ("fense", "fense", 3),
        ("fer", "fer", 2),
        ("Words", "Words", 3),
        (FewWords, [Words, FewWords], 2),
    ],
)
def test_the_earliest_best_epoch_is_kept_in_each_direction(own_metrics, criterion, extra, epoch):
    experiment = Experiment({"train.select_by": criterion}, extra_metric=extra)
    curve = enumerate([0.2, 0.1, 0.3, 0.1, 0.3], start=1)
    epochs = [{"epoch": n, "val_cider_d": n, experiment.train.select_by: v} for n, v in curve]
    assert best_epoch(epochs, experiment)["epoch"] == epoch


def test_the_stored_weights_are_those_of_the_lowest_validation_loss(tmp_path, corpus, monkeypatch):
    trainer, _ = trainer_for(job := quick_job(tmp_path, corpus, {"train.select_by": "loss"}))
    trainer.run_epoch(0)
    trainer.run_epoch(1)
    losses = iter([float("inf"), 2.0, 3.0])
    monkeypatch.setattr("aac.stages.validation.ValidationLoss.mean", lambda _: next(losses))
    (training := job.decoding.training).run()
    second = {name: t.numpy().tobytes() for name, t in trainer.model.state_dict().items()}
    assert chosen(training) == 2
    assert tensors_of(training.step.folder / "weights.safetensors") == second
    assert [entry.get("val_loss") for entry in history(training)] == [None, 2, 3]


def test_a_plug_in_metric_chooses_the_epoch_and_its_run_opens_without_it(
    tmp_path, corpus, own_metrics
):
    settings = {"extra_metric": FewWords, "train.select_by": FewWords, "FewWords.scale": 2}
    run_in_process(job := quick_job(tmp_path, corpus, settings))
    training = job.decoding.training
    curve = [entry["val_few_words"] for entry in history(training)]
    assert len(set(curve)) > 1 and chosen(training) == 1 + curve.index(min(curve))
    assert min(curve) == pytest.approx(2 * len(" ".join(val_captions(job)).split()) / 6)
    del REGISTERED["metric FewWords"]
    assert open_run(training.step.folder).decode.beam == 3


def test_a_sentence_model_chooses_the_epoch(tmp_path, corpus, sentence_model):
    settings = {"extra_metric": "sbert_sim", "score.sbert_model": sentence_model, "epochs": 2}
    run_in_process(job := quick_job(tmp_path, corpus, settings | {"train.select_by": "sbert_sim"}))
    ours, theirs = dict(enumerate(val_captions(job))), dict(enumerate(corpus.val.captions))
    expected = aac.score(ours, theirs, metrics=[], sbert_model=sentence_model).corpus["sbert_sim"]
    best = max(entry["val_sbert_sim"] for entry in history(job.decoding.training))
    assert best == pytest.approx(expected)


def test_fense_chooses_the_epoch(tmp_path, corpus, made_up_fense, no_java):
    settings = {"extra_metric": "fense", "train.select_by": "fense", "epochs": 2}
    run_in_process(job := quick_job(tmp_path, corpus, settings))
    job.run()
    expected = json.loads((job.step.folder / "scores.json").read_text())["scores"]["val"]["fense"]
    best = max(entry["val_fense"] for entry in history(job.decoding.training))
    assert best == pytest.approx(expected)


@pytest.mark.slow
def test_spider_chooses_the_epoch(tmp_path, corpus, stand_in_corenlp, meteor):
    job = quick_job(tmp_path, corpus, {"train.select_by": "spider", "epochs": 2})
    run_in_process(job, meteor)
    expected = json.loads((job.step.folder / "scores.json").read_text())["scores"]["val"]["spider"]
    best = max(entry["val_spider"] for entry in history(job.decoding.training))
    assert best == pytest.approx(expected)


def test_only_the_metric_that_chooses_is_in_the_trainings_key(
    tmp_path, corpus, own_metrics, sentence_model, monkeypatch
):
    def key(criterion, settings=()):
        extra = {"extra_metric": "Words+FewWords+sbert_sim", "score.sbert_model": sentence_model}
        settings = extra | {"train.select_by": criterion} | dict(settings)
        return quick_job(tmp_path, corpus, settings).decoding.training.step.key

    assert key("Words") == key("Words", {"FewWords.scale": 2}) != key("Words", {"Words.scale": 2})
    assert key("Words") == key("Words", {"extra_metric": "Words", "beam": 1})
    other = shutil.copytree(sentence_model, tmp_path / "other")
    (other / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    assert key("sbert_sim") != key("sbert_sim", {"score.sbert_model": other})
    assert key("loss") == key("loss", {"score.sbert_model": other})
    before = key("spider"), key("loss")
    pretend_edit(monkeypatch, "metric spice")
    assert key("spider") != before[0] and key("loss") == before[1]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"train.select_by": "test_cider_d"}, "on the test split"),
        ({"train.select_by": "cider"}, "Did you mean 'val_cider_d'"),
        ({"train.select_by": "vocabulary_size"}, "not a validation score that can select"),
        ({"train.select_by": "fense"}, "Add extra_metric=fense"),
        ({"train.select_by": "Words", "extra_metric": "fer"}, r"Add extra_metric=fer\+Words"),
        ({"train.select_by": "Undecided", "extra_metric": "Undecided"}, 'better = "higher" or'),
        ({"train.select_by": "Loss"}, "val_loss is a built-in score"),
        ({"train.select_by": "meteor", "train.tokens": "characters"}, "English words"),
    ],
)
def test_a_criterion_that_cannot_work_is_refused_while_planning(own_metrics, settings, said):
    with pytest.raises(InputError, match=said):
        expand(Sweep(grid=settings), "tiny", {})


def test_a_criterion_that_this_machine_lacks_is_refused_before_training(tmp_path, corpus, no_java):
    check_criteria(quick_plan(tmp_path, corpus, {"train.select_by": ["loss", "rouge_l"]}).trainings)
    plan = quick_plan(tmp_path, corpus, {"train.select_by": ["loss", "meteor"]})
    with pytest.raises(InputError, match=r"val_meteor needs METEOR after each epoch.*Java"):
        check_criteria(plan.trainings)


def test_without_validation_the_criterion_makes_no_second_row():
    grid = {"train.merge_validation": True, "train.select_by": ["loss", "meteor"]}
    assert len(expand(Sweep(grid=grid), "tiny", {}).cells) == 1
