"""aac-sweep's weights under the names that `baseline.Model` and transformers' Marian give them."""

from collections.abc import Mapping

import torch
from torch import Tensor

_KINDS = ("weight", "bias")
_ATTENTIONS = ("self_attention", "cross_attention")
_NORM = ("weight", "bias", "running_mean", "running_var")


def for_baseline(ours: Mapping[str, Tensor]) -> dict[str, Tensor]:
    found = {"embedding.weight": ours["embedding.weight"]}
    names = {"decoders.0.output": "output"}
    for layer in range(sum(name.endswith("norms.0.bias") for name in ours)):
        here, there = f"decoders.0.layers.{layer}", f"decoder.layers.{layer}"
        for own, stock in zip(_ATTENTIONS, ("self_attn", "multihead_attn"), strict=True):
            names[f"{here}.{own}.output"] = f"{there}.{stock}.out_proj"
            for kind in _KINDS:
                parts = [ours[f"{here}.{own}.{part}.{kind}"] for part in ("query", "key_value")]
                found[f"{there}.{stock}.in_proj_{kind}"] = torch.cat(parts)
        names |= {f"{here}.feedforward.{3 * n}": f"{there}.linear{n + 1}" for n in range(2)}
        names |= {f"{here}.norms.{n}": f"{there}.norm{n + 1}" for n in range(3)}
    names |= {"encoder.bn0": "encoder.bands", "fusion.high.0": "high.0", "fusion.high.3": "high.3"}
    names["fusion.high.1"] = "high.1"  # the 2024 recipe's
    for block in range(4):
        for at, part in {0: "conv1", 1: "bn1", 3: "conv2", 4: "bn2"}.items():
            names[f"encoder.conv_block{block + 1}.{part}"] = f"encoder.blocks.{8 * block + at}"
    return found | _renamed(ours, names)


def for_marian(ours: Mapping[str, Tensor]) -> dict[str, Tensor]:
    found = {
        "model.decoder.embed_tokens.weight": ours["embedding.weight"],
        "lm_head.weight": ours["decoders.0.output.weight"],
        "final_logits_bias": ours["decoders.0.output.bias"][None],
    }
    names = {}
    for layer in range(2):
        here, there = f"decoders.0.layers.{layer}", f"model.decoder.layers.{layer}"
        for own, theirs in zip(_ATTENTIONS, ("self_attn", "encoder_attn"), strict=True):
            names[f"{here}.{own}.query"] = f"{there}.{theirs}.q_proj"
            names[f"{here}.{own}.output"] = f"{there}.{theirs}.out_proj"
            for kind in _KINDS:
                halves = zip("kv", ours[f"{here}.{own}.key_value.{kind}"].chunk(2), strict=True)
                found |= {f"{there}.{theirs}.{name}_proj.{kind}": half for name, half in halves}
        names |= {f"{here}.feedforward.{3 * n}": f"{there}.fc{n + 1}" for n in range(2)}
        for n, norm in enumerate(("self_attn", "encoder_attn", "final")):
            names[f"{here}.norms.{n}"] = f"{there}.{norm}_layer_norm"
    return found | _renamed(ours, names)


def _renamed(ours: Mapping[str, Tensor], modules: Mapping[str, str]) -> dict[str, Tensor]:
    return {
        f"{new}.{kind}": ours[f"{old}.{kind}"]
        for old, new in modules.items()
        for kind in _NORM
        if f"{old}.{kind}" in ours
    }
