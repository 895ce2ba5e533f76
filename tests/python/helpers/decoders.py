"""Tiny decoders of `transformers` with seeded weights, and a tokenizer of single bytes."""

import numpy as np
import tokenizers
import torch
import transformers

WORDS, START, END = 259, 257, 258
SIZES = {
    "vocab_size": WORDS,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 1024,
    "pad_token_id": None,
    "bos_token_id": START,
    "eos_token_id": END,
}
# The epsilon is large enough that a norm which takes the wrong one changes the result.
LLAMA_LIKE = {"intermediate_size": 96, "num_key_value_heads": 2, "rms_norm_eps": 0.01}
TEMPLATE = (
    "{% for message in messages %}"
    "{% if message.role not in ('system', 'user', 'assistant') %}"
    "{{ raise_exception('no such role') }}{% endif %}"
    "{{ bos_token }}{{ message.role }}: {{ message.content }}{{ eos_token }}\n"
    "{% endfor %}{% if add_generation_prompt %}{{ bos_token }}assistant:{% endif %}"
)
FIRST = {"original_max_position_embeddings": 32}
FACTORS = {"short_factor": np.linspace(1, 2, 8).tolist(), "long_factor": list(range(2, 10))}


def rope(kind, **parameters):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **parameters}}


CASES = {
    "llama": ("llama", {}),
    "llama with biases": ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 24}),
    "llama tied": ("llama", {"tie_word_embeddings": True, "hidden_act": "gelu"}),
    "linear": ("llama", rope("linear", factor=4.0)),
    "dynamic": ("llama", rope("dynamic", factor=4.0)),
    "llama3": (
        "llama",
        rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **FIRST),
    ),
    "yarn": ("qwen2", rope("yarn", factor=32.0, **FIRST)),
    "yarn in full": (
        "qwen3",
        rope("yarn", factor=32.0, beta_fast=4.0, beta_slow=0.5, truncate=False, **FIRST),
    ),
    "mistral": ("mistral", {"sliding_window": 20}),
    "smollm3": ("smollm3", {"no_rope_layer_interval": 2}),
    "qwen2": ("qwen2", {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}),
    "qwen3": ("qwen3", {"head_dim": 32, "num_key_value_heads": 1}),
    "gemma3": (
        "gemma3_text",
        {
            "head_dim": 16,
            "sliding_window": 11,
            "layer_types": ["sliding_attention", "full_attention"],
            "query_pre_attn_scalar": 20,
            "final_logit_softcapping": 5.0,
        },
    ),
    "phi3": ("phi3", {"sliding_window": 30}),
    "longrope": ("phi3", rope("longrope", **FACTORS) | FIRST),
    "phi4 mini": ("phi3", rope("default", partial_rotary_factor=0.75)),
    "gpt2": ("gpt2", {}),
    "gpt2 scaled by layer": ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "n_inner": 40}),
}


def tiny(family="llama", **settings):
    own = {} if family == "gpt2" else LLAMA_LIKE
    return seeded(transformers.AutoConfig.for_model(family, **SIZES | own | settings))


def seeded(config):
    """Unlike the usual first weights, these make every bias, gain and position matter."""
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    with torch.no_grad():
        for weights in model.parameters():
            weights += torch.randn_like(weights) * (0.12 if weights.ndim == 2 else 0.2)
    return model.eval()


def byte_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    core = tokenizers.Tokenizer(tokenizers.models.BPE({x: i for i, x in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    core.add_special_tokens(["<pad>", "<s>", "</s>"])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )


def saved(model, folder):
    model.save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return folder


def some_ids(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, count).tolist()


def logits_of(model, ids):
    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0].numpy()


def greedy(model, ids, count, **settings):
    """It goes on past the end of a text."""
    model.generation_config.eos_token_id = None
    prompt = torch.tensor([ids])
    text = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=count,
        do_sample=False,
        **settings,
    )
    return text[0, len(ids) :].tolist()
