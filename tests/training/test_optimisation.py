"""AdamW, learning rates by part, a frozen decoder, accumulation and one caption per clip."""

from collections import Counter
from itertools import chain

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional

from aac import Sweep, plugin
from aac.common.errors import InputError
from aac.config.experiment import resolve
from aac.data.batches import Sample, micro_batches
from aac.inference.stored_run import open_run
from aac.planning.grid import expand
from tests.stages.test_runs import outcome, stop_after
from tests.support import losses_of, prepare, quick_job, quick_plan, trainer_for

#: No batch norm statistics, so that a clip's output does not depend on its batch.
BATCH_FREE = {"encoder.frozen": True}
CONSTANT = {"train.warmup_epochs": 0, "train.schedule": "step", "train.gradient_norm": 1e9}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture
def trainer_with(root, corpus):
    def build(*layers, seed=0, precision="fp32"):
        settings = {key: value for layer in layers for key, value in layer.items()}
        return trainer_for(quick_job(root, corpus, settings, seed), precision)[0]

    return build


@pytest.fixture
def gpt2(small_models):
    return {"decoder": "gpt2", "decoder.weights": small_models / "gpt2"}


def weights_of(trainer):
    return {name: w.detach().clone() for name, w in trainer.objective.named_parameters()}


def gradients_of(trainer):
    named = trainer.objective.named_parameters()
    return {name: w.grad.clone() for name, w in named if w.grad is not None}


def names_in(settings):
    return [cell.name for cell in expand(Sweep(grid=settings), "tiny", {}).cells]


@pytest.mark.parametrize("optimizer", ["adam", "adamw"])
def test_three_steps_follow_the_published_update(trainer_with, optimizer):
    """Algorithm 2 of Loshchilov and Hutter (arXiv 1711.05101), with torch's scale of the decay."""
    lr, decay = 0.01, 2.0
    settings = {"lr": lr, "train.optimizer": optimizer, "train.weight_decay": decay, "lambda": 0.5}
    trainer = trainer_with(CONSTANT, settings)
    first, second = Counter(), Counter()
    for step, batch in enumerate(trainer.batches(0)[:3], start=1):
        before = weights_of(trainer)
        trainer.run_steps(0, [batch])
        after, gradients = weights_of(trainer), gradients_of(trainer)
        assert gradients.keys() == before.keys()
        for name, gradient in gradients.items():
            weight, g = before[name].double(), gradient.double()
            pull = decay * weight if weight.dim() > 1 else 0
            if optimizer == "adam":
                g, pull = g + pull, 0
            first[name] = 0.9 * first[name] + 0.1 * g
            second[name] = 0.999 * second[name] + 0.001 * g**2
            m, v = first[name] / (1 - 0.9**step), second[name] / (1 - 0.999**step)
            expected = weight - lr * (m / (v.sqrt() + 1e-8) + pull)
            torch.testing.assert_close(after[name].double(), expected, rtol=0, atol=1e-4)


def test_adamw_has_torchs_weight_decay_unless_one_is_given():
    theirs = torch.optim.AdamW([torch.zeros(1)]).defaults["weight_decay"]
    assert resolve("paper", {"train.optimizer": "adamw"}).train.weight_decay == theirs
    assert resolve("paper").train.weight_decay == 0


def test_settings_that_would_train_alike_are_one_row():
    assert names_in({"train.optimizer": ["adam", "adamw"], "train.weight_decay": [0, 0.1]}) == [
        "train.weight_decay=0",
        "train.optimizer=adam,train.weight_decay=0.1",
        "train.optimizer=adamw,train.weight_decay=0.1",
    ]
    assert len(names_in({"lr": 0.01, "encoder.lr": ["lr", 0.01, 0.001]})) == 2
    assert len(names_in({"encoder.frozen": True, "encoder.lr": [0.01, 0.001]})) == 1
    assert len(names_in({"train.one_caption": True, "train.all_captions": [False, True]})) == 1


