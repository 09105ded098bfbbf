"""The bytes that one job writes. Models are sized from settings, since planning loads no torch."""

from collections.abc import Mapping

from aac.config.experiment import Experiment
from aac.config.published import LANGUAGE_MODELS, PANNS
from aac.config.settings import RECURRENT, Spectrogram
from aac.stages.jobs import EncodeJob, FeaturesJob, ProxyJob, TrainJob, Weights

_FLOAT = 4
#: A trunk's convolutions have this many weights times the square of its width.
_TRUNKS = {"cnn10": 1143, "cnn14": 18423, "resnet38": 16713}
_LAST_WIDTHS = {"cnn10": 8, "cnn14": 32, "resnet38": 32}
#: Each stage's numbers per frame of the spectrogram, as a share of the trunk's width.
_STAGES = {"cnn10": [0.5] * 4, "cnn14": [0.5] * 5 + [1], "resnet38": [0.5] * 5 + [1]}
#: The frames per second that each family's stages give.
_RATES = {"whisper": 50, "wav2vec2": 50, "audio-spectrogram-transformer": 10}


def features_bytes(job: FeaturesJob) -> int:
    front = job.frontend
    if isinstance(front, Spectrogram):
        per_second = front.sample_rate / front.hop * front.bands
    elif front["family"] == "wav2vec2":
        per_second = front["extractor"]["sampling_rate"]
    else:
        extractor = front["extractor"]
        per_second = 100 * (extractor.get("num_mel_bins") or extractor["feature_size"])
    return round(sum(clip.seconds for clip in job.split.clips) * per_second * _FLOAT)


def encoded_bytes(job: EncodeJob) -> int:
    encoder, tap, front = job.experiment.encoder, job.tap, job.features.frontend
    if encoder.name in PANNS and isinstance(front, Spectrogram):
        stages = _STAGES[encoder.name]
        per_frame = stages[-1] + (stages[tap - 1] if tap < len(stages) else 0)
        per_second = front.sample_rate / front.hop * encoder.width * per_frame
    else:
        rate = _RATES.get(front["family"], 0) if isinstance(front, Mapping) else 0
        per_second = 2 * rate * _encoder(job.experiment, job.sources.encoder)[1]
    return round(sum(clip.seconds for clip in job.split.clips) * per_second * _FLOAT)


def proxies_bytes(job: ProxyJob) -> int:
    return sum(len(split.clips) for split in job.train) * job.settings.width * _FLOAT


def weights_bytes(job: TrainJob, words: int) -> int:
    """Matrices only: biases and norms add little."""
    experiment, sources = job.experiment, job.sources
    dual = experiment.fusion.name == "dual" and not experiment.fusion.shared_decoders
    count = (1 + dual) * _decoder(experiment, words, sources.decoder)
    if experiment.decoder.name not in LANGUAGE_MODELS:
        count += words * experiment.decoder.width
    if not experiment.train.blind:
        trunk, width = _encoder(experiment, sources.encoder)
        hidden = experiment.fusion.hidden * (experiment.fusion.name != "low")
        count += trunk + (width + experiment.decoder.width) * hidden
    return count * _FLOAT


def _encoder(experiment: Experiment, pretrained: Weights | None) -> tuple[int, int]:
    """Its number of weights, and the width of its output."""
    name, width = experiment.encoder.name, experiment.encoder.width
    if name in PANNS:
        return _TRUNKS[name] * width**2, _LAST_WIDTHS[name] * width
    if pretrained is None:
        return 0, 0
    config = pretrained.config
    width = _first(config, "d_model", "hidden_size")
    inner = _first(config, "encoder_ffn_dim", "intermediate_size")
    count = _first(config, "encoder_layers", "num_hidden_layers") * (4 * width + 2 * inner) * width
    if config["model_type"] == "whisper":
        count += (config["max_source_positions"] + 3 * (config["num_mel_bins"] + width)) * width
    elif config["model_type"] == "wav2vec2":
        sizes = zip(
            [1, *config["conv_dim"]], config["conv_dim"], config["conv_kernel"], strict=False
        )
        count += sum(inputs * outputs * kernel for inputs, outputs, kernel in sizes)
        groups = config["num_conv_pos_embedding_groups"]
        count += width**2 * config["num_conv_pos_embeddings"] // groups
    else:
        strides = config["frequency_stride"] * config["time_stride"]
        patches = config["num_mel_bins"] * config["max_length"] // strides
        count += (config["patch_size"] ** 2 + patches) * width
    return count, width


def _decoder(experiment: Experiment, words: int, pretrained: Weights | None) -> int:
    own = experiment.decoder
    if own.name in RECURRENT:
        attention = (own.width + own.state) * (own.name == "attention_gru")
        return (3 * (2 * own.width + own.state) + words + attention) * own.state
    width, inner, layers = own.width, own.feedforward, own.layers
    if pretrained:
        config = pretrained.config
        width, words = _first(config, "n_embd", "hidden_size"), config["vocab_size"]
        inner = _first(config, "n_inner", "intermediate_size") or 4 * width
        layers = _first(config, "n_layer", "num_hidden_layers")
    # A language model's tied embedding is stored twice, and it has a table of positions.
    rows = {"transformer": words, "bert": 2 * words + 512 + width, "gpt2": 2 * words + 1024}
    return (layers * (8 * width + 2 * inner) + rows[own.name]) * width if own.name in rows else 0


def _first(config: Mapping[str, int], *names: str) -> int:
    return next((config[name] for name in names if config.get(name)), 0)
