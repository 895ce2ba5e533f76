"""Models from checkpoints skip their padding, and give what they would with it."""

import subprocess

import decoders
import numpy as np
import pytest
from onnx_cases import assert_networks_agree
from text_models import WORDS, answers, sentences, tiny

import trivet

LONG = {"max_position_embeddings": 400, "num_hidden_layers": 2}
FAMILIES = {
    "Bert": LONG,
    "Albert": LONG | {"inner_group_num": 2},
    "MobileBert": LONG,
    "Roberta": LONG,
    "MPNet": LONG,
    "ModernBert": LONG | {"num_hidden_layers": 3, "local_attention": 70},
}


def classifier(folder, family="Bert", **options):
    oracle = tiny(family, "ForSequenceClassification", **FAMILIES[family])
    oracle.save_pretrained(folder)
    return trivet.compile(folder, **options), oracle


def is_packed(model):
    return "PackTokens" in model._operators()


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return classifier(tmp_path_factory.mktemp("bert"))[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_any_mask_gives_the_padded_answer(family, tmp_path):
    model, oracle = classifier(tmp_path, family)
    assert is_packed(model)
    inputs = sentences((300, 3, 131, 17, 40, 64, 9))
    mask = inputs["attention_mask"]
    mask[3] = mask[3, ::-1].copy()
    mask[4, 5:20] = 0
    mask[5, 0] = 0
    assert_networks_agree([model(**inputs)], [answers(oracle, inputs)["logits"]])


def test_a_sentence_of_only_padding(bert, tmp_path):
    padded, _ = classifier(tmp_path, model_options={"padding": "compute"})
    assert not is_packed(padded)
    inputs = sentences()
    inputs["attention_mask"][1] = 0
    assert_networks_agree([bert(**inputs)], [padded(**inputs)])


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_same_bits_in_any_batch(bert, threads, set_threads):
    lengths = np.random.default_rng(threads).geometric(0.02, 60).clip(2, 400)
    inputs = sentences(lengths)
    alone = [bert(ids[None, :n])[0] for ids, n in zip(inputs["input_ids"], lengths, strict=True)]
    set_threads(threads)
    for count in (2, 7, 60):
        np.testing.assert_array_equal(bert(*(x[:count] for x in inputs.values())), alone[:count])


def test_fewer_long_sentences_than_threads(bert, set_threads):
    inputs = sentences([390] * 7)
    alone = [bert(ids[None])[0] for ids in inputs["input_ids"]]
    set_threads(8)
    np.testing.assert_array_equal(bert(**inputs), alone)


def test_only_packed_encoders_pair_their_products(tmp_path):
    def pairs(name, *flags):
        command = ["trivet", "compile", tmp_path / name, "--target", "cpu:zen4", "--emit", "graph"]
        return "paired_matmul" in subprocess.check_output([*command, *flags], text=True)

    sizes = {"hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 256}
    tiny("Bert", "ForSequenceClassification", **sizes).save_pretrained(tmp_path / "encoder")
    decoders.tiny(**sizes).save_pretrained(tmp_path / "decoder")
    assert pairs("encoder")
    assert not pairs("encoder", "-O", "2")
    assert not pairs("decoder")


def test_padding_is_no_work(bert):
    ids = np.full((2, 400), 5)
    full, short = (
        sum(row.flops for row in bert.profile(inputs).kernels)
        for inputs in ({"input_ids": ids}, {"input_ids": ids, "attention_mask": ids.cumsum(1) < 50})
    )
    assert short < full / 30


def test_bad_input_in_a_large_batch(bert):
    inputs = sentences([100] * 40)
    with pytest.raises(trivet.InputError, match="attention_mask"):
        bert(inputs["input_ids"], inputs["attention_mask"][1:])
    inputs["input_ids"][31, 7] = WORDS
    with pytest.raises(trivet.InputError, match=f"index {WORDS} is out of range"):
        bert(**inputs)
    assert bert(np.zeros((0, 4), np.int64)).shape == (0, 2)


def test_a_graph_that_compares_sentences_gets_its_whole_batch(bert, tmp_path):
    classifier(tmp_path)
    assert not is_packed(trivet.compile(trivet.import_model(tmp_path), executor="graph"))
    graph = trivet.import_model(tmp_path, model_options={"padding": "skip"})
    graph.output("shares", trivet.ops.softmax(graph.outputs["logits"], axis=0))
    logits, shares = trivet.compile(graph)(**sentences([100] * 40))
    np.testing.assert_array_equal(logits, bert(**sentences([100] * 40)))
    np.testing.assert_allclose(shares.sum(axis=0), 1, rtol=1e-5)


def test_other_forms_of_the_inputs(bert, tmp_path):
    options = {"layout": "TN", "mask": "valid_length"}
    model, _ = classifier(tmp_path, model_options=options)
    inputs = sentences([100, 7] * 20)
    ours = model(inputs["input_ids"].T, valid_length=inputs["attention_mask"].sum(1))
    np.testing.assert_array_equal(ours, bert(**inputs))


def test_the_graph_executor_keeps_the_padding(bert, tmp_path):
    model, _ = classifier(tmp_path, executor="graph")
    assert_networks_agree([model(**sentences())], [bert(**sentences())])
