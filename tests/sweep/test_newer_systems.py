"""Sweeps with self-critical rows, the 2024 recipe and ConvNeXt."""

import importlib

import pytest
import torch

import aac
from aac import Experiment, Search, Sweep
from aac.common.files import file_digest
from aac.config.chains import chain_of
from aac.config.experiment import given, resolve
from aac.config.registry import FETCHABLE
from aac.config.settings import Encoder
from aac.data.loading import read_corpus
from aac.planning.chains import ChainPlanner
from aac.planning.grid import expand
from aac.store.results import read_history
from benchmarks.self_critical import rewards
from tests.support import QUICK, read_csv, run_aac
from tests.sweep.several import files_of

OBJECTIVES = {"train.objective": ["cross_entropy", "self_critical"]}


def test_a_self_critical_row_continues_the_other_row_at_its_seed(bench):
    sweep = Sweep(
        base=Experiment({"self_critical.epochs": 3}), grid={"lambda": [0, 1]} | OBJECTIVES
    )
    printed = bench.run(sweep, data="a", seeds=(0, 1))
    assert "no effect" not in printed and "extra_metric=fer" in printed
    assert len(bench.steps("train")) == 2 * 2 * 2
    for weight, seed in [(0, 0), (0, 1), (1, 1)]:
        parent, child = (
            bench.trained(f"lambda={weight},train.objective={name}", seed)
            for name in OBJECTIVES["train.objective"]
        )
        assert child.require().inputs["parent"] == parent.key
        assert [set(e) >= {"reward", "val_cider_d"} for e in read_history(child)] == [True] * 3
        assert "proxy_loss" not in read_history(child)[0] and len(read_history(parent)) == 2
    assert not any("frozen" in row["labels"] for row in bench.table())
    before, after = (aac.load(step.folder).module.state_dict() for step in (parent, child))
    assert all(t.equal(after[name]) == name.startswith("encoder.") for name, t in before.items())

    first = read_csv(next(child.folder.rglob("captions_test.csv")))[0]
    (clip,) = (c for c in files_of(bench.corpora["a"], "test") if c.name == first["file_name"])
    assert aac.caption(child.folder, clip)[0].text == first["caption_predicted"]


def test_it_starts_from_a_run_folder_and_from_stored_outputs(bench):
    stored = {"encoder.stored": True, "self_critical.epochs": 1}
    bench.run(Sweep(base=Experiment(stored), grid=OBJECTIVES), data="a")
    assert len(bench.steps("encode")) == 3
    folder = bench.trained("train.objective=cross_entropy").folder
    later = Experiment({"train.objective": "self_critical", "train.init": folder})
    bench.run(Sweep(base=later), "--set", "epochs=4", data="a")
    assert len(read_history(bench.trained("base"))) == 4


def test_it_raises_the_training_reward_of_its_parent(bench):
    base = Experiment({"train.objective": "self_critical", "self_critical.lr": 1e-3})
    bench.run(Sweep(base=base), "--set", "epochs=8", data="a")
    experiment = resolve("tiny", QUICK, {"epochs": 8}, given(base))
    chains = ChainPlanner(bench.root, {"a": read_corpus(bench.corpora["a"])}, [experiment])
    found = rewards(chains.runs(experiment, [0])[0]["train"][0])
    assert found["after"] > 1.1 * found["before"] > 0


@pytest.mark.parametrize(
    ("name", "rows"), [("conette_table", 2), ("grid_lambda_decay", 4), ("grid_self_critical", 2)]
)
def test_a_shipped_sweep_runs_at_tiny_size(bench, name, rows):
    sweep = importlib.import_module(f"sweeps.{name}").sweep
    printed = bench.run(sweep, "--set", "self_critical.epochs=1", data="a")
    assert [run["state"] for run in bench.table()] == ["done"] * rows and "warning" not in printed


def test_a_search_tells_apart_rows_that_differ_only_in_their_parents(bench):
    base = Experiment({"train.objective": "self_critical"})
    printed = bench.run(
        Search(base=base, space={"lambda": [0, 1]}, trials=2), "--dry-run", data="a"
    )
    assert "no effect" not in printed


