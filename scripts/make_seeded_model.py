#!/usr/bin/env python3
"""Write a Hugging Face folder with seeded weights: the same bytes on every machine, with no download.

The weights are good for checking speed and bit identity, not for a meaningful perplexity. As in a trained
model, a few channels of the residual stream are far larger than the rest.
"""

import argparse
import json
import math
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Config = dict[str, Any]

TOKENS: Config = {"bos_token_id": 0, "eos_token_id": 0}
GPT2: Config = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], **TOKENS}
LLAMA: Config = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    **TOKENS,
}
SHAPES: dict[str, Config] = {
    "gpt2": GPT2 | {"n_embd": 768, "n_head": 12, "n_layer": 12, "n_positions": 1024, "vocab_size": 50257},
    "tiny-gpt2": GPT2 | {"n_embd": 48, "n_head": 3, "n_layer": 2, "n_positions": 160, "vocab_size": 300},
    # Llama 3.2 1B, without its rope scaling.
    "llama-1b": {
        **LLAMA,
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "max_position_embeddings": 8192,
        "vocab_size": 128256,
        "rope_theta": 500000.0,
        "dtype": "bfloat16",
    },
    # Llama 2 7B.
    "llama-7b": {
        **LLAMA,
        "hidden_size": 4096,
        "intermediate_size": 11008,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "max_position_embeddings": 4096,
        "vocab_size": 32000,
        "tie_word_embeddings": False,
        "dtype": "bfloat16",
    },
    "tiny-llama": {
        **LLAMA,
        "hidden_size": 72,
        "intermediate_size": 136,
        "num_hidden_layers": 2,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "max_position_embeddings": 160,
        "vocab_size": 300,
    },
    "tiny-neox": {
        "model_type": "gpt_neox",
        "architectures": ["GPTNeoXForCausalLM"],
        **TOKENS,
        "hidden_size": 96,
        "intermediate_size": 136,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 160,
        "vocab_size": 300,
    },
}
# Llama 3.
SHAPES["llama-8b"] = SHAPES["llama-1b"] | {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "tie_word_embeddings": False,
}
SHAPES["llama-70b"] = SHAPES["llama-8b"] | {
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
}
SHAPES["qwen3-0.6b"] = SHAPES["llama-1b"] | {
    "model_type": "qwen3",
    "architectures": ["Qwen3ForCausalLM"],
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "head_dim": 128,
    "max_position_embeddings": 40960,
    "vocab_size": 151936,
    "rope_theta": 1000000.0,
    "rms_norm_eps": 1e-6,
}
for name, extra in {"Mistral": {}, "Qwen2": {}, "Qwen3": {"head_dim": 16}}.items():
    family = {"model_type": name.lower(), "architectures": [f"{name}ForCausalLM"]}
    SHAPES[f"tiny-{name.lower()}"] = SHAPES["tiny-llama"] | family | extra
# A thread draws about this many values at a time, which fit in its cache.
BLOCK = 1 << 17


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    spread: float = 0.125  # The standard deviation.
    mean: float = 0
    outlier_axis: int | None = None  # The axis that runs over the residual stream, if it is to get outliers.


def gpt2_layout(config: Config) -> Iterator[Tensor]:
    width = config["n_embd"]
    inner = config.get("n_inner") or 4 * width
    yield Tensor("wte.weight", (config["vocab_size"], width), 1 / math.sqrt(width))
    yield Tensor("wpe.weight", (config["n_positions"], width), 1 / math.sqrt(width))
    norms = [f"h.{i}.ln_{j}" for i in range(config["n_layer"]) for j in (1, 2)]
    for norm in [*norms, "ln_f"]:
        yield Tensor(f"{norm}.weight", (width,), mean=1)
        yield Tensor(f"{norm}.bias", (width,))
    layers = {
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "mlp.c_fc": (width, inner),
        "mlp.c_proj": (inner, width),
    }
    for i in range(config["n_layer"]):
        for name, (inputs, outputs) in layers.items():
            axis = 1 if name == "mlp.c_proj" else None
            yield Tensor(f"h.{i}.{name}.weight", (inputs, outputs), 1 / math.sqrt(inputs), outlier_axis=axis)
            yield Tensor(f"h.{i}.{name}.bias", (outputs,))


