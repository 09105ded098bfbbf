"""Several corpora in one sweep: as an axis, as further test sets, and pooled for training."""

import runpy
import shutil
from collections import Counter
from functools import partial

import numpy as np
import pytest

from aac import Experiment, Search, Sweep
from aac.common.errors import InputError
from aac.common.files import read_json
from aac.config.experiment import resolve
from aac.config.flags import parse_flags
from aac.data.batches import balanced_clips
from aac.data.layouts.clotho import SYNTHETIC_MARK, table_name
from aac.data.loading import read_corpus
from aac.planning.chains import ChainPlanner
from aac.planning.data_checks import check_data
from aac.store.results import read_result
from tests.data.folders import put_sounds, put_table, put_wavcaps
from tests.reports.made_up import report
from tests.support import PROJECT, QUICK, read_csv, tensors_of, trainer_for
from tests.sweep.several import files_of, with_copy

ONLY_A = Sweep(base=Experiment(corpus="a"))
POOLED = Sweep(base=Experiment(corpus="a+b"))


def given(*data):
    flags = parse_flags([word for each in data for word in ("--data", str(each))])
    return [(each.name, each.path) for each in flags.data]


def test_a_corpus_has_its_given_name_or_its_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rate=16k").mkdir()
    assert given("x/clotho", "caps=y", "x/clotho", "rate=16k", "z/a=b") == [
        ("clotho", tmp_path / "x/clotho"),
        ("caps", tmp_path / "y"),
        ("rate-16k", tmp_path / "rate=16k"),
        ("a-b", tmp_path / "z/a=b"),
    ]
    (tmp_path / "16k").mkdir()
    for data, message in [
        (["rate=16k"], "may be the folder ./rate=16k, or 16k under the name rate"),
        (["x/data", "y/data"], "would both be the corpus data"),
        (["a+b=x"], "cannot name a corpus"),
        (["none=x"], "cannot name a corpus"),
        (["a="], "The corpus a has no folder"),
    ]:
        with pytest.raises(InputError, match=message):
            given(*data)


