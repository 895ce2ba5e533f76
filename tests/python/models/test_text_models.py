"""Every family, head and option of the text models, against `transformers`."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from onnx_cases import assert_networks_agree
from text_models import (
    END,
    PAD,
    POSITIONS,
    WORDS,
    answers,
    assert_agrees,
    assert_same_answers,
    inputs_for,
    sentences,
    tiny,
)

import trivet

USUAL = ["Model", "ForSequenceClassification", "ForQuestionAnswering"]
ENCODER = [*USUAL, "ForMaskedLM", "ForMultipleChoice", "ForTokenClassification"]
HEADS = {
    "Bert": [*ENCODER, "ForPreTraining", "ForNextSentencePrediction"],
    "MobileBert": [*ENCODER, "ForPreTraining", "ForNextSentencePrediction"],
    "Albert": [*ENCODER, "ForPreTraining"],
    "Electra": [*ENCODER, "ForPreTraining"],
    "DistilBert": ENCODER,
    "Roberta": ENCODER,
    "MPNet": ENCODER,
    "ModernBert": ENCODER,
    "XLMRoberta": ["Model", "ForMaskedLM"],  # It shares RoBERTa's code.
    "Bart": [*USUAL, "ForConditionalGeneration"],
}
ACTIVATIONS = [
    *("gelu_accurate", "gelu_fast", "gelu_python_tanh", "quick_gelu"),
    *("hardswish", "mish", "silu", "tanh"),
]
BIASES = {f"{part}_bias": True for part in ("norm", "attention", "mlp", "classifier")}
CHOICES = [(7, 3), (2, 5), (4, 4)]


def compiled(oracle: Any, folder: Path, **options: str) -> trivet.Model:
    oracle.save_pretrained(folder)
    return trivet.compile(folder, model_options=options)


@pytest.mark.parametrize(("family", "head"), [(f, h) for f, heads in HEADS.items() for h in heads])
def test_architecture(family: str, head: str, tmp_path: Path) -> None:
    oracle = tiny(family, head, **({"num_labels": 5} if head.endswith("Classification") else {}))
    model = compiled(oracle, tmp_path)
    typed = family in ("Bert", "MobileBert", "Albert", "Electra")
    assert ("token_type_ids" in [port.name for port in model.inputs]) == typed
    assert_agrees(
        model, oracle, inputs_for(model, CHOICES) if head == "ForMultipleChoice" else None
    )


@pytest.mark.parametrize(
    ("family", "head", "settings"),
    [
        ("Bert", "ForMaskedLM", {"tie_word_embeddings": False, "num_hidden_layers": 2}),
        ("Albert", "Model", {"num_hidden_layers": 5, "num_hidden_groups": 2, "inner_group_num": 2}),
        ("Electra", "Model", {"embedding_size": 24}),
        ("DistilBert", "Model", {"sinusoidal_pos_embds": True, "n_layers": 2}),
        ("Roberta", "Model", {"pad_token_id": 4, "type_vocab_size": 1}),
        ("MobileBert", "Model", {"normalization_type": "layer_norm", "num_hidden_layers": 2}),
        ("MobileBert", "Model", {"use_bottleneck": False, "classifier_activation": False}),
        ("MobileBert", "Model", {"use_bottleneck_attention": True, "trigram_input": False}),
        ("ModernBert", "ForMaskedLM", {"decoder_bias": False, "tie_word_embeddings": False}),
        ("ModernBert", "ForSequenceClassification", {"classifier_pooling": "mean", **BIASES}),
        ("ModernBert", "Model", {"layer_types": ["sliding_attention", "full_attention"]}),
        ("Bart", "Model", {"scale_embedding": True, "encoder_layers": 2, "decoder_layers": 2}),
        ("Bart", "ForConditionalGeneration", {"tie_word_embeddings": False}),
        *[("Bert", "Model", {"hidden_act": x}) for x in ACTIVATIONS],
    ],
    ids=str,
)
def test_setting(family: str, head: str, settings: dict[str, Any], tmp_path: Path) -> None:
    oracle = tiny(family, head, **settings)
    assert_agrees(compiled(oracle, tmp_path), oracle)


@pytest.mark.parametrize(
    ("family", "head", "options"),
    [
        ("Bert", "Model", {"layout": "TN"}),
        ("Bert", "ForQuestionAnswering", {"layout": "TN", "mask": "valid_length"}),
        ("Bert", "ForMultipleChoice", {"layout": "TN", "mask": "valid_length"}),
        ("Roberta", "ForTokenClassification", {"layout": "TN", "token_types": "input"}),
        ("MobileBert", "ForPreTraining", {"layout": "TN", "token_types": "zeros"}),
        ("DistilBert", "Model", {"mask": "valid_length"}),
        ("Bart", "Model", {"layout": "TN", "mask": "valid_length", "decoder_ids": "input"}),
        ("Bart", "ForConditionalGeneration", {"decoder_ids": "shifted"}),
    ],
    ids=str,
)
def test_form_of_inputs(family: str, head: str, options: dict[str, str], tmp_path: Path) -> None:
    oracle = tiny(family, head)
    model = compiled(oracle, tmp_path, **options)
    plain = sentences(CHOICES if head == "ForMultipleChoice" else (7, 4, 2))
    if options.get("token_types", "input" if family == "Bert" else "zeros") == "input":
        plain["token_type_ids"] = plain["input_ids"] % 2
    if options.get("decoder_ids") == "input":
        plain |= sentences((3, 5, 1), "decoder_")

    inputs, expected = {}, answers(oracle, plain)
    for name, x in plain.items():
        if options.get("mask") == "valid_length" and name.endswith("attention_mask"):
            inputs[name.replace("attention_mask", "valid_length")] = x.sum(-1)
        else:
            inputs[name] = np.moveaxis(x, -1, 0) if "layout" in options else x
    for name, y in expected.items():
        per_sentence = name in ("pooler_output", "seq_relationship_logits") or "Choice" in head
        if "layout" in options and not per_sentence:
            expected[name] = y.swapaxes(0, 1)
    assert_same_answers(model.run(inputs), expected)


@pytest.mark.parametrize("layout", ["NT", "TN"])
def test_seeded_lengths_are_full(layout: str, tmp_path: Path) -> None:
    model = compiled(
        tiny("Bart"), tmp_path, layout=layout, mask="valid_length", decoder_ids="input"
    )
    inputs = model.sample_inputs({"batch": 2, "seq": 5, "decoder_seq": 3})
    assert inputs["valid_length"].tolist() == [5, 5]
    assert inputs["decoder_valid_length"].tolist() == [3, 3]


def test_head_may_be_left_off(tmp_path: Path) -> None:
    oracle = tiny("Bert", "ForSequenceClassification")
    assert_agrees(compiled(oracle, tmp_path, head="none"), oracle.bert)
    encoder = compiled(oracle, tmp_path, head="encoder")
    assert [port.name for port in encoder.outputs] == ["last_hidden_state"]
    oracle = tiny("Roberta", "ForMaskedLM")  # It has no pooler.
    assert_agrees(compiled(oracle, tmp_path, head="none"), oracle.roberta)
    oracle = tiny("Bart", "ForConditionalGeneration")
    assert_agrees(compiled(oracle, tmp_path, head="encoder"), oracle.model.encoder)


def test_roberta_counts_positions_past_padding(tmp_path: Path) -> None:
    oracle = tiny("Roberta")
    model = compiled(oracle, tmp_path)
    ids = np.array([[PAD, PAD, 5, 6, 7], [8, PAD, 9, PAD, 10]])
    assert_agrees(
        model, oracle, {"input_ids": ids, "attention_mask": (ids != PAD).astype(np.int64)}
    )
    assert_agrees(model, oracle, sentences([POSITIONS - 2]))
    with pytest.raises(trivet.InputError, match=f"takes at most {POSITIONS - 2}"):
        model.run(sentences([POSITIONS - 1]))


def test_bart_classifies_at_the_last_end_token(tmp_path: Path) -> None:
    oracle = tiny("Bart", "ForSequenceClassification")
    model = compiled(oracle, tmp_path)
    # `transformers` refuses a batch whose sentences differ in their number of end tokens.
    ids = np.array([[5, END, 6, END, PAD], [7, 8, END, 9, PAD], [5, 6, 7, 8, END]])
    inputs = {"input_ids": ids, "attention_mask": (ids != PAD).astype(np.int64)}
    states = answers(oracle.model, inputs)["last_hidden_state"][[0, 1, 2], [3, 2, 4]]
    expected = oracle.classification_head(oracle.model.shared.weight.new_tensor(states))
    assert_networks_agree([model(**inputs)], [expected.detach().numpy()])
    ids[1, 2] = 3
    with pytest.raises(trivet.InputError, match="has no end-of-sentence token"):
        model.run(inputs)


@pytest.mark.parametrize("layout", ["NT", "TN"])
def test_seeded_sentences_end(layout: str, tmp_path: Path) -> None:
    oracle = tiny("Bart", "ForSequenceClassification", eos_token_id=11)
    model = compiled(oracle, tmp_path, layout=layout)
    inputs = model.sample_inputs({"batch": 5, "seq": 3})
    assert len(np.unique(inputs["input_ids"])) > 2
    assert np.isfinite(model(**inputs)).all()


@pytest.mark.parametrize(
    ("family", "head", "name"),
    [
        ("Bert", "ForSequenceClassification", "input_ids"),
        ("Bert", "Model", "token_type_ids"),
        ("DistilBert", "Model", "input_ids"),
        ("MobileBert", "Model", "input_ids"),
        ("Roberta", "Model", "input_ids"),
        ("Bart", "ForConditionalGeneration", "input_ids"),
        ("Bart", "ForConditionalGeneration", "decoder_input_ids"),
    ],
)
def test_a_negative_id_is_refused(family: str, head: str, name: str, tmp_path: Path) -> None:
    oracle = tiny(family, head)
    model = compiled(oracle, tmp_path)
    inputs = inputs_for(model)
    inputs[name][-1, -1] = -1
    with pytest.raises(IndexError):
        answers(oracle, inputs)
    with pytest.raises(trivet.InputError, match=f"{name} has a negative id"):
        model.run(inputs)


@pytest.mark.parametrize("family", ["Bert", "MobileBert", "Roberta", "DistilBert", "Bart"])
def test_only_the_ids_are_needed(family: str, tmp_path: Path) -> None:
    oracle = tiny(family)
    compiled(oracle, tmp_path).save(tmp_path / "model.trivet")
    inputs = sentences()
    ids, mask = inputs.values()
    for model in (
        trivet.load(tmp_path / "model.trivet"),
        trivet.compile(trivet.import_model(tmp_path)),
    ):
        assert_agrees(model, oracle, inputs)
        assert_agrees(model, oracle, {"input_ids": ids})
        assert_agrees(model, oracle, inputs | {"token_type_ids": np.zeros_like(ids)})
        np.testing.assert_array_equal(model(ids, mask)[0], model(**inputs)[0])
        with pytest.raises(trivet.InputError, match='"input_ids" is missing'):
            model(attention_mask=mask)


def test_token_types_that_a_model_does_not_read(tmp_path: Path) -> None:
    inputs = sentences()
    inputs["token_type_ids"] = inputs["input_ids"] % 2
    oracle = tiny("DistilBert")
    assert_agrees(compiled(oracle, tmp_path), oracle, inputs)
    with pytest.raises(trivet.InputError, match='no input "token_type_ids"'):
        compiled(tiny("Bert"), tmp_path, token_types="zeros").run(inputs)


def test_only_a_text_model_makes_up_inputs() -> None:
    graph = trivet.Graph()
    ids, types = (graph.input(name, ["n"], "int64") for name in ("input_ids", "token_type_ids"))
    graph.output("y", ids + types)
    with pytest.raises(trivet.InputError, match='"token_type_ids" is missing'):
        trivet.compile(graph)(np.arange(3))


def test_a_mask_of_bools(tmp_path: Path) -> None:
    oracle = tiny("Bert")
    inputs = sentences()
    inputs["attention_mask"] = inputs["attention_mask"].astype(bool)
    assert_agrees(compiled(oracle, tmp_path), oracle, inputs)


@pytest.mark.parametrize("family", ["MobileBert", "Bart"])
def test_shifting_a_single_token(family: str, tmp_path: Path) -> None:
    oracle = tiny(family)
    model = compiled(oracle, tmp_path)
    assert_agrees(model, oracle, inputs_for(model, [1]))


def test_usual_options_apply(tmp_path: Path) -> None:
    oracle = tiny("Albert", "ForMaskedLM", num_hidden_layers=3)
    oracle.save_pretrained(tmp_path)
    shared = "albert.encoder.albert_layer_groups.0.albert_layers.0.ffn.weight"
    tied = "albert.embeddings.word_embeddings.weight"
    weights = oracle.state_dict()
    weights[shared].mul_(2)
    weights[tied].neg_()
    model = trivet.compile(
        tmp_path,
        shapes={"input_ids": ("rows", "seq")},
        dims={"seq": 7},
        params={tied: weights[tied]},
        keep_inputs=[shared],
    )
    assert model.outputs[0].shape == ("rows", 7, WORDS)
    inputs = sentences()
    inputs["token_type_ids"] = inputs["input_ids"] % 2
    assert_same_answers(
        model.run({**inputs, shared: weights[shared].numpy()}), answers(oracle, inputs)
    )
    with pytest.raises(trivet.InputError, match=f"takes at most {POSITIONS}"):
        trivet.compile(tmp_path, dims={"seq": POSITIONS + 1})


def test_shared_layers_are_stored_once(tmp_path: Path) -> None:
    def stored(depth: int) -> int:
        oracle = tiny("Albert", hidden_size=96, intermediate_size=128, num_hidden_layers=depth)
        return compiled(oracle, tmp_path)._cost({"batch": 1, "seq": 1})["weight_bytes"]

    assert stored(4) - stored(1) < 96 * 96 * 4  # Not even the smallest matrix is there twice.
