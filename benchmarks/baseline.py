"""One cell of the M × λ grid, the way this field's published code runs it. It uses none of `aac`.

python benchmarks/baseline.py CLOTHO --m 4 --weight 0.5 --seed 0
"""

import argparse
import copy
import csv
import io
import math
import random
import re
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import soundfile
import soxr
import torch
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from torchaudio.transforms import MelSpectrogram

RATE, WIDTH, PROXY_WIDTH, MAX_TOKENS = 32_000, 128, 512, 30
PAD, START, END, UNKNOWN = range(4)

Tokens = Sequence[Sequence[int]]
#: Sounds, captions and proxies, each padded to the batch's longest.
Batch = tuple[Tensor, Tensor, Tensor]


class Cnn10(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mel = MelSpectrogram(
            RATE, 1024, 1024, 320, 50, 14_000, n_mels=64, norm="slaney", mel_scale="slaney"
        )
        self.bands = nn.BatchNorm2d(64)
        layers: list[nn.Module] = []
        for inputs, outputs in ((1, 64), (64, 128), (128, 256), (256, 512)):
            for first in (inputs, outputs):
                convolution = nn.Conv2d(first, outputs, 3, padding=1, bias=False)
                layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
            layers += [nn.AvgPool2d(2), nn.Dropout(0.2)]
        self.blocks = nn.Sequential(*layers)

    def forward(self, sounds: Tensor) -> Tensor:
        logmel = 10 * self.mel(sounds).clamp(min=1e-10).log10()  # (B, 64, T)
        maps = self.bands(logmel[:, :, :, None]).permute(0, 3, 2, 1).contiguous()  # (B, 1, T, 64)
        if self.training:
            for row in range(len(maps)):
                clip = maps[row]
                for axis, under in ((1, 64), (1, 64), (2, 8), (2, 8)):
                    width = random.randrange(min(under, clip.shape[axis]))
                    clip.narrow(axis, random.randint(0, clip.shape[axis] - width), width).zero_()
        return self.blocks(maps).mean(3).transpose(1, 2)


class Model(nn.Module):
    places: Tensor

    def __init__(self, words: int, frozen: bool = False) -> None:
        super().__init__()
        self.encoder, self.frozen = Cnn10().requires_grad_(not frozen), frozen
        self.high = nn.Sequential(
            *(nn.Linear(512, 1024), nn.ReLU(inplace=True), nn.Dropout(0.2)),
            *(nn.Linear(1024, WIDTH), nn.ReLU(inplace=True), nn.Dropout(0.2)),
        )
        self.embedding = nn.Embedding(words, WIDTH).requires_grad_(False)
        angles = torch.arange(100)[:, None] * 10_000 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
        self.register_buffer("places", torch.stack([angles.sin(), angles.cos()], 2).flatten(1))
        self.drop = nn.Dropout(0.2)
        layer = nn.TransformerDecoderLayer(WIDTH, 4, 2048, 0.2, "gelu", batch_first=True)
        self.decoder = nn.TransformerDecoder(layer, 2)
        self.output, self.projection = nn.Linear(WIDTH, words), nn.Linear(WIDTH, PROXY_WIDTH)

    def encode(self, sounds: Tensor) -> Tensor:
        self.encoder.train(self.training and not self.frozen)
        return self.high(self.encoder(sounds))

    def decode(self, tokens: Tensor, audio: Tensor) -> tuple[Tensor, Tensor]:
        length = tokens.shape[1]
        words = self.drop(self.embedding(tokens) * math.sqrt(WIDTH) + self.places[:length])
        mask = nn.Transformer.generate_square_subsequent_mask(length, tokens.device)
        hidden = self.decoder(words, audio, tgt_mask=mask, tgt_is_causal=True)
        return self.output(hidden), hidden


def collate(samples: Sequence[tuple[Tensor, Sequence[int], Tensor]]) -> Batch:
    sounds, captions, proxies = zip(*samples, strict=True)
    tokens = pad_sequence([torch.tensor(caption) for caption in captions], batch_first=True)
    return pad_sequence(list(sounds), batch_first=True), tokens, torch.stack(proxies)


def loss_of(model: Model, batch: Batch, weight: float) -> Tensor:
    sounds, tokens, proxies = (part.to(model.places.device) for part in batch)
    logits, hidden = model.decode(tokens[:, :-1], model.encode(sounds))
    targets = tokens[:, 1:]
    loss = functional.cross_entropy(
        logits.flatten(0, 1), targets.flatten(), ignore_index=PAD, label_smoothing=0.1
    )
    if weight:
        real = (targets != PAD)[:, :, None]
        pooled = model.projection((hidden * real).sum(1) / real.sum(1))
        loss = loss + weight * (1 - functional.cosine_similarity(pooled, proxies)).mean()
    return loss


def train_epoch(
    model: Model, optimizer: torch.optim.Optimizer, batches: Iterable[Batch], weight: float
) -> float:
    model.train()
    losses = []
    for batch in batches:
        loss = loss_of(model, batch, weight)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        optimizer.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)


