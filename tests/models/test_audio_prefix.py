"""A causal language model that reads the audio as a prefix."""

import shutil

import pytest
import torch
import transformers

import aac
from aac.common.errors import InputError
from aac.config.experiment import effective, resolve
from aac.config.runtime import Runtime
from aac.data.vocabulary import words
from aac.models.beam import Beam, beam_search
from aac.models.frames import Frames
from aac.planning.checks import check_pairings
from aac.stages.assembly import new_vocabulary, untrained_model
from aac.stages.weights_check import check_weights
from aac.store.layout import WEIGHTS
from aac.training.captioning import caption_clips
from aac.training.checkpoint import LATEST
from benchmarks.small_models import SHAPE
from tests.models.test_beam import plain_beam
from tests.models.test_full_size import needing_the_hub
from tests.small_models import edit_config
from tests.support import prepare, quick_job, read_csv, run_aac, tensors_of, trainer_for

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Describe the audio you hear.\n"


def built(root, corpus, folder, **settings):
    job = quick_job(root, corpus, {"decoder": f"hf:{folder}"} | settings).decoding.training
    vocabulary = new_vocabulary(job)
    return untrained_model(job, vocabulary).eval().requires_grad_(False), vocabulary


def assert_equals_the_models_own_pass(model, vocabulary, folder):
    """Unpadded, uncached, a caption at a time, and with LoRA merged by hand."""
    (decoder,), torch_draws = model.decoders, torch.Generator().manual_seed(0)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    tokenizer, adapted = transformers.AutoTokenizer.from_pretrained(folder), 0
    for name, layer in decoder.model.named_modules():
        if hasattr(layer, "lora_B"):
            down, up = layer.lora_A.default.weight, layer.lora_B.default.weight
            up.normal_(std=0.02, generator=torch_draws)
            theirs.get_submodule(name).weight.data += 32 / 8 * up @ down
            adapted += 1
            assert name.endswith(("q_proj", "v_proj")) and len(down) == 8
    assert adapted == 2 * theirs.config.num_hidden_layers

    values = torch.randn(3, 17, model.audio_width, generator=torch_draws)
    audio, texts = Frames(values, torch.tensor([6, 17, 10])), ["a dog barks", "rain on a roof"]
    rows = [torch.tensor(vocabulary.encode(text)[:-1]) for text in texts * 3]
    tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    whole, states = model(tokens, model.start([audio]))[0], model.start([audio])
    stepwise = torch.cat([model(column, states)[0] for column in tokens.split(1, dim=1)], dim=1)
    for row, text in enumerate(texts * 3):
        frames = values[row // 2, : audio.lengths[row // 2]]
        frames = torch.cat([frames, torch.zeros(-len(frames) % 5, frames.shape[1])])
        ids = torch.tensor(tokenizer.encode(PROMPT + text, add_special_tokens=False))
        prefix = decoder.projector(frames.reshape(len(frames) // 5, -1))
        inputs = torch.cat([prefix, theirs.get_input_embeddings()(ids)])
        expected = theirs(inputs_embeds=inputs[None]).logits[0, -len(rows[row]) :].log_softmax(1)
        for found in (whole, stepwise):
            torch.testing.assert_close(found[row, : len(expected)], expected, atol=1e-3, rtol=1e-4)


def test_it_equals_the_language_models_own_pass(tmp_path, three_clips, small_models):
    folder = small_models / "llama"
    assert_equals_the_models_own_pass(*built(tmp_path, three_clips, folder), folder)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_beam_equals_a_plain_one_and_caches_each_prefix_once(
    tmp_path, three_clips, small_models, family
):
    folder, prompt = small_models / family, {"decoder.prompt": "say"}
    model, vocabulary = built(tmp_path, three_clips, folder, **prompt)
    special = vocabulary.special._replace(end=0, banned=())  # an end that is likely enough
    values = 3 * torch.randn(6, 17, model.audio_width, generator=torch.Generator().manual_seed(0))
    audio = Frames(values, torch.tensor([6, 17, 10, 1, 15, 11]))
    singly = [[Frames(values[n : n + 1, :t], t[None])] for n, t in enumerate(audio.lengths)]
    expected = [plain_beam(model, each, 3, 6, special) for each in singly]
    assert beam_search(model, [audio], special, 3, 6) == expected

    beam = Beam(model, [audio], special, 3, 6)
    for length in (1, 2, 3):
        beam.step(length)
    keys, prompt_tokens = beam._states[0].cache.layers[0].keys, len(model.decoders[0].prompt)
    assert (len(keys), keys.shape[2]) == (6, 4 + prompt_tokens + 1 + 3 + 3)


def test_dropping_ended_clips_leaves_the_others_as_they_were(tmp_path, three_clips, small_models):
    model, _ = built(tmp_path, three_clips, small_models / "llama")
    audio = Frames(torch.randn(3, 17, model.audio_width), torch.tensor([17, 6, 10]))
    tokens, rows = torch.arange(12).view(6, 2), torch.tensor([4, 5, 2, 3])
    (state,), expected = model.start([audio]), model(tokens, model.start([audio]))[0][rows, 1:]
    model(tokens[:, :1], [state])
    state.keep(torch.tensor([2, 1]), rows)
    torch.testing.assert_close(model(tokens[rows, 1:], [state])[0], expected)


def test_only_the_projector_and_lora_learn(tmp_path, three_clips, small_models):
    settings = {"decoder": f"hf:{small_models / 'llama'}", "encoder.frozen": True}
    for rank, parts in {8: {"projector", "lora_A", "lora_B"}, 0: {"projector"}}.items():
        job = quick_job(tmp_path, three_clips, settings | {"decoder.lora_rank": rank})
        trainer, _ = trainer_for(job)
        before = {name: each.clone() for name, each in trainer.model.named_parameters()}
        trainer.run_epoch(0), trainer.run_epoch(1)
        changed = {n for n, each in trainer.model.named_parameters() if not each.equal(before[n])}
        assert {next(part for part in parts if part in name) for name in changed} == parts
        stored = {name for name in trainer.state() if name.startswith("objective/")}
        assert stored == {f"objective/model.{name}" for name in changed}


@pytest.fixture
def trained(tmp_path, corpus, small_models):
    base = shutil.copytree(small_models / "llama", tmp_path / "base")
    job = quick_job(tmp_path / "root", corpus, {"decoder": f"hf:{base}"})
    prepare(job).run(Runtime(keep_checkpoint=True))
    job.decoding.run()
    return job, base


def test_a_run_stores_no_base_model_and_finds_it_by_its_digest(trained, tmp_path, corpus):
    job, base = trained
    folder, clip = job.decoding.training.step.folder, corpus.test.clips[0].path
    for file in (WEIGHTS, LATEST):
        own = [name for name in tensors_of(folder / file) if "decoders." in name]
        assert own and all("projector" in name or "lora_" in name for name in own)
    caption = read_csv(job.decoding.step.folder / "captions_test.csv")[0]["caption_predicted"]
    assert run_aac("caption", folder, clip)[1].endswith(f",{caption}\n")

    moved = base.rename(tmp_path / "moved")
    status, _, errors = run_aac("caption", folder, clip)
    assert status == 2 and str(base) in errors and "--base-model" in errors
    assert run_aac("caption", folder, clip, "--base-model", moved)[1].endswith(f",{caption}\n")
    assert aac.load(folder, base_model=moved).caption(clip) == caption
    # A sweep that names the new place finds the same run, and can decode it further.
    again = quick_job(tmp_path / "root", corpus, {"decoder": f"hf:{moved}", "beam": 2}).decoding
    assert again.training.step.folder == folder
    again.run()

    edit_config(shutil.copytree(moved, base), rms_norm_eps=0.1)
    assert "is missing or has changed" in run_aac("caption", folder, clip)[2]
    assert "is not the language model" in run_aac("caption", folder, clip, "--base-model", base)[2]


def test_a_stopped_training_resumes_to_the_same_weights(trained, tmp_path, corpus):
    job, base = trained
    other = prepare(quick_job(tmp_path / "other", corpus, {"decoder": f"hf:{base}"}))
    other.run(until=1)
    other.run()
    files = (each.step.folder / WEIGHTS for each in (other, job.decoding.training))
    assert tensors_of(next(files)) == tensors_of(next(files))


def saved(folder, small_models, family, **sizes):
    shutil.copytree(small_models / "llama", folder)
    size = transformers.AutoConfig.from_pretrained(folder).vocab_size
    ends = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)
    config = transformers.AutoConfig.for_model(family, **SHAPE | ends | sizes, vocab_size=size)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


HEADS = {"num_key_value_heads": 1, "head_dim": 16}


@pytest.mark.parametrize(
    ("family", "sizes", "refusal"),
    [
        *((family, HEADS, None) for family in ("qwen2", "qwen3", "mistral", "gemma3_text")),
        ("phi3", {}, None),
        ("gpt_neox", {}, None),
        ("gpt2", {}, None),
        ("granite", {"logits_scaling": 8.0}, "it gives different probabilities"),
        ("bloom", {}, "share one cached audio prefix"),
        ("mamba", {}, "no query and value projections"),
        ("mistral", HEADS | {"sliding_window": 40}, "reads 40. Raise decoder.stacked_frames"),
    ],
)
def test_planning_tries_the_family(tmp_path, corpus, small_models, family, sizes, refusal):
    folder = saved(tmp_path / "model", small_models, family, **sizes)
    job = quick_job(tmp_path, corpus, {"decoder": f"hf:{folder}"}).decoding.training
    if refusal is None:
        assert check_weights(job) == []
    else:
        with pytest.raises(InputError, match=refusal):
            check_weights(job)


def test_a_test_clip_that_does_not_fit_is_refused_before_training(tmp_path, corpus, small_models):
    folder = saved(tmp_path / "model", small_models, "mistral", **HEADS, sliding_window=100)
    job = quick_job(tmp_path, corpus, {"decoder": f"hf:{folder}"}).decoding.training
    assert check_weights(job, test_seconds=1) == []
    with pytest.raises(InputError, match="reads 100"):
        check_weights(job, test_seconds=600)


def test_a_model_that_is_not_causal_is_refused(tmp_path, corpus, small_models):
    for family in ("bert", "whisper"):
        with pytest.raises(InputError, match="not a text-only causal language model"):
            quick_job(tmp_path, corpus, {"decoder": f"hf:{small_models / family}"})


def test_its_settings_have_an_effect_only_on_it():
    own = {"decoder.lora_rank", "decoder.prompt", "decoder.stacked_frames"}
    others = {"decoder.layers", "decoder.width", "decoder.frozen", "fusion.hidden"}
    used = effective(resolve("paper", {"decoder": "hf:any", "decoder.frozen": True})).keys()
    assert own <= used and not others & used
    assert others <= (used := effective(resolve("paper")).keys()) and not own & used
    assert resolve("paper", {"decoder": "hf:any", "fusion": "dual"}).fusion.projection == "mlp"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"decoder": "hf:any", "decode.no_repeat": True}, "tokens are subwords"),
        ({"decoder": "gpt2", "decode.no_repeat": True}, "tokens are subwords"),
        ({"train.tokens": "characters", "decode.no_repeat": True}, "or characters"),
        ({"decode.min_tokens": 30}, "leaves no room for the end token"),
        ({"decoder": "hf:any", "fusion": "fused", "fusion.projection": "none"}, "two stages"),
        ({"fusion.projection": "none"}, "reads decoder.width"),
    ],
)
def test_what_makes_no_sense_is_refused_while_planning(settings, message):
    with pytest.raises(InputError, match=message):
        check_pairings(resolve("paper", settings))


@pytest.mark.slow
def test_smollm2_equals_its_own_pass_and_learns_to_caption(tmp_path, three_clips):
    settings = {"decoder": f"hf:{SMOL}", "lr": 2e-3, "epochs": 40, "train.label_smoothing": 0}
    job = needing_the_hub(lambda: quick_job(tmp_path, three_clips, settings))
    folder = job.decoding.training.sources.decoder.path
    assert_equals_the_models_own_pass(*built(tmp_path, three_clips, SMOL), folder)

    trainer, vocabulary = trainer_for(job)
    (decoder,) = trainer.model.decoders
    # Rank 8 in 30 layers, from 576 to 576 for the queries and to 192 for the values.
    assert sum(w.numel() for w in decoder.language_weights()) == 30 * 8 * (576 * 3 + 192)
    expected, captions = [" ".join(words(clip[0])) for clip in three_clips.train.captions], None
    for epoch in range(40):
        trainer.run_epoch(epoch)
        if epoch % 5 == 4 and epoch > 10:
            captions = caption_clips(trainer.model, vocabulary, trainer.data.features, 3, 8)
        if captions == expected:
            break
    assert captions == expected