def llama_layout(config: Config) -> Iterator[Tensor]:
    width, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    head_width = config.get("head_dim") or width // heads
    keys = (config.get("num_key_value_heads") or heads) * head_width
    for name in ["model.embed_tokens", *([] if config.get("tie_word_embeddings") else ["lm_head"])]:
        yield Tensor(f"{name}.weight", (config["vocab_size"], width), 1 / math.sqrt(width))
    yield Tensor("model.norm.weight", (width,), mean=1)
    layers = {
        "self_attn.q_proj": (heads * head_width, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, heads * head_width),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    for i in range(config["num_hidden_layers"]):
        layer = f"model.layers.{i}"
        for norm in ("input_layernorm", "post_attention_layernorm"):
            yield Tensor(f"{layer}.{norm}.weight", (width,), mean=1)
        for name, shape in layers.items():
            axis = 0 if name == "mlp.down_proj" else None
            yield Tensor(f"{layer}.{name}.weight", shape, 1 / math.sqrt(shape[1]), outlier_axis=axis)
            always = config["model_type"] == "qwen2" and name.endswith((".q_proj", ".k_proj", ".v_proj"))
            if always or config.get("mlp_bias" if name.startswith("mlp") else "attention_bias"):
                yield Tensor(f"{layer}.{name}.bias", shape[:1])
        if config["model_type"] == "qwen3":
            yield Tensor(f"{layer}.self_attn.q_norm.weight", (head_width,), mean=1)
            yield Tensor(f"{layer}.self_attn.k_norm.weight", (head_width,), mean=1)


def neox_layout(config: Config) -> Iterator[Tensor]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    for name in ["gpt_neox.embed_in", *([] if config.get("tie_word_embeddings") else ["embed_out"])]:
        yield Tensor(f"{name}.weight", (config["vocab_size"], width), 1 / math.sqrt(width))
    prefixes = [f"gpt_neox.layers.{i}" for i in range(config["num_hidden_layers"])]
    norms = [f"{layer}.{place}_layernorm" for layer in prefixes for place in ("input", "post_attention")]
    for norm in [*norms, "gpt_neox.final_layer_norm"]:
        yield Tensor(f"{norm}.weight", (width,), mean=1)
        yield Tensor(f"{norm}.bias", (width,))
    layers = {
        "attention.query_key_value": (3 * width, width),
        "attention.dense": (width, width),
        "mlp.dense_h_to_4h": (inner, width),
        "mlp.dense_4h_to_h": (width, inner),
    }
    for layer in prefixes:
        for name, shape in layers.items():
            axis = 0 if name == "mlp.dense_4h_to_h" else None
            yield Tensor(f"{layer}.{name}.weight", shape, 1 / math.sqrt(shape[1]), outlier_axis=axis)
            if name.startswith("mlp") or config.get("attention_bias", True):
                yield Tensor(f"{layer}.{name}.bias", shape[:1])


def outlier_gains(width: int) -> NDArray[np.float32]:
    """Three channels that together carry about as much as all the others."""
    gains = np.ones(width, np.float32)
    gains[[width // 7, 3 * width // 7, 6 * width // 7]] = math.isqrt(width // 3)
    return gains


def draw(tensor: Tensor, seed: int, rows: slice) -> NDArray[np.float32]:
    """Each value is a sum of four uniform numbers. NumPy promises its raw stream, but not its distributions.

    A tensor has a stream of its own, and a value a fixed place in it, so blocks and threads do not matter.
    """
    row_size = math.prod(tensor.shape[1:])
    stream = np.random.PCG64([seed, zlib.crc32(tensor.name.encode())]).advance(rows.start * row_size)
    parts = stream.random_raw((rows.stop - rows.start, row_size, 1)).view("<u2")
    total = parts[..., 0].astype(np.int32) + parts[..., 1] + parts[..., 2] + parts[..., 3] - 2 * 65535
    step = np.float32(tensor.spread * math.sqrt(3) / 65536)
    values: NDArray[np.float32] = total.astype(np.float32) * step + np.float32(tensor.mean)
    if tensor.outlier_axis is not None:
        gains = outlier_gains(tensor.shape[tensor.outlier_axis])
        values *= gains[rows, None] if tensor.outlier_axis == 0 else gains
    return values


def write_weights(path: Path, tensors: list[Tensor], seed: int, bfloat16: bool) -> None:
    """Threads write their blocks straight into the file, so the model is never in memory."""
    dtype, size = ("BF16", 2) if bfloat16 else ("F32", 4)
    header: Config = {"__metadata__": {"format": "pt"}}
    blocks = []
    end = 0
    for tensor in tensors:
        count, row_size = tensor.shape[0], math.prod(tensor.shape[1:])
        start, end = end, end + count * row_size * size
        header[tensor.name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, end]}
        step = max(BLOCK // row_size, 1)
        for row in range(0, count, step):
            blocks.append((tensor, slice(row, min(row + step, count)), start + row * row_size * size))
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text)

    def write_block(block: tuple[Tensor, slice, int]) -> None:
        tensor, rows, offset = block
        values = draw(tensor, seed, rows)
        with path.open("r+b") as file:
            file.seek(8 + len(text) + offset)
            file.write(((values.view("<u4") >> 16).astype("<u2") if bfloat16 else values).data)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        list(pool.map(write_block, blocks))


def byte_tokenizer() -> Config:
    """GPT-2's byte-level alphabet with no merges, so that a byte's id is its value."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    others = iter(range(256, 512))
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    vocab = {chr(byte if byte in printable else next(others)): byte for byte in range(256)}
    return {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    }


def write_model(folder: Path, config: Config, seed: int = 0, tokenizer: Path | None = None) -> Path:
    tokenizer_json = tokenizer.read_bytes() if tokenizer else json.dumps(byte_tokenizer()).encode()
    layout = {"gpt2": gpt2_layout, "gpt_neox": neox_layout}.get(config["model_type"], llama_layout)
    folder.mkdir(parents=True, exist_ok=True)
    write_weights(folder / "model.safetensors", list(layout(config)), seed, config.get("dtype") == "bfloat16")
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    (folder / "tokenizer.json").write_bytes(tokenizer_json)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--tokenizer",
        type=Path,
        metavar="FILE",
        help="a tokenizer.json to copy; the default has a token a byte",
    )
    arguments = parser.parse_args()
    if arguments.seed < 0:
        parser.error("--seed must be 0 or more")
    try:
        write_model(arguments.folder, SHAPES[arguments.shape], arguments.seed, arguments.tokenizer)
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
