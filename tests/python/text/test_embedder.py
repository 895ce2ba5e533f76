"""`trivet.Embedder` and `trivet.Reranker`, against `sentence-transformers`."""

import itertools
import json
import pickle
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import decoders
import numpy as np
import pytest
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from text_models import save_with_tokenizer, texts_of_lengths, tiny

import trivet

WIDTH, MOST = 24, 150
LONG = {"max_position_embeddings": 160}
PROMPTS = {"query": "1 2 ", "document": "3 ", "other": "4 5 6 "}
TEXTS = [*texts_of_lengths(5, 140, 1, 70, 400, 33, 9000), "", " ", "😀 7 é", "[PAD] 7 [SEP]"]
# The oracle runs out of memory where both texts of a pair are very long.
PAIRS = [*itertools.product(TEXTS[:5] + TEXTS[7:], repeat=2), (TEXTS[0], TEXTS[6]), (TEXTS[6], "1")]


def saved(folder, body, *steps, **settings):
    transformer = modules.Transformer(str(body), max_seq_length=MOST)
    model = SentenceTransformer(modules=[transformer, *steps], device="cpu", **settings)
    model.save(str(folder / "model"), create_model_card=False)
    return folder / "model"


def encoder(folder, *steps, family="Bert", **settings):
    body = save_with_tokenizer(tiny(family, **LONG), folder / "body")
    return saved(folder, body, *steps, **settings)


def oracle_of(folder):
    return SentenceTransformer(str(folder), device="cpu")


def assert_close(ours, theirs):
    assert np.asarray(ours).dtype == np.float32
    np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=1e-5)


def assert_same_bits_alone(call, items):
    np.testing.assert_array_equal([call(x) for x in items], call(items))


def edit(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    steps = modules.Pooling(WIDTH), modules.Dense(WIDTH, 16)
    return encoder(tmp_path_factory.mktemp("bert"), *steps, prompts=PROMPTS)


@pytest.fixture(scope="module")
def embedder(folder):
    return trivet.Embedder(folder)


@pytest.fixture(scope="module")
def oracle(folder):
    return oracle_of(folder)


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"prompt_name": "other", "batch_size": 3},
        {"prompt": "9 9", "prompt_name": "other"},
        {"normalize_embeddings": True, "truncate_dim": 5},
    ],
    ids=str,
)
def test_encode(embedder, oracle, keywords):
    assert_close(embedder.encode(TEXTS, **keywords), oracle.encode(TEXTS, **keywords))


def test_the_forms_of_texts_and_results(embedder, oracle):
    vectors = embedder.encode(TEXTS)
    for texts in (tuple(TEXTS), np.array(TEXTS), iter(TEXTS)):
        np.testing.assert_array_equal(embedder.encode(texts), vectors)
    assert embedder.encode([]).shape == (0, embedder.get_embedding_dimension()) == (0, 16)
    assert torch.equal(embedder.encode(TEXTS, convert_to_tensor=True), torch.from_numpy(vectors))
    for precision in ("binary", "ubinary"):
        ours, theirs = (x.encode(TEXTS, precision=precision) for x in (embedder, oracle))
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_queries_and_documents(embedder, oracle):
    assert_close(embedder.encode_query(TEXTS), oracle.encode_query(TEXTS))
    assert_close(embedder.encode_document(TEXTS), oracle.encode_document(TEXTS))


@pytest.mark.parametrize("measure", ["cosine", "dot", "euclidean", "manhattan"])
def test_similarity(copy, measure):
    edit(copy / "config_sentence_transformers.json", similarity_fn_name=measure)
    ours, theirs = trivet.Embedder(copy), oracle_of(copy)
    a, b = np.random.default_rng(0).normal(size=(2, 3, 8)).astype(np.float32)
    assert_close(ours.similarity(a[0], b), theirs.similarity(a[0], b))
    assert_close(ours.similarity_pairwise(a, b), theirs.similarity_pairwise(a, b))


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("config_sentence_transformers.json", {"default_prompt_name": "other"}),
        ("1_Pooling/config.json", {"include_prompt": False}),
        ("1_Pooling/config.json", {"pooling_mode": "cls"}),
        ("sentence_bert_config.json", {"max_seq_length": 6, "query_length": 4}),
        ("sentence_bert_config.json", {"tokenizer_args": {"model_max_length": 9}}),
        ("tokenizer_config.json", {"split_special_tokens": True}),
        ("tokenizer_config.json", {"truncation_side": "left"}),
    ],
    ids=str,
)
def test_the_checkpoints_settings(copy, file, settings):
    edit(copy / file, **settings)
    ours, theirs = trivet.Embedder(copy), oracle_of(copy)
    assert ours.max_seq_length == theirs.max_seq_length
    assert_close(ours.encode(TEXTS), theirs.encode(TEXTS))
    assert_close(ours.encode_query(TEXTS), theirs.encode_query(TEXTS))


