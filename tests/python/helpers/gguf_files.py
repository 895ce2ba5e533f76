"""Tiny decoders as GGUF files, laid out as llama.cpp's converter does it."""

import math
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from decoders import CASES, END, START, TEMPLATE, byte_tokenizer, rope
from gguf import GGMLQuantizationType as Type
from gguf import TokenType

ARCHITECTURES = {"mistral": "llama", "gemma3_text": "gemma3"}
GEMMA = {"head_dim": 32, "sliding_window": 11, "query_pre_attn_scalar": 32}
# The format has no keys for the rest of the checkpoints' cases.
NOT_RECORDED = "llama tied", "dynamic", "qwen2", "gemma3", "gpt2 scaled by layer"
FAMILIES = {name: case for name, case in CASES.items() if name not in NOT_RECORDED} | {
    "llama tied": ("llama", {"tie_word_embeddings": True}),
    "smollm3 as usual": ("smollm3", {"num_hidden_layers": 5}),
    "gemma3": ("gemma3_text", CASES["gemma3"][1] | GEMMA),
    "gemma3 as usual": (
        "gemma3_text",
        GEMMA
        | {
            "num_hidden_layers": 7,
            "rope_parameters": {
                "full_attention": rope("linear", factor=8.0)["rope_parameters"],
                "sliding_attention": {"rope_type": "default", "rope_theta": 90.0},
            },
        },
    ),
}
AWKWARD = [
    "Hello, world! It's 12345.678, and I'LL say we've WON'T camelCaseWords.",
    "  two spaces,   three,\ttabs\t\tand\r\n\r\nlines \n  indented\n\n\n",
    " " * 37 + "x" + " " * 18,
    "Qu'est-ce qu'un phare ? 🌊👩‍👩‍👧 naïve Ⅷ ½ ٣٤٥ ǅemal",
    "灯台は海を照らす。 Маяк светит. प्रकाशस्तंभ",
    "a/b//c;\n//d ... ======= aaaaaaaaa 1 22 333 4444",
    "x",
]


@dataclass
class File:
    """`tensors` holds floats, or the bytes of some other type with that type."""

    keys: dict
    tensors: dict

    def write(self, path, alignment=None, **options):
        """Returns the path of the first part."""
        keys = {key: x for key, x in self.keys.items() if x is not None}
        writer = gguf.GGUFWriter(path, keys.pop("general.architecture"), **options)
        if alignment:
            writer.add_custom_alignment(alignment)
        for key, x in keys.items():
            kind = gguf.GGUFValueType.UINT32 if type(x) is int else gguf.GGUFValueType.get_type(x)
            writer.add_key_value(key, x, kind)
        for name, tensor in self.tensors.items():
            if tensor is not None:
                data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
                writer.add_tensor(name, np.ascontiguousarray(data), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return writer.format_shard_names(Path(path))[0]

    def changed(self, keys=(), tensors=()):
        """None takes one out."""
        return File(self.keys | dict(keys), self.tensors | dict(tensors))


def from_model(model, kind=Type.F32):
    """The model's matrices are rounded to `kind` too, so that it stays the file's oracle."""
    config = model.config
    family = ARCHITECTURES.get(config.model_type, config.model_type)
    own, tensors = ({}, {}) if family == "gpt2" else _rotation(model)
    keys = {f"{family}.{key}": x for key, x in (_sizes(config) | own).items()}
    tensors |= _weights(model, family, kind)
    return File({"general.architecture": family, **keys, **_byte_vocabulary()}, tensors)


def _sizes(config):
    keys = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "attention.head_count": config.num_attention_heads,
    }
    if config.model_type == "gpt2":
        return keys | {
            "feed_forward_length": 4 * config.hidden_size,
            "attention.layer_norm_epsilon": config.layer_norm_epsilon,
        }
    given = config.to_dict()
    keys |= {
        "feed_forward_length": config.intermediate_size,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "attention.key_length": given.get("head_dim"),
        "attention.value_length": given.get("head_dim"),
        "attention.sliding_window": given.get("sliding_window"),
        "final_logit_softcapping": given.get("final_logit_softcapping"),
    }
    if given.get("no_rope_layer_interval", 4) != 4:
        keys["attention.rope_pattern"] = list(map(bool, config.no_rope_layers))
    if config.model_type == "gemma3_text" and config.num_hidden_layers < 6:
        slides = [kind == "sliding_attention" for kind in config.layer_types]
        keys["attention.sliding_window_pattern"] = slides
    return keys


