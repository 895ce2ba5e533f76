"""Tiny models of `transformers` with random weights, and comparing with them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from onnx_cases import assert_networks_agree

import trivet

Inputs = dict[str, NDArray[np.int64]]

WORDS, POSITIONS, PAD, END = 37, 20, 1, 2
# The epsilon is large enough that a norm which takes the wrong one changes the result.
_BERT = {
    "hidden_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 3,
    "intermediate_size": 40,
    "layer_norm_eps": 0.05,
}
SIZES: dict[str, dict[str, Any]] = {
    "Bert": _BERT,
    "Roberta": _BERT,
    "XLMRoberta": _BERT,
    "Albert": {**_BERT, "embedding_size": 8},
    "Electra": {**_BERT, "embedding_size": 8},
    "MobileBert": {
        **_BERT,
        "embedding_size": 8,
        "intra_bottleneck_size": 12,
        "num_feedforward_networks": 2,
    },
    "MPNet": _BERT,
    "ModernBert": {
        "hidden_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 3,
        "intermediate_size": 40,
        "norm_eps": 0.05,
        "local_attention": 4,
        **dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), END),
    },
    "DistilBert": {"dim": 24, "n_layers": 1, "n_heads": 3, "hidden_dim": 40},
    "Bart": {
        "d_model": 24,
        "encoder_layers": 1,
        "encoder_attention_heads": 3,
        "encoder_ffn_dim": 40,
        "decoder_layers": 1,
        "decoder_attention_heads": 2,
        "decoder_ffn_dim": 32,
    },
}


def tiny(family: str, head: str = "Model", **settings: Any) -> Any:
    """No bias is 0, and no scale is 1."""
    torch.manual_seed(0)
    shared = {"vocab_size": WORDS, "max_position_embeddings": POSITIONS, "pad_token_id": PAD}
    config = getattr(transformers, f"{family}Config")(**{**shared, **SIZES[family], **settings})
    oracle = getattr(transformers, family + head)(config).eval()
    for name, tensor in oracle.state_dict().items():
        is_scale = tensor.ndim == 1 and name.endswith("weight")
        tensor.normal_(1 if is_scale else 0, 0.2)
    return oracle


def save_with_tokenizer(oracle: Any, folder: Path, **settings: Any) -> str:
    """Its words are the numbers from 0 to 31."""
    oracle.save_pretrained(folder)
    words = ["[UNK]", "[PAD]", "[SEP]", "[CLS]", "[MASK]", *map(str, range(WORDS - 5))]
    numbers = {word: i for i, word in enumerate(words)}
    transformers.BertTokenizer(numbers, **settings).save_pretrained(folder)
    return str(folder)


def texts_of_lengths(*lengths: int) -> list[str]:
    random = np.random.default_rng(len(lengths))
    return [" ".join(map(str, random.integers(0, WORDS - 5, length))) for length in lengths]


def sentences(lengths: Any = (7, 4, 2), prefix: str = "") -> Inputs:
    """Each ends in two tokens that mark an end, as a pair of sentences has several."""
    lengths = np.array(lengths)[..., None]
    places = np.arange(lengths.max())
    mask = places < lengths
    random = np.random.default_rng(lengths.max())
    ids = np.where(places < lengths - 2, random.integers(END + 1, WORDS, mask.shape), END)
    return {
        f"{prefix}input_ids": np.where(mask, ids, PAD),
        f"{prefix}attention_mask": mask.astype(np.int64),
    }


def inputs_for(model: trivet.Model, lengths: Any = (7, 4, 2)) -> Inputs:
    inputs = sentences(lengths) | sentences((3, 5, 1), "decoder_")
    inputs["token_type_ids"] = inputs["input_ids"] % 2
    return {port.name: inputs[port.name] for port in model.inputs}


@torch.no_grad()
def answers(oracle: Any, inputs: Mapping[str, Any]) -> dict[str, NDArray[np.float32]]:
    outputs = oracle(**{name: torch.from_numpy(x) for name, x in inputs.items()})
    return {name: x.numpy() for name, x in outputs.items() if isinstance(x, torch.Tensor)}


def assert_same_answers(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> None:
    # Of BART's models, only the bare one gives its encoder's states too.
    bare = "last_hidden_state" in theirs
    names = [name for name in theirs if bare or name != "encoder_last_hidden_state"]
    assert list(ours) == names
    assert_networks_agree(ours.values(), [theirs[name] for name in names])


def assert_agrees(model: trivet.Model, oracle: Any, inputs: Inputs | None = None) -> None:
    inputs = inputs or inputs_for(model)
    assert_same_answers(model.run(inputs), answers(oracle, inputs))
