"""A SmolLM3 with four small layers of random weights, and a plain numpy forward pass to compare with."""

import hashlib
import json

import numpy as np

from camel_deep.models.local.release import HubFile, Release

WIDTH, HEADS, KEY_HEADS, LAYERS, THETA = 128, 4, 2, 4, 100.0
HEAD = WIDTH // HEADS
ADDED = {"<|im_start|>": True, "<|im_end|>": True, "<think>": False, "</think>": False}
START, END, THINK, END_THINK = range(257, 261)
VOCABULARY = 288


def weights():
    random = np.random.default_rng(7)

    def matrix(rows, step=1 / 64):
        # Four bits hold these exactly, so that the comparison can be tight.
        levels = random.integers(-7, 8, (rows, WIDTH))
        levels[:, ::32] = -8
        return (levels * step).astype(np.float32)

    def gains():
        return (random.integers(12, 20, WIDTH) / 16).astype(np.float32)

    found = {"model.embed_tokens.weight": matrix(VOCABULARY, 1 / 32), "model.norm.weight": gains()}
    for layer in range(LAYERS):
        parts = {"input_layernorm": gains(), "post_attention_layernorm": gains()}
        parts |= {
            "self_attn.q_proj": matrix(WIDTH, 1 / 32),
            "self_attn.k_proj": matrix(KEY_HEADS * HEAD, 1 / 32),
        }
        parts |= {"self_attn.v_proj": matrix(KEY_HEADS * HEAD), "self_attn.o_proj": matrix(WIDTH)}
        parts |= {f"mlp.{name}_proj": matrix(WIDTH) for name in ("gate", "up", "down")}
        found |= {f"model.layers.{layer}.{name}.weight": values for name, values in parts.items()}
    return found


def files():
    """The model as its publisher would lay it out. Token n is byte n."""
    header, data = {}, b""
    for name, values in weights().items():
        stored = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        header[name] = {
            "dtype": "BF16",
            "shape": values.shape,
            "data_offsets": [len(data), len(data) + len(stored)],
        }
        data += stored
    index = json.dumps({"__metadata__": {"format": "pt"}, **header}).encode()
    hidden = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    vocabulary = {chr(256 + hidden.index(byte) if byte in hidden else byte): byte for byte in range(256)}
    added = [{"id": START + at, "content": text, "special": ADDED[text]} for at, text in enumerate(ADDED)]
    tokenizer = {"model": {"vocab": vocabulary | {"zz": 256}, "merges": [["z", "z"]]}, "added_tokens": added}
    config = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": LAYERS}
    config |= {"num_attention_heads": HEADS, "num_key_value_heads": KEY_HEADS, "vocab_size": VOCABULARY}
    config |= {"max_position_embeddings": 8192, "rms_norm_eps": 1e-6, "rope_theta": THETA}
    return {
        "config.json": json.dumps(config | {"bos_token_id": START, "eos_token_id": END}).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": len(index).to_bytes(8, "little") + index + data,
    }


def release():
    listed = [HubFile(name, len(data), hashlib.sha256(data).hexdigest()) for name, data in files().items()]
    return Release("tests/Tiny", "a" * 40, tuple(listed), converted_size=1_000_000)


def next_token_log_probabilities(tokens):
    found = weights()

    def norm(values, name):
        return values / np.sqrt((values**2).mean(-1, keepdims=True) + 1e-6) * found[f"{name}.weight"]

    def project(values, name):
        return values @ found[f"{name}.weight"].T

    def rotate(values):
        angles = np.arange(len(tokens))[:, None] * THETA ** (-np.arange(0, HEAD, 2) / HEAD)
        first, second = np.split(values, 2, -1)
        cos, sin = np.cos(angles), np.sin(angles)
        return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)

    state = found["model.embed_tokens.weight"][tokens]
    for layer in range(LAYERS):
        at = f"model.layers.{layer}"
        normed = norm(state, f"{at}.input_layernorm")
        query, key, value = (
            project(normed, f"{at}.self_attn.{name}_proj").reshape(len(tokens), -1, HEAD).swapaxes(0, 1)
            for name in "qkv"
        )
        if layer % 4 != 3:  # Every fourth layer has no positions.
            query, key = rotate(query), rotate(key)
        key, value = (np.repeat(values, HEADS // KEY_HEADS, 0) for values in (key, value))
        attention = np.tril(np.exp(query @ key.swapaxes(1, 2) / HEAD**0.5))
        mixed = (attention / attention.sum(-1, keepdims=True)) @ value
        state = state + project(mixed.swapaxes(0, 1).reshape(len(tokens), WIDTH), f"{at}.self_attn.o_proj")
        normed = norm(state, f"{at}.post_attention_layernorm")
        gate, up = project(normed, f"{at}.mlp.gate_proj"), project(normed, f"{at}.mlp.up_proj")
        state = state + project(gate / (1 + np.exp(-gate)) * up, f"{at}.mlp.down_proj")
    logits = project(norm(state, "model.norm"), "model.embed_tokens")[-1]
    return logits - np.log(np.exp(logits).sum())
