#!/usr/bin/env python3
"""Write a Llama as a Q4_K GGUF with seeded weights: the same bytes on every machine, with no download.

The blocks are drawn as they are stored, and nothing is quantized, so a model of any size takes about as long
as the disk needs. It is good for checking speed, memory and bit identity, not for a meaningful perplexity.
"""

import argparse
import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
from make_seeded_model import SHAPES, Config, Tensor, byte_tokenizer, draw, llama_layout
from numpy.typing import NDArray

BLOCK_VALUES, BLOCK_BYTES = 256, 144
# A thread draws this many blocks at a time.
TASK_BLOCKS = 1 << 15


def draw_blocks(count: int, spread: float, key: list[int]) -> NDArray[np.uint8]:
    """A value is d * scale * (q - 7.5), since each group's offset is made 7.5 times its scale."""
    blocks = (
        np.random.PCG64(key).random_raw((count, BLOCK_BYTES // 8)).astype("<u8", copy=False).view(np.uint8)
    )
    # The root mean square of a scale from 0 to 63, and of q - 7.5 for q from 0 to 15.
    d = spread / (36.5 * 4.61)
    blocks[:, :4] = np.array([d, 7.5 * d], "<f2").view(np.uint8)
    blocks[:, 8:12] = blocks[:, 4:8]
    blocks[:, 12:16] = (blocks[:, 12:16] & 15) * 17
    return blocks


def add_metadata(writer: gguf.GGUFWriter, config: Config) -> None:
    heads = config["num_attention_heads"]
    head_width = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(head_width)
    writer.add_value_length(head_width)
    writer.add_layer_norm_rms_eps(config.get("rms_norm_eps", 1e-6))
    writer.add_rope_freq_base(config.get("rope_theta", 10000.0))

    tokens = list(byte_tokenizer()["model"]["vocab"])
    padding = [f"[PAD{i}]" for i in range(len(tokens) + 1, config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    # A list in a GGUF cannot be empty, so there is one merge, of two bytes that no UTF-8 holds.
    writer.add_token_merges(["\xfe \xff"])
    writer.add_token_list([*tokens, "\xfe\xff", *padding])
    writer.add_token_types(
        [gguf.TokenType.NORMAL] * (len(tokens) + 1) + [gguf.TokenType.UNUSED] * len(padding)
    )


def stored_size(tensor: Tensor) -> int:
    values = math.prod(tensor.shape)
    return 4 * values if len(tensor.shape) == 1 else values // BLOCK_VALUES * BLOCK_BYTES


def write_seeded_gguf(path: Path, config: Config, seed: int = 0) -> Path:
    tensors = list(llama_layout(config))
    if any(len(tensor.shape) == 2 and tensor.shape[1] % BLOCK_VALUES for tensor in tensors):
        raise ValueError(f"Q4_K needs widths that are multiples of {BLOCK_VALUES}")
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, "llama")
    add_metadata(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for tensor in tensors:
        name = names.get_name(tensor.name, try_suffixes=(".weight", ".bias"))
        kind = gguf.GGMLQuantizationType["Q4_K" if len(tensor.shape) == 2 else "F32"]
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), stored_size(tensor), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()

    # Threads write their blocks straight into the file, so the model is never in memory.
    tasks = []
    end = path.stat().st_size
    for number, tensor in enumerate(tensors):
        start = writer.ggml_pad(end, writer.data_alignment)
        end = start + stored_size(tensor)
        step = TASK_BLOCKS * BLOCK_BYTES
        tasks += [(number, at - start, at, min(step, end - at)) for at in range(start, end, step)]

    def write_part(task: tuple[int, int, int, int]) -> None:
        number, into_tensor, offset, size = task
        tensor = tensors[number]
        with path.open("r+b") as file:
            file.seek(offset)
            if len(tensor.shape) == 1:
                file.write(draw(tensor, seed, slice(into_tensor // 4, (into_tensor + size) // 4)).data)
            else:
                file.write(draw_blocks(size // BLOCK_BYTES, tensor.spread, [seed, number, into_tensor]).data)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        list(pool.map(write_part, tasks))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "shape", help="a Llama shape of make_seeded_model.py, or a config.json to take the sizes from"
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        config = SHAPES.get(arguments.shape) or json.loads(Path(arguments.shape).read_text())
        if config.get("model_type") != "llama":
            parser.error("the shape's model_type must be llama")
        write_seeded_gguf(arguments.file, config, arguments.seed)
    except KeyError as error:
        parser.error(f"the config has no {error}")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