@pytest.mark.parametrize("language_model", [False, True])
def test_each_part_moves_at_its_own_learning_rate(trainer_with, gpt2, language_model):
    """Adam's first step moves a weight by the learning rate, whatever its gradient's size."""
    peaks = {"lr": 0.01, "encoder.lr": 0.001, "decoder.lr": 0.004, "lambda": 0.5}
    trainer = trainer_with(CONSTANT, peaks, {"stage1.width": 8}, gpt2 if language_model else {})
    before, moved = weights_of(trainer), Counter()
    trainer.run_steps(0, trainer.batches(0)[:1])
    for name, weight in weights_of(trainer).items():
        part = name.removeprefix("model.").partition(".")[0]
        if language_model and ("cross" in name or "bridge" in name):
            part = "new layers"
        moved[part] = max(moved[part], (weight - before[name]).abs().max().item())
    expected = {"encoder": 0.001, "fusion": 0.01, "decoders": 0.004}
    expected |= {"new layers": 0.01} if language_model else {"embedding": 0.004}
    assert {part: moved[part] for part in expected} == pytest.approx(expected, rel=1e-3)
    assert moved["proxy_loss"] == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "encoder", "decoder"),
    [
        ({"decoder": "gpt2"}, 5e-4, 5e-4),
        ({"encoder": "hf:a-model"}, 5e-5, 5e-4),
        ({"encoder": "hf:a-model", "decoder": "bert", "lr": 3e-4}, 3e-5, 3e-4),
        ({"encoder": "hf:a-model", "encoder.lr": "lr", "decoder.lr": 1}, 5e-4, 1),
    ],
)
def test_a_hub_encoder_gets_a_tenth_of_the_learning_rate(settings, encoder, decoder):
    experiment = resolve("paper", settings)
    assert (experiment.encoder.lr, experiment.decoder.lr) == (encoder, decoder)


def test_a_plug_in_gets_a_tenth_if_it_declares_weights_or_builds_on_such_a_part(forgetting_plugins):
    class Plain(torch.nn.Module):
        pretrained = True

        def __init__(self, given):
            super().__init__()

        def forward(self, features):
            return features

    class Loads(Plain):
        def __init__(self, bands, *, weights, pretrained: bool = True):
            super().__init__(bands)

    class Wraps(Plain):
        pass

    def rate(cls, settings=()):
        return resolve("paper", {"encoder": cls}, dict(settings)).encoder.lr

    plugin("encoder", weights="a-file")(Loads), plugin("encoder", base="hf:a-model")(Wraps)
    assert rate(Loads) == rate(Wraps) == 5e-5
    assert rate(Loads, {"Loads.pretrained": False}) == rate(Wraps, {"Wraps.base": "cnn10"}) == 5e-4
    assert rate(plugin("encoder")(Plain)) == 5e-4


def test_runs_at_one_learning_rate_keep_their_keys(root, corpus, small_models):
    """The previous release had no learning rates by part, and so none in a key or in a plan."""
    for given, keyed in (({}, {"encoder.lr"}), ({"encoder.lr": "lr"}, set())):
        plan = quick_plan(root, corpus, {"encoder": f"hf:{small_models / 'whisper'}"} | given)
        key, (row,) = plan.trainings[0].step.inputs["settings"], plan.manifest.configurations
        for settings in (key, row.settings):
            assert {"encoder.lr", "decoder.lr"} & settings.keys() == keyed


def test_a_report_names_what_sets_a_rows_training_apart(root, corpus, gpt2, small_models):
    whisper = {"encoder": f"hf:{small_models / 'whisper'}"}
    grid = [whisper, whisper | {"encoder.lr": 1e-3}, whisper | {"encoder.frozen": True}]
    manifest = quick_plan(root, corpus, [*grid, gpt2 | {"decoder.frozen": True}]).manifest
    usual = {"synthetic data", "tiny size", "encoder not pretrained"}
    assert [set(each.labels) - usual for each in manifest.configurations] == [
        {"encoder at lr/10"},
        set(),
        {"encoder frozen"},
        {"decoder frozen"},
    ]
    assert any("a tenth of the learning rate" in note for note in manifest.notes)
    for criterion, said in (("loss", "loss"), ("rouge_l", "ROUGE-L")):
        (row,) = quick_plan(root, corpus, {"train.select_by": criterion}).manifest.configurations
        assert set(row.labels) - usual == {f"epoch chosen by validation {said}"}


