"""Attention within an image and between two. Tokens are shaped (..., count, width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_HEAD_WIDTH = 16


def _linear_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Its cost grows with the number of tokens, not with its square. Without any keys it gives zeros."""
    queries, keys = queries.relu() + 0.01, keys.relu() + 0.01
    return queries @ (keys.mT @ values) / (queries @ keys.sum(-2)[..., None] + 1e-6)


class Attention(nn.Module):
    """It starts as the identity, so a short training builds on the backbone and never has to undo noise."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key_and_value = nn.Linear(width, 2 * width, bias=False)
        self.mix = nn.Linear(2 * width, width)
        self.change = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.change.weight)

    def forward(self, tokens: Tensor, sources: Tensor, allowed: Tensor | None = None) -> Tensor:
        """`allowed[i, j]` lets token i attend to source j."""
        own = self.norm(tokens)
        parts = self.query(own), *self.key_and_value(self.norm(sources)).chunk(2, dim=-1)
        queries, keys, values = (part.unflatten(-1, (-1, _HEAD_WIDTH)).transpose(-2, -3) for part in parts)
        if allowed is None:
            message = _linear_attention(queries, keys, values)
        else:
            # A softmax over nothing is undefined, so a token with no source attends to all and its message is dropped.
            served = allowed.any(dim=-1, keepdim=True)
            message = functional.scaled_dot_product_attention(
                queries[None], keys[None], values[None], allowed | ~served
            )
            message = message[0] * served
        return tokens + self.change(self.mix(torch.cat([own, message.transpose(-2, -3).flatten(-2)], dim=-1)).relu())


class AttentionPair(nn.Module):
    """Self attention, then cross attention, with the same weights for both images."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.within, self.between = Attention(width), Attention(width)

    def forward(self, fixed: Tensor, moving: Tensor) -> tuple[Tensor, Tensor]:
        fixed, moving = self.within(fixed, fixed), self.within(moving, moving)
        return self.between(fixed, moving), self.between(moving, fixed)

    def restricted(self, fixed: Tensor, moving: Tensor, anchors: Tensor, near: Tensor) -> tuple[Tensor, Tensor]:
        """Self attention sees only the `anchors`, index pairs shaped (n, 2), and cross attention only `near` pairs."""
        fixed, moving = self.within(fixed, fixed[anchors[:, 0]]), self.within(moving, moving[anchors[:, 1]])
        return self.between(fixed, moving, near), self.between(moving, fixed, near.T)
