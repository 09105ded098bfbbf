"""Stage 1 of proxy-space regularisation (arXiv 2204.08409): a caption as one vector."""

from torch import Tensor, nn

from aac.config.settings import Stage1
from aac.models.frames import length_mask, pool, to_device


class CaptionEncoder(nn.Module):
    def __init__(self, settings: Stage1, vocabulary_size: int) -> None:
        super().__init__()
        width = settings.width
        self.embedding = nn.Embedding(vocabulary_size, width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.per_token = nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width, affine=False))
        self.per_caption = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(width, width))

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """(B, L) tokens with padding behind, to (B, D). `lengths` is on the CPU."""
        valid = length_mask(lengths, tokens.shape[1], lengths.device)
        real = to_device(valid.flatten().nonzero()[:, 0], tokens.device)
        states, _ = self.lstm(self.embedding(tokens))  # (B, L, D); padding follows what counts
        flat = states.flatten(0, 1)
        normalised = self.per_token(flat.index_select(0, real))  # batch norm sees no padding
        states = flat.new_zeros(flat.shape).index_copy(0, real, normalised).view(states.shape)
        return self.per_caption(pool(states, to_device(valid, tokens.device), "mean_max"))
