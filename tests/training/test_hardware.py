"""A trial never falls back to the CPU, and no model needs a compiler."""

import subprocess
import sys

import pytest
import torch

from aac.config.runtime import Runtime
from aac.training.hardware import claim_hardware
from tests.fake_nvidia import needs_no_gpu


@needs_no_gpu
def test_a_gpu_that_cannot_be_used_is_an_error_unless_it_is_pretend(monkeypatch):
    with pytest.raises(
        RuntimeError, match=r"a GPU, but torch cannot initialise CUDA \(.+aac doctor"
    ):
        claim_hardware(Runtime(gpus=0.5))
    assert claim_hardware(Runtime(gpus=0)).device.type == "cpu"
    monkeypatch.setenv("AAC_PRETEND_GPUS", "1")
    assert claim_hardware(Runtime(gpus=0.5)).device.type == "cpu"


#: torch's own rule for sending a product to Triton is applied to the CPU, where it can be watched.
WITHOUT_A_COMPILER = """
import torch
from torch._native import registry
from torch._native.ops.bmm_outer_product.triton_impl import _is_outer_product
from aac.config.settings import Decoder
from aac.models.frames import Frames
from aac.models.decoders.recurrent import AttentionGruDecoder
from aac.training.hardware import Hardware

def triton_kernel(*tensors):
    from triton.runtime.build import _find_compiler
    _find_compiler("c")

def attention_gru():
    settings = Decoder(name="attention_gru")
    audio = Frames(torch.randn(2, 5, settings.width, requires_grad=True), torch.tensor([5, 3]))
    decoder = AttentionGruDecoder(settings, 10)
    decoder(torch.randn(2, 3, settings.width), decoder.start(audio)).sum().backward()

def rotary_embedding():
    torch.ones(2, 4, 1) @ torch.ones(2, 1, 7)

def report():
    for model in (attention_gru, rotary_embedding):
        try:
            model()
            print("ran")
        except RuntimeError as error:
            print(str(error).partition(".")[0])
    cuda = [node for (_, key), graph in registry._graphs.items() if key == "CUDA" for node in graph]
    print(any(node.active for node in cuda if node.dsl_name != "native"))

registry.register_op_override("triton", "aten", "bmm", "CPU", _is_outer_product, triton_kernel)
registry._register_overrides_from_graph("bmm", "CPU", registry._graphs["bmm", "CPU"])
report()
Hardware(torch.device("cpu"), "fp32")
report()
"""


@pytest.mark.skipif(
    not (torch.version.cuda and hasattr(torch, "_native")), reason="this torch compiles no kernels"
)
def test_no_model_reaches_a_kernel_that_needs_a_compiler():
    command = [sys.executable, "-c", WITHOUT_A_COMPILER]
    done = subprocess.run(command, env={"PATH": ""}, capture_output=True, text=True)
    before, after = ["Failed to find C compiler"] * 2 + ["True"], ["ran", "ran", "False"]
    assert done.stdout.splitlines() == before + after, done.stderr


def test_a_torch_without_such_kernels_is_left_alone(monkeypatch):
    monkeypatch.setattr(torch.backends, "python_native", None, raising=False)
    assert claim_hardware(Runtime()).device.type == "cpu"
