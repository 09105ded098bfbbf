import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from aac.models.kernels import WideLinear, attend, extend


@pytest.mark.parametrize("shape", [(2, 1), (100, 1), (7, 30)])
def test_a_wide_linear_layer_gives_torchs_result(shape):
    layer, values = WideLinear(128, 1000), torch.randn(*shape, 256)[:, :, ::2]
    with torch.no_grad():
        found = layer(values)
    torch.testing.assert_close(found, functional.linear(values, layer.weight, layer.bias))


@given(st.integers(1, 4), st.integers(1, 9), st.booleans())
def test_attention_for_few_queries_gives_the_fused_kernels_result(count, length, masked):
    torch.manual_seed(length)
    queries, (keys, values) = torch.randn(3, 2, count, 8), torch.randn(2, 3, 2, length, 8)
    mask = torch.arange(length) <= torch.tensor([0, 2, 9]).view(3, 1, 1, 1) if masked else None
    with torch.no_grad():
        found = attend(queries, keys, values, mask, causal=False, dropout=0)
    expected = functional.scaled_dot_product_attention(queries, keys, values, mask)
    torch.testing.assert_close(found, expected)


def test_extending_a_cache_in_one_copy_gives_indexing_and_concatenation():
    found = expected = torch.randn(2, 4, 1, 8)
    for rows in map(torch.tensor, ([0, 0, 0, 1, 1, 1], [2, 0, 0, 5, 4, 3], [4, 4, 3])):
        new = torch.randn(len(rows), 4, 1, 8)
        with torch.no_grad():
            found = extend(found, rows, new)
        expected = torch.cat([expected[rows], new], 2)
        assert torch.equal(found, expected)
