"""The built-in networks: their structure against PyTorch's, and their own weights."""

from typing import Any

import numpy as np
import pytest
import torch
import transformers
from onnx_cases import assert_networks_agree, make_model, noise
from text_models import answers
from torch.nn import functional

import trivet


class Reference:
    """Layers in PyTorch that make up their weights, and keep them under the zoo's names."""

    def __init__(self):
        torch.manual_seed(0)
        self.params = {}

    def weight(self, name, shape, low, high):
        self.params[name] = torch.empty(shape).uniform_(low, high)
        return self.params[name]

    def matrix(self, name, *shape):
        bound = (3 / np.prod(shape[1:])) ** 0.5
        return self.weight(f"{name}_weight", shape, -bound, bound)

    def dense(self, name, x, width):
        bias = self.weight(f"{name}_bias", width, -0.2, 0.2)
        return functional.linear(x, self.matrix(name, width, x.shape[1]), bias)

    def conv(self, name, x, width, size, stride=1):
        weights = self.matrix(name, width, x.shape[1], size, size)
        return functional.conv2d(x, weights, stride=stride, padding=size // 2)

    def norm(self, name, x, scale=True):
        gamma, var = (
            self.weight(name + s, x.shape[1], 0.5, 1.5) for s in ("_gamma", "_moving_var")
        )
        beta, mean = (
            self.weight(name + s, x.shape[1], -0.2, 0.2) for s in ("_beta", "_moving_mean")
        )
        return functional.batch_norm(x, mean, var, gamma if scale else None, beta, eps=2e-5)

    def mlp(self, x):
        x = self.dense("fc1", x.flatten(1), 128).relu()
        return self.dense("fc3", self.dense("fc2", x, 64).relu(), 10)

    def resnet50(self, x):
        x = self.conv("conv0", self.norm("bn_data", x, scale=False), 64, 7, 2)
        x = functional.max_pool2d(self.norm("bn0", x).relu(), 3, 2, 1)
        for stage, (units, width) in enumerate([(3, 256), (4, 512), (6, 1024), (3, 2048)], 1):
            for unit in range(1, units + 1):
                name = f"stage{stage}_unit{unit}"
                stride = 2 if unit == 1 and stage > 1 else 1
                a = self.norm(f"{name}_bn1", x).relu()
                y = self.conv(f"{name}_conv1", a, width // 4, 1, stride)
                y = self.conv(f"{name}_conv2", self.norm(f"{name}_bn2", y).relu(), width // 4, 3)
                y = self.conv(f"{name}_conv3", self.norm(f"{name}_bn3", y).relu(), width, 1)
                x = y + (self.conv(f"{name}_sc", a, width, 1, stride) if unit == 1 else x)
        return self.dense("fc1", self.norm("bn1", x).relu().mean((2, 3)), 1000)


@pytest.mark.parametrize(
    ("name", "shape", "tensors", "elements"),
    [("mlp", (1, 1, 28, 28), 6, 109_386), ("resnet50", (1, 3, 224, 224), 259, 25_595_060)],
)
def test_classifier_agrees_with_pytorch(name, shape, tensors, elements):
    reference, data = Reference(), noise(*shape)
    logits = getattr(reference, name)(torch.from_numpy(data))
    assert len(reference.params) == tensors
    assert sum(tensor.numel() for tensor in reference.params.values()) == elements
    output = trivet.compile(f"zoo:{name}", params=reference.params)(data=data)
    # Small probabilities would hide errors, so their logarithms are compared too.
    expected = [logits.softmax(1).numpy(), logits.log_softmax(1).numpy()]
    assert_networks_agree([output, np.log(output)], expected)


def sentences(batch, length):
    random = np.random.default_rng(0)
    mask = np.ones((batch, length), np.int64)
    mask[-1, length // 2 + 1 :] = 0
    return {
        "input_ids": random.integers(30522, size=mask.shape),
        "attention_mask": mask,
        "token_type_ids": random.integers(2, size=mask.shape),
    }


@torch.no_grad()
def test_bert_agrees_with_transformers():
    torch.manual_seed(0)
    peer = transformers.BertModel(transformers.BertConfig()).eval()
    for tensor in peer.parameters():
        if tensor.ndim == 1:
            tensor += 0.1 * torch.randn_like(tensor)
    model = trivet.compile("zoo:bert-base", params=peer.state_dict())
    for inputs in (sentences(1, 1), sentences(2, 19)):
        expected = peer(**{name: torch.from_numpy(x) for name, x in inputs.items()})
        outputs = model.run(inputs)
        assert list(outputs) == list(expected)
        assert_networks_agree(outputs.values(), [x.numpy() for x in expected.values()])


@pytest.fixture(scope="module")
def bert():
    return trivet.compile("zoo:bert-base")


def test_bert_keeps_its_tokens_apart(bert):
    hidden, pooled = bert(**sentences(1, 16))
    assert 0.5 < hidden.std() < 2
    assert hidden.std(axis=1).mean() > 0.3
    assert 0.3 < np.abs(pooled).mean() < 0.9


def test_bert_takes_at_most_512_tokens(bert):
    assert np.isfinite(bert(**sentences(1, 512))[0]).all()
    message = "the sequence has 513 tokens, and the model takes at most 512"
    with pytest.raises(trivet.InputError, match=message):
        bert(**sentences(1, 513))
    with pytest.raises(trivet.InputError, match=message):
        trivet.compile("zoo:bert-base", dims={"seq": 513})


def test_bert_refuses_a_token_outside_its_vocabulary(bert):
    inputs = sentences(1, 4)
    inputs["input_ids"][0, 2] = 30522
    with pytest.raises(trivet.InputError, match=r"word_embeddings.*30522"):
        bert(**inputs)


@pytest.mark.parametrize(("name", "shape"), [("mlp", (2, 1, 28, 28)), ("resnet50", (2, 3, 64, 64))])
def test_classifier_neither_saturates_nor_forgets_its_input(name, shape):
    model = trivet.compile(f"zoo:{name}", shapes={"data": ("batch", *shape[1:])})
    logits = np.log(model(noise(*shape)))
    assert 0.3 < logits.std() < 5
    assert (logits[0] - logits[1]).std() > 0.01


def test_weights_are_seeded():
    data = noise(1, 1, 28, 28)
    np.testing.assert_array_equal(trivet.compile("zoo:mlp")(data), trivet.compile("zoo:mlp")(data))


def test_unknown_network():
    with pytest.raises(trivet.InputError, match=r'"vgg".*"mlp", "resnet50", "bert-base"'):
        trivet.compile("zoo:vgg")


def test_get_gives_a_source_with_its_options() -> None:
    torch.manual_seed(0)
    peer = transformers.ElectraForSequenceClassification(transformers.ElectraConfig(num_labels=5))
    inputs = sentences(2, 9)
    expected = answers(peer.eval(), inputs)
    lengths = inputs.pop("attention_mask").sum(1)
    inputs = {name: x.T for name, x in inputs.items()} | {"valid_length": lengths}
    source = trivet.zoo.get(
        "electra-small", head="sequence-classification", num_labels=5, mask="valid_length"
    )
    options = {"params": peer.state_dict(), "model_options": {"layout": "TN"}}
    assert trivet.verify(source, inputs, expected=expected, atol=1e-5, **options)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("bert-base", {"layout": "NC"}, r'"layout" cannot be "NC".*"NT", "TN"'),
        ("bert-base", {"colour": "red"}, r'no option "colour".*"head", "layout", "mask"'),
        ("bert-base", {"num_labels": 3}, r'no option "num_labels"'),
        ("bert-base", {"head": "token-classification", "num_labels": 0}, "integer from 1"),
        ("bert-base", {"layout": None}, "model_options should be"),
        ("bart-base", {"head": "masked-lm"}, r'"none", "encoder", "sequence-classification"'),
        ("distilbert", {"token_types": "input"}, r'no option "token_types"'),
        ("mlp", {"layout": "TN"}, r'no option "layout": it has none'),
    ],
)
def test_bad_option(name: str, options: dict[str, Any], message: str) -> None:
    with pytest.raises(trivet.InputError, match=message):
        trivet.zoo.get(name, **options)


def test_other_sources_take_no_options() -> None:
    model = make_model("y = Relu(x)", {"x": noise(2)})
    with pytest.raises(trivet.InputError, match="takes no model_options"):
        trivet.compile(model, model_options={"layout": "TN"})
    with pytest.raises(trivet.InputError, match="compiled already"):
        trivet.verify(trivet.compile(model), model_options={"layout": "TN"})
