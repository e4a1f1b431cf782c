"""Converts SmolLM2-135M-Instruct to GGUF files in the folder that the argument names."""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
FORMATS = ["Q8_0", "Q4_0"]

Floats = NDArray[numpy.float32]


def download(name: str) -> bytes:
    return Path(hf_hub_download(MODEL, name, revision=REVISION)).read_bytes()


def read_weights(config: dict[str, Any]) -> dict[str, Floats]:
    """By llama.cpp's names. The safetensors package can't give bfloat16 to NumPy."""
    file = memoryview(download("model.safetensors"))
    data = 8 + int.from_bytes(file[:8], "little")
    entries = json.loads(bytes(file[8:data]))
    entries.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    weights = {}
    for name, entry in entries.items():
        start, end = entry["data_offsets"]
        upper_halves = numpy.frombuffer(file[data + start : data + end], numpy.uint16)
        weight = (upper_halves.astype(numpy.uint32) << 16).view(numpy.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring rows of a head, where the model pairs its two halves.
            weight = weight.reshape(-1, 2, head_size // 2, config["hidden_size"]).swapaxes(1, 2)
        weights[names.get_name(name, try_suffixes=[".weight"])] = weight.reshape(entry["shape"])
    return weights


def add_shape(writer: Any, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: Any, config: dict[str, Any]) -> None:
    tokenizer = json.loads(download("tokenizer.json"))
    ids, special = tokenizer["model"]["vocab"], {it["id"] for it in tokenizer["added_tokens"]}
    control, normal = gguf.TokenType.CONTROL, gguf.TokenType.NORMAL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([control if it in special else normal for it in range(len(ids))])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def main() -> None:
    folder, config = Path(sys.argv[1]), json.loads(download("config.json"))
    folder.mkdir(parents=True, exist_ok=True)
    weights = read_weights(config)
    for name in FORMATS:
        writer, kind = (
            gguf.GGUFWriter(folder / f"{name}.gguf", "llama"),
            gguf.GGMLQuantizationType[name],
        )
        add_shape(writer, config)
        add_tokenizer(writer, config)
        for tensor, weight in weights.items():
            if weight.ndim == 1:
                writer.add_tensor(tensor, weight)
            else:
                writer.add_tensor(tensor, gguf.quantize(weight, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


if __name__ == "__main__":
    main()
