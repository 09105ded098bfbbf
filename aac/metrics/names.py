"""What the scores are called, and which way each is better."""

from collections.abc import Collection
from typing import Literal

Direction = Literal["higher", "lower"]

#: Each one's heading and better direction by its column, in the order of a paper's table.
_DECLARED: dict[str, tuple[str, Direction]] = {
    "bleu_1": ("BLEU-1", "higher"),
    "bleu_2": ("BLEU-2", "higher"),
    "bleu_3": ("BLEU-3", "higher"),
    "bleu_4": ("BLEU-4", "higher"),
    "rouge_l": ("ROUGE-L", "higher"),
    "meteor": ("METEOR", "higher"),
    "cider_d": ("CIDEr-D", "higher"),
    "spice": ("SPICE", "higher"),
    "spider": ("SPIDEr", "higher"),
    "sbert_sim": ("SBERT-sim", "higher"),
    "fense": ("FENSE", "higher"),
    "fer": ("FER", "lower"),
    "spider_fl": ("SPIDEr-FL", "higher"),
}
METRICS = {name: heading for name, (heading, _) in _DECLARED.items()}
BETTER = {name: direction for name, (_, direction) in _DECLARED.items()}
#: These describe a system's captions as a whole, and expose a collapsed model. No row is "best" by
#: them, and they have no score per clip.
DIVERSITY = {"vocabulary_size": "vocabulary", "distinct_share": "distinct"}
#: These need FENSE's detector of fluency errors.
FLUENCY = ("fense", "fer", "spider_fl")
#: These need a neural model, and are computed on request only.
ON_REQUEST = ("sbert_sim", *FLUENCY)
#: What is computed unless the user asks for more or less.
USUAL = tuple(name for name in METRICS | DIVERSITY if name not in ON_REQUEST)
#: What training computes on the validation split after each epoch. They need only Python.
EACH_EPOCH = ("cider_d", "bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l")
#: These know English words, and mean nothing for captions that are scored by characters.
ENGLISH = ("meteor", "spice", "spider", *FLUENCY)
#: Their corpus score comes from counts pooled over the clips, and is not the mean of the clips'.
POOLED = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor")


def headline(scored: Collection[str]) -> str:
    """The metric to lead with, given those that have a value."""
    return "spider" if "spider" in scored else "cider_d"
