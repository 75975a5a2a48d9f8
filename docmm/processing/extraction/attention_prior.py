"""Spatial prior on the text decoder's cross-attention.

It favors image tokens to the right of the last attended token, then those on the next line.
Without it, a small decoder's attention jumps between similar words.
"""

from docmm.runtime.backend import Array


def _apply_bell_kernel(distance: Array) -> Array:
    return 1 / (1 + (distance * distance) ** 2)


def compute_attention_prior(token_positions: Array, last_positions: Array) -> Array:
    """Compute the unnormalized probability that each image token holds the next character.

    Args:
        token_positions: ``(x, y)`` of the image tokens in feature map cells, as an array or a
            tensor of shape ``(..., tokens, 2)``.
        last_positions: ``(x, y)`` of each sequence's last character, shape ``(..., sequences, 2)``.

    Returns:
        Positive weights of shape ``(..., sequences, tokens)``; NaN where the last position is NaN.
    """
    dx = token_positions[..., None, :, 0] - last_positions[..., None, 0]
    dy = token_positions[..., None, :, 1] - last_positions[..., None, 1]
    same_line = _apply_bell_kernel((dx - 1) / 3) + 0.005 * dx.clip(0, 1)
    next_line = 0.05 * _apply_bell_kernel((dy - 3) / 2.5) * (dy > 1.2) * (dx < 3)
    return same_line * _apply_bell_kernel(dy / 1.2) + next_line + 5e-4
