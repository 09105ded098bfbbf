import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from aac.config.experiment import resolve
from aac.data.vocabulary import END, START, Vocabulary
from aac.models.beam import Beam, beam_search, best_extensions
from aac.models.captioner import Captioner
from aac.models.decoders.plugins import PluginDecoder
from aac.models.frames import Frames, pool

SPECIAL = Vocabulary.special
LENGTHS = [83, 16, 47, 5, 64]
VARIANTS = [
    {"fusion": "high"},
    {"fusion": "low", "fusion.tap": 2},
    {"fusion": "fused", "fusion.alignment": "upsample"},
    {"fusion": "dual", "decoder.layers": 2},
    {"fusion": "dual", "fusion.shared_decoders": True, "fusion.renormalise": True},
]


def lively_model(settings):
    """Random, but scaled so that its captions depend on the audio and end at various lengths."""
    model = Captioner(resolve("tiny", settings), 9, seed=3).eval().requires_grad_(False)
    for name, weight in model.named_parameters():
        if "conv1" in name or "conv2" in name:
            weight *= 4
        elif ".bn" in name and name.endswith("bias"):
            weight.normal_(std=0.2)  # so that padding would not stay zero by itself
    return model


def clips():
    generator = torch.Generator().manual_seed(0)
    values = torch.randn(len(LENGTHS), max(LENGTHS), 64, generator=generator)
    return Frames(values * torch.arange(1, 6)[:, None, None], torch.tensor(LENGTHS))


def alone(batch, index):
    return Frames(
        batch.values[index : index + 1, : LENGTHS[index]], batch.lengths[index : index + 1]
    )


def plain_beam(model, audio, width, max_tokens, special=SPECIAL):
    """One clip, one hypothesis at a time, each run from its first token."""
    live, finished = [(0.0, [special.start])], []
    for length in range(1, max_tokens + 1):
        candidates = []
        for score, tokens in live:
            log_p = model(torch.tensor([tokens]), model.start(audio))[0][0, -1].tolist()
            allowed = [word for word in range(len(log_p)) if word not in special.banned]
            candidates += [(score + log_p[word], [*tokens, word]) for word in allowed]
        live = []
        for score, tokens in sorted(candidates, reverse=True)[: width - len(finished)]:
            if tokens[-1] == special.end or length == max_tokens:
                finished.append((score / length, [t for t in tokens[1:] if t != special.end]))
            else:
                live.append((score, tokens))
    return max(finished)[1]


@pytest.mark.parametrize("width", [1, 3, 8])
@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_the_cached_batched_beam_equals_a_plain_one_on_each_clip_alone(settings, width):
    model, batch = lively_model(settings), clips()
    expected = [plain_beam(model, model.encode(alone(batch, i)), width, 8) for i in range(5)]
    assert width == 1 or len(set(map(tuple, expected))) > 1, "the clips must be told apart"
    assert beam_search(model, model.encode(batch), SPECIAL, width, 8) == expected


@pytest.mark.parametrize("decoder", ["transformer", "gru", "attention_gru", "bert", "gpt2", "own"])
def test_dropping_ended_clips_changes_nothing_for_the_others(decoder):
    model = lively_model({"fusion": "dual", "decoder": "gru" if decoder == "own" else decoder})
    if decoder == "own":
        model.readers = [PluginDecoder(RunningMean(), 64, 9)] * 2
    audio, kept = model.encode(clips()), [1, 4]
    endless = SPECIAL._replace(banned=(*SPECIAL.banned, END))
    whole, narrowed = (Beam(model, audio, endless, 3, 6) for _ in range(2))
    for length in range(1, 7):
        whole.step(length)
        narrowed.step(length)
        if length == 2:
            narrowed._scores[[0, 2, 3]] = -math.inf
            assert narrowed.drop_ended() == len(narrowed._scores) == 2
    assert narrowed.best[kept].tolist() == whole.best[kept].tolist()
    torch.testing.assert_close(narrowed.best_score[kept], whole.best_score[kept])
    assert len(set(whole.best_score.tolist())) == 5, "the clips must be told apart"


