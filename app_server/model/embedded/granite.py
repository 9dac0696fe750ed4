"""Converts a dense Granite 4.0 checkpoint from safetensors to an 8-bit GGUF file, without torch.

Only the starter model's pinned revision comes through here, so its layout is taken as known:
one bfloat16 file, attention in every layer, no experts.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import gguf
import numpy as np
from numpy.typing import NDArray

Tensor: TypeAlias = NDArray[np.float32]

CHECKPOINT_FILES = ["config.json", "tokenizer.json", "chat_template.jinja", "model.safetensors"]

_LAYER_TENSORS = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "shared_mlp.output_linear": "ffn_down",
}


def convert(checkpoint: Path, target: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "granite")
    _describe_network(writer, config)
    _describe_tokenizer(writer, config, checkpoint)
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in _tensors(_Safetensors(checkpoint / "model.safetensors"), config):
        if tensor.ndim == 1:  # llama.cpp wants norms at full precision.
            writer.add_tensor(f"{name}.weight", tensor)
        else:
            quantized = gguf.quantize(tensor, eight_bits)
            writer.add_tensor(f"{name}.weight", quantized, raw_dtype=eight_bits)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class _Safetensors:
    """A length, a JSON index of that length, then the tensors' bytes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            self._index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            self._data_start = file.tell()

    def weight(self, name: str) -> Tensor:
        entry = self._index[f"model.{name}.weight"]
        offset = self._data_start + entry["data_offsets"][0]
        halves = np.memmap(self._path, "<u2", "r", offset, tuple(entry["shape"]))
        # A bfloat16 is the upper half of a float32.
        words: NDArray[np.uint32] = np.left_shift(np.asarray(halves), 16, dtype=np.uint32)
        return words.view(np.float32)


def _tensors(source: _Safetensors, config: dict[str, Any]) -> Iterator[tuple[str, Tensor]]:
    yield "token_embd", source.weight("embed_tokens")  # Also the output layer: they are tied.
    yield "output_norm", source.weight("norm")
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for layer in range(config["num_hidden_layers"]):
        for theirs, ours in _LAYER_TENSORS.items():
            tensor = source.weight(f"layers.{layer}.{theirs}")
            if ours in ("attn_q", "attn_k"):
                tensor = tensor[_rotary_order(len(tensor), head_size)]
            yield f"blk.{layer}.{ours}", tensor
        fused = source.weight(f"layers.{layer}.shared_mlp.input_linear")
        yield f"blk.{layer}.ffn_gate", fused[: len(fused) // 2]
        yield f"blk.{layer}.ffn_up", fused[len(fused) // 2 :]


def _rotary_order(rows: int, head_size: int) -> list[int]:
    """The checkpoint rotates a head's row with the one half a head on; llama.cpp, with the next."""
    half = head_size // 2
    return [
        row
        for head in range(0, rows, head_size)
        for first in range(head, head + half)
        for row in (first, first + half)
    ]


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _describe_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], checkpoint: Path) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    kinds = gguf.TokenType
    by_id = {number: (text, kinds.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        # Control tokens are hidden from the output, and `<tool_call>` must reach the parser.
        hidden = token["special"] or token["content"].startswith("<|")
        by_id[token["id"]] = (token["content"], kinds.CONTROL if hidden else kinds.USER_DEFINED)
    tokens = [by_id[number] for number in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template((checkpoint / "chat_template.jinja").read_text(encoding="utf-8"))
