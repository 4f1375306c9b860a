"""Turns a Llama-architecture checkpoint into a quantised GGUF file, without torch."""

import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 that checkpoints use)
import numpy as np
from rich.console import Console
from rich.progress import track
from safetensors import safe_open

from smoothguard.errors import ModelError

CHECKPOINT_FILES = ("*.json", "model*.safetensors", "chat_template.jinja")
_QUANTISATIONS = {4: gguf.GGMLQuantizationType.Q4_0, 8: gguf.GGMLQuantizationType.Q8_0}


def write_gguf(checkpoint: Path, target: Path, bits: int) -> None:
    config = _read_json(checkpoint / "config.json")
    if config.get("model_type") != "llama" or config.get("rope_scaling"):
        raise _unsupported(f"its architecture is {config.get('model_type')!r}, or has scaled positions")
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    try:
        _describe_network(writer, config)
        _describe_tokenizer(writer, checkpoint)
    except KeyError as error:
        raise _unsupported(f"its files do not give {error}") from error
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = [(file, key) for file in sorted(checkpoint.glob("*.safetensors")) for key in _keys(file)]
    if not tensors:
        raise ModelError(f"{checkpoint} holds no safetensors weights")
    for file, key in track(tensors, "quantising", console=Console(stderr=True), transient=True):
        with safe_open(file, "numpy") as weights:
            tensor = weights.get_tensor(key).astype(np.float32)
        name = names.get_name(key, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise _unsupported(f"it has a tensor {key!r}")
        if key.endswith("q_proj.weight"):
            tensor = _interleave_rotary_halves(tensor, config["num_attention_heads"])
        if key.endswith("k_proj.weight"):
            tensor = _interleave_rotary_halves(tensor, config["num_key_value_heads"])
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            kind = _QUANTISATIONS[bits if name.startswith("blk.") else 8]
            writer.add_tensor(name, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _unsupported(cause: str) -> ModelError:
    return ModelError(
        f"cannot convert the model: {cause}. Only the SmolLM2 family's layout converts; name a GGUF file, "
        "or serve the model and pass --upstream"
    )


def _read_json(path: Path) -> Any:
    if not path.is_file():
        raise ModelError(f"{path.parent} is not a model folder: it has no {path.name}")
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelError(f"{path} is not JSON: {error}") from error


def _keys(file: Path) -> list[str]:
    with safe_open(file, "numpy") as weights:
        return list(weights.keys())


def _interleave_rotary_halves(tensor: np.ndarray, heads: int) -> np.ndarray:
    """GGUF pairs neighbouring rows for the rotary embedding; checkpoints pair a head's two halves."""
    return tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


def _describe_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = _read_json(checkpoint / "tokenizer.json")
    # Any other tokenizer would load too, and then cut text into pieces that the model never saw.
    steps = (tokenizer["pre_tokenizer"] or {}).get("pretokenizers", [])
    if [step["type"] for step in steps] != ["Digits", "ByteLevel"]:
        raise _unsupported("its tokenizer splits text in another way")
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary = tokenizer["model"]["vocab"] | special
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)