def test_the_recipe_takes_audiocaps_values_from_a_lone_corpus_of_that_name(bench, monkeypatch):
    sweep = Sweep(grid={"preset": "cnn14_trans", "encoder.weights": "scratch"})

    def planned(name, status=0):
        words = ["--root", bench.root, "--data", f"{name}={bench.corpora['a']}", "--dry-run"]
        with pytest.raises(SystemExit, match=str(status)):
            sweep.main(list(map(str, words)))
        return "".join(bench._capsys.readouterr())

    monkeypatch.setattr("aac.planning.announce.listing", lambda plan: [repr(plan.manifest)])
    monkeypatch.setattr("aac.planning.forecast.disk_lines", lambda *_, **__: [])
    assert "'train.epochs': 100" in (printed := planned("AudioCaps")) and "for AudioCaps" in printed
    assert "'train.epochs': 400" in planned("mine")
    monkeypatch.setattr("aac.planning.recipe_notes.known_corpus", lambda corpus: "audiocaps")
    assert "give it as --data audiocaps=DIR" in planned("mine", status=2)


@pytest.mark.parametrize(
    ("heard", "label"),
    [(False, None), (True, "encoder pretrained on"), (None, "encoder perhaps pretrained on")],
)
def test_on_audiocaps_a_convnext_is_labelled_by_its_checkpoint(bench, monkeypatch, heard, label):
    spec, file = FETCHABLE["convnext_tiny"], bench.root.parent / f"{heard}.pth"
    torch.save({"model": spec.load()(Encoder(width=2), 224).state_dict(), "of": heard}, file)
    if heard is not None:
        monkeypatch.setitem(spec.audioset_by_md5, file_digest(file, "md5"), heard)
    monkeypatch.setattr("aac.planning.labels.known_corpus", lambda corpus: "audiocaps")
    monkeypatch.setattr("aac.planning.announce.listing", lambda plan: [repr(plan.manifest)])
    settings = {"preset": "cnext_trans", "encoder.width": 2, "encoder.weights": file}
    printed = bench.run(Sweep(base=Experiment(settings)), "--dry-run", data="a")
    assert "'encoder frozen'" in printed
    assert f"'{label} AudioSet'" in printed if label else "AudioSet" not in printed


def chains_of(base, grid, corpora=("clotho", "audiocaps")):
    cells = expand(Sweep(base=base, grid=grid), "paper", {}, corpora).cells
    return {cell.name: [link.train for link in chain_of(cell.experiment)] for cell in cells}


PRETRAINED = {"corpus": "clotho", "train.init": Experiment(corpus="audiocaps")}


def test_a_parent_gets_the_recipe_for_its_own_corpus():
    chains = chains_of(Experiment(preset="cnext_trans"), [{"corpus": "audiocaps"}, PRETRAINED])
    (alone,), (parent, child) = chains.values()
    assert parent == alone
    assert (parent.epochs, parent.label_smoothing, parent.gradient_norm) == (100, 0.1, 10)
    assert (child.epochs, child.label_smoothing, child.gradient_norm) == (400, 0.2, 1)


def test_a_parent_can_have_a_recipe_that_its_child_lacks():
    init = Experiment(corpus="audiocaps", recipe="conette")
    parent, child = chain_of(resolve("tiny", {"corpus": "clotho", "train.init": init}))
    assert (parent.augment.mixup, child.augment.mixup) == (0.4, 0)


def test_after_pretraining_the_self_critical_row_continues_the_fine_tuned_one():
    chains = chains_of(Experiment(epochs=50, lr=1e-3), PRETRAINED | OBJECTIVES)
    first, second = (
        f"audiocaps → clotho,train.objective={o}" for o in OBJECTIVES["train.objective"]
    )
    assert chains[second][:2] == chains[first]
    assert (chains[second][2].epochs, chains[second][2].lr) == (20, 5e-5)


def test_the_recipes_rules_for_words_do_not_hold_for_characters():
    decode = resolve("paper", {"recipe": "conette", "train.tokens": "characters"}).decode
    assert (decode.max_tokens, decode.min_tokens, decode.no_repeat) == (120, 0, False)


def test_status_shows_a_self_critical_trial_that_has_not_run(bench, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("aac.cli.sweep.run_plan", interrupt)
    bench.run(Sweep(grid=OBJECTIVES), data="a", status=130)
    status, printed, _ = run_aac("status", "--root", bench.root)
    assert (status, "2 waiting" in printed) == (0, True)
