"""The 2024 recipe's augmentations, projection, schedule and values."""

import math
import runpy

import numpy as np
import pytest
import torch
from scipy import stats

from aac import Experiment, Sweep
from aac.common.errors import InputError
from aac.config.experiment import effective, listed_settings, resolve
from aac.config.settings import Augment
from aac.models.captioner import Captioner
from aac.models.frames import Frames
from aac.planning.grid import expand
from aac.training.augment.base import Examples
from aac.training.augment.frame_masks import FrameMasks
from aac.training.augment.mixup import Mixup
from aac.training.schedules import caption_rate
from tests.support import PROJECT, quick_job, read_csv, trainer_for


def examples(lengths, width, clips=None):
    """Row n's frames and words are n + 1. Its caption has as many tokens as it has frames."""
    lengths, rows = torch.tensor(lengths), len(lengths)
    valid = torch.arange(lengths.max()) < lengths[:, None]
    values = (valid * torch.arange(1.0, rows + 1)[:, None])[:, :, None].repeat(1, 1, width)
    return Examples(
        audio=[Frames(values, lengths)],
        words=values.clone(),
        tokens=valid.long(),
        valid=valid,
        captions=[""] * rows,
        owner=torch.arange(rows),
        clips=torch.tensor(clips or range(rows)),
    )


def test_mixup_weighs_audio_and_words_alike_and_takes_the_longer_length():
    drawn = np.random.default_rng(3).beta(0.4, 0.4)
    w = max(drawn, 1 - drawn)
    assert 0.5 < w < 0.99
    mixed = Mixup(Augment(mixup=0.4))(batch := examples([1, 3], 1), np.random.default_rng(3))
    first = [w * 1 + (1 - w) * 2, (1 - w) * 2, (1 - w) * 2]
    expected = torch.tensor([first, [w * 2 + (1 - w) * 1, w * 2, w * 2]])[:, :, None].float()
    torch.testing.assert_close((mixed.audio[0].values, mixed.words), (expected, expected))
    assert mixed.audio[0].lengths.tolist() == [3, 3] and mixed.tokens is batch.tokens


def test_the_weight_follows_the_folded_beta_and_the_partner_is_another_clip():
    rng, mixup, shares = np.random.default_rng(0), Mixup(Augment(mixup=0.4)), []
    for _ in range(300):
        # Rows 0 and 1 are one clip, so row 2 is the partner of both.
        first, second, _ = mixup(examples([1, 1, 1], 1, [7, 7, 8]), rng).audio[0].values.flatten()
        shares.append((first.item() - 1) / 2)
        assert second.item() == pytest.approx(2 + shares[-1], abs=1e-6)
    assert stats.kstest(shares, lambda x: 2 * stats.beta.cdf(x, 0.4, 0.4)).pvalue > 0.01


def test_a_mask_covers_up_to_a_tenth_of_the_clips_own_frames_or_of_the_channels():
    batch, seen = (
        examples([30, 9, 20] * 200, 50),
        {30: set(), 9: set(), 20: set(), "channels": set()},
    )
    (masked,) = FrameMasks(Augment(frame_masks=1))(batch, np.random.default_rng(0)).audio
    for values, own, length in zip(
        *(masked.values, batch.audio[0].values, masked.lengths), strict=True
    ):
        zero = values[:length] == 0
        frames, channels = zero.all(1), zero.all(0)
        assert zero.equal(frames[:, None] | channels) and values[:length][~zero].eq(own[0, 0]).all()
        for axis, span in {int(length): frames, "channels": channels}.items():
            assert (span.nonzero()[:, 0].diff() == 1).all()
            seen[axis].add(int(span.sum()))
    assert seen == {30: {0, 1, 2, 3}, 9: {0}, 20: {0, 1, 2}, "channels": set(range(6))}
    (twice,) = FrameMasks(Augment(frame_masks=2))(batch, np.random.default_rng(0)).audio
    assert (twice.values[:, :9] == 0).all(1).sum(1).max() == 10


def test_each_augmentation_changes_training_on_stored_outputs_as_it_does_on_a_frozen_encoder(
    tmp_path, corpus
):
    def loss(settings):
        model = {"encoder": "convnext_tiny", "encoder.width": 4, "fusion": "dual"}
        return trainer_for(quick_job(tmp_path, corpus, model | settings))[0].run_epoch(0)["loss"]

    changes = [{}, {"augment.mixup": 0.4}, {"augment.frame_masks": 2}]
    changes += [{"fusion.projection": "linear"}, changes[1] | changes[2]]
    stored = [loss({"encoder.stored": True} | each) for each in changes]
    assert len(set(stored)) == len(changes)
    assert loss({"encoder.frozen": True} | changes[-1]) == pytest.approx(stored[-1], rel=1e-5)


