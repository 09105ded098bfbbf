"""What the scores are called."""

from collections.abc import Collection

#: Each one's heading by its column, in the order of a paper's table. Higher is better.
METRICS = {
    "bleu_1": "BLEU-1",
    "bleu_2": "BLEU-2",
    "bleu_3": "BLEU-3",
    "bleu_4": "BLEU-4",
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
    "cider_d": "CIDEr-D",
    "spice": "SPICE",
    "spider": "SPIDEr",
    "sbert_sim": "SBERT-sim",
}
#: These describe a system's captions as a whole, and expose a collapsed model. No row is "best" by
#: them, and they have no score per clip.
DIVERSITY = {"vocabulary_size": "vocabulary", "distinct_share": "distinct"}
#: What is computed unless the user asks for more or less.
USUAL = tuple(name for name in METRICS | DIVERSITY if name != "sbert_sim")
#: What training computes on the validation split after each epoch. They need only Python.
EACH_EPOCH = ("cider_d", "bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l")
#: These know English words, and mean nothing for captions that are scored by characters.
ENGLISH = ("meteor", "spice", "spider")


def headline(scored: Collection[str]) -> str:
    """The metric to lead with, given those that have a value."""
    return "spider" if "spider" in scored else "cider_d"
