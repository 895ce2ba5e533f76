"""Small models, under the names that the manual's pages use."""

import shutil
import warnings

import numpy as np
import onnx
import torch
from decoders import saved
from decoders import tiny as tiny_decoder
from deployment import ROOT
from gguf_files import Type, from_model
from text_models import save_with_tokenizer, sentences, tiny

from trivet._compare.networks import TextEncoder


def write_models(folder):
    bert = tiny("Bert", max_position_embeddings=128)
    bert.save_pretrained(folder / "bert-base-uncased")
    inputs = {name: sentences()[name] for name in ("input_ids", "attention_mask")}
    np.savez(folder / "inputs.npz", **inputs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            TextEncoder(bert).eval(),
            tuple(map(torch.from_numpy, inputs.values())),
            folder / "bert.onnx",
            input_names=list(inputs),
            output_names=["last_hidden_state", "pooler_output"],
            dynamic_axes={name: {0: "batch", 1: "seq"} for name in inputs},
            dynamo=False,
        )
    noise = """<ir_version: 10, opset_import: ["": 21]>
        g () => (float[8] y) { y = RandomNormal<shape=[8]>() }"""
    onnx.save(onnx.parser.parse_model(noise), folder / "noise.onnx")
    resnet = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.Conv2d(16, 16, 3)).eval()
    np.savez(folder / "images.npz", image=torch.rand(4, 3, 16, 16).numpy())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        image = (torch.zeros(1, 3, 16, 16),)
        torch.onnx.export(
            resnet, image, folder / "resnet.onnx", input_names=["image"], dynamo=False
        )
    vad = """<ir_version: 10, opset_import: ["": 21]>
        g (float[batch,512] x, float[batch,512] state) => (float y, float[batch,512] stateN) {
            stateN = Add(state, x)
            y = ReduceMean <keepdims = 0> (stateN)
        }"""
    onnx.save(onnx.parser.parse_model(vad), folder / "vad.onnx")
    # Folders of these names spare the downloads.
    saved(tiny_decoder(), folder / "HuggingFaceTB" / "SmolLM2-360M-Instruct")
    save_with_tokenizer(bert, folder / "sentence-transformers" / "all-MiniLM-L6-v2")
    scorer = tiny("Bert", "ForSequenceClassification", num_labels=1)
    save_with_tokenizer(scorer, folder / "cross-encoder" / "ms-marco-MiniLM-L6-v2")
    from_model(tiny_decoder(), Type.Q8_0).write(folder / "SmolLM2-360M-Instruct-Q8_0.gguf")
    for end in ("-symbol.json", "-0000.params"):
        shutil.copy(ROOT / f"tests/fixtures/mxnet/classifier{end}", folder / f"bert{end}")
    shutil.copytree(ROOT / "examples", folder / "examples")
