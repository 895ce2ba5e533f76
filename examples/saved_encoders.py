"""Saves one artifact of a Hugging Face encoder, and times it at many sizes, in milliseconds."""

import argparse
import tempfile
from pathlib import Path

import torch
import transformers

import trivet

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a name on the hub, or a folder")
parser.add_argument("--via", choices=("onnx", "torch"), default="torch")
parser.add_argument("--batch", type=int, nargs="+", default=[1, 4])
parser.add_argument("--seq", type=int, nargs="+", default=[32, 64, 128, 256])
args = parser.parse_args()

encoder = transformers.AutoModel.from_pretrained(args.model).eval()
ids = torch.randint(encoder.config.vocab_size, (2, 8))
example = {"input_ids": ids, "attention_mask": (torch.arange(8) < torch.tensor([[8], [5]])).long()}

with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    if args.via == "onnx":
        axes = {name: {0: "batch", 1: "seq"} for name in example}
        path = folder / "encoder.onnx"
        torch.onnx.export(encoder, (), path, kwargs=example, dynamic_shapes=axes, verbose=False)
        compiled = trivet.compile(path)
    else:
        shapes = dict.fromkeys(example, ("batch", "seq"))
        compiled = trivet.compile(encoder, example_inputs=example, shapes=shapes)
    compiled.save(folder / "encoder.trivet")
    model = trivet.load(folder / "encoder.trivet")

with torch.no_grad():
    expected = encoder(**example).last_hidden_state
torch.testing.assert_close(next(iter(model.run(example).values())), expected, atol=1e-3, rtol=1e-3)

print("batch", *args.seq, sep=",")
for batch in args.batch:
    times = [model.benchmark(dims={"batch": batch, "seq": seq}, repeat=3) for seq in args.seq]
    print(batch, *(f"{timed.median * 1e3:.3f}" for timed in times), sep=",")
