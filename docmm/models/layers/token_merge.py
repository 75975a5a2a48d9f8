"""Content-aware token merge, which shortens the memory of any encoder-decoder."""

from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from docmm.registry import MODELS

from .attention import apply_attention


@MODELS.register_module()
class TokenMerge(BaseModule):
    """Keeps the highest-scoring tokens, and merges the others into them by attention.

    Args:
        channels: The width of the tokens.
        attention_dim: The width of the queries and keys; by default ``channels``.
        init_cfg: mmengine's initialization config.
    """

    def __init__(
        self, channels: int, attention_dim: int | None = None, init_cfg: dict | None = None
    ) -> None:
        super().__init__(init_cfg)
        self.query = nn.Linear(channels, attention_dim or channels, bias=False)
        self.key = nn.Linear(channels, attention_dim or channels, bias=False)
        self.value = nn.Linear(channels, channels, bias=False)
        nn.init.zeros_(self.value.weight)

    def forward(
        self, tokens: Tensor, scores: Tensor, keep_count: int | Tensor
    ) -> tuple[Tensor, Tensor]:
        """Merge the tokens.

        Args:
            tokens: Shape ``(batch, length, channels)``.
            scores: Shape ``(batch, length)``.
            keep_count: The number of tokens to keep.

        Returns:
            The merged tokens by descending score, shape ``(batch, keep_count, channels)``, and
            their indices in ``tokens``, shape ``(batch, keep_count)``.
        """
        order = scores.argsort(1, descending=True)
        sorted_tokens = tokens.gather(1, order[..., None].expand_as(tokens))
        kept = sorted_tokens[:, :keep_count]
        # One token of zeros makes the attention defined, and zero, when no token is dropped.
        dropped = F.pad(sorted_tokens[:, keep_count:], (0, 0, 0, 1))
        context = apply_attention(
            self.query(kept)[:, None], self.key(dropped)[:, None], dropped[:, None]
        )
        return kept + self.value(context[:, 0]), order[:, :keep_count]