def test_settings_as_keywords_and_as_attributes(folder):
    settings = {"truncate_dim": 4, "similarity_fn_name": "dot", "prompts": {"query": "8 "}}
    ours, theirs = trivet.Embedder(folder, **settings), oracle_of(folder)
    for name, value in settings.items():
        setattr(theirs, name, value)
    vectors = ours.encode_query(inputs=TEXTS, device="cpu")
    assert_close(vectors, theirs.encode_query(TEXTS))
    assert_close(ours.similarity(vectors, vectors), theirs.similarity(vectors, vectors))
    ours.prompts = theirs.prompts = {"passage": "9 "}
    assert_close(ours.encode_query(TEXTS), theirs.encode_query(TEXTS))
    assert_close(ours.encode_document(TEXTS), theirs.encode_document(TEXTS))
    assert ours.get_embedding_dimension() == 4


def test_a_checkpoint_with_only_a_list_of_words(copy, embedder):
    numbers = json.loads((copy / "tokenizer.json").read_text())["model"]["vocab"]
    (copy / "tokenizer.json").unlink()
    with pytest.raises(trivet.ModelError, match=r"no tokenizer\.json"):
        trivet.Embedder(copy)
    (copy / "vocab.txt").write_text("\r\n".join(numbers) + "\r\n", encoding="utf-8-sig")
    np.testing.assert_array_equal(trivet.Embedder(copy).encode(TEXTS), embedder.encode(TEXTS))


def test_a_plain_encoder_is_pooled_by_the_mean(folder):
    body = folder.parent / "body"
    assert_close(trivet.Embedder(body).encode(TEXTS), oracle_of(body).encode(TEXTS))


@pytest.mark.parametrize(
    ("family", "mode"), [("MPNet", "mean"), ("ModernBert", "mean"), ("ModernBert", "cls")]
)
def test_families(family, mode, tmp_path):
    folder = encoder(tmp_path, modules.Pooling(WIDTH, mode), modules.Normalize(), family=family)
    embedder = trivet.Embedder(folder)
    assert_close(embedder.encode(TEXTS), oracle_of(folder).encode(TEXTS))
    assert_same_bits_alone(embedder.encode, TEXTS)


@pytest.mark.parametrize(("case", "chats"), [("qwen3", False), ("mistral", True)])
def test_a_decoder_that_is_pooled_at_its_last_token(case, chats, tmp_path):
    family, settings = decoders.CASES[case]
    decoders.tiny(family, **settings).save_pretrained(tmp_path / "body")
    tokenizer = decoders.byte_tokenizer()
    tokenizer.pad_token, tokenizer.padding_side = "<pad>", "left"
    tokenizer.chat_template = decoders.TEMPLATE if chats else None
    tokenizer.save_pretrained(tmp_path / "body")
    folder = saved(
        tmp_path, tmp_path / "body", modules.Pooling(64, "lasttoken"), modules.Normalize()
    )
    embedder = trivet.Embedder(folder)
    assert_close(embedder.encode(TEXTS, prompt="a"), oracle_of(folder).encode(TEXTS, prompt="a"))
    assert_same_bits_alone(embedder.encode, TEXTS)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8", "int4"])
def test_the_same_bits_alone_and_in_any_batch(precision, tmp_path, set_threads):
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "intermediate_size": 96}
    body = save_with_tokenizer(tiny("Bert", **LONG, **sizes), tmp_path)
    embedder = trivet.Embedder(body, precision=precision)
    texts = texts_of_lengths(*np.random.default_rng(0).integers(0, 170, 40))
    for threads in (1, 3):
        set_threads(threads)
        assert_same_bits_alone(embedder.encode, texts)


def test_padding_that_is_computed(folder, embedder):
    padded = trivet.Embedder(folder, model_options={"padding": "compute"})
    assert_close(padded.encode(TEXTS, batch_size=4), embedder.encode(TEXTS))
    assert_same_bits_alone(padded.encode, TEXTS)


@pytest.mark.parametrize("family", ["MobileBert", "Bart"])
def test_families_that_see_their_padding(family, tmp_path):
    folder = save_with_tokenizer(tiny(family, **LONG), tmp_path)
    embedder = trivet.Embedder(folder, max_seq_length=MOST)
    oracle = oracle_of(folder)
    oracle.max_seq_length = MOST
    assert_close(embedder.encode(TEXTS), oracle.encode(TEXTS, batch_size=1))
    assert_same_bits_alone(embedder.encode, TEXTS)


def test_a_long_job_keeps_its_order_and_little_memory(embedder, set_threads, capsys):
    set_threads(1)
    texts = texts_of_lengths(*range(100))
    expected = embedder.encode(texts)

    def peak(copies):
        tracemalloc.start()
        vectors = embedder.encode(texts * copies, show_progress_bar=True)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        np.testing.assert_array_equal(vectors, np.tile(expected, (copies, 1)))
        return most - vectors.nbytes

    assert peak(100) < 1.5 * peak(20)
    assert "10000/10000" in capsys.readouterr().err


