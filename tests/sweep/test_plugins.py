import importlib
import math
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from aac import Examples, Experiment, Frames, Sweep, plugin
from aac.common.errors import InputError
from aac.common.source import parse_without_docstrings
from aac.config.registry import REGISTERED
from aac.metrics.plugin_server import score_with
from aac.models.decoders.plugins import PluginDecoder
from aac.models.encoders.plugins import PluginEncoder
from aac.planning.checks import check_weights_load
from aac.planning.grid import expand
from aac.store import plugin_source
from aac.training.captioning import caption_clips
from tests.support import documented_plugins, quick_job, trainer_for

STUDY = '''
import torch
from torch import nn
import scales
from aac import plugin
from shapes import squash

POWER = 2
TABLE = {}
TABLE["a"] = 1
UNUSED = 1


class Base(nn.Module):
    offset = 0


@plugin("loss")
class Mine(Base):
    """A docstring."""

    def __init__(self, sizes, *, weight: float = 1):
        super().__init__()

    def forward(self, batch):
        return squash(batch.hidden[0]).pow(POWER).mean() * scales.GAIN * TABLE["a"]


@plugin("metric")
class Length:
    def __call__(self, captions, references):
        return [len(caption) for caption in captions]


grid = {"m": [2, 3]}
'''
FILES = {
    "study": STUDY,
    "scales": "GAIN = 3\n",
    "shapes": "LIMIT = 5\ndef squash(x): return (x / LIMIT).tanh()\ndef spare(): 7\n",
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import files afresh, as a new run of a sweep file would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    known = set(REGISTERED)

    def forget():
        for name in FILES:
            sys.modules.pop(name, None)
        for name in set(REGISTERED) - known:
            del REGISTERED[name]
        parse_without_docstrings.cache_clear()

    def importing(files):
        forget()
        for name, source in files.items():
            (tmp_path / f"{name}.py").write_text(source, encoding="utf-8")
        importlib.invalidate_caches()
        return importlib.import_module("study")

    yield importing
    forget()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (".mean()", ".sum()", "train"),
        ("POWER = 2", "POWER = 4", "train"),
        ('TABLE["a"] = 1', 'TABLE["a"] = 2', "train"),
        ("offset = 0", "offset = 1", "train"),
        ("GAIN = 3", "GAIN = 4", "train"),
        ("LIMIT = 5", "LIMIT = 6", "train"),
        ("float = 1", "float = 2", "train"),
        ("len(caption)", "-len(caption)", "score"),
        ("[2, 3]", "[2, 3, 4]", None),
        ("UNUSED = 1", "UNUSED = 2\nMORE = 3", None),
        ("A docstring.", "Another.", None),
        ("POWER = 2", "POWER = (2)  # squared", None),
        ("spare(): 7", "spare(): 8", None),
    ],
)
def test_an_edit_runs_again_what_uses_it(load, tmp_path, corpus, old, new, expected):
    def keys(files):
        study = load(files)
        job = quick_job(tmp_path, corpus, {"extra_loss": study.Mine, "extra_metric": "Length"})
        return {"train": job.decoding.training.step.key, "score": job.step.key}

    edited = {name: source.replace(old, new) for name, source in FILES.items()}
    before, after = keys(FILES), keys(edited)
    assert edited != FILES
    assert next((stage for stage in before if before[stage] != after[stage]), None) == expected


IDEAS = """
import torch
from aac import plugin

SCALE, OPTIONS, ACTIVATIONS = 1, {"gain": 1}, {}
WEIGHTS = torch.ones(2000)


def configure(gain):
    OPTIONS["gain"] = gain


def register(function):
    ACTIVATIONS[function.__name__] = function


@plugin("metric")
class Idea:
    k = 1

    @torch.no_grad()
    def __call__(self, captions, references):
        import scales

        return [SCALE * self.k * OPTIONS["gain"] * scales.GAIN * ACTIVATIONS["act"](WEIGHTS)]
"""


