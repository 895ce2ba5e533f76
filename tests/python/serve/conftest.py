import pytest
import text_models
import transformers
from decoders import saved, tiny
from servers import Turnstile, serving

import trivet


@pytest.fixture(scope="session")
def generator(tmp_path_factory):
    return trivet.Generator(saved(tiny(), tmp_path_factory.mktemp("decoder")))


def saved_bert(folder, head, **settings):
    text_models.tiny("Bert", head, **settings).save_pretrained(folder)
    words = ["[UNK]", "[PAD]", "[SEP]", "[CLS]", "[MASK]", *map(str, range(text_models.WORDS - 5))]
    transformers.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    return trivet.Embedder(saved_bert(tmp_path_factory.mktemp("embedder"), "Model"))


@pytest.fixture(scope="session")
def reranker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reranker")
    return trivet.Reranker(saved_bert(folder, "ForSequenceClassification", num_labels=1))


@pytest.fixture(scope="session")
def chat_server(generator):
    with serving(generator, name="tiny") as server:
        yield server


@pytest.fixture
def turnstile(monkeypatch):
    turnstile = Turnstile(monkeypatch)
    yield turnstile
    turnstile.allow()
