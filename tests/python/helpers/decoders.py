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
