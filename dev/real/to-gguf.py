"""python to-gguf.py FOLDER OUTPUT: turns SmolLM2's safetensors into the 8-bit GGUF file that llama.cpp loads.

llama.cpp's own converter is not in conda-forge's package, and needs PyTorch.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

folder, output = map(Path, sys.argv[1:])
config = json.loads((folder / "config.json").read_bytes())
tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]


def read_tensors(path):
    """The safetensors package cannot give bfloat16 to numpy. A bfloat16 is the upper half of a float32."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = np.fromfile(file, dtype=np.uint8)
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}, and only BF16 can be converted.")
        start, end = entry["data_offsets"]
        yield name, (data[start:end].view("<u2").astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def pair_rotary_rows(weights, head_count):
    """The hub's layout rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    return weights.reshape(head_count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


writer = gguf.GGUFWriter(output, "llama")
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads)
writer.add_head_count_kv(kv_heads)
writer.add_rope_freq_base(config["rope_theta"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)

vocabulary = tokenizer["model"]["vocab"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
writer.add_add_bos_token(False)
gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weights in read_tensors(folder / "model.safetensors"):
    if name.endswith("q_proj.weight"):
        weights = pair_rotary_rows(weights, heads)
    elif name.endswith("k_proj.weight"):
        weights = pair_rotary_rows(weights, kv_heads)
    kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
    writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
