"""The estimates of GPU memory, against real allocations and torch's own CUDA autocast."""

import csv
import importlib
import random
import re
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

from aac import Frames, Sweep, plugin
from aac.common.errors import InputError
from aac.config.experiment import resolve
from aac.config.flags import parse_flags
from aac.config.registry import REGISTERED
from aac.config.runtime import Runtime
from aac.data.corpus import Clip, Corpus, Split
from aac.planning import announce, forecast
from aac.planning.forecast import sharing_advice
from aac.planning.grid import expand
from aac.planning.resources import Node, runtime_for
from aac.planning.sources import SourceFinder
from aac.search.request import request_of
from aac.stages import estimates, measuring
from aac.stages.estimates import GIB
from aac.stages.keys import run_jobs
from aac.training.captioning import caption_clips
from aac.training.meta_device import META, Allocations, CudaKernels
from tests.models.test_full_size import needing_the_hub
from tests.reports.made_up import analysis_of, cost_table, row
from tests.support import PROJECT, quick_job, quick_plan, trainer_for

#: What CUDA offers of an "11 GB" card is a little under 11 GiB.
ELEVEN_GB = 10.7 * GIB


@pytest.fixture(autouse=True)
def own_cache_and_plugins(tmp_path, monkeypatch):
    monkeypatch.setenv("AAC_CACHE", str(tmp_path / "cache"))
    before = dict(REGISTERED)
    yield
    REGISTERED.clear()
    REGISTERED.update(before)


def real_peak(run):
    """The most bytes that torch's CPU allocator had given out, beyond those from before.

    It is read as each operation ends, so a kernel's own workspace is left out.
    """
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiled:
        run()
    events = sorted(profiled.profiler.kineto_results.events(), key=lambda e: e.start_ns())
    held = peak = busy_until = 0
    for event in events:
        if event.start_ns() > busy_until:
            peak = max(peak, held)
        if event.name() == "[memory]":
            held += event.nbytes()
        elif event.name().startswith("aten::"):
            busy_until = max(busy_until, event.end_ns())
    return peak


def bytes_in(tensors):
    return sum(tensor.nbytes for tensor in tensors)


@pytest.fixture(scope="module")
def even_corpus(corpus):
    """Every clip and caption is the longest, as the estimate assumes."""
    longest = max(corpus.train.clips, key=lambda clip: clip.seconds)
    text = " ".join("abcdefghijklmnopqrst")
    clips = tuple(replace(longest, name=str(n), captions=(text,)) for n in range(8))
    return Corpus("even", True, *(Split(name, clips) for name in ("train", "val", "test")))


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize(
    ("encoder", "decoder"),
    [
        ("cnn10", "transformer"),
        pytest.param("resnet38", "attention_gru", marks=pytest.mark.slow),
        pytest.param("cnn14", "gpt2", marks=pytest.mark.slow),
        pytest.param("whisper", "bert", marks=pytest.mark.slow),
        pytest.param("wav2vec2", "gru", marks=pytest.mark.slow),
        pytest.param("ast", "transformer", marks=pytest.mark.slow),
    ],
)
def test_a_real_step_takes_what_was_estimated(
    tmp_path, even_corpus, small_models, encoder, decoder, checkpointing
):
    """In fp32 and without dropout, where the CPU keeps the same tensors as a GPU."""
    if (folder := small_models / encoder).exists():
        encoder = f"hf:{folder}"
    settings = {"encoder": encoder, "decoder": decoder, "encoder.width": 16, "train.batch_size": 8}
    job = quick_job(tmp_path, even_corpus, settings | {"frontend.preset": "panns"})
    trainer, _ = trainer_for(job)
    if checkpointing:
        trainer.checkpoint_activations()
    for module in trainer.model.modules():  # with it the CPU has no fused attention
        if type(module).__name__ == "Wav2Vec2Attention":
            module.dropout = 0.0
    real = bytes_in(trainer.model.state_dict().values()) + 2 * bytes_in(trainer.trained)
    trainer.run_epoch(0)  # Adam makes its moments
    trainer.optimizer.zero_grad()
    real += real_peak(lambda: trainer.run_epoch(1))
    estimate = estimates.training_bytes(job.decoding.training, False, checkpointing)
    assert estimate == pytest.approx(real, rel=0.06)


