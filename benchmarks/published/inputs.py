"""Inputs like those that the published models meet. Each function takes the model's repository."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

Inputs = dict[str, NDArray[Any]]

TEXT = (
    "The harbour was quiet that morning. A few boats had gone out before dawn, and the rest lay at "
    "their moorings while the crews mended nets, argued about the weather and waited for the tide. "
    "By noon the wind had turned to the west, and nobody spoke of sailing any more."
)
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium"
# "The birch canoe slid on the smooth planks, and drifted down the river."
SPOKEN = "ðə bˈɜːtʃ kənˈuː slˈɪd ɔn ðə smˈuːð plˈæŋks, ænd dɹˈɪftᵻd dˈaʊn ðə ɹˈɪvɚ."  # noqa: RUF001


def images(repository: str, batch: int, height: int = 224, width: int = 224) -> Inputs:
    return {"pixel_values": _clouds(batch, 3, height, width)}


def padded_images(repository: str, batch: int, height: int, width: int) -> Inputs:
    mask = _mask(batch, height)[:, :, None] * _mask(batch, width)[:, None, :]
    pixels = np.where(mask[:, None], _clouds(batch, 3, height, width), 0)
    return {"pixel_values": pixels, "pixel_mask": mask}


def spectrograms(repository: str, batch: int) -> Inputs:
    config = _json(repository, "config.json")
    frames = 2 * config["max_source_positions"]
    return {"input_features": _clouds(batch, config["num_mel_bins"], frames) / 2}


def texts(repository: str, batch: int, seq: int) -> Inputs:
    mask = _mask(batch, seq)
    return {"input_ids": _tokens(repository, batch, seq) * mask, "attention_mask": mask}


def typed_texts(repository: str, batch: int, seq: int) -> Inputs:
    return texts(repository, batch, seq) | {"token_type_ids": np.zeros((batch, seq), np.int64)}


def transcripts(repository: str, batch: int, seq: int) -> Inputs:
    config = _json(repository, "config.json")
    states = _noise(batch, config["max_source_positions"], config["d_model"])
    return {"input_ids": _tokens(repository, batch, seq), "encoder_hidden_states": states}


def translations(repository: str, batch: int, seq: int, source: int) -> Inputs:
    width = _json(repository, "config.json")["d_model"]
    return {
        "input_ids": _tokens(repository, batch, seq),
        "encoder_hidden_states": _noise(batch, source, width) / 5,  # The spread of T5's own.
        "encoder_attention_mask": _mask(batch, source),
    }


def continuations(repository: str, batch: int, seq: int, past: int) -> Inputs:
    """`seq` new tokens, after `past` whose keys and values are cached."""
    config = _json(repository, "config.json")
    layers, heads = config["n_layer"], config["n_head"]
    cache = _noise(layers, 2, batch, heads, past, config["n_embd"] // heads)
    return {
        "input_ids": _tokens(repository, batch, seq),
        "attention_mask": np.ones((batch, past + seq), np.int64),
        "position_ids": np.tile(np.arange(past, past + seq), (batch, 1)),
    } | {
        f"past_{layer}_{kind}": cache[layer, k]
        for layer in range(layers)
        for k, kind in enumerate(["key", "value"])
    }


def phonemes(repository: str, words: int) -> Inputs:
    """The first words of a sentence, at the usual pace, with both scales of noise at zero."""
    numbers = _json(repository, f"{VOICE}.onnx.json")["phoneme_id_map"]
    marked = "_".join("^" + " ".join(SPOKEN.split()[:words]) + "$")
    return {
        "input": np.array([[numbers[sign][0] for sign in marked]]),
        "input_lengths": np.array([len(marked)]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def _json(repository: str, file: str) -> Any:
    return json.loads(Path(hf_hub_download(repository, file)).read_bytes())


def _tokens(repository: str, batch: int, seq: int) -> NDArray[np.int64]:
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    return np.resize(np.array(tokenizer.encode(TEXT).ids, np.int64), (batch, seq))


def _mask(batch: int, length: int) -> NDArray[np.int64]:
    """Row 0 is full, and each further row has more padding."""
    return (np.arange(length) < length / np.arange(1, batch + 1)[:, None]).astype(np.int64)


def _noise(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def _clouds(*shape: int) -> NDArray[np.float32]:
    """Planes whose amplitudes fall with frequency, as a photograph's do."""
    frequency = np.hypot(np.fft.fftfreq(shape[-2])[:, None], np.fft.fftfreq(shape[-1]))
    frequency[0, 0] = np.inf
    planes = np.fft.ifft2(np.fft.fft2(_noise(*shape)) / frequency).real
    return np.ascontiguousarray(planes / planes.std(), np.float32)