def _rotation(model):
    config = model.config
    given = config.rope_parameters.get("full_attention", config.rope_parameters)
    head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    width = int(head * given.get("partial_rotary_factor", 1))
    kind, first = given["rope_type"], given.get("original_max_position_embeddings")
    keys = {
        "freq_base": float(given["rope_theta"]),
        "freq_base_swa": config.rope_parameters.get("sliding_attention", {}).get("rope_theta"),
        "dimension_count": width,
    }
    tensors = {}
    if kind in ("linear", "yarn"):
        keys |= {"scaling.type": kind, "scaling.factor": given["factor"]}
        keys |= {f"scaling.yarn_{x}": given.get(x) for x in ("beta_fast", "beta_slow", "truncate")}
    if kind in ("yarn", "longrope"):
        keys["scaling.original_context_length"] = first
    if kind == "longrope":
        stretch = config.max_position_embeddings / first
        keys["scaling.attn_factor"] = math.sqrt(1 + math.log(stretch, first))
        tensors = {f"rope_factors_{x}.weight": given[f"{x}_factor"] for x in ("long", "short")}
    if kind == "llama3":
        plain = given["rope_theta"] ** -(np.arange(0, width, 2) / width)
        tensors = {"rope_freqs.weight": plain / model.model.rotary_emb.inv_freq.numpy()}
    return {f"rope.{k}": x for k, x in keys.items()}, {k: np.float32(x) for k, x in tensors.items()}


def _weights(model, family, kind):
    config = model.config
    architecture = next(x for x, name in gguf.MODEL_ARCH_NAMES.items() if name == family)
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    tensors = {}
    for name, parameter in model.named_parameters():
        x = parameter.detach().numpy()
        if family == "gpt2" and ".h." in name:
            x = x.T
        if family == "gemma3" and name.endswith("norm.weight"):
            x = x + 1
        own = kind if x.ndim == 2 else Type.F32
        stored = gguf.quantize(np.ascontiguousarray(x), own)
        x[...] = gguf.dequantize(stored, own)
        if family in ("llama", "smollm3") and ("q_proj" in name or "k_proj" in name):
            heads = config.num_attention_heads if "q_proj" in name else config.num_key_value_heads
            halves = stored.reshape(heads, 2, len(stored) // heads // 2, -1)
            stored = halves.swapaxes(1, 2).reshape(stored.shape)
        tensors[names.get_name(name, try_suffixes=(".weight", ".bias"))] = stored.copy(), own
    return tensors


def tokenizer_keys(**given):
    return {f"tokenizer.ggml.{key}": x for key, x in given.items()}


def _byte_vocabulary():
    ids = byte_tokenizer().get_vocab()
    # The writer cannot leave a list empty, so two tokens that no text has make the one merge.
    tokens = ["ĀĀ" if x == "<pad>" else x for x in sorted(ids, key=ids.get)]
    return {"tokenizer.chat_template": TEMPLATE} | tokenizer_keys(
        model="gpt2",
        pre="gpt-2",
        tokens=tokens,
        token_type=[TokenType.NORMAL] * 257 + [TokenType.CONTROL] * 2,
        merges=["Ā Ā"],
        bos_token_id=START,
        eos_token_id=END,
    )


def around_tokenizer(keys):
    """The least of networks, for a test of the tokenizer alone."""
    sizes = dict.fromkeys(("embedding_length", "feed_forward_length"), 2)
    sizes |= {"block_count": 1, "context_length": 64, "attention.head_count": 1}
    sizes["attention.layer_norm_rms_epsilon"] = 1e-5
    family = keys.get("general.architecture", "llama")
    shapes = {"token_embd": (len(keys["tokenizer.ggml.tokens"]), 2), "output_norm": 2}
    layer = dict.fromkeys(("attn_output", "ffn_down"), (2, 2))
    layer |= {"attn_norm": 2, "ffn_norm": 2, "attn_qkv": (6, 2)}
    layer |= {"ffn_up": (4, 2)} if family == "phi3" else {"ffn_up": (2, 2), "ffn_gate": (2, 2)}
    shapes |= {f"blk.0.{name}": shape for name, shape in layer.items()}
    return File(
        {"general.architecture": family, **{f"{family}.{k}": x for k, x in sizes.items()}, **keys},
        {f"{name}.weight": np.ones(shape, np.float32) for name, shape in shapes.items()},
    )
