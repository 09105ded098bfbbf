"""The minimum length, the ban on repeated words, and ensembles, in the beam search."""

import math

import pytest
import torch

from aac.config.experiment import resolve
from aac.config.settings import Decode
from aac.data.vocabulary import END, START, Vocabulary
from aac.models.beam import beam_search, n_best_search
from aac.models.captioner import Captioner, sum_log_softmax
from aac.models.ensemble import Ensemble
from aac.models.frames import Frames
from aac.training.captioning import rules_of
from tests.models.test_beam import alone, clips, lively_model, plain_beam

SPECIAL = Vocabulary.special
WORDS = Vocabulary.of([["a barks dog loudly the"]])
A, BARKS, DOG, LOUDLY, THE = range(4, 9)
SILENCE = [Frames(torch.zeros(1, 1, 1), torch.ones(1))]


class Bigrams:
    """Its logits depend on the last word alone."""

    readers = (None,)

    def __init__(self, table, size=9):
        self.logits = torch.full((size, size), -30.0)
        for (last, word), p in table.items():
            self.logits[last, word] = math.log(p)

    def start(self, audio):
        return [self]

    def reorder(self, rows):
        pass

    def __call__(self, tokens, states, forbid=None):
        logits = self.logits[tokens]
        return (forbid(logits) if forbid else logits).log_softmax(2), []


def best(model, vocabulary=WORDS, width=1, **settings):
    rules = rules_of(Decode(**settings), vocabulary)
    audio = SILENCE * len(model.readers)
    return n_best_search(model, audio, SPECIAL, width, 6, rules)[0][0]


def test_the_end_token_is_forbidden_before_the_softmax_in_the_first_steps():
    table = {(START, DOG): 1, (DOG, END): 0.9, (DOG, BARKS): 0.1}
    table |= {(BARKS, END): 0.8, (BARKS, LOUDLY): 0.2, (LOUDLY, END): 0.5, (LOUDLY, A): 0.5 - 1e-3}
    assert best(Bigrams(table), min_tokens=1).tokens == [DOG, END]
    assert best(Bigrams(table), min_tokens=2).tokens == [DOG, BARKS, END]
    found = best(Bigrams(table), min_tokens=3)
    # The only word left has probability 1, so all that counts is the end token's 0.5.
    assert found.tokens == [DOG, BARKS, LOUDLY, END]
    assert found.score == pytest.approx(math.log(0.5 / 0.999) / 4, abs=1e-5)


def test_only_stop_words_may_repeat():
    table = {(START, A): 1, (A, DOG): 0.7, (A, BARKS): 0.2, (A, END): 0.1}
    table |= {(DOG, A): 1, (BARKS, A): 1}
    assert best(Bigrams(table)).tokens == [A, DOG, A, DOG, A, DOG]
    found = best(Bigrams(table), no_repeat=True)
    assert found.tokens == [A, DOG, A, BARKS, A, END]
    assert found.score == pytest.approx(math.log(0.7 * 0.2 / 0.3) / 6, abs=1e-5)


def test_a_caption_that_has_used_every_word_may_end_before_its_minimum():
    two = Vocabulary.of([["barks dog"]])
    model = Bigrams({(START, 5): 1, (5, 4): 1, (4, 5): 0.9, (4, END): 0.1}, size=6)
    assert best(model, two, min_tokens=4, no_repeat=True).tokens == [5, 4, END]


class Ruled:
    """The rules applied plainly, to a whole caption's last logits."""

    def __init__(self, model, least):
        self.model, self.least, self.start = model, least, model.start

    def __call__(self, tokens, states):
        words = tokens[0, 1:].tolist()
        forbidden = [w for w in words if w not in (A, THE)] + [END] * (len(words) < self.least)
        pairs = zip(self.model.readers, self.model.read(tokens, states), strict=True)
        logits = [reader.logits(hidden) for reader, hidden in pairs]
        for each in logits:
            each[:, :, forbidden] = -math.inf
        return sum_log_softmax(logits), []


@pytest.mark.parametrize(
    "settings", [{}, {"fusion": "dual"}, {"decoder": "attention_gru"}], ids=str
)
def test_the_batched_beam_with_rules_equals_a_plain_one(settings):
    model, batch = lively_model(settings), clips()
    expected = [plain_beam(Ruled(model, 3), model.encode(alone(batch, i)), 3, 8) for i in range(5)]
    rules = rules_of(Decode(min_tokens=3, no_repeat=True), WORDS)
    assert beam_search(model, model.encode(batch), SPECIAL, 3, 8, rules) == expected
    assert beam_search(model, model.encode(batch), SPECIAL, 3, 8) != expected


def test_an_ensemble_takes_the_mean_of_its_members_probabilities():
    # The means are 0.4, 0.35 and 0.25. A mean of logarithms would choose LOUDLY.
    ends = {(word, END): 1 for word in (DOG, BARKS, LOUDLY)}
    one = Bigrams({(START, DOG): 0.79, (START, BARKS): 0.01, (START, LOUDLY): 0.2} | ends)
    two = Bigrams({(START, DOG): 0.01, (START, BARKS): 0.69, (START, LOUDLY): 0.3} | ends)
    found = best(Ensemble([two, one]))
    assert found.tokens == [DOG, END] and found.score == pytest.approx(math.log(0.4) / 2, abs=1e-5)


def test_an_ensemble_of_unlike_models_equals_a_plain_beam_and_that_of_copies_the_model():
    members = [lively_model({"fusion": "dual"}), lively_model({"decoder": "gru"})]
    members.append(Captioner(resolve("tiny"), 9, seed=1).eval().requires_grad_(False))
    ensemble, batch = Ensemble(members), clips()

    def heard(frames):
        return [each for member in members for each in member.encode(frames)]

    expected = [plain_beam(ensemble, heard(alone(batch, i)), 3, 8) for i in range(5)]
    assert beam_search(ensemble, heard(batch), SPECIAL, 3, 8) == expected
    audio = members[0].encode(batch)
    single = beam_search(members[0], audio, SPECIAL, 3, 8)
    assert beam_search(Ensemble(members[:1] * 3), audio * 3, SPECIAL, 3, 8) == single != expected
