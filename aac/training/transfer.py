"""A model's starting weights: a trained run's, whose vocabulary may differ, or word2vec's."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from aac.config.registry import only_with
from aac.models.seeds import stream

_EMBEDDING = "embedding.weight"
#: The tensors that have a row for each token.
_BY_TOKEN = re.compile(
    r"embedding\.weight|decoders\.\d\.(.+\.built_in\.)?(output\.(weight|bias)"
    r"|model\..*(wte\.weight|lm_head\.weight|word_embeddings\.weight"
    r"|predictions\.(bias|decoder\.weight|decoder\.bias)))"
)


@only_with("train.init")
def initialise_from(
    model: nn.Module,
    trained: Mapping[str, Tensor],
    trained_tokens: Sequence[str],
    tokens: Sequence[str],
    align: bool,
) -> None:
    """Copy every weight. Shared tokens keep their trained rows, and new ones their initial rows.

    With `align`, the model's embedding is word2vec of the new captions. Its new words are then
    rotated into the trained embedding's space, by the rotation that best maps the shared ones.
    """
    weights = dict(trained)
    if list(trained_tokens) != list(tokens):
        known = {token: number for number, token in enumerate(trained_tokens)}
        here = [number for number, token in enumerate(tokens) if token in known]
        there = [known[tokens[number]] for number in here]
        for name, fresh in model.state_dict().items():
            if _BY_TOKEN.fullmatch(name):
                rows, kept = fresh.clone(), trained[name][there]
                if align and name == _EMBEDDING:
                    left, _, right = torch.linalg.svd(rows[here].T @ kept)
                    rows = rows @ left @ right * (kept.norm() / rows[here].norm())
                rows[here] = kept
                weights[name] = rows
    model.load_state_dict(weights)


@only_with("decoder.embedding", "word2vec")
def fill_with_word2vec(
    embedding: nn.Embedding, captions: Sequence[Sequence[int]], seed: int
) -> None:
    """Overwrite the row of each token in `captions` with its CBOW vector (window 3)."""
    from gensim.models import Word2Vec  # takes a second, and most tiny runs never need it

    model = Word2Vec(
        [[str(token) for token in caption] for caption in captions],
        vector_size=embedding.embedding_dim,
        window=3,
        min_count=1,
        sg=0,
        epochs=50,
        workers=1,  # more would not repeat from a seed
        seed=stream(seed, "word2vec"),
    )
    rows = [int(token) for token in model.wv.index_to_key]
    with torch.no_grad():
        embedding.weight[rows] = torch.from_numpy(model.wv.vectors)
