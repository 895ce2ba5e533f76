"""Each family of decoders, and each key of its config, against `transformers`."""

import json

import numpy as np
import pytest
import torch
import transformers
from decoders import CASES, LLAMA_LIKE, SIZES, greedy, logits_of, saved, seeded, some_ids, tiny
from numpy.testing import assert_allclose

import trivet


@pytest.mark.parametrize("case", CASES)
def test_the_logits_and_the_greedy_tokens_agree(case, tmp_path):
    family, settings = CASES[case]
    oracle = tiny(family, **settings)
    generator = trivet.Generator(saved(oracle, tmp_path))
    for ids in (some_ids(20), some_ids(300)):
        assert_allclose(generator.logits(ids), logits_of(oracle, ids), rtol=0, atol=1e-4)
    ids = some_ids(40, seed=1)
    assert generator.generate(ids, max_new_tokens=12, ignore_eos=True).ids == greedy(
        oracle, ids, 12
    )


def test_longrope_turns_all_keys_anew_once_the_text_is_long(tmp_path):
    oracle = tiny("phi3", **CASES["longrope"][1])
    ids = some_ids(28)
    found = trivet.Generator(saved(oracle, tmp_path)).generate(
        ids, max_new_tokens=9, ignore_eos=True
    )
    assert found.ids == greedy(oracle, ids, 9, use_cache=False)


def test_gemmas_text_model_is_read_from_beside_its_vision_model(tmp_path):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.Gemma3Config(
        text_config=SIZES | LLAMA_LIKE | CASES["gemma3"][1] | {"final_logit_softcapping": None},
        vision_config=vision | {"num_attention_heads": 1, "image_size": 16, "patch_size": 4},
        mm_tokens_per_image=4,
    )
    oracle, ids = seeded(config), some_ids(30)
    found = trivet.Generator(saved(oracle, tmp_path)).logits(ids)
    assert_allclose(found, logits_of(oracle, ids), rtol=0, atol=1e-4)


def with_config(folder, name="config.json", **changes):
    settings = json.loads((folder / name).read_text()) | changes
    (folder / name).write_text(json.dumps({k: x for k, x in settings.items() if x is not None}))
    return folder


def test_the_older_spelling_of_a_rotary_scaling_gives_the_same(tmp_path):
    oracle, ids = tiny(**CASES["linear"][1]), some_ids(30)
    old = {
        "rope_parameters": None,
        "rope_theta": 500,
        "rope_scaling": {"type": "linear", "factor": 4},
    }
    found = trivet.Generator(with_config(saved(oracle, tmp_path), **old)).logits(ids)
    assert_allclose(found, logits_of(oracle, ids), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("config.json", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("config.json", {"is_causal": False}, "is_causal"),
        ("config.json", {"sliding_window": 4}, "sliding_window"),
        ("config.json", {"hidden_act": "xielu"}, "hidden_act"),
        ("config.json", {"rope_parameters": {"rope_type": "unheard"}}, "rope_type"),
        ("config.json", {"num_key_value_heads": 3}, "cannot share 3 heads"),
        ("config.json", {"intermediate_size": 80}, "gate_proj"),
        ("generation_config.json", {"num_beams": 4}, "num_beams"),
        ("generation_config.json", {"no_repeat_ngram_size": 2}, "no_repeat_ngram_size"),
    ],
)
def test_a_key_that_cannot_be_obeyed_is_refused(name, changes, cause, tmp_path):
    with pytest.raises(trivet.ModelError, match=cause):
        trivet.Generator(with_config(saved(tiny(), tmp_path), name, **changes))


def test_compile_gives_padded_batches_and_a_generator_over_one_copy_of_the_weights(tmp_path):
    oracle = tiny()
    model = trivet.compile(saved(oracle, tmp_path / "tiny"))
    ids = np.reshape(some_ids(24), (2, 12))
    mask = np.int64(np.arange(12) >= [[0], [5]])
    with torch.no_grad():
        expected = oracle(torch.tensor(ids), torch.tensor(mask)).logits.numpy()
    found = model.run({"input_ids": ids, "attention_mask": mask})["logits"]
    assert_allclose(found[mask == 1], expected[mask == 1], rtol=0, atol=1e-4)
    assert_allclose(trivet.Generator(model).logits(ids[0]), expected[0], rtol=0, atol=1e-4)

    assert set(model.entries) == {"main", "generate"}
    first, second = (
        {x.ctypes.data for x in model.entry(name).constants.values() if x.nbytes > 4096}
        for name in model.entries
    )
    assert first == second


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_entry_point_generate_has_sample_inputs(family, tmp_path):
    source = saved(tiny(family, max_position_embeddings=300), tmp_path)
    model = trivet.compile(source, model_options={"entry": "generate"})
    for tokens, pages in ((1, 1), (400, 1), (8, 5)):
        assert model.profile(dims={"tokens": tokens, "rows": 1, "pages": pages}).kernels


def test_tied_embeddings_are_stored_once(tmp_path):
    oracle = tiny(tie_word_embeddings=True, vocab_size=4096)
    model = trivet.compile(saved(oracle, tmp_path), model_options={"entry": "generate"})
    stored = sum(x.nbytes for x in model.constants.values())
    assert stored < 1.05 * sum(x.nbytes for x in oracle.parameters())
