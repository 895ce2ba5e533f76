"""llama.cpp as a peer: its tools, which make the GGUF files, and its library, which runs them.

`make bench-generate` builds the folder that LLAMA_CPP names.
"""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cffi
import numpy as np
from numpy.typing import NDArray

# The structs differ between its versions, so the compiler is left to complete them.
DECLARATIONS = """
struct llama_model_params { bool use_extra_bufts; ...; };
enum llama_flash_attn_type { LLAMA_FLASH_ATTN_TYPE_DISABLED, LLAMA_FLASH_ATTN_TYPE_ENABLED, ... };
struct llama_context_params {
    uint32_t n_ctx, n_seq_max;
    int32_t n_threads, n_threads_batch;
    enum llama_flash_attn_type flash_attn_type;
    bool kv_unified;
    ...;
};
struct llama_batch {
    int32_t n_tokens, *token, *pos, *n_seq_id, **seq_id;
    int8_t* logits;
    ...;
};
void llama_backend_init(void);
void llama_log_set(void*, void*);
struct llama_model_params llama_model_default_params(void);
struct llama_context_params llama_context_default_params(void);
void* llama_model_load_from_file(const char*, struct llama_model_params);
void* llama_init_from_model(void*, struct llama_context_params);
struct llama_batch llama_batch_init(int32_t, int32_t, int32_t);
int32_t llama_decode(void*, struct llama_batch);
float* llama_get_logits(void*);
const void* llama_model_get_vocab(void*);
int32_t llama_vocab_n_tokens(const void*);
void* llama_get_memory(void*);
bool llama_memory_seq_rm(void*, int32_t, int32_t, int32_t);
size_t llama_state_seq_save_file(void*, const char*, int32_t, const int32_t*, size_t);
size_t llama_state_seq_load_file(void*, const char*, int32_t, int32_t*, size_t, size_t*);
static void say_nothing(int, const char*, void*);
"""
SOURCE = """
#include <llama.h>
static void say_nothing(int level, const char* text, void* context) {}
"""
MOST_TOKENS = 2048  # Of one call, which is its default.


def folder() -> Path:
    return Path(os.environ["LLAMA_CPP"])


def gguf_file(checkpoint: str, name: str, kind: str) -> Path:
    """Converts and quantises a checkpoint, unless that has been done."""
    path = folder() / "models" / f"{name}-{kind}.gguf"
    if path.exists():
        return path
    path.parent.mkdir(exist_ok=True)
    part = path.with_suffix(".part")
    command: list[str | Path]
    if kind == "BF16":
        converter = folder() / "source" / "convert_hf_to_gguf.py"
        command = [sys.executable, converter, checkpoint, "--outtype", "bf16", "--outfile", part]
    else:
        whole = gguf_file(checkpoint, name, "BF16")
        command = [folder() / "native" / "bin" / "llama-quantize", whole, part, kind]
    environment = os.environ | {"PYTHONPATH": str(folder() / "python")}
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return part.rename(path)


def _binding(build: str) -> Any:
    prefix, name = folder() / build, f"llama_{build}"
    sys.path.append(str(folder() / "bindings"))
    if not importlib.util.find_spec(name):
        include, lib = [prefix / "include"], prefix / "lib"
        if build == "native":
            include, lib = (
                [folder() / "source" / x for x in ("include", "ggml/include")],
                prefix / "bin",
            )
        builder = cffi.FFI()
        builder.cdef(DECLARATIONS)
        builder.set_source(
            name,
            SOURCE,
            libraries=["llama"],
            include_dirs=list(map(str, include)),
            library_dirs=[str(lib)],
            extra_compile_args=["-w"],
            extra_link_args=[f"-Wl,-rpath,{lib}"],
        )
        builder.compile(str(folder() / "bindings"))
        importlib.invalidate_caches()
    return importlib.import_module(name)


@dataclass(frozen=True)
class Settings:
    build: str = "native"  # Or "conda".
    flash_attention: bool = True
    repack: bool = True
    one_cache: bool = False  # For all sequences.
    one_thread: bool = False  # Its threads can lose more by waiting for each other than they gain.

    def __str__(self) -> str:
        words = {"flash": self.flash_attention, "repack": self.repack, "unified": self.one_cache}
        words["one thread"] = self.one_thread
        return " ".join([self.build, *(word for word, is_on in words.items() if is_on)])


class Context:
    """A model with room for some sequences. A process can have only one of the builds."""

    def __init__(
        self, path: Path, settings: Settings, threads: int, sequences: int, length: int
    ) -> None:
        binding = _binding(settings.build)
        self._ffi, self._lib = binding.ffi, binding.lib
        lib, null = self._lib, self._ffi.NULL
        lib.llama_log_set(self._ffi.addressof(lib, "say_nothing"), null)
        lib.llama_backend_init()
        loading = lib.llama_model_default_params()
        loading.use_extra_bufts = settings.repack
        model = lib.llama_model_load_from_file(bytes(path), loading)
        _check(model != null, f"load {path}")
        self._vocabulary = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(model))
        running = lib.llama_context_default_params()
        running.n_ctx, running.n_seq_max = sequences * length, sequences
        running.n_threads = running.n_threads_batch = 1 if settings.one_thread else threads
        running.kv_unified = settings.one_cache
        kind = "ENABLED" if settings.flash_attention else "DISABLED"
        running.flash_attn_type = getattr(lib, f"LLAMA_FLASH_ATTN_TYPE_{kind}")
        self._context = lib.llama_init_from_model(model, running)
        _check(self._context != null, "make a context")
        self._batch = lib.llama_batch_init(MOST_TOKENS, 0, 1)

    def run(self, tokens: Sequence[Sequence[int]], start: int, scored: int = 1) -> None:
        """Runs some tokens of each sequence from `start` on, and scores the last of those."""
        batch, row = self._batch, 0
        for sequence, ids in enumerate(tokens):
            for i, token in enumerate(ids):
                batch.token[row], batch.pos[row] = token, start + i
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, sequence
                batch.logits[row] = i >= len(ids) - scored
                row += 1
        batch.n_tokens = row
        _check(self._lib.llama_decode(self._context, batch) == 0, "decode")
        self._lib.llama_get_logits(self._context)  # It waits for them.

    def logits(self, ids: Sequence[int]) -> NDArray[np.float32]:
        self.run([ids], 0, len(ids))
        start = self._lib.llama_get_logits(self._context)
        scores = np.frombuffer(self._ffi.buffer(start, 4 * len(ids) * self._vocabulary), np.float32)
        return scores.reshape(len(ids), -1).copy()

    def cut(self, length: int) -> None:
        """Forgets all sequences from that position on."""
        self._lib.llama_memory_seq_rm(self._lib.llama_get_memory(self._context), -1, length, -1)

    def fill(self, ids: Sequence[int], saved: Path) -> None:
        """Gives the first sequence a long beginning, from the file `saved` if there is one."""
        tokens = self._ffi.new("int32_t[]", list(ids))
        arguments = self._context, bytes(saved), 0, tokens, len(ids)
        if saved.exists():
            count = self._ffi.new("size_t*")
            _check(self._lib.llama_state_seq_load_file(*arguments, count), "load a cache")
            return
        for start in range(0, len(ids), MOST_TOKENS):
            self.run([ids[start : start + MOST_TOKENS]], start)
        _check(self._lib.llama_state_seq_save_file(*arguments), "save a cache")


def _check(has_worked: bool, action: str) -> None:
    if not has_worked:
        raise RuntimeError(f"llama.cpp could not {action}")