def test_under_accumulation_the_gradients_are_counted_beside_the_activations(tmp_path, even_corpus):
    """The weights are as large as the activations here."""
    settings = {"decoder.feedforward": 8192, "encoder.width": 4, "train.batch_size": 2}
    plain, job = (
        quick_job(tmp_path, even_corpus, settings | {"train.accumulation_steps": n}) for n in (1, 2)
    )
    trainer, _ = trainer_for(job)
    real = bytes_in(trainer.model.state_dict().values()) + 2 * bytes_in(trainer.trained)
    trainer.run_epoch(0)
    trainer.optimizer.zero_grad()
    real += real_peak(lambda: trainer.run_epoch(1))
    less, estimate = (
        estimates.training_bytes(j.decoding.training, False, False) for j in (plain, job)
    )
    assert less < estimate == pytest.approx(real, rel=0.06)


def test_real_decoding_takes_what_was_estimated(tmp_path, even_corpus):
    """The beam is wide and the encoder narrow, so that the key-value cache makes the peak."""
    settings = {"decoder": "gpt2", "decoder.layers": 4, "encoder.width": 1, "beam": 12}
    job = quick_job(tmp_path, even_corpus, settings | {"train.merge_validation": False})
    trainer, vocabulary = trainer_for(job)
    model, special = trainer.model, vocabulary.special
    vocabulary.special = special._replace(banned=(*special.banned, special.end))  # none ends early
    real = bytes_in(model.parameters()) + 2 * bytes_in(trainer.trained)
    real += real_peak(lambda: caption_clips(model, vocabulary, trainer.data.features, 12, 30))
    assert estimates.captioning_bytes(job.decoding.training) == pytest.approx(real, rel=0.06)


def test_the_operations_that_change_precision_are_those_of_cuda_autocast():
    from torch._subclasses.fake_tensor import FakeTensorMode

    def results(device):
        x, w = torch.empty(2, 4, 8, device=device), torch.empty(8, 8, device=device)
        half, functional = x.bfloat16(), nn.functional
        found = [functional.linear(x, w), x @ w, torch.addmm(w, w, w), x + half, half.relu()]
        found += [functional.conv1d(x, torch.empty(4, 4, 1, device=device)), half.tanh()]
        found += [functional.layer_norm(half, (8,)), functional.group_norm(half, 2), half.sum(1)]
        found += [
            half.softmax(1),
            half.log_softmax(1),
            half**3,
            half.mean(1),
            functional.gelu(half),
        ]
        return [each.dtype for each in found]

    before = torch.get_autocast_dtype("cuda")
    torch.set_autocast_dtype("cuda", torch.bfloat16)
    torch.set_autocast_enabled("cuda", True)  # `torch.autocast` refuses without a GPU
    try:
        with FakeTensorMode():
            expected = results("cuda")
    finally:
        torch.set_autocast_enabled("cuda", False)
        torch.set_autocast_dtype("cuda", before)
    kernels = CudaKernels(built_in=True)
    with kernels.active(), kernels.autocast(True):
        assert results(META) == expected


def test_attention_keeps_no_matrix_and_dropout_a_byte_per_value():
    values = torch.empty(1, 1, 4096, 64, device=META, requires_grad=True)  # 1 MiB
    with CudaKernels(built_in=True).active(), Allocations() as memory:
        dropped = nn.functional.dropout(values, 0.1)
        assert memory.now == 1.25 * 2**20
        nn.functional.scaled_dot_product_attention(dropped, values, values, dropout_p=0.1)
    assert memory.peak < 2.3 * 2**20  # the matrix would take 64 MiB