@pytest.mark.parametrize(
    "line",
    [
        "shapes.SCALE = {}",
        "shapes.Idea.k = {}",
        "setattr(shapes.Idea, 'k', {})",
        "shapes.configure({})",
        "shapes.WEIGHTS[1000] = {}",
        "@shapes.register\ndef act(x): return x * {}",
        "shapes.ACTIVATIONS['act'] = lambda x: x * {}",
        "import functools; shapes.ACTIVATIONS['act'] = functools.partial(pow, {})",
        "def make(n): return lambda x: x * n\nshapes.ACTIVATIONS['act'] = make({})",
        "if __name__ != '__main__':\n    shapes.SCALE = {}",
        "import scales; scales.GAIN = {}",
        "GAIN = {}",
        "import collections; shapes.OPTIONS['gain'] = collections.deque([{}])",
        "import pathlib; shapes.SCALE = pathlib.Path('v{}/words.txt')",
        "class S: __slots__ = ['x']\nshapes.SCALE = S(); shapes.SCALE.x = {}",
        "def act(x): return act.gain\nact.gain = {}; shapes.register(act)",
    ],
)
def test_a_value_that_is_set_from_afar_is_in_the_key(load, line):
    def key(number):
        files = {"study": "import shapes\n", "shapes": IDEAS, "scales": "GAIN = 1\n"}
        files["scales" if line.startswith("GAIN") else "study"] += line.format(number)
        return plugin_source.plugin_digest(load(files).shapes.Idea)

    assert key(2) == key(2) != key(3)


UNSTEADY = """
from os import environ
try:
    from .shapes import LIMIT
except ImportError:
    from shapes import LIMIT
import scales
from aac import plugin
from aac.store.plugin_source import plugin_digest

STOP = list({"a", "the", "of", "and"})
SEEN = dict.fromkeys(set(STOP))

@plugin("metric")
class Mine:
    def __call__(self, captions, references):
        return STOP, SEEN, environ, LIMIT, scales.GAIN

print(plugin_digest(Mine))
"""