def test_aac_toml_gives_each_corpus_its_own_flags(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AAC_TOML", raising=False)
    toml = f"[data]\na = '{bench.corpora['a']}'\n[data.b]\nfolder = '{bench.corpora['b']}'\n"
    (tmp_path / "aac.toml").write_text(toml + "caption-column = 'caption_2'\n")
    printed = bench.run(
        Sweep(), "--set", "lambda=1", "--set", "m=2", "--dry-run", data="", status=2
    )
    assert "m=2 needs 2 captions per training clip, but b has 1" in printed
    (tmp_path / "aac.toml").write_text(toml + "max_second = 3\n")
    assert "Did you mean 'max_seconds'" in bench.run(Sweep(), data="", status=2)


def test_each_corpus_of_the_axis_is_its_own_sweep_with_its_own_baseline(bench):
    quoted = [{"system": f"best on {c}", "source": "s", "corpus": c, "cider_d": 1} for c in "ba"]
    baseline = {"corpus": "a", "fusion": "low"}
    printed = bench.run(
        Sweep(grid={"fusion": ["high", "low"]}, baseline=baseline, published=quoted)
    )
    assert [[row.system for row in block.published] for block in bench.plan().blocks] == [
        ["best on a"],
        ["best on b"],
    ]
    assert printed.index("best on a") < printed.index("best on b")
    assert [(block.corpus, block.baseline) for block in bench.plan().blocks] == [
        ("a", "corpus=a,fusion=low"),
        ("b", "corpus=b,fusion=low"),
    ]
    alone = bench.run(Sweep(grid={"fusion": ["high", "low"]}), "--dry-run", data="b", name="b")
    assert alone.endswith("2 trials: 2 done, 0 to run\n")


def test_a_cell_that_a_corpus_cannot_run_is_refused_with_the_entry_that_leaves_it_out(
    bench, tmp_path
):
    folder = bench.corpora["b"] = shutil.copytree(bench.corpora["b"], tmp_path / "two")
    rows = [list(row.values())[:3] for row in read_csv(folder / table_name("train"))]
    put_table(folder / table_name("train"), ["file_name", "caption_1", "caption_2"], *rows)
    grid = {"m": [2, 3, 4], "lambda": [0, 1]}
    printed = bench.run(Sweep(grid=grid), status=2)
    assert 'exclude=[{"corpus": "b", "m": [3, 4]}]' in printed and not bench.root.exists()
    fixed = Sweep(grid=grid, exclude=[{"corpus": "b", "m": [3, 4]}])
    assert "6 trials: 0 done" in bench.run(fixed, "--dry-run")


def test_a_further_test_set_only_decodes_and_scores(bench, tmp_path):
    bench.run(Sweep(), data="a", name=None)
    (name,), trained = (p.stem for p in bench.root.glob("runs/sweeps/*.json")), bench.steps("train")
    # Its test split is the validation split of a, whose scores are known.
    other = bench.corpora["v"] = tmp_path / "v"
    shutil.copytree(bench.corpora["a"] / "validation", other / "evaluation")
    shutil.copyfile(bench.corpora["a"] / table_name("val"), other / table_name("test"))
    flags = "--set", "test_on=v+b"
    printed = bench.run(ONLY_A, *flags, "--dry-run", data="abv", name=None)
    assert "Steps to run: 1 features, 2 decode, 2 score" in printed
    bench.run(ONLY_A, *flags, data="abv", name=None)
    assert bench.steps("train") == trained

    runs = {block.corpus: block.configurations[0].runs[0] for block in bench.plan(name).blocks}
    results = {corpus: read_result(bench.root, run) for corpus, run in runs.items()}
    assert results["v"].scores == {"test": results["a"].scores["val"]}
    assert len({result.signatures["test"] for result in results.values()}) == 3


def test_a_test_set_with_the_runs_own_audio_has_its_own_references(bench, tmp_path):
    other = bench.corpora["b"] = shutil.copytree(bench.corpora["a"], tmp_path / "reworded")
    table = other / table_name("test")
    table.write_text(table.read_text().replace("alphatest", "alpha"))
    bench.run(ONLY_A, "--set", "test_on=b")
    own, further = (
        read_result(bench.root, b.configurations[0].runs[0]) for b in bench.plan().blocks
    )
    assert set(own.scores) == {"val", "test"}
    assert own.signatures["test"] != further.signatures["test"]


@pytest.mark.parametrize(
    ("sweep", "flags", "message"),
    [
        (Sweep(), ["--set", "corpus=aa"], "There is no corpus 'aa'. Did you mean 'a'?"),
        (ONLY_A, ["--set", "test_on=d"], "To add it: --data d=DIR"),
        (Sweep(), ["--set", "corpus=a+a"], "names a twice"),
        (Sweep(), ["--set", "corpus=a+"], "does not name corpora"),
        (Sweep(), ["--set", "corpus=#3"], "--data gives only 2"),
        (ONLY_A, ["--set", "test_on=none,b"], "as in test_on=A+B"),
        (Sweep(grid={"lr": [0.1, 0.2]}), ["--screen"], "--set corpus=a"),
        (Search(space={"corpus": ["a", "b"]}, trials=2), [], "must validate on one corpus"),
        (Sweep(published=[{"system": "x", "source": "y"}]), [], "x names no corpus"),
    ],
)
def test_bad_input_is_refused_before_any_work(bench, sweep, flags, message):
    flags += ["--set", "lr=0.1,0.2"] if "--screen" in flags else []
    assert message in bench.run(sweep, *flags, status=2) and not bench.root.exists()


def unsplit(corpus, folder):
    """Its training clips, in a table that names no split."""
    shutil.copytree(corpus / "development", folder / "audio")
    shutil.copyfile(corpus / table_name("train"), folder / "captions.csv")
    return folder


def test_a_corpus_that_names_no_splits_is_no_test_set_and_is_pooled_whole(bench, tmp_path):
    bench.corpora["b"] = unsplit(bench.corpora["b"], tmp_path / "unsplit")
    assert "names none" in bench.run(ONLY_A, "--set", "test_on=b", status=2)
    job = training(bench, corpus="a+b")
    assert len(job.captions) == 8 + 14


def test_one_corpus_under_two_names_is_refused(bench):
    bench.corpora["b"] = bench.corpora["a"]
    assert "have the same clips and captions" in bench.run(Sweep(), status=2)


def scoring(bench, **settings):
    corpora = {name: read_corpus(folder) for name, folder in bench.corpora.items()}
    experiment = resolve("tiny", QUICK, settings)
    return ChainPlanner(bench.root, corpora, []).runs(experiment, [0])[0]["score"][0]


def training(bench, **settings):
    return scoring(bench, **settings).decoding.training


def test_a_pool_learns_all_training_captions_and_reuses_each_corpus_features(bench):
    bench.run(Sweep())
    features = bench.steps("features")
    bench.run(POOLED, "--set", "lambda=0.5")
    words = read_json(bench.trained("base").folder / "vocabulary.json")
    assert {"alpha", "beta"} <= set(words) and not {"alphatest", "betatest"} & set(words)
    assert bench.steps("features") == features
    assert not list(bench.root.rglob("*.wav"))


@pytest.mark.parametrize("stored", [False, True])
def test_a_clip_that_is_left_out_is_as_if_its_corpus_lacked_it(bench, tmp_path, stored):
    clean, flags = bench.corpora["b"], ["--set", f"encoder.stored={stored}", "--set", "lambda=1"]
    bench.corpora["b"] = with_copy(
        clean, tmp_path / "leaky", files_of(bench.corpora["a"], "test")[1]
    )
    printed = bench.run(POOLED, *flags)
    assert "the test split of a, and of their parents: 1 matching clip of b" in printed
    assert [clip["file"] for clip in bench.plan().left_out] == [files_of(clean, "train")[0].name]
    with_leak = bench.trained("base")

    shorter = bench.corpora["b"] = shutil.copytree(clean, tmp_path / "shorter")
    header, _, *rows = (shorter / table_name("train")).read_text().splitlines()
    (shorter / table_name("train")).write_text("\n".join([header, *rows]))
    assert "matching clip" not in bench.run(POOLED, *flags)
    ours, theirs = (
        step.folder / "weights.safetensors" for step in (with_leak, bench.trained("base"))
    )
    assert ours != theirs and tensors_of(ours) == tensors_of(theirs)


def test_a_source_id_leaves_out_another_excerpt_of_a_recording(bench, tmp_path):
    for name, split, place in [("a", "val", 2), ("b", "train", 5)]:
        folder = bench.corpora[name] = shutil.copytree(bench.corpora[name], tmp_path / name)
        row = [files_of(folder, split)[place].name, "4711"]
        table = table_name(split).replace("captions", "metadata")
        put_table(folder / table, ["file_name", "sound_id"], row)
    (leak,) = training(bench, corpus="a+b").splits[1].leaks
    assert (leak.clip, leak.by, tuple(leak.held_out)) == (5, "source", ("a", "val"))
    assert not training(bench, corpus="a+b", **{"train.merge_validation": True}).splits[2].leaks


def notes_on(root, read, *corpora):
    runs = [resolve("tiny", QUICK, {"corpus": each}) for each in corpora]
    return " ".join(check_data(ChainPlanner(root, read, runs), runs))


def test_clotho_without_its_freesound_ids_is_refused_beside_wavcaps(bench, tmp_path, monkeypatch):
    read = {"a": read_corpus(shutil.copytree(bench.corpora["a"], tmp_path / "a"))}
    read["w"] = read_corpus(put_wavcaps(tmp_path / "w", FreeSound=list("123456")))
    notes = partial(notes_on, bench.root, read)

    assert "a has no Freesound ids" in notes("a+w") and "Freesound" not in notes("a", "w")
    monkeypatch.setattr("aac.planning.data_checks.known_corpus", lambda _: "clotho")
    with pytest.raises(InputError, match="would be trained on"):
        notes("a+w")
    row = [files_of(tmp_path / "a", "test")[0].name, "3"]
    put_table(tmp_path / "a/clotho_metadata_evaluation.csv", ["file_name", "sound_id"], row)
    read["a"] = read_corpus(tmp_path / "a")
    assert "1 matching clip of w" in notes("a+w") and "Freesound" not in notes("a+w")


def test_equal_group_numbers_are_counted_with_the_way_to_tell_them_apart(bench, tmp_path):
    splits = ["train"] * 2 + ["val"] * 2 + ["test"] * 2
    for name, groups in {"a": range(6), "b": range(5, 11)}.items():
        rows = [
            [f"{n}.wav", "Rain", *each] for n, each in enumerate(zip(splits, groups, strict=True))
        ]
        put_table(tmp_path / name / "t.csv", ["file_name", "caption", "split", "group"], *rows)
        put_sounds(tmp_path / name, [row[0] for row in rows])
    note = notes_on(bench.root, {name: read_corpus(tmp_path / name) for name in "ab"}, "a+b")
    assert "1 matching clip of b (1 by the same source id). If equal ids in the `group`" in note


def test_a_further_test_set_is_never_trained_on_and_retrains_no_finished_run(bench, tmp_path):
    heard = files_of(bench.corpora["b"], "test")[0]
    bench.corpora["a"] = with_copy(bench.corpora["a"], tmp_path / "leaky", heard)
    bench.run(ONLY_A)
    printed = bench.run(ONLY_A, "--set", "test_on=b", status=2)
    assert "they were trained on recordings of that test split" in printed
    printed = bench.run(ONLY_A, "--set", "test_on=b", "--dry-run", name="anew")
    assert "the test split of b, and of their parents: 1 matching clip of a" in printed
    assert len(training(bench, corpus="a", test_on="b").captions) == 7


@pytest.mark.parametrize(("first", "added"), [(5, 40), (5, 5), (7, 3), (1, 1)])
def test_a_balanced_epoch_has_the_first_corpus_and_as_many_clips_again(first, added):
    seen, orders = Counter(), set()
    for epoch in range(40):
        clips = balanced_clips(first, added, epoch, np.random.default_rng)
        assert clips[:first] == list(range(first)) and len(clips) == 2 * first
        seen.update(clips[first:])
        drawn = [seen[clip] for clip in range(first, first + added)]
        assert sum(drawn) == (epoch + 1) * first and max(drawn) - min(drawn) <= 1
        orders.add(tuple(clips))
    assert len(orders) > added / first or added == 1


def test_a_balanced_trainer_draws_anew_each_epoch_and_a_pooled_one_takes_all(bench):
    def clips(trainer, epoch):
        return sorted(sample.clip for batch in trainer.batches(epoch) for sample in batch)

    balanced, _ = trainer_for(scoring(bench, corpus="a+b", **{"train.balanced": True}))
    assert clips(balanced, 0)[:8] == list(range(8)) and len(set(clips(balanced, 0))) == 16
    assert clips(balanced, 0) != clips(balanced, 1) == clips(balanced, 1)
    assert clips(trainer_for(scoring(bench, corpus="a+b"))[0], 0) == list(range(22))


def test_a_search_runs_on_a_pool_after_a_parent(bench):
    base = Experiment({"train.init": Experiment(corpus="c", lr=0.005)}, corpus="a+b")
    search = Search(base=base, space={"lr": [0.001, 0.01]}, trials=2, confirm=1)
    printed = bench.run(search, "--set", "lr=0.001,0.01", data="abc")
    assert printed.count("parent c seed 1000003  trained") == 1
    assert all(row["state"] == "done" for row in bench.table())


def test_a_search_among_parents_continues_from_its_stored_study(bench):
    space = {"train.init": [Experiment(corpus="b"), Experiment(corpus="c")]}
    search = Search(base=Experiment(corpus="a"), space=space, trials=1, confirm=2)
    bench.run(search, data="abc")
    bench.run(search, "--trials", 2, data="abc")
    assert {row["config"] for row in bench.table()} == {"corpus=a", "b → a", "c → a"}


@pytest.mark.slow
def test_the_shipped_comparison_runs_on_the_built_in_corpora(bench):
    sweep = runpy.run_path(str(PROJECT / "sweeps" / "grid_transfer.py"))["sweep"]
    printed = bench.run(sweep, "--set", "epochs=1", "--set", "train.batch_size=64", data="")
    assert [row["config"] for row in bench.table() if row["state"] == "done"] == [
        "corpus=synthetic",
        "corpus=synthetic+synthetic2,train.balanced=false",
        "corpus=synthetic+synthetic2,train.balanced=true",
        "synthetic2 → synthetic",
    ]
    assert "matching clip" not in printed
    assert "--data gives only 1" in bench.run(sweep, data="a", status=2)


def test_a_sweep_keeps_its_name_where_its_corpus_lies_in_an_inner_folder(bench, tmp_path):
    (shutil.copytree(bench.corpora["a"], tmp_path / "outer" / "v2") / SYNTHETIC_MARK).unlink()
    flags = "--data", tmp_path / "outer", "--dry-run"
    more = "--data", bench.corpora["b"], "--set", "corpus=outer", "--set", "test_on=beta"
    for words in (flags, flags + more):
        assert "sweep   study-v2-tiny" in bench.run(Sweep(), *words, data="", name=None)


def test_a_validation_clip_that_is_in_a_further_test_set_is_counted(bench, tmp_path):
    folder = bench.corpora["a"] = shutil.copytree(bench.corpora["a"], tmp_path / "a")
    shutil.copyfile(files_of(bench.corpora["b"], "test")[0], files_of(folder, "val")[0])
    note = "The test split of b matches 1 validation clip of a"
    assert note in bench.run(ONLY_A, "--set", "test_on=b", "--dry-run")
    chain = Sweep(base=Experiment({"train.init": Experiment(corpus="a")}, corpus="b"))
    assert note in bench.run(chain, "--dry-run")
    assert note not in bench.run(Sweep(), "--dry-run")


def test_together_a_block_has_a_baseline_that_was_trained_on_its_corpus(bench, capsys):
    bench.run(ONLY_A, "--set", "test_on=b", name="across")
    bench.run(Sweep(), data="b", name="within")
    out = bench.root / "reports" / "study"
    report(capsys, "across", "within", "--together", "--root", bench.root, "--out", out)
    baselines = {
        row["test_set"]: row["config"] for row in bench.table() if row["baseline"] == "true"
    }
    assert baselines == {"a": "across: base", "b": "within: base"}