def test_a_dry_run_measures_each_shape_once_and_only_the_first_time(tmp_path, corpus, monkeypatch):
    calls, real = [], measuring.training_peak
    monkeypatch.setattr(measuring, "training_peak", lambda *a: calls.append(a) or real(*a))
    grid = {"lambda": [0, 1], "train.label_smoothing": [0, 0.1], "encoder.width": [4, 128]}
    lines = announce.listing(quick_plan(tmp_path, corpus, grid))
    assert announce.listing(quick_plan(tmp_path, corpus, grid)) == lines and len(calls) == 2 * 2
    found = re.findall(r"width=(\d+).*GPU about (\S+) GiB, or (\S+) checkpointed", "\n".join(lines))
    narrow, wide = sorted({tuple(map(float, each)) for each in found})
    assert len(found) == 8 and narrow[1] < wide[1] and narrow[2] < wide[2] <= wide[1]
    assert lines[-2].startswith(f"GPU memory (estimate): up to {wide[1]} GiB per trial")
    assert lines[-1].endswith("--gpus-per-trial 0.25 with 11 GiB or more")


def test_a_share_of_a_gpu_is_suggested_only_where_it_holds_a_quarter_more_than_the_estimate():
    (line,) = sharing_advice(6 * 2**30)
    assert line.endswith("--gpus-per-trial 0.5 with 16 GiB or more, or 0.25 with 40 GiB or more")
    assert sharing_advice(33 * 2**30) == []


class Plain(nn.Module):
    def __init__(self, bands, *, width=32):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(bands, width), nn.ReLU(), nn.Linear(width, 8))

    def forward(self, logmel):
        return Frames(self.layers(logmel.values), logmel.lengths)


class ReadsValues(Plain):
    def forward(self, logmel):
        return super().forward(logmel._replace(values=logmel.values + bool(logmel.values.any())))


def test_a_plug_in_is_estimated_unless_it_needs_values(tmp_path, corpus):
    plugin("encoder")(Plain), plugin("encoder")(ReadsValues)
    small, large = (
        quick_job(tmp_path, corpus, {"encoder": "Plain", "Plain.width": width}).decoding.training
        for width in (32, 4096)
    )
    assert estimates.training_bytes(large, True, False) > 2 * estimates.training_bytes(
        small, True, False
    )
    plan = quick_plan(tmp_path, corpus, {"encoder": "ReadsValues"})
    lines = announce.listing(plan)
    assert lines[1].endswith("(GPU memory not known)") and "meta tensors" in lines[-1]
    # A real run does not build it. A dry run does, and its size is remembered.
    unknown = [
        forecast.disk_need(plan, Runtime(), 1, e).partial for e in ("built-in", "all", "none")
    ]
    assert unknown == [True, False, False]


def test_measuring_leaves_the_global_generators_alone(tmp_path, corpus):
    job, before = quick_job(tmp_path, corpus).decoding.training, random.getstate()
    estimates.stored_bytes(job)
    assert random.getstate() == before


def test_the_cost_table_says_which_runs_were_checkpointed():
    def cost(epochs):
        return {"train_seconds": 60, "trained_epochs": 4, "checkpointed_epochs": epochs}

    epochs = {"a": (0, 0), "b": (4, 4), "c": (0, 3)}
    rows = [row(name, n, 0.3, cost=cost(each[n])) for name, each in epochs.items() for n in (0, 1)]
    table = cost_table(analysis_of({}, rows))
    assert [cells[1].text for cells in table.rows] == [
        "cpu fp32",
        "cpu fp32 (checkpointed)",
        "cpu fp32, cpu fp32 (partly checkpointed)",
    ]
    assert "do not compare" in table.notes[-1]
    assert "do not compare" not in cost_table(analysis_of({}, rows[:2])).notes[-1]


def test_the_flag_reaches_the_runtime_from_aac_toml_too(tmp_path, monkeypatch):
    def mode(*flags):
        return runtime_for(parse_flags(flags), [Node(1, 0)]).activation_checkpointing

    monkeypatch.chdir(tmp_path)
    assert mode() == "auto"
    (tmp_path / "aac.toml").write_text("activation-checkpointing = 'on'")
    assert (mode(), mode("--activation-checkpointing", "off")) == ("on", "off")
    with pytest.raises(InputError, match="Did you mean 'auto'"):
        mode("--activation-checkpointing", "atuo")


