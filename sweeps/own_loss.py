"""An idea of one's own: does penalising confident predictions help?"""

from torch import Tensor, nn

from aac import Batch, Sizes, Sweep, plugin


@plugin("loss")
class Confidence(nn.Module):
    """The negative entropy of the next word. `weight` is the setting `Confidence.weight`."""

    def __init__(self, sizes: Sizes, *, weight: float = 0.1) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, batch: Batch) -> Tensor:
        entropy = -(batch.log_p.exp() * batch.log_p).sum(2)  # (captions, tokens)
        return -self.weight * entropy[batch.valid].mean()


sweep = Sweep(grid={"extra_loss": ["none", Confidence], "Confidence.weight": [0.1, 0.5]})

if __name__ == "__main__":
    sweep.main()
