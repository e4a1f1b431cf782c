"""The forward pass of a Llama model in a GGUF file, in NumPy. It shares no code with llama.cpp."""

from pathlib import Path
from typing import Any

import gguf
import numpy


class Reference:
    def __init__(self, file: Path) -> None:
        reader = gguf.GGUFReader(file)
        self.weights = {it.name: gguf.dequantize(it.data, it.tensor_type) for it in reader.tensors}
        self.layers = reader.fields["llama.block_count"].contents()
        self.heads = reader.fields["llama.attention.head_count"].contents()
        self.epsilon = reader.fields["llama.attention.layer_norm_rms_epsilon"].contents()
        self.rope_base = reader.fields["llama.rope.freq_base"].contents()

    def logits(self, tokens: list[int], lost_layer: int | None = None) -> Any:
        """One row after each token. The attention of `lost_layer` is left out, as a fault would."""
        state = self.weights["token_embd.weight"][tokens]
        for layer in range(self.layers):
            if layer != lost_layer:
                state = state + self.attend(f"blk.{layer}", state)
            state = state + self.feed_forward(f"blk.{layer}", state)
        return self.project("token_embd", self.normalise("output_norm", state))

    def project(self, name: str, rows: Any) -> Any:
        return rows @ self.weights[f"{name}.weight"].T

    def normalise(self, name: str, rows: Any) -> Any:
        mean_square = numpy.mean(rows * rows, axis=-1, keepdims=True)
        return rows / numpy.sqrt(mean_square + self.epsilon) * self.weights[f"{name}.weight"]

    def feed_forward(self, block: str, state: Any) -> Any:
        rows = self.normalise(f"{block}.ffn_norm", state)
        gate, up = self.project(f"{block}.ffn_gate", rows), self.project(f"{block}.ffn_up", rows)
        return self.project(f"{block}.ffn_down", gate * (1 + numpy.tanh(gate / 2)) / 2 * up)

    def attend(self, block: str, state: Any) -> Any:
        rows = self.normalise(f"{block}.attn_norm", state)
        count, size = len(rows), rows.shape[1] // self.heads
        angles = numpy.outer(range(count), self.rope_base ** (-numpy.arange(0, size, 2) / size))
        turns = numpy.exp(1j * angles).astype(numpy.complex64)[:, None]

        def by_head(name: str, *, rotated: bool) -> Any:
            heads = self.project(f"{block}.attn_{name}", rows).reshape(count, -1, size)
            if rotated:
                heads = (heads.view(numpy.complex64) * turns).view(numpy.float32)
            return heads.repeat(self.heads // heads.shape[1], axis=1).swapaxes(0, 1)

        scores = by_head("q", rotated=True) @ by_head("k", rotated=True).swapaxes(1, 2) / size**0.5
        scores = numpy.where(numpy.tri(count, dtype=bool), scores, -numpy.inf)
        shares = numpy.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed = shares / shares.sum(axis=-1, keepdims=True) @ by_head("v", rotated=False)
        return self.project(f"{block}.attn_output", mixed.swapaxes(0, 1).reshape(count, -1))