def test_threads_share_one(embedder):
    with ThreadPoolExecutor(4) as pool:
        for vectors in pool.map(embedder.encode, [TEXTS * 5] * 8):
            np.testing.assert_array_equal(vectors, embedder.encode(TEXTS * 5))


def test_saving_and_pickling(folder, tmp_path):
    embedder = trivet.Embedder(folder)
    embedder.save(tmp_path / "model.trivet")
    loaded = trivet.Embedder(tmp_path / "model.trivet")
    np.testing.assert_array_equal(loaded.encode_query(TEXTS), embedder.encode_query(TEXTS))
    embedder.max_seq_length, embedder.default_prompt_name = 7, "other"
    unpickled = pickle.loads(pickle.dumps(embedder))
    np.testing.assert_array_equal(unpickled.encode(TEXTS), embedder.encode(TEXTS))


@pytest.mark.parametrize(
    ("texts", "keywords", "message"),
    [
        (["1", None], {}, "text 1 should be a string, not NoneType"),
        (["1", "\ud800"], {}, "text 1 is not valid Unicode"),
        (b"1", {}, "should be a list, not bytes"),
        (7, {}, "should be a list, not int"),
        ("1", {"prompt_name": "absent"}, "no prompt 'absent'"),
        ("1", {"batch_size": 0}, "batch_size should be a positive integer"),
        ("1", {"truncate_dim": -1}, "truncate_dim should be a positive integer"),
        ("1", {"precision": "int8"}, "precision should be"),
    ],
    ids=ascii,
)
def test_bad_input(embedder, texts, keywords, message):
    with pytest.raises(trivet.InputError, match=message):
        embedder.encode(texts, **keywords)


def test_bad_settings(folder, embedder):
    with pytest.raises(trivet.InputError, match="takes 160 at most"):
        embedder.max_seq_length = 161
    with pytest.raises(trivet.InputError, match=r"shape \[batch,seq\]"):
        trivet.Embedder(folder, dims={"seq": 8})
    with pytest.raises(trivet.InputError, match="the head 'sequence-classification'"):
        trivet.Reranker(embedder._model)
    with pytest.raises(trivet.ModelError, match="no cross-encoder"):
        trivet.Reranker(folder)
    with pytest.raises(trivet.InputError, match="an encoder, which generates no text"):
        trivet.Generator(folder)


def test_an_unknown_family_names_what_does_work(copy):
    edit(copy / "config.json", model_type="nomic_bert")
    with pytest.raises(trivet.ModelError, match=r"nomic_bert.*onnx/model\.onnx.*PyTorch"):
        trivet.Embedder(copy)
    (copy / "model.onnx").touch()
    with pytest.raises(trivet.ModelError, match=r'its ONNX file, ".*copy/model\.onnx"'):
        trivet.Embedder(copy)


def cross_encoder(folder, labels=1, family="Bert", **settings):
    model = tiny(family, "ForSequenceClassification", num_labels=labels, **LONG)
    return save_with_tokenizer(model, folder, model_max_length=MOST, **settings)


@pytest.mark.parametrize("side", ["right", "left"])
def test_scores(side, tmp_path):
    folder = cross_encoder(tmp_path, truncation_side=side)
    ours, theirs = trivet.Reranker(folder), CrossEncoder(folder, device="cpu")
    assert_close(ours.predict(PAIRS), theirs.predict(PAIRS))
    assert_same_bits_alone(ours.predict, PAIRS)
    ours.max_length = theirs.max_seq_length = 12
    keywords = {"prompt": "3 ", "activation_fn": torch.nn.Tanh()}
    assert_close(ours.predict(PAIRS, **keywords), theirs.predict(PAIRS, **keywords))
    ours.activation_fn = theirs.activation_fn = lambda x: torch.exp(x)
    assert_close(ours.predict(PAIRS), theirs.predict(PAIRS))


def test_a_saved_activation_and_ranking(tmp_path):
    body = cross_encoder(tmp_path / "body", family="ModernBert")
    theirs = CrossEncoder(body, device="cpu", activation_fn=torch.nn.Identity())
    theirs.save(str(tmp_path / "model"))
    reranker = trivet.Reranker(tmp_path / "model")
    ours, best = (x.rank("1 2", TEXTS[:6], 4, return_documents=True) for x in (reranker, theirs))
    assert ours == [x | {"score": pytest.approx(x["score"], abs=1e-5)} for x in best]
    assert reranker.rank("1 2", []) == []
    assert pickle.loads(pickle.dumps(reranker)).rank("1 2", TEXTS[:6], 4, True) == ours
    with pytest.raises(trivet.InputError, match="pair 1 should have two texts, not 3"):
        reranker.predict([("1", "2"), ("1", "2", "3")])


def test_several_labels(tmp_path):
    folder = cross_encoder(tmp_path, labels=3)
    ours, theirs = trivet.Reranker(folder), CrossEncoder(folder, device="cpu")
    assert_close(*(x.predict(PAIRS, apply_softmax=True) for x in (ours, theirs)))
    with pytest.raises(trivet.InputError, match="one score for each pair"):
        ours.rank("1", ["2"])
