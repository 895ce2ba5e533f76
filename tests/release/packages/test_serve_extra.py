"""In a new environment, the wheel with its extra and one command serve a model by name."""

import os
import venv

import numpy as np
import openai

from serving import DECODER, EMBEDDER, started


def test_one_command_serves_a_model_by_name(wheel, run, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    pip, command = (tmp_path / "venv/bin" / name for name in ("pip", "trivet"))
    run(pip, "install", wheel)
    assert "pip install 'trivet[serve]'" in run(command, "serve", f"hf:{EMBEDDER}", fails=True)
    run(pip, "install", f"{wheel}[serve]")
    apart = {"cwd": tmp_path, "env": {k: x for k, x in os.environ.items() if k != "PYTHONPATH"}}

    with started([command, "serve", f"hf:{EMBEDDER}"], **apart) as server:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")
        texts = ["A cat sleeps.", "The kitten is napping.", "Prices rose in May."]
        answer = client.embeddings.create(model=EMBEDDER, input=texts)
    cat, kitten, prices = np.array([x.embedding for x in answer.data])
    assert cat @ kitten > 0.5 > cat @ prices

    with started([command, "serve", f"hf:{DECODER}", "--precision", "int8"], **apart) as server:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")
        chat = [{"role": "user", "content": "What is the capital of France?"}]
        answer = client.chat.completions.create(model=DECODER, messages=chat, max_tokens=20)
    assert "Paris" in answer.choices[0].message.content