@torch.no_grad()
def beam(model: Model, audio: Tensor, width: int) -> list[int]:
    """For one clip's (1, T, width). Its hypotheses go through the decoder together."""
    tokens, scores = torch.tensor([[START]], device=audio.device), audio.new_zeros(1)
    finished: list[tuple[float, list[int]]] = []
    while len(tokens):
        logits, _ = model.decode(tokens, audio.expand(len(tokens), -1, -1))
        log_p = logits[:, -1].log_softmax(1)
        log_p[:, [PAD, START, UNKNOWN]] = -math.inf
        scores, chosen = (scores[:, None] + log_p).flatten().topk(width - len(finished))
        words, length = chosen % log_p.shape[1], tokens.shape[1]
        tokens = torch.cat([tokens[chosen // log_p.shape[1]], words[:, None]], 1)
        ended = (words == END) | (length == MAX_TOKENS)
        for score, row in zip(scores[ended].tolist(), tokens[ended].tolist(), strict=True):
            finished.append((score / length, [word for word in row[1:] if word != END]))
        tokens, scores = tokens[~ended], scores[~ended]
    return max(finished)[1]


@torch.no_grad()
def encode_clip(model: Model, sound: Tensor) -> Tensor:
    return model.eval().encode(sound[None].to(model.places.device))


def score(captions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    tokenizer = PTBTokenizer()
    theirs, ours = (
        tokenizer.tokenize({at: [{"caption": c} for c in clip] for at, clip in enumerate(clips)})
        for clips in (references, [[caption] for caption in captions])
    )
    with redirect_stdout(io.StringIO()):
        bleu = Bleu(4).compute_score(theirs, ours)[0]
    scores = {f"bleu_{order}": value for order, value in enumerate(bleu, start=1)}
    scores["rouge_l"] = Rouge().compute_score(theirs, ours)[0]
    return scores | {"cider_d": Cider().compute_score(theirs, ours)[0]}


class CaptionEncoder(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        width = PROXY_WIDTH
        self.embedding, self.lstm = nn.Embedding(words, width), nn.LSTM(width, width)
        self.inner = nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width, affine=False))
        self.outer = nn.Sequential(nn.Dropout(0.5), nn.Linear(width, width))
        self.w, self.b = nn.Parameter(torch.tensor(10.0)), nn.Parameter(torch.tensor(-5.0))

    def forward(self, clips: Sequence[Tokens]) -> Tensor:
        """(clips, captions, width)."""
        captions = [torch.tensor(caption) for clip in clips for caption in clip]
        tokens = pad_sequence(captions).to(self.w.device)
        states = self.lstm(self.embedding(tokens))[0]
        states, real = self.inner(states.flatten(0, 1)).view_as(states), (tokens != PAD)[:, :, None]
        pooled = (states * real).sum(0) / real.sum(0) + states.masked_fill(~real, -1e9).amax(0)
        return self.outer(pooled).view(len(clips), -1, PROXY_WIDTH)


def cosines_to_centroids(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """(captions, clips), and which of them are a caption's own clip."""
    clips, m, _ = vectors.shape
    sums = vectors.sum(1)
    cosines = functional.normalize(vectors, dim=2) @ functional.normalize(sums, dim=1).T
    left_out = functional.cosine_similarity(vectors, sums[:, None] - vectors, dim=2)
    own = torch.eye(clips, dtype=torch.bool, device=vectors.device)[:, None].expand(-1, m, -1)
    return torch.where(own, left_out[:, :, None], cosines).flatten(0, 1), own.flatten(0, 1)


def train_proxies(
    train: Sequence[Tokens], val: Sequence[Tokens], words: int, m: int, epochs: int, device: str
) -> Tensor:
    encoder = CaptionEncoder(words).to(device)
    optimizer = torch.optim.SGD(encoder.parameters(), 0.01, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    size, best, kept = min(64, len(train)), math.inf, encoder
    for _ in range(epochs):
        order = random.sample(list(train), len(train))
        for at in range(0, len(order) - size + 1, size):
            clips = [random.sample(list(clip), m) for clip in order[at : at + size]]
            cosines, own = cosines_to_centroids(encoder.train()(clips))
            optimizer.zero_grad()
            functional.cross_entropy(encoder.w * cosines + encoder.b, own.float()).backward()
            nn.utils.clip_grad_norm_(encoder.parameters(), 3.0)
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            cosines, own = cosines_to_centroids(encoder.eval()(val))
        hit = own.flatten()[cosines.flatten().argsort()]
        missed, accepted = hit.cumsum(0) / hit.sum(), 1 - (~hit).cumsum(0) / (~hit).sum()
        if (error := float(torch.maximum(missed, accepted).min())) < best:
            best, kept = error, copy.deepcopy(encoder)
    with torch.no_grad():
        parts = [kept(train[at : at + 256]).mean(1).cpu() for at in range(0, len(train), 256)]
    return torch.cat(parts)


def word2vec(captions: Tokens, words: int) -> Tensor:
    from gensim.models import Word2Vec

    sentences = [list(map(str, caption)) for caption in captions]
    found = Word2Vec(sentences, vector_size=WIDTH, window=3, min_count=1, epochs=50).wv
    vectors = torch.zeros(words, WIDTH)
    vectors[list(map(int, found.index_to_key))] = torch.from_numpy(found.vectors)
    return vectors


def read_sound(path: Path) -> Tensor:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return torch.from_numpy(soxr.resample(samples.mean(1), rate, RATE))


def read_split(folder: Path, name: str) -> tuple[list[Tensor], list[list[str]]]:
    with (folder / f"clotho_captions_{name}.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))[1:]
    return [read_sound(folder / name / row[0]) for row in rows], [row[1:] for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder in Clotho's layout")
    parser.add_argument("--m", type=int, default=4, help="captions per clip in stage 1")
    parser.add_argument("--weight", type=float, default=0.0, help="λ")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument("--epochs", type=int, default=30, help="default: 30")
    parser.add_argument("--stage1-epochs", type=int, default=50, help="default: 50")
    parser.add_argument("--out", type=Path, default=Path("best.pt"), help="the best epoch's file")
    flags = parser.parse_args()
    random.seed(flags.seed)
    torch.manual_seed(flags.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    names = ("development", "validation", "evaluation")
    train, val, test = (read_split(flags.data, name) for name in names)

    def split(caption: str) -> list[str]:
        return re.findall(r"[\w'-]+", caption.lower())

    words = [*"0123", *sorted({w for clip in train[1] for each in clip for w in split(each)})]
    number = {word: at for at, word in enumerate(words)}
    captions, held_out = (
        [[[START, *(number.get(w, UNKNOWN) for w in split(c)), END] for c in clip] for clip in part]
        for part in (train[1], val[1])
    )
    proxies = torch.zeros(len(captions), PROXY_WIDTH)
    if flags.weight:
        proxies = train_proxies(
            captions, held_out, len(words), flags.m, flags.stage1_epochs, device
        )
    model = Model(len(words))
    model.embedding.weight.copy_(word2vec([c for clip in captions for c in clip], len(words)))
    optimizer = torch.optim.Adam(model.to(device).parameters())
    pairs: Any = [
        (sound, caption, proxy)
        for sound, clip, proxy in zip(train[0], captions, proxies, strict=True)
        for caption in clip
    ]
    on_gpu = device == "cuda"
    batches = DataLoader(
        pairs, 32, shuffle=True, collate_fn=collate, num_workers=4 * on_gpu, pin_memory=on_gpu
    )

    def evaluate(sounds: list[Tensor], references: list[list[str]], width: int) -> dict[str, float]:
        found = [beam(model, encode_clip(model, sound), width) for sound in sounds]
        return score([" ".join(words[token] for token in each) for each in found], references)

    best = -math.inf
    for epoch in range(flags.epochs):
        share = (epoch + 1) / 5 if epoch < 5 else 0.1 ** ((epoch - 5) // 10)
        optimizer.param_groups[0]["lr"] = 5e-4 * share
        loss = train_epoch(model, optimizer, batches, flags.weight)
        cider = [evaluate(*val, width)["cider_d"] for width in (1, 2, 3)]
        print(f"epoch {epoch + 1}: loss {loss:.3f}, validation CIDEr-D {cider}")
        if cider[-1] > best:
            best = cider[-1]
            torch.save(model.state_dict(), flags.out)
    model.load_state_dict(torch.load(flags.out, weights_only=True))
    print("test:", evaluate(*test, 3))


if __name__ == "__main__":
    main()