class RunningMean(torch.nn.Module):
    def forward(self, words, audio):
        return words.cumsum(1) / 8 + pool(audio.values, audio.valid, "mean")[:, None]


@given(st.integers(1, 4), st.integers(1, 300), st.integers(1, 12), st.integers(0, 999))
def test_searching_the_best_chunks_finds_what_topk_finds(held, words, width, seed):
    generator = torch.Generator().manual_seed(seed)
    scores, log_p = (torch.randn(*s, generator=generator) for s in [(2, held), (2, held, words)])
    expected = (scores[:, :, None] + log_p).flatten(1).topk(min(width, held * words))
    values, parents, chosen = (
        found[:, : held * words] for found in best_extensions(scores, log_p, width)
    )
    assert torch.equal(values, expected.values)
    assert torch.equal(parents * words + chosen, expected.indices)


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_padding_changes_no_probability(settings):
    model, batch = lively_model(settings), clips()
    tokens = torch.tensor([[START, 4, 5, 6]])
    together = model(tokens.expand(5, -1), model.start(model.encode(batch)))[0]
    for index in range(5):
        single = model(tokens, model.start(model.encode(alone(batch, index))))[0]
        torch.testing.assert_close(together[index], single[0], atol=1e-4, rtol=1e-4)


class Bigrams:
    """A model whose next word depends on the last word alone."""

    def __init__(self, table):
        self.log_p = torch.full((7, 7), 1e-9)
        for (last, word), p in table.items():
            self.log_p[last, word] = p
        self.log_p.log_()

    def start(self, audio):
        return []

    def __call__(self, tokens, caches, forbid):
        return self.log_p[tokens], []


def search(table, width, max_tokens=5):
    audio = [Frames(torch.zeros(1, 1, 1), torch.ones(1))]
    return beam_search(Bigrams(table), audio, SPECIAL, width, max_tokens)[0]


def test_ranking_is_per_token_and_width_one_is_greedy():
    # [4] has probability 0.6 · 0.7 = 0.42 over two tokens: 0.648 each.
    # [5, 6] has only 0.4 · 0.9 · 0.9 = 0.324, but over three: 0.687 each.
    table = {(START, 4): 0.6, (START, 5): 0.4, (4, END): 0.7, (5, 6): 0.9, (6, END): 0.9}
    assert search(table, width=1) == [4]
    assert search(table, width=2) == [5, 6]


@pytest.mark.parametrize(("limit", "expected", "steps"), [(4, [4], 2), (5, [5, 6, 6, 6, 6], 5)])
def test_the_search_goes_on_only_while_a_hypothesis_could_win(limit, expected, steps, monkeypatch):
    # [4] ends with 0.8 · 0.6 = 0.48 over two tokens: 0.693 each. [5, 6, …] keeps its 0.2, which is
    # 0.669 each over four tokens, and 0.725 each over five.
    table = {(START, 4): 0.8, (START, 5): 0.2, (4, END): 0.6, (5, 6): 1, (6, 6): 1}
    taken, step = [], Beam.step
    monkeypatch.setattr(Beam, "step", lambda beam, n: taken.append(n) or step(beam, n))
    assert search(table, width=2, max_tokens=limit) == expected and len(taken) == steps


def test_a_finished_hypothesis_is_not_continued():
    assert search({(START, 4): 0.5, (4, END): 0.5, (END, 5): 1, (5, 5): 1}, width=1) == [4]


def test_a_caption_stops_at_the_limit_and_never_holds_a_banned_token():
    table = {(START, 3): 0.9, (START, 4): 0.1, (4, 4): 1}
    assert search(table, width=2, max_tokens=3) == [4, 4, 4]


def test_a_broken_model_is_an_error_and_not_an_empty_caption():
    with pytest.raises(FloatingPointError):
        search({(START, word): math.nan for word in range(7)}, width=2)
