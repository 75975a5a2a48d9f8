"""Scaled dot-product attention."""

from torch import Tensor
from torch.nn import functional as F


def compute_attention_weights(queries: Tensor, keys: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute the softmax of the scaled dot products.

    Args:
        queries: Shape ``(..., queries, head_dim)``.
        keys: Shape ``(..., keys, head_dim)``.
        bias: Added to the logits; broadcastable to the result.

    Returns:
        Weights of shape ``(..., queries, keys)``.
    """
    logits = (queries * queries.shape[-1] ** -0.5) @ keys.transpose(-1, -2)
    return (logits if bias is None else logits + bias).softmax(-1)


def apply_attention(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Apply attention, with a fused kernel on CUDA and ONNX-exportable matrix products elsewhere.

    Args:
        queries, keys, bias: As for :func:`compute_attention_weights`.
        values: Shape ``(..., keys, value_dim)``.

    Returns:
        The context vectors, shape ``(..., queries, value_dim)``.
    """
    if queries.is_cuda:
        mask = None if bias is None else bias.to(queries.dtype)
        return F.scaled_dot_product_attention(queries, keys, values.to(queries.dtype), mask)
    return compute_attention_weights(queries, keys, bias) @ values
