"""Small random `transformers` models, saved as a user's folder would hold them."""

import re
from pathlib import Path
from typing import Any

import torch
import transformers

# Its annotations refuse most of the arguments that its configurations take.
hf: Any = transformers

SHAPE: dict[str, Any] = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
}
#: Their usual 0.02 suits wide models; at this width the audio would barely get through.
START = 0.15


def whisper() -> tuple[Any, Any]:
    """Its window is one second, so that most clips need several."""
    config = hf.WhisperConfig(
        **{
            f"{side}_{key}": n
            for side in ("encoder", "decoder")
            for key, n in {"layers": 2, "attention_heads": 2, "ffn_dim": 48}.items()
        },
        d_model=32,
        num_mel_bins=24,
        max_source_positions=50,
        init_std=START,
        vocab_size=8,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
        decoder_start_token_id=1,
        begin_suppress_tokens=None,
    )
    extractor = hf.WhisperFeatureExtractor(feature_size=24, chunk_length=1)
    return hf.WhisperForConditionalGeneration(config), extractor


def wav2vec2() -> tuple[Any, Any]:
    config = hf.Wav2Vec2Config(
        **SHAPE,
        conv_dim=(16, 16, 16),
        conv_kernel=(32, 8, 4),
        conv_stride=(20, 8, 4),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        initializer_range=START,
    )
    return hf.Wav2Vec2ForCTC(config), hf.Wav2Vec2FeatureExtractor()


def ast() -> tuple[Any, Any]:
    config = hf.ASTConfig(**SHAPE, num_mel_bins=32, max_length=96, initializer_range=START)
    return hf.ASTForAudioClassification(config), hf.ASTFeatureExtractor(
        num_mel_bins=32, max_length=96
    )


def bert() -> tuple[Any, Any]:
    letters = "abcdefghijklmnopqrstuvwxyz'-"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    tokenizer = hf.BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)})
    return hf.BertForMaskedLM(hf.BertConfig(**SHAPE, vocab_size=len(pieces) + 3)), tokenizer


def gpt2() -> tuple[Any, Any]:
    pieces = [*"abcdefghijklmnopqrstuvwxyz'-Ġ", "<|endoftext|>"]
    tokenizer = hf.GPT2Tokenizer(vocab={piece: n for n, piece in enumerate(pieces)}, merges=[])
    ends = {"bos_token_id": len(pieces) - 1, "eos_token_id": len(pieces) - 1}
    config = hf.GPT2Config(n_embd=32, n_layer=1, n_head=2, vocab_size=len(pieces), **ends)
    return hf.GPT2LMHeadModel(config), tokenizer


def llama() -> tuple[Any, Any]:
    """Its tokenizer has letters, the space and the line break."""
    pieces = [*"abcdefghijklmnopqrstuvwxyzD.'-ĠĊ", "<|endoftext|>"]
    tokenizer = hf.GPT2Tokenizer(vocab={piece: n for n, piece in enumerate(pieces)}, merges=[])
    ends = {"bos_token_id": len(pieces) - 1, "eos_token_id": len(pieces) - 1}
    shape = SHAPE | {"num_key_value_heads": 1, "initializer_range": START * 2}
    return hf.LlamaForCausalLM(
        hf.LlamaConfig(**shape, vocab_size=len(pieces) + 2, **ends)
    ), tokenizer


#: By `model_type`. A model's folder has its function's name.
MAKERS = {
    "whisper": whisper,
    "wav2vec2": wav2vec2,
    "audio-spectrogram-transformer": ast,
    "bert": bert,
    "gpt2": gpt2,
    "llama": llama,
}


def save(family: str, folder: Path, dropout: bool = True) -> Path:
    torch.manual_seed(0)
    model, reader = MAKERS[family]()
    if not dropout:
        rates = [name for name in model.config.to_dict() if re.search("dropout|pdrop", name)]
        model.config.update(dict.fromkeys(rates, 0.0))
    model.save_pretrained(folder)
    reader.save_pretrained(folder)
    return folder


def save_all(folder: Path) -> Path:
    for family, make in MAKERS.items():
        save(family, folder / make.__name__)
    return folder