@pytest.fixture(scope="module")
def clotho(reference_data):
    """Its real captions, and clips of 30 s, which is its longest."""
    folder, splits = reference_data("clotho"), []
    for name, file in {"train": "development", "val": "validation", "test": "evaluation"}.items():
        with (folder / f"clotho_captions_{file}.csv").open(encoding="utf-8", newline="") as table:
            rows = list(csv.reader(table))[1:]
        clips = (Clip(row[0], folder / row[0], tuple(row[1:]), "0" * 64, 30.0) for row in rows)
        splits.append(Split(name, tuple(clips)))
    return Corpus("clotho", False, *splits)


def training_of(root, corpus, experiment, find):
    sources = needing_the_hub(lambda: find(experiment))
    return run_jobs(root, corpus, experiment, 0, sources).decoding.training


@pytest.mark.slow
def test_every_shipped_sweep_fits_an_11_gb_card(tmp_path, clotho, monkeypatch):
    """An RTX 2080 Ti in mixed precision, and a GTX 1080 Ti in fp32."""
    monkeypatch.syspath_prepend(PROJECT / "sweeps")
    jobs, find = {}, SourceFinder()
    flags = parse_flags(["--size", "paper", "--set", "encoder.weights=scratch"])
    for file in sorted((PROJECT / "sweeps").glob("*.py")):
        names = vars(importlib.import_module(file.stem))
        if isinstance(sweep := names.get("sweep"), Sweep):
            # With its published weights, which cannot be had here, this one stores its outputs.
            own = flags.set | ({"encoder.stored": [True]} if file.stem == "conette_table" else {})
            experiments = [cell.experiment for cell in expand(sweep, "paper", own).cells]
        else:
            experiments = request_of(names["search"], flags).field.probes
        for job in (training_of(tmp_path, clotho, each, find) for each in experiments):
            jobs[estimates.shape_of(job)] = job
    assert len(jobs) > 20
    for job in jobs.values():
        needs = [estimates.card_bytes(job, half, True) for half in (True, False)]
        assert max(needs) < ELEVEN_GB, job.experiment
        if job.experiment.train.blind:  # without an encoder, half precision has little to save
            continue
        assert needs[0] <= needs[1], job.experiment
        # On stored outputs the peak may be that of decoding, which is always in fp32.
        assert needs[0] < needs[1] or job.experiment.encoder.stored, job.experiment


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "least"),
    [
        ({"encoder": "cnn10"}, 6.3),
        ({"encoder": "cnn14"}, 7.8),
        ({"encoder": "cnn10", "decoder": "bert"}, 9.1),
        ({"encoder": "resnet38"}, 11.8),
        ({"encoder": "resnet38", "decoder": "gpt2"}, 15.2),
        ({"encoder": "hf:facebook/wav2vec2-base-960h"}, 42),
    ],
    ids=str,
)
def test_it_agrees_with_an_earlier_count_on_fake_cuda_tensors(tmp_path, clotho, settings, least):
    """Those GiB were counted by other code, at batch 32 × 30 s in half precision."""
    experiment = resolve("paper", {"encoder.weights": "scratch"}, settings)
    job = training_of(tmp_path, clotho, experiment, SourceFinder())
    assert estimates.training_bytes(job, True, False) / GIB == pytest.approx(least, rel=0.05)
    assert forecast.gpu_needs([job])[0].plain / GIB > least


@pytest.mark.slow
def test_the_manual_gives_the_present_estimates(tmp_path, clotho):
    page = (PROJECT / "docs/gpu-memory.md").read_text()
    rows = re.findall(r"^\| `(\w+=.*)` \| ([\d. |]+) \|$", page, re.MULTILINE)
    assert len(rows) > 5
    for settings, figures in rows:
        chosen = dict(each.split("=") for each in settings.split())
        experiment = resolve("paper", {"encoder.weights": "scratch"}, chosen)
        job = training_of(tmp_path, clotho, experiment, SourceFinder())
        found = [estimates.card_bytes(job, h, on) for h in (True, False) for on in (False, True)]
        assert " | ".join(f"{each / GIB:.1f}" for each in found) == figures, settings
