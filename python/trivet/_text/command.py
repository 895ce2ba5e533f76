"""`trivet generate`, and the flags that `trivet serve` shares with it."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, get_args

import trivet
from trivet._options import Precision

_SAMPLING = {
    "max_new_tokens": (int, "The most tokens to generate"),
    "temperature": (float, "0 takes the likeliest token"),
    "top_k": (int, "Keep so many of the likeliest tokens"),
    "top_p": (float, "Keep the likeliest tokens whose chances add up to this"),
    "min_p": (float, "Keep the tokens with this share of the likeliest one's chance"),
    "repetition_penalty": (float, "Lower the scores of the tokens that are in the text"),
    "seed": (int, "Make sampling repeatable"),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"trivet: error: {message} (see --help)\n")


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f'"{text}" is not of the form cache=fp32')
    return key, value


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="trivet generate", description="Generate text with a decoder.")
    add = parser.add_argument
    add("model", metavar="MODEL", help="hf:NAME, a checkpoint's folder, a GGUF file or an artifact")
    add("-p", "--prompt", help="By default it is standard input, or a chat in a terminal")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--system", help="A system message for the chat")
    form.add_argument(
        "--raw", action="store_true", help="Continue the prompt as it is, and do not chat"
    )
    for name, (kind, meaning) in _SAMPLING.items():
        add(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=meaning)
    add("--stop", action="append", metavar="TEXT", help="End the text before this")
    add("--ignore-eos", action="store_true", help="Go on past the token that ends a text")
    add_model_flags(parser)
    return parser


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--precision", choices=get_args(Precision), help="How the weights are stored")
    add("--target", help="As for compile")
    add("--device", help="The GPU for a CUDA target")
    add("--option", action="append", type=_setting, metavar="KEY=VALUE", help="Such as cache=fp32")
    add("--threads", type=int, metavar="N", help="How many threads to use")


def apply_model_flags(given: argparse.Namespace) -> dict[str, Any]:
    """Sets the number of threads, and gives the other flags as the keywords of `compile`."""
    if given.threads is not None:
        trivet.set_num_threads(given.threads)
    options = {name: getattr(given, name) for name in ("precision", "target", "device")}
    options["model_options"] = given.option and dict(given.option)
    return {name: x for name, x in options.items() if x is not None}


def _prompts(given: str | None) -> Iterator[str]:
    if given is not None:
        yield given
    elif not sys.stdin.isatty():
        try:
            yield sys.stdin.buffer.read().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise trivet.InputError(f"standard input is not UTF-8: {error}") from error
    else:
        try:
            yield from filter(None, iter(lambda: input("> "), None))
        except EOFError:
            print()


def generate(arguments: Sequence[str]) -> None:
    given = make_parser().parse_args(arguments)
    generator = trivet.Generator(given.model, **apply_model_flags(given))
    keywords = {name: getattr(given, name) for name in (*_SAMPLING, "stop", "ignore_eos")}
    chats = not given.raw and (generator.has_chat_template or given.system is not None)
    messages: list[dict[str, Any]] = []
    if given.system is not None:
        messages.append({"role": "system", "content": given.system})
    for prompt in _prompts(given.prompt):
        if not prompt:
            raise trivet.InputError("the prompt is empty")
        messages.append({"role": "user", "content": prompt})
        answer = ""
        for piece in generator.stream(messages if chats else prompt, **keywords):
            sys.stdout.buffer.write(piece.encode())
            sys.stdout.buffer.flush()
            answer += piece
        print()
        messages.append({"role": "assistant", "content": answer})
