"""Random models in the form of FENSE's, with their outputs computed by `transformers` alone."""

import hashlib
import shutil

import torch
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel

from aac.metrics import fense, fense_models, fluency

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] a dog bark ##s rain falls man ' s and is , .".split()
#: The head is set so that the first of these has no error and the second has one.
FLUENT, BROKEN = "a dog barks", "rain falls and a"


def save_checkpoint(path, encoder, head):
    weights = {f"encoder.{name}": tensor for name, tensor in encoder.state_dict().items()}
    weights |= {f"clf.{name}": tensor for name, tensor in head.state_dict().items()}
    weights["encoder.embeddings.position_ids"] = torch.arange(512)[None]
    torch.save({"model_type": "bert-base-uncased", "num_classes": 6, "state_dict": weights}, path)


def first_state(encoder, tokenizer, text):
    """Padded to 64 word pieces, as FENSE pads."""
    batch = tokenizer([text], truncation=True, padding="max_length", max_length=64)
    inputs = {name: torch.tensor(values) for name, values in batch.items()}
    return encoder(**inputs).last_hidden_state[0, 0].detach()


class MadeUpFense:
    def __init__(self, folder, sentence_model):
        self.folder = folder
        self.sizes = SIZES | {"vocab_size": len(WORDS), "intermediate_size": 32}
        config = BertConfig(**self.sizes, initializer_range=0.5)
        (folder / "vocab.txt").write_text("".join(f"{word}\n" for word in WORDS))
        config.save_pretrained(folder)
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self._encoder, self._head = BertModel(config).eval(), torch.nn.Linear(16, 6)
        low, high = (first_state(self._encoder, self._tokenizer, t) for t in (FLUENT, BROKEN))
        self._head.requires_grad_(False)
        self._head.weight[-1] = 4 * (high - low) / (high - low).square().sum()
        self._head.bias[-1] = -1 - self._head.weight[-1] @ low  # logits of -1 and 3
        save_checkpoint(folder / fense_models.CHECKPOINT, self._encoder, self._head)
        shutil.copytree(sentence_model, sentences := folder / "paraphrase-TinyBERT-L6-v2")
        (sentences / "sentence_bert_config.json").write_text('{"max_seq_length": 32}')
        self._sentences = (
            AutoTokenizer.from_pretrained(sentences),
            AutoModel.from_pretrained(sentences),
        )

    def probability(self, text):
        return self._head(first_state(self._encoder, self._tokenizer, text))[-1].sigmoid().item()

    def similarity(self, caption, references):
        tokenizer, model = self._sentences
        ours, *theirs = (
            model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].detach().mean(0)
            for text in (caption, *references)
        )
        return torch.cosine_similarity(ours[None], torch.stack(theirs)).mean().item()

    def install(self, cache, monkeypatch):
        """Make these the models in the cache, and their sums and scores the published ones."""
        shutil.copytree(self.folder, cache / "fense")
        monkeypatch.setenv("AAC_CACHE", str(cache))
        monkeypatch.setattr(fluency, "ENCODER_SIZES", self.sizes)
        for name in ("CHECKPOINT", "VOCABULARY"):
            content = (self.folder / getattr(fense_models, name)).read_bytes()
            monkeypatch.setattr(fense_models, f"{name}_SHA256", hashlib.sha256(content).hexdigest())
        similarities = {FLUENT: ((BROKEN,), self.similarity(FLUENT, [BROKEN]))}
        monkeypatch.setattr(fense, "PUBLISHED_PROBABILITIES", {FLUENT: self.probability(FLUENT)})
        monkeypatch.setattr(fense, "PUBLISHED_SIMILARITIES", similarities)