def test_every_part_follows_the_schedule(trainer_with):
    settings = {"lr": 0.01, "encoder.lr": 0.001, "epochs": 3, "train.batch_size": 6}
    trainer, rates = trainer_with(settings), []
    watched = [next(part.parameters()) for part in (trainer.model.encoder, trainer.model.fusion)]

    def note(optimizer, *_):
        of = {w: group["lr"] for group in optimizer.param_groups for w in group["params"]}
        rates.append([of[weight] for weight in watched])

    trainer.optimizer.register_step_pre_hook(note)
    logged = [trainer.run_epoch(epoch)["lr"] for epoch in range(3)]
    # Two steps of warm-up, and four along (1 + cos(nπ/4)) / 2.
    shares = [0.5, 1, 1, 0.853553, 0.5, 0.146447]
    expected = [[0.001 * share, 0.01 * share] for share in shares]
    assert list(chain(*rates)) == pytest.approx(list(chain(*expected)), rel=1e-5)
    assert logged == pytest.approx([0.01, 0.00853553, 0.00146447], rel=1e-5)


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_a_frozen_language_model_learns_only_its_new_layers(tmp_path, corpus, small_models, family):
    settings = {"decoder": family, "decoder.weights": small_models / family, "epochs": 1}
    job = quick_job(tmp_path, corpus, settings | {"decoder.frozen": True, "train.weight_decay": 1})
    trainer, _ = trainer_for(job)
    (training := job.decoding.training).run()
    stored = load_file(training.step.folder / "weights.safetensors")
    first = dict(trainer.model.named_parameters(remove_duplicate=False))
    kept = {name for name, weight in first.items() if torch.equal(weight, stored[name])}
    pretrained = {n for n in first if n.startswith("decoders.0.model.") and "cross" not in n}
    assert pretrained and {name for name in kept if "bias" not in name} <= pretrained <= kept
    assert not any(name.removeprefix("objective/model.") in pretrained for name in trainer.state())
    assert open_run(training.step.folder).model.fixed().keys() == pretrained


def test_a_frozen_decoder_keeps_the_weights_of_the_run_that_it_starts_from(tmp_path, corpus):
    (parent := prepare(quick_job(tmp_path, corpus, {"epochs": 1}))).run()
    settings = {"epochs": 1, "train.init": parent.step.folder, "decoder.frozen": True}
    (trial,) = quick_plan(tmp_path, corpus, settings, seeds=[0]).trials
    prepare(trial.job).run()
    old, new = (load_file(j.step.folder / "weights.safetensors") for j in (parent, trial.training))
    changed = {name.partition(".")[0] for name in old if not torch.equal(old[name], new[name])}
    assert changed == {"encoder", "fusion"}


class Pretrained(torch.nn.Module):
    pretrained = True

    def __init__(self, width):
        super().__init__()
        self.layer = torch.nn.Linear(width, width)

    def forward(self, words, audio):
        return self.layer(words + audio.values.mean(1, keepdim=True))


def test_a_frozen_plug_in_decoder_learns_its_new_embedding_and_vocabulary_layer(
    trainer_with, forgetting_plugins
):
    trainer = trainer_with({"decoder": plugin("decoder")(Pretrained), "decoder.frozen": True})
    before = weights_of(trainer)
    trainer.run_steps(0, trainer.batches(0)[:1])
    kept = {n for n, w in weights_of(trainer).items() if torch.equal(w, before[n])}
    assert kept == {f"model.decoders.0.module.layer.{name}" for name in ("weight", "bias")}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "decoder=transformer at its random initial weights"),
        ({"decoder": "gru"}, "decoder=gru at its random initial weights"),
        ({"train.init": "a-run", "blind": True}, "nothing to train"),
    ],
)
def test_a_frozen_decoder_is_refused_where_it_makes_no_sense(settings, said):
    with pytest.raises(InputError, match=said):
        names_in(settings | {"decoder.frozen": True})


def test_a_batch_is_split_into_the_fewest_parts_of_similar_size():
    assert micro_batches("abcdefg", 3) == ["ab", "cd", "efg"]
    assert micro_batches("abcdef", 3) == ["abc", "def"]
    assert micro_batches("ab", 3) == ["ab"]


