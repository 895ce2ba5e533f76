"""The built-in networks: their options and own weights, and BERT against PyTorch."""

from typing import Any

import numpy as np
import pytest
import torch
import transformers
from onnx_cases import assert_networks_agree, make_model, noise
from text_models import answers

import trivet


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
    oracle = transformers.BertModel(transformers.BertConfig()).eval()
    for tensor in oracle.parameters():
        if tensor.ndim == 1:
            tensor += 0.1 * torch.randn_like(tensor)
    model = trivet.compile("zoo:bert-base", params=oracle.state_dict())
    for inputs in (sentences(1, 1), sentences(2, 19)):
        expected = oracle(**{name: torch.from_numpy(x) for name, x in inputs.items()})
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


def test_weights_are_seeded():
    data = noise(1, 1, 28, 28)
    np.testing.assert_array_equal(trivet.compile("zoo:mlp")(data), trivet.compile("zoo:mlp")(data))


def test_unknown_network():
    with pytest.raises(trivet.InputError, match=r'"vgg".*"mlp", "vgg11".*"bert-base"'):
        trivet.compile("zoo:vgg")


def test_get_gives_a_source_with_its_options() -> None:
    torch.manual_seed(0)
    oracle = transformers.ElectraForSequenceClassification(transformers.ElectraConfig(num_labels=5))
    inputs = sentences(2, 9)
    expected = answers(oracle.eval(), inputs)
    lengths = inputs.pop("attention_mask").sum(1)
    inputs = {name: x.T for name, x in inputs.items()} | {"valid_length": lengths}
    source = trivet.zoo.get(
        "electra-small", head="sequence-classification", num_labels=5, mask="valid_length"
    )
    options = {"params": oracle.state_dict(), "model_options": {"layout": "TN"}}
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
        ("mlp", {"layout": "TN"}, r'no option "layout": it has "num_classes"'),
        ("dqn", {"layout": "TN"}, r'"layout" cannot be "TN".*"NCHW", "NHWC"'),
        ("resnet18", {"stages": 3}, r"three stages need a depth of 6n \+ 2"),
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
