"""Converts a checkpoint of Llama's layout from bfloat16 safetensors to GGUF, without torch.

Only pinned revisions come through here, so the layout is taken as known: attention in every layer,
no experts, and an output layer that is tied to the embeddings.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import gguf
import numpy as np
from numpy.typing import NDArray

Tensor: TypeAlias = NDArray[np.float32]

_LAYER_TENSORS = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
}


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
        self.head_size: int = self.config["hidden_size"] // self.config["num_attention_heads"]
        self._places: dict[str, tuple[Path, int, Any]] = {}
        # Each file holds a length, a JSON index of that length, then the tensors' bytes.
        for path in folder.glob("*.safetensors"):
            with path.open("rb") as file:
                index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
                self._places |= {name: (path, file.tell(), index[name]) for name in index}

    def weight(self, name: str) -> Tensor:
        path, start, entry = self._places[f"model.{name}.weight"]
        halves = np.memmap(path, "<u2", "r", start + entry["data_offsets"][0], (*entry["shape"],))
        # A bfloat16 is the upper half of a float32.
        words: NDArray[np.uint32] = np.left_shift(np.asarray(halves), 16, dtype=np.uint32)
        return words.view(np.float32)

    def common_tensors(self) -> Iterator[tuple[str, Tensor]]:
        """All but those of the feed-forward networks, which each family names in its own way."""
        yield "token_embd", self.weight("embed_tokens")
        yield "output_norm", self.weight("norm")
        for layer in range(self.config["num_hidden_layers"]):
            for theirs, ours in _LAYER_TENSORS.items():
                tensor = self.weight(f"layers.{layer}.{theirs}")
                if ours in ("attn_q", "attn_k"):
                    tensor = tensor[_rotary_order(len(tensor), self.head_size)]
                yield f"blk.{layer}.{ours}", tensor


def _rotary_order(rows: int, head_size: int) -> list[int]:
    """The checkpoint rotates a head's row with the one half a head on; llama.cpp, with the next."""
    half = head_size // 2
    return [
        row
        for head in range(0, rows, head_size)
        for first in range(head, head + half)
        for row in (first, first + half)
    ]


def describe_network(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(checkpoint.head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def describe_tokenizer(writer: gguf.GGUFWriter, checkpoint: Checkpoint, splitter: str) -> None:
    """`splitter` is llama.cpp's name for the way in which text is first cut into words."""
    config = checkpoint.config
    tokenizer = json.loads((checkpoint.folder / "tokenizer.json").read_bytes())
    kinds = gguf.TokenType
    by_id = {number: (text, kinds.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        # Control tokens are hidden from the output, and `<tool_call>` must reach the parser.
        hidden = token["special"] or token["content"].startswith("<|")
        by_id[token["id"]] = (token["content"], kinds.CONTROL if hidden else kinds.USER_DEFINED)
    tokens = [by_id[number] for number in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def write_tensors(
    writer: gguf.GGUFWriter, tensors: Iterable[tuple[str, Tensor]], quantization: str
) -> None:
    """Finishes the file. The embeddings keep eight bits, since they are the output layer too."""
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for name, tensor in tensors:
        if tensor.ndim == 1:  # llama.cpp wants norms at full precision.
            writer.add_tensor(f"{name}.weight", tensor)
        else:
            kind = gguf.GGMLQuantizationType["Q8_0" if name == "token_embd" else quantization]
            writer.add_tensor(f"{name}.weight", gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
