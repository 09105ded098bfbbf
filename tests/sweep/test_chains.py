"""`train.init` as an `Experiment`: parents that are trained in the sweep, once for each seed."""

import shutil

import pytest
import torch

import aac
from aac import Experiment, Sweep, plugin
from aac.common.files import read_json
from aac.planning.grid import expand
from tests.reports.made_up import report
from tests.support import tensors_of
from tests.sweep.several import files_of, with_copy

FROM_B = Experiment(corpus="b")


def after(parent, **settings):
    return Experiment({"train.init": parent}, **settings)


def names(sweep, **typed):
    return [cell.name for cell in expand(sweep, "tiny", typed).cells]


def weights(step):
    return tensors_of(step.folder / "weights.safetensors")


def test_a_row_is_named_by_what_it_is():
    parents = ["none", FROM_B, after(Experiment(corpus="c+a"), corpus="b", epochs=9)]
    sweep = Sweep(base=Experiment(corpus="a"), grid={"train.init": parents})
    assert names(sweep) == ["corpus=a", "b → a", "c+a → b → a"]
    assert "except for these: c+a → b (epochs=9) → a" in expand(sweep, "tiny", {}).notes[-1]
    assert names(sweep, beam=[1, 2])[2:4] == ["b → a,beam=1", "b → a,beam=2"]
    longer = [Experiment(corpus="b", epochs=epochs) for epochs in (5, 9)]
    assert names(sweep, **{"train.init": longer}) == ["b (epochs=5) → a", "b (epochs=9) → a"]


def test_a_setting_that_only_the_parent_uses_is_an_axis():
    sweep = Sweep(base=after(Experiment(corpus="b", lambda_=1), corpus="a"), grid={"m": [2, 3]})
    assert names(sweep) == ["b → a,m=2", "b → a,m=3"]
    assert names(Sweep(base=after(FROM_B, corpus="a"), grid={"m": [2, 3]})) == ["b → a"]


def test_each_seed_has_one_parent_which_is_the_run_that_a_row_would_train(bench, capsys):
    grid = [
        {
            "corpus": "a",
            "train.init": Experiment(corpus="b", fusion="high", lambda_=0),
            "lambda": [0, 1],
        },
        {"corpus": "b"},
    ]
    printed = bench.run(Sweep(grid=grid), seeds=(0, 1))
    assert "6 trials: 0 done, 6 to run; 2 parents to train first" in printed
    assert len(bench.steps("train")) == 6 and "is left to" not in printed
    own = [[run.train] for run in bench.row("corpus=b").runs]
    for child in ("b → a,lambda=0", "b → a,lambda=1"):
        assert [run.parents for run in bench.row(child).runs] == own

    flags = "--where", "train.init=fusion=high, lambda=0, corpus=b", "--baseline", "b -> a,lambda=1"
    report(capsys, "--root", bench.root, *flags, "--out", bench.root / "reports" / "study")
    assert "b → a,lambda=1" in {row["config"] for row in bench.table() if row["baseline"] == "true"}

    # The released way to start from a run is to name its folder.
    chained, parent = weights(bench.trained("b → a,lambda=0", 1)), bench.trained("corpus=b", 1)
    bench.run(Sweep(), "--set", f"train.init={parent.folder}", data="a", seeds=(1,))
    assert weights(bench.trained("base", 1)) == chained


def test_a_change_to_the_first_run_of_a_chain_changes_every_key_after_it(bench):
    def keys(epochs):
        first = Experiment(corpus="c", epochs=epochs)
        bench.run(Sweep(base=after(after(first, corpus="b"), corpus="a")), data="abc")
        (run,) = bench.row("c → b → a").runs
        return [*run.parents, run.train]

    assert len({*keys(1), *keys(2)}) == 6
    assert len(bench.steps("decode")) == 2
    trained = bench.trained("c → b → a")
    assert len(list(trained.folder.glob("fingerprints-*"))) == 3
    clip = files_of(bench.corpora["a"], "test")[0]
    assert aac.caption(trained.folder, [clip])


def test_a_failed_parent_fails_only_its_descendants(bench, forgetting_plugins):
    @plugin("loss")
    class Broken(torch.nn.Module):
        def __init__(self, sizes):
            super().__init__()

        def forward(self, batch):
            raise RuntimeError("it is broken")

    broken = Experiment(corpus="c", extra_loss=Broken)
    parents = ["none", FROM_B, broken, after(broken, corpus="b")]
    printed = bench.run(Sweep(grid={"corpus": "a", "train.init": parents}), data="abc", status=1)
    assert {row["config"]: row["state"] for row in bench.table()} == {
        "corpus=a": "done",
        "b → a": "done",
        "c → a": "failed",
        "c → b → a": "failed",
    }
    assert "c → a seed 0: its parent failed: RuntimeError: it is broken" in printed


