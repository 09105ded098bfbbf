"""From samples to log-mel frames, as PANNs computes them."""

import torch
from torch import Tensor, nn
from torchaudio.transforms import MelSpectrogram

from aac.config.settings import Spectrogram


class LogMel(nn.Module):
    def __init__(self, settings: Spectrogram) -> None:
        super().__init__()
        self.sample_rate, self.window = settings.sample_rate, settings.window
        self.mel = MelSpectrogram(
            sample_rate=settings.sample_rate,
            n_fft=settings.window,
            hop_length=settings.hop,
            f_min=settings.low_hz,
            f_max=settings.high_hz,
            n_mels=settings.bands,
            power=2.0,
            center=True,
            pad_mode="reflect",
            norm="slaney",
            mel_scale="slaney",
        )

    def forward(self, samples: Tensor) -> Tensor:
        """(samples,) to (frames, bands), in dB."""
        # Reflection needs more than half a window to reflect.
        samples = nn.functional.pad(samples, (0, max(0, self.window // 2 + 1 - len(samples))))
        return 10 * torch.log10(self.mel(samples).clamp(min=1e-10)).T
