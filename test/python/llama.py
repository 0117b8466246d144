"""A small decoder in the manner of Llama, which keeps its keys and values in buffers."""

import torch
from torch import nn
from torch.nn import functional


def rotate(x, positions):
    half = x.shape[-1] // 2
    angles = positions[:, None] * 10000 ** (-torch.arange(half) / half)
    cos, sin = angles.cos(), angles.sin()
    a, b = x[..., :half], x[..., half:]
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


class Block(nn.Module):
    def __init__(self, width, heads, shared_heads, batch, capacity):
        super().__init__()
        self.depth = width // heads
        self.attention_norm, self.feed_norm = nn.RMSNorm(width), nn.RMSNorm(width)
        self.query, self.output = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.pair = nn.Linear(width, 2 * shared_heads * self.depth, bias=False)
        self.gate, self.up = (nn.Linear(width, 3 * width, bias=False) for _ in range(2))
        self.down = nn.Linear(3 * width, width, bias=False)
        self.keys = nn.Buffer(torch.zeros(batch, shared_heads, capacity, self.depth))
        self.values = nn.Buffer(torch.zeros(batch, shared_heads, capacity, self.depth))

    def forward(self, x, positions):
        h = self.attention_norm(x)
        parts = self.query(h), *self.pair(h).chunk(2, -1)
        q, k, v = (part.unflatten(-1, (-1, self.depth)).transpose(1, 2) for part in parts)
        self.keys[:, :, positions] = rotate(k, positions)
        self.values[:, :, positions] = v
        seen = torch.arange(self.keys.shape[2]) <= positions[:, None]
        h = functional.scaled_dot_product_attention(
            rotate(q, positions), self.keys, self.values, seen, enable_gqa=True
        )
        x = x + self.output(h.transpose(1, 2).flatten(2))
        h = self.feed_norm(x)
        return x + self.down(functional.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):
    def __init__(self, words=100, width=64, layers=2, batch=2, capacity=48):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(words, width), nn.RMSNorm(width)
        self.blocks = nn.ModuleList(Block(width, 4, 2, batch, capacity) for _ in range(layers))
        self.head = nn.Linear(width, words, bias=False)

    def forward(self, tokens, positions):
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x, positions)
        return self.head(self.norm(x))
