"""Stage 1 of proxy-space regularisation (arXiv 2204.08409): a caption as one vector."""

from torch import Tensor, nn

from aac.config.settings import Stage1
from aac.models.frames import pool


class CaptionEncoder(nn.Module):
    def __init__(self, settings: Stage1, vocabulary_size: int) -> None:
        super().__init__()
        width = settings.width
        self.embedding = nn.Embedding(vocabulary_size, width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.per_token = nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width, affine=False))
        self.per_caption = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(width, width))

    def forward(self, tokens: Tensor, valid: Tensor) -> Tensor:
        """(B, L) tokens with padding behind, to (B, D)."""
        states, _ = self.lstm(self.embedding(tokens))  # (B, L, D); padding follows what counts
        real = self.per_token(states[valid])  # (tokens, D), so batch norm sees no padding
        states = states.new_zeros(states.shape).masked_scatter(valid[:, :, None], real)
        return self.per_caption(pool(states, valid, "mean_max"))
