"""Converts SmolLM3's safetensors to a 4-bit GGUF file, a few rows at a time and without torch."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Precision
from numpy.typing import NDArray

# The publisher's template in its /no_think form, without the date that it would put first.
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.role == 'system' %}"
    "## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n"
    "{% elif message.role == 'assistant' %}<think>\n\n</think>\n{% endif %}"
    "{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n\n</think>\n{% endif %}"
)
_ROWS = 128


class _Tensor(NamedTuple):
    name: str
    file: Path
    offset: int
    shape: tuple[int, ...]

    @property
    def precision(self) -> Precision:
        if len(self.shape) == 1:
            return Precision.F32
        # The embeddings also make the output, where four bits cost the most.
        return Precision.Q8_0 if self.name == "token_embd.weight" else Precision.Q4_0


def convert(source: Path, target: Path, advance: Callable[[float], None]) -> None:
    """Write `target` from the files in `source`. `advance` takes the fraction done."""
    config = json.loads((source / "config.json").read_bytes())
    tensors = list(_tensors(source, config["num_hidden_layers"]))
    writer = gguf.GGUFWriter(target, "smollm3")
    try:
        _describe_network(writer, config)
        _describe_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_bytes()))
        for tensor in tensors:
            stored = gguf.quant_shape_to_byte_shape(tensor.shape, tensor.precision)
            writer.add_tensor_info(
                tensor.name, stored, np.dtype(np.uint8), math.prod(stored), tensor.precision
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done, total = 0, sum(math.prod(tensor.shape) for tensor in tensors)
        for tensor in tensors:
            writer.write_tensor_data(_quantized(tensor, config))
            done += math.prod(tensor.shape)
            advance(done / total)
    finally:
        writer.close()


def _tensors(source: Path, layers: int) -> Iterator[_Tensor]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, layers)
    for file in sorted(source.glob("*.safetensors")):
        with file.open("rb") as stream:
            header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
            start = stream.tell()
        header.pop("__metadata__", None)
        for original, entry in header.items():
            name = names.get_name(original, try_suffixes=(".weight",))
            if name is None or entry["dtype"] != "BF16":
                raise ValueError(f"{file.name} holds a tensor that SmolLM3 does not have: {original}")
            yield _Tensor(name, file, start + entry["data_offsets"][0], tuple(entry["shape"]))


def _quantized(tensor: _Tensor, config: dict[str, Any]) -> NDArray[Any]:
    bits = np.fromfile(tensor.file, "<u2", math.prod(tensor.shape), offset=tensor.offset).reshape(
        tensor.shape
    )
    if tensor.precision == Precision.F32:
        return _widen(bits)
    if tensor.name.endswith(("attn_q.weight", "attn_k.weight")):
        # Rotary embeddings pair a head's two halves in the original, and neighbouring rows in llama.cpp.
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        bits = bits.reshape(-1, 2, half, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    blocks = (_widen(bits[row : row + _ROWS]) for row in range(0, len(bits), _ROWS))
    return np.concatenate([gguf.quantize(block, tensor.precision) for block in blocks])


def _widen(bfloat16: NDArray[Any]) -> NDArray[np.float32]:
    return (bfloat16.astype(np.uint32) << 16).view(np.float32)


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    texts = [f"[PAD{number}]" for number in range(config["vocab_size"])]
    kinds = [gguf.TokenType.UNUSED] * len(texts)
    for text, number in tokenizer["model"]["vocab"].items():
        texts[number], kinds[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        texts[added["id"]], kinds[added["id"]] = added["content"], kind
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")  # llama.cpp's name for this way of splitting words.
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHAT_TEMPLATE)