@pytest.mark.parametrize(
    ("parent", "message"),
    [
        (Experiment(corpus="b", fusion="low"), "fusion is low there and high here"),
        (after(Experiment({"decoder.width": 32}), corpus="b"), "decoder.width is 32 there"),
        (Experiment(corpus="bb"), "There is no corpus 'bb'"),
        (Experiment(corpus="b", lambda_=1, m=6), "lambda_=0 in the parent's Experiment"),
        (Experiment({"decoder.frozen": True}), "A parent in a → a cannot be trained"),
        (
            Experiment({"train.merge_validation": True}),
            "Give both runs the same train.merge_validation",
        ),
        ({"corpus": "b"}, "A parent is an Experiment"),
    ],
)
def test_a_parent_that_does_not_fit_is_refused_before_any_work(bench, parent, message):
    sweep = Sweep(grid={"corpus": "a", "train.init": [parent]})
    assert message in bench.run(sweep, status=2) and not bench.root.exists()


def test_a_frozen_decoder_needs_a_parent_that_knows_its_words(bench):
    def sweep(corpus):
        parent = Experiment({"decoder.frozen": False}, corpus=corpus)
        return Sweep(base=Experiment({"decoder.frozen": True, "train.init": parent}, corpus="a"))

    assert "alpha" in bench.run(sweep("b"), "--dry-run", status=2)
    bench.run(sweep("b+a"), "--dry-run")


def test_a_parent_leaves_out_what_any_descendant_is_evaluated_on(bench, tmp_path):
    leaky = with_copy(bench.corpora["b"], tmp_path / "b", files_of(bench.corpora["a"], "val")[0])
    shutil.copyfile(files_of(bench.corpora["c"], "test")[0], files_of(leaky, "train")[1])
    bench.corpora["b"] = leaky
    grid = [{"corpus": ["a", "c"], "train.init": FROM_B}, {"corpus": "b"}]
    printed = bench.run(Sweep(grid=grid), data="abc")
    assert "1 parent to train first" in printed and printed.count("1 matching clip of b") >= 2
    (key,) = bench.row("b → a").runs[0].parents
    assert key != bench.row("corpus=b").runs[0].train
    # Those rows' runs have heard neither test split, so each can be scored on both, at more seeds.
    across = [grid[0] | {"test_on": "a+c"}]
    printed = bench.run(Sweep(grid=across), "--dry-run", data="abc", seeds=(0, 1))
    assert "Steps to run: 3 train, 6 decode, 6 score" in printed
    # A stored run is refused as a parent if it has heard any evaluation clip.
    for folder, status in [
        (bench.root / "runs/train" / key, 0),
        (bench.trained("corpus=b").folder, 2),
    ]:
        for flags in (["corpus=a"], ["corpus=b", "--set", "test_on=c"]):
            start = "--set", f"train.init={folder}", "--set", *flags, "--dry-run"
            bench.run(Sweep(), *start, data="abc", status=status, name="other")


def test_a_frozen_encoders_outputs_are_stored_once_for_every_role(bench):
    bench.run(Sweep(base=Experiment({"encoder.stored": True})))
    stored = bench.steps("encode")
    grid = [{"corpus": "a+b", "test_on": "b"}, {"corpus": "a", "train.init": FROM_B}]
    bench.run(Sweep(base=Experiment({"encoder.stored": True}), grid=grid))
    assert len(stored) == 6 and bench.steps("encode") == stored


def test_a_child_stores_the_outputs_of_its_own_seeds_trained_encoder(bench):
    parent = Experiment({"encoder.stored": False}, corpus="b")
    child = Experiment({"encoder.stored": True, "train.init": parent}, corpus="a")
    bench.run(Sweep(base=child), seeds=(0, 1))
    assert len(bench.steps("encode")) == 2 * 3
    folder = bench.trained("b → a", 1).folder
    stored = next(folder.rglob("captions_test.csv")).read_text()
    clip = files_of(bench.corpora["a"], "test")[0]
    assert f"{clip.name},{aac.caption(folder, [clip])[0].text}\n" in stored


def test_a_child_follows_a_parent_that_has_other_weights_now(bench, monkeypatch):
    sweep = Sweep(base=after(FROM_B, corpus="a"))
    bench.run(sweep)
    child, (key,) = bench.trained("b → a"), bench.row("b → a").runs[0].parents
    before, written = weights(child), bench.steps("train")[child.key]
    shutil.rmtree(bench.root / "runs/train" / key)
    bench.run(sweep)
    assert bench.steps("train")[child.key] == written

    shutil.rmtree(bench.root / "runs/train" / key)
    with monkeypatch.context() as patch:  # as on a GPU, the same step gives other weights
        patch.setattr("aac.training.trainer.caption_rate", lambda *_: 1e-4)
        bench.run(sweep)
    assert weights(child) != before
    assert read_json(child.folder / "step.json")["inputs"]["parent"] == key
    assert "1 done, 0 to run" in bench.run(sweep, "--dry-run")
    assert "1 parent to train first" in bench.run(sweep, "--dry-run", "--force", "train")
