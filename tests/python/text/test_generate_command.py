"""`trivet generate`, called as a user calls it."""

import os
import pty
import subprocess
import sys

import pytest
from decoders import saved, tiny

import trivet

COMMAND = [sys.executable, "-m", "trivet", "generate"]
SHORT = ["--max-new-tokens", "12", "--ignore-eos"]


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    folder = saved(tiny(), tmp_path_factory.mktemp("tiny"))
    trivet.Generator(folder).save(folder / "tiny.trivet")
    return folder / "tiny.trivet"


def answer(artifact, prompt, **keywords):
    generator = trivet.Generator(artifact)
    return generator.generate(prompt, max_new_tokens=12, ignore_eos=True, **keywords).text


def printed(*arguments, **options):
    return subprocess.check_output([*COMMAND, *arguments, *SHORT], **options).decode()


def user(text):
    return {"role": "user", "content": text}


def test_a_prompt_is_a_turn_of_a_chat(artifact):
    chat = [{"role": "system", "content": "Be brief."}, user("Why?")]
    found = printed(artifact.parent, "--prompt", "Why?", "--system", "Be brief.")
    assert found == answer(artifact, chat) + "\n"


def test_a_raw_prompt_may_come_from_a_file_with_a_byte_order_mark(artifact):
    flags = ["--raw", "--temperature", "1", "--seed", "3"]
    found = printed(artifact, *flags, input="Déjà".encode("utf-8-sig"))
    assert found == answer(artifact, "Déjà", temperature=1, seed=3) + "\n"


def test_a_terminal_holds_a_chat(artifact):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"One\nTwo\n\x04")
    first = answer(artifact, [user("One")])
    second = answer(artifact, [user("One"), {"role": "assistant", "content": first}, user("Two")])
    assert printed(artifact, stdin=terminal) == f"> {first}\n> {second}\n> \n"


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--prompt", ""], 1, "the prompt is empty"),
        (["--prompt", "a", "--top-p", "7"], 1, "top_p should be"),
        (["--top-k", "many"], 2, "--top-k"),
    ],
)
def test_a_refusal_is_one_line(flags, status, cause, artifact):
    done = subprocess.run([*COMMAND, artifact, *flags], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, "")
    assert done.stderr.startswith("trivet: error: ")
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1
