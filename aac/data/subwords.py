"""A pretrained language model's own tokenizer, in the role of the vocabulary."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from aac.common.hub import prompt_tokens
from aac.config.registry import only_with
from aac.data.vocabulary import Special, Vocabulary, words


@only_with("decoder.weights")
class Subwords(Vocabulary):
    def __init__(self, stored: dict[str, Any]) -> None:
        self._stored = stored
        self._tokenizer = Tokenizer.from_str(stored["tokenizer"])
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        size = self._tokenizer.get_vocab_size()
        super().__init__([self._tokenizer.id_to_token(number) or "" for number in range(size)])
        self.special = Special(stored["start"], stored["end"], tuple(stored["banned"]))
        self.has_whole_words = False

    @classmethod
    def of_model(cls, folder: Path, outputs: int, prompt: str | None = None) -> "Subwords":
        """`outputs` is the model's vocabulary size, which may be padded beyond its tokenizer's.

        After a `prompt`, the start token is the prompt's last.
        """
        from transformers import AutoTokenizer

        theirs: Any = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        # BERT has [CLS] and [SEP]; GPT-2 has one token for both ends.
        start = theirs.bos_token_id if theirs.cls_token_id is None else theirs.cls_token_id
        end = theirs.eos_token_id if theirs.sep_token_id is None else theirs.sep_token_id
        if prompt is not None:
            start, end = prompt_tokens(theirs, prompt)[-1], theirs.eos_token_id
        banned = sorted({*theirs.all_special_ids, *range(len(theirs), outputs)} - {end})
        tokenizer = theirs.backend_tokenizer.to_str()
        return cls({"tokenizer": tokenizer, "start": start, "end": end, "banned": banned})

    def stored(self) -> dict[str, Any]:
        return self._stored

    def encode(self, caption: str) -> list[int]:
        pieces = self._tokenizer.encode(" ".join(words(caption)), add_special_tokens=False)
        return [self.special.start, *pieces.ids, self.special.end]

    def decode(self, numbers: Iterable[int]) -> str:
        # WordPiece sets an apostrophe or a hyphen apart, and no training caption has one so.
        return " ".join(words(re.sub(r" ?(['-]) ?", r"\1", self._tokenizer.decode(list(numbers)))))