def test_the_schedule_is_torchs_cosine_stepped_once_an_epoch():
    settings = resolve("paper", {"preset": "cnext_trans"}).train
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=5e-4)
    theirs = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=400)
    for epoch in range(400):
        rates = {caption_rate(settings, 8 * epoch + step, 8) for step in range(8)}
        assert len(rates) == 1 and math.isclose(*rates, *theirs.get_last_lr(), rel_tol=1e-6)
        optimizer.step(), theirs.step()


def test_cnext_trans_has_the_published_size_and_projection():
    with torch.device("meta"):
        model = Captioner(resolve("paper", {"preset": "cnext_trans"}), 4371, seed=0)
    trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    assert round(trained / 1e6, 1) == 11.9
    assert [str(layer).partition(", b")[0].partition(", i")[0] for layer in model.fusion.high] == [
        *("Dropout(p=0.5", "Linear(in_features=768, out_features=256", "ReLU()", "Dropout(p=0.5"),
    ]


@pytest.mark.parametrize(
    ("corpus", "expected"),
    [
        ("clotho", (400, 0.2, 1, 3, 20)),
        ("clotho+audiocaps", (400, 0.2, 1, 3, 20)),
        ("Audio_Caps", (100, 0.1, 10, 2, 30)),
    ],
)
def test_the_presets_have_their_papers_values_for_each_corpus(corpus, expected):
    for preset, encoder in {"cnn14_trans": "cnn14", "cnext_trans": "convnext_tiny"}.items():
        experiment = Experiment(preset=preset, corpus=corpus)
        train, decode = experiment.train, experiment.decode
        found = train.epochs, train.label_smoothing, train.gradient_norm
        assert (*found, decode.beam, decode.max_tokens) == expected
        assert (train.optimizer, train.lr, train.weight_decay) == ("adamw", 5e-4, 2)
        assert train.batch_size * train.accumulation_steps == 512 and train.select_by == "val_loss"
        assert (decode.min_tokens, decode.no_repeat, train.one_caption) == (3, True, True)
        assert experiment.encoder.name == encoder and experiment.encoder.stored
        assert "augment.time_stripes" not in effective(experiment)


def test_what_is_spelled_out_wins_over_the_recipe_in_any_layer():
    sweep = Sweep(
        base=Experiment(epochs=7, encoder="resnet38"), grid={"preset": ["baseline", "cnext_trans"]}
    )
    plain, recipe = (cell.experiment for cell in expand(sweep, "paper", {"lr": [1e-3]}).cells)
    assert (plain.encoder.name, plain.decoder.layers) == ("resnet38", 2)
    assert (recipe.encoder.name, recipe.decoder.layers) == ("convnext_tiny", 6)
    assert {(each.train.epochs, each.train.lr) for each in (plain, recipe)} == {(7, 1e-3)}
    with pytest.raises(InputError, match="preset=cnext_trans means encoder=convnext_tiny"):
        expand(sweep, "paper", {"encoder": ["cnn10"]})


def test_a_bases_recipe_holds_on_any_encoder_and_for_the_blind_control():
    base = Experiment(preset="cnext_trans")
    grid = [{"encoder": "hf:any"}, {"preset": ["cnext_trans", "blind"]}]
    for size, layers in {"paper": 6, "tiny": 1}.items():
        cells = expand(Sweep(base=base, grid=grid), size, {}).cells
        assert [c.experiment.decoder.layers for c in cells] == [layers] * 3
        assert all(c.experiment.augment.mixup for c in cells)
        # At the tiny size ConvNeXt has no pretrained weights to freeze.
        assert [c.experiment.encoder.stored for c in cells[:2]] == [True, size == "paper"]


def test_a_recipe_is_the_same_run_as_its_values_spelled_out():
    by_name = resolve("paper", {"preset": "cnn14_trans"})
    spelled = resolve("paper", listed_settings(by_name))
    assert spelled.train.recipe == "default" and listed_settings(spelled) == listed_settings(
        by_name
    )


def test_the_shipped_table_quotes_the_published_rows(reference_data):
    rows = read_csv(reference_data("esc10").parent / "published_conette.csv")
    # Their sbert_sim is of FENSE's sentence model, and ours is by default of another.
    texts = ("corpus", "system", "source")
    expected = [
        {k: v if k in texts else float(v) for k, v in row.items() if k != "sbert_sim"}
        for row in rows
    ]
    conette_table = runpy.run_path(str(PROJECT / "sweeps" / "conette_table.py"))["sweep"]
    assert len(conette_table.published) == 6
    assert all(row in expected for row in conette_table.published)