def test_an_accumulated_gradient_is_that_of_torchs_loss_over_all_tokens(trainer_with):
    settings = {"train.batch_size": 2, "train.accumulation_steps": 3, "train.all_captions": False}
    trainer, other = (trainer_with(BATCH_FREE, CONSTANT, settings) for _ in range(2))
    pairs = [Sample(clip, (0,)) for clip in range(12)]
    pairs.sort(key=lambda pair: len(trainer.data.captions[pair.clip][0]))
    batch = pairs[:3] + pairs[-2:]  # parts of 1, 2 and 2 captions, from the shortest to the longest
    totals, _ = trainer.run_steps(0, [batch])

    model, hear, log_p, targets = other.model.train(), other.objective.hear, [], []
    for pair in batch:
        tokens = torch.tensor([other.data.captions[pair.clip][0]])
        log_p.append(model(tokens[:, :-1], model.start(hear(hear.load([pair.clip]))))[0][0])
        targets.append(tokens[0, 1:])
    assert len(targets[0]) < len(targets[-1])
    loss = functional.cross_entropy(torch.cat(log_p), torch.cat(targets), label_smoothing=0.2)
    loss.backward()
    torch.testing.assert_close(totals["loss"], loss.detach())
    torch.testing.assert_close(gradients_of(trainer), gradients_of(other), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1), ("fp16", 0.02)]
)
def test_accumulation_gives_the_large_batchs_clipped_gradient(trainer_with, precision, tolerance):
    """Twelve clips make a step of eight and a last one of four. fp16 scales its loss."""
    shared = {"lambda": 0.5, "train.gradient_norm": 0.05, "lr": 1e-9, "encoder.stored": True}
    large, split = (
        trainer_with(shared, sizes, precision=precision)
        for sizes in (
            {"train.batch_size": 8},
            {"train.batch_size": 2, "train.accumulation_steps": 4},
        )
    )
    assert split.batches(0) == large.batches(0)
    assert sorted(map(len, split.batches(0))) == [4, 8]
    for batch in large.batches(0):
        (whole, rate), (summed, split_rate) = (t.run_steps(0, [batch]) for t in (large, split))
        ours, theirs = (
            torch.cat([g.flatten() for g in gradients_of(t).values()]) for t in (split, large)
        )
        assert ours.norm().item() == pytest.approx(0.05, rel=1e-3)
        assert (ours - theirs).norm() < tolerance * theirs.norm()
        torch.testing.assert_close(summed, whole, rtol=tolerance, atol=0)
        assert rate == split_rate


def test_one_caption_draws_each_of_a_clips_captions_equally_often(trainer_with):
    trainer, again, other = (trainer_with({"train.one_caption": True}, seed=s) for s in (0, 0, 1))
    epochs = [sorted(chain(*trainer.batches(epoch))) for epoch in range(200)]
    assert all([sample.clip for sample in epoch] == list(range(12)) for epoch in epochs)
    drawn = Counter(chain(*epochs))
    assert set(drawn) == {Sample(clip, (c,)) for clip in range(12) for c in range(5)}
    # Each count is binomial, with a mean of 40 and a standard deviation of 5.7.
    assert min(drawn.values()) > 17 and max(drawn.values()) < 63
    assert len({sample.captions for sample in epochs[0]}) > 1
    assert again.batches(7) == trainer.batches(7)
    assert sorted(chain(*other.batches(7))) != epochs[7]


def test_one_caption_leaves_the_proxies_those_of_all_captions(trainer_with):
    one, every = (trainer_with({"lambda": 0.5, "train.one_caption": on}) for on in (True, False))
    assert torch.equal(one.data.proxies, every.data.proxies)
    batch = one.batches(0)[0]
    expected = losses_of(every.objective.train(), batch)
    torch.testing.assert_close(one.run_steps(0, [batch])[0], expected)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_run_with_all_of_these_resumes_bit_for_bit(tmp_path, corpus, gpt2, frozen):
    settings = gpt2 | {
        "train.optimizer": "adamw",
        "train.weight_decay": 0.5,
        "encoder.lr": 0.001,
        "encoder.dropout": 0.1,
        "decoder.lr": 0.002,
        "decoder.frozen": frozen,
        "train.accumulation_steps": 3,
        "train.one_caption": True,
        "train.select_by": "loss",
        "lambda": 0.5,
    }
    whole, resumed = (prepare(quick_job(tmp_path / name, corpus, settings)) for name in "ab")
    whole.run()
    with pytest.raises(KeyboardInterrupt):
        resumed.run(on_epoch=stop_after(1))
    epochs = []
    resumed.run(on_epoch=lambda entry: epochs.append(entry["epoch"]))
    assert epochs == [2, 3] and outcome(resumed) == outcome(whole)


def test_each_setting_is_in_the_key_only_where_it_changes_training(root, corpus, gpt2):
    def key(settings):
        return quick_job(root, corpus, gpt2 | settings).decoding.training.step.key

    neutral = {"train.optimizer": "adam", "train.weight_decay": 0, "encoder.lr": 0.005}
    neutral |= {"train.accumulation_steps": 1, "train.one_caption": False, "decoder.frozen": False}
    assert key(neutral | {"train.select_by": "cider_d"}) == key({})
    changes = {"train.optimizer": "adamw", "train.weight_decay": 0.01, "encoder.lr": 1e-3}
    changes |= {"decoder.lr": 1e-3, "decoder.frozen": True, "train.accumulation_steps": 2}
    changes |= {"train.one_caption": True, "train.select_by": "loss"}
    assert len({key({}), *(key(dict([each])) for each in changes.items())}) == len(changes) + 1
