"""Converts the starter model, a dense Granite 4.0, to an 8-bit GGUF file."""

from collections.abc import Iterator
from pathlib import Path

import gguf

from app_server.model.embedded.conversion import (
    Checkpoint,
    Tensor,
    describe_network,
    describe_tokenizer,
    write_tensors,
)

CHECKPOINT_FILES = ["config.json", "tokenizer.json", "chat_template.jinja", "model.safetensors"]


def convert(folder: Path, target: Path) -> None:
    checkpoint, writer = Checkpoint(folder), gguf.GGUFWriter(target, "granite")
    config = checkpoint.config
    describe_network(writer, checkpoint)
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])
    describe_tokenizer(writer, checkpoint, "dbrx")
    writer.add_chat_template((folder / "chat_template.jinja").read_text(encoding="utf-8"))
    write_tensors(writer, _tensors(checkpoint), "Q8_0")


def _tensors(checkpoint: Checkpoint) -> Iterator[tuple[str, Tensor]]:
    yield from checkpoint.common_tensors()
    for layer in range(checkpoint.config["num_hidden_layers"]):
        fused = checkpoint.weight(f"layers.{layer}.shared_mlp.input_linear")
        yield f"blk.{layer}.ffn_gate", fused[: len(fused) // 2]
        yield f"blk.{layer}.ffn_up", fused[len(fused) // 2 :]
        yield f"blk.{layer}.ffn_down", checkpoint.weight(f"layers.{layer}.shared_mlp.output_linear")