def test_an_unchanged_file_has_one_key(tmp_path):
    files = FILES | {"study": UNSTEADY, "scales": "import time\nGAIN, STARTED = 3, time.time()"}
    for name, source in files.items():
        (tmp_path / f"{name}.py").write_text(source)
    command = [sys.executable, tmp_path / "study.py"]
    keys = {subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": n}) for n in "123"}
    assert len(keys) == 1


@pytest.mark.parametrize("name", ["Beam", "Loss", "ValCiderD", "Spice", "Seed"])
def test_a_metric_cannot_take_another_columns_name(load, name):
    load({"study": f"from aac import plugin\n@plugin('metric')\nclass {name}: pass"})
    with pytest.raises(InputError, match="Rename it"):
        expand(Sweep(grid={"extra_metric": name}), "tiny", {})


def test_the_modules_beside_a_plugin_travel_with_it(load):
    assert [m.__name__ for m in plugin_source.plugin_modules(load(FILES).Mine)] == sorted(FILES)


def test_its_own_settings_are_axes_only_where_it_is_used(load):
    study = load(FILES)
    sweep = Sweep(grid={"extra_loss": ["none", study.Mine], "Mine.weight": [0.5, 2]})
    assert [cell.name for cell in expand(sweep, "tiny", {}).cells] == [
        "extra_loss=none",
        "extra_loss=Mine,Mine.weight=0.5",
        "extra_loss=Mine,Mine.weight=2",
    ]
    for settings, message in [
        ({"Mine.wieght": 1}, "Did you mean 'Mine.weight'"),
        ({"Mine.weight": "heavy"}, "not a number"),
        ({"extra_loss": "Mien"}, "Did you mean 'Mine'"),
        ({"encoder": study.Mine}, "encoder=Mine is not known"),
        ({"decoder": study.Base}, "Put @plugin"),
    ]:
        with pytest.raises(InputError, match=message):
            Experiment(settings)


def test_the_documented_encoder_and_decoder_learn(load, tmp_path, three_clips):
    study = load({"study": documented_plugins()})
    settings = {"encoder": study.Strided, "decoder": study.Lstm, "extra_loss": study.Agreement}
    trainer, vocabulary = trainer_for(quick_job(tmp_path, three_clips, settings | {"epochs": 60}))
    means = [trainer.run_epoch(epoch) for epoch in range(60)]
    assert means[0]["loss"] == pytest.approx(means[0]["caption_loss"] + means[0]["extra_agreement"])
    captions = caption_clips(trainer.model, vocabulary, trainer.data.features, 3, 8)
    assert captions == [clip[0] for clip in three_clips.train.captions]
    with pytest.raises(InputError, match="has one stage"):
        expand(Sweep(grid={"encoder": study.Strided, "fusion": ["high", "dual"]}), "tiny", {})


@pytest.mark.parametrize(
    "settings",
    [
        {"encoder": "Tagger", "augment.time_stripes": 1},
        {"encoder": "Adapter", "decoder": "Prompt", "fusion": "dual", "encoder.frozen": True},
    ],
)
def test_the_documented_pretrained_encoder_and_wrappers_train(
    load, tmp_path, three_clips, monkeypatch, settings
):
    monkeypatch.chdir(tmp_path)
    torch.save(nn.Conv1d(80, 256, 9).state_dict(), "tagger.pt")
    load({"study": documented_plugins()})
    job = quick_job(tmp_path, three_clips, settings | {"epochs": 8})
    check_weights_load([job.decoding.training])
    trainer, _ = trainer_for(job)
    losses = [trainer.run_epoch(epoch)["loss"] for epoch in range(8)]
    assert losses[-1] < 0.8 * losses[0]


def test_the_documented_mixup_and_contrastive_loss_learn(load, tmp_path, three_clips):
    study = load({"study": documented_plugins()})
    settings = {"extra_augment": study.Mixup, "extra_loss": study.Contrastive, "epochs": 60}
    trainer, vocabulary = trainer_for(quick_job(tmp_path, three_clips, settings))
    terms = [trainer.run_epoch(epoch)["extra_contrastive"] for epoch in range(60)]
    # With two captions per clip, chance is ln 6 and the least is ln 2.
    assert 0.1 * math.log(2) <= min(terms) < 0.1 * math.log(3) < terms[0]
    captions = caption_clips(trainer.model, vocabulary, trainer.data.features, 3, 8)
    assert captions == [clip[0] for clip in three_clips.train.captions]


def test_the_documented_mixup_mixes_audio_and_words_by_one_weight(load):
    mixup = load({"study": documented_plugins()}).Mixup()
    rows = torch.tensor([0, 1])
    batch = Examples(
        audio=[Frames(torch.tensor([[[4.0], [0.0]], [[8.0], [2.0]]]), torch.tensor([1, 2]))],
        words=torch.tensor([[[1.0]], [[5.0]]]),
        tokens=rows[:, None],
        valid=torch.ones(2, 1, dtype=torch.bool),
        captions=["a", "b"],
        owner=rows,
        clips=rows,
    )
    mixed = mixup(batch, SimpleNamespace(beta=lambda *_: 0.25, choice=min))
    assert mixed.audio[0].values.flatten().tolist() == [5, 0.5, 7, 1.5]
    assert (mixed.audio[0].lengths.tolist(), mixed.words.flatten().tolist()) == ([2, 2], [2, 4])


class Calls(nn.Module):
    def __init__(self, function, stages=1):
        super().__init__()
        self.forward, self.stages = function, stages


def test_an_encoder_with_two_stages_offers_both():
    def stages(logmel):
        return [logmel, Frames(logmel.values[:, ::2, :5], logmel.lengths // 2)]

    encoder = PluginEncoder(Calls(stages, stages=2), 64)
    high, low = encoder(Frames(torch.randn(1, 9, 64), torch.tensor([9])), [2, 1])
    assert (encoder.widths, high.lengths.item(), low.lengths.item()) == ([64, 5], 4, 9)


def needs_a_default():
    @plugin("loss")
    class Bare:
        def __init__(self, sizes, *, weight):
            pass


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: plugin("encodr"), "Did you mean 'encoder'"),
        (lambda: plugin(Calls), "needs a kind"),
        (needs_a_default, "Bare.weight needs a default"),
        (lambda: PluginEncoder(Calls(lambda x: x.values), 64), "must return aac.Frames"),
        (
            lambda: PluginEncoder(Calls(lambda x: x._replace(values=x.values[:, ::2])), 64),
            "lengths",
        ),
        (lambda: PluginDecoder(Calls(lambda words, _: words.flip(1)), 4, 9), "is not causal"),
        (lambda: score_with(lambda *_: 0.5, ["a"], [["a"]]), "for each of the 1 clips"),
        (lambda: score_with(lambda *_: [float("nan")], ["a"], [["a"]]), "not a finite number"),
    ],
)
def test_a_mistake_in_a_plugin_is_named(mistake, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        mistake()


def test_a_metric_may_give_its_own_corpus_score():
    clips = (["a", "b"], [["a"], ["b"]])
    assert score_with(lambda *_: (1, 3), *clips) == (2, [1, 3])
    assert score_with(lambda *_: (9, [1, 3]), *clips) == (9, [1, 3])
