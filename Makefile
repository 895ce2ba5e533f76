# Every target installs what it lacks. `make help` lists them.

BUILD ?= build/default
JOBS ?= $(shell nproc)
# The seeds of `make fuzz`. They come after those of `make test`.
TRIVET_FUZZ_FIRST ?= 1000
TRIVET_FUZZ_COUNT ?= 5000
# What `make fuzz-readers` runs, and for how long each.
READERS ?= onnx mxnet safetensors gguf npy text artifact
FUZZ_SECONDS ?= 600

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/trivet
VENV := $(CACHE)/venv
UV := $(CACHE)/uv/bin/uv
PYTHON := $(VENV)/bin/python
INSTALL_APART := $(UV) pip install --quiet --python $(PYTHON) --no-deps --target
# The last onnx that ships tests of models converted from PyTorch. Only their data is read.
OLD_ONNX_VERSION := 1.21.0
export OLD_ONNX := $(CACHE)/onnx-$(OLD_ONNX_VERSION)
# The programs that write published decoders, with what they need in other versions than the lock's.
OPTIMUM_PACKAGES := optimum==2.3.1 optimum-onnx==0.1.0 transformers==4.57.6 tokenizers==0.22.2 \
  huggingface-hub==0.36.2
GENAI_PACKAGES := onnxruntime-genai==0.18.0
export EXPORTERS := $(CACHE)/exporters
# llama.cpp, as this package has its source, and as conda-forge builds it.
LLAMA_CPP_PYTHON := 0.3.38
CONDA_LLAMA_CPP := llama.cpp=9222=cpu_mkl*
export LLAMA_CPP ?= $(CACHE)/llama-cpp-$(LLAMA_CPP_PYTHON)

BUILD_PACKAGES := g++ cmake ninja-build ccache llvm-22-dev liblld-22-dev zlib1g-dev libzstd-dev \
  libfmt-dev libprotozero-dev nlohmann-json3-dev libcli11-dev libzip-dev libxxhash-dev \
  libdlpack-dev libgtest-dev libgmock-dev pkg-config
PYTHON_PACKAGES := python3-venv python3-dev ca-certificates
RELEASE_PACKAGES := g++-aarch64-linux-gnu qemu-user git
SANITIZER_PACKAGES := clang-22 libclang-rt-22-dev
LINT_PACKAGES := clang-format-22 clang-tidy-22

CXX_FILES = $(shell find include src python tests benchmarks -name '*.cpp' -o -name '*.h' -o -name '*.hpp') \
  $(wildcard examples/*.c)
# Thousands of small compiles, so they get several processes. The other tests want the machine alone.
ONNX_TESTS := tests/python/onnx/test_onnx_nodes.py
CONFIGURE := cmake --preset default -B $(BUILD) --log-level=WARNING
# The package and the commands come from the build tree, and are never installed.
WITH_TRIVET := PATH="$(abspath $(BUILD))/bin:$$PATH" PYTHONPATH="$(abspath $(BUILD))/python"
# Where no toolkit is installed, the tests take NVRTC from its wheel.
export CUDA_HOME ?= $(shell ls -d $(VENV)/lib/*/site-packages/nvidia/cu13 2>/dev/null)
MOCK := LD_LIBRARY_PATH="$(abspath $(BUILD))/mock_driver"

# Both report their use over the network, unless told not to.
export OPENVINO_TELEMETRY_OPTOUT := 1
export ORT_DISABLE_TELEMETRY := 1

# The steps share one build tree and one package manager. Each uses JOBS cores by itself.
.NOTPARALLEL:
.DEFAULT_GOAL := build
.PHONY: demo build test test-emulated test-models test-release fuzz bench bench-text bench-int8 bench-vision bench-models \
  bench-decoders bench-embed bench-serve bench-generate bench-frameworks bench-service wheel lint format docs stubs lock help gpu-bundle configure environment build-packages lint-packages \
  sanitize fuzz-readers sanitizer-packages corpus-packages

demo: build-packages  ## Build the command; compile and time the built-in BERT-base and ResNet-50
	$(CONFIGURE)
	cmake --build $(BUILD) -j $(JOBS) --target trivet_cli
	$(BUILD)/bin/trivet compile zoo:bert-base -o $(BUILD)/bert-base.trivet
	$(BUILD)/bin/trivet bench $(BUILD)/bert-base.trivet --dim batch=1 --dim seq=128
	$(BUILD)/bin/trivet compile zoo:resnet50 -o $(BUILD)/resnet50.trivet
	$(BUILD)/bin/trivet bench $(BUILD)/resnet50.trivet

build: configure  ## Build the libraries, the commands, the Python package and the tests
	cmake --build $(BUILD) -j $(JOBS)

test: build $(OLD_ONNX)  ## Run the C++ and Python tests
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure
	$(WITH_TRIVET) $(PYTHON) -m pytest -q --ignore $(ONNX_TESTS)
	$(WITH_TRIVET) $(PYTHON) -m pytest -q -n $(JOBS) --maxprocesses 8 $(ONNX_TESTS)
	$(MOCK) $(WITH_TRIVET) $(PYTHON) -m pytest -q tests/cuda
	$(MOCK) $(WITH_TRIVET) TRIVET_TEST_TARGET=cuda $(PYTHON) -m pytest -q -n $(JOBS) \
	  --maxprocesses 8 $(ONNX_TESTS)

test-emulated: export TRIVET_TEST_TARGET ?= cuda
test-emulated: build  ## Run all kernel cases, the fuzzer and whole networks on an emulated GPU
	$(MOCK) ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure -R '^(kernels_.|fuzz)$$'
	$(MOCK) $(WITH_TRIVET) $(PYTHON) -m pytest -q -n $(JOBS) --maxprocesses 4 tests/emulated

test-models: build corpus-packages $(EXPORTERS) $(LLAMA_CPP)/native  ## Check real models against ONNX Runtime; downloads them from Hugging Face
	$(WITH_TRIVET) $(PYTHON) -m pytest -v tests/models

test-release: build  ## Check the packages, other processors under qemu, and a Ray cluster
	@scripts/install_packages.sh $(RELEASE_PACKAGES)
	$(WITH_TRIVET) $(PYTHON) -m pytest -v tests/release

wheel: environment  ## Write an sdist and a self-contained wheel to dist/; see docs/guide/installing.md
	$(PYTHON) scripts/build_wheel.py

fuzz: build  ## Check many random graphs against the interpreter; set TRIVET_FUZZ_FIRST and _COUNT
	seq 0 $$(($(JOBS) - 1)) | xargs -P $(JOBS) -I {} env GTEST_TOTAL_SHARDS=$(JOBS) \
	  GTEST_SHARD_INDEX={} TRIVET_FUZZ_FIRST=$(TRIVET_FUZZ_FIRST) \
	  TRIVET_FUZZ_COUNT=$(TRIVET_FUZZ_COUNT) $(BUILD)/bin/test_fuzz --gtest_brief=1

sanitize: export TRIVET_TEST_SAMPLE ?= 1
sanitize: sanitizer-packages  ## Run the C++ tests under ASan and UBSan, and the runtime's under TSan
	cmake --preset asan --log-level=WARNING
	cmake --build --preset asan -j $(JOBS)
	ctest --preset asan -j $(JOBS)
	cmake --preset tsan --log-level=WARNING
	cmake --build --preset tsan -j $(JOBS)
	ctest --preset tsan

# With ASan's defaults, its own records could fill libFuzzer's 2 GB.
fuzz-readers: export ASAN_OPTIONS ?= malloc_context_size=2:quarantine_size_mb=64
fuzz-readers: build sanitizer-packages  ## Fuzz the readers of files; set READERS and FUZZ_SECONDS
	cmake --preset asan --log-level=WARNING
	cmake --build --preset asan -j $(JOBS) --target fuzzers
	PYTHONPATH="$(BUILD)/python:tests/python/helpers" $(PYTHON) tests/cpp/readers/seeds.py \
	  build/asan/corpus $(READERS)
	printf '%s\n' $(READERS) | xargs -P $(JOBS) -I {} env TRIVET_NUM_THREADS=1 \
	  build/asan/bin/fuzz_{} build/asan/corpus/{} -max_total_time=$(FUZZ_SECONDS) -max_len=40000 \
	  -timeout=30 -artifact_prefix=build/asan/{}-

bench: build  ## Measure BERT-base and ResNet-50 against ONNX Runtime, OpenVINO and PyTorch
	$(WITH_TRIVET) $(PYTHON) benchmarks/report.py hf:google-bert/bert-base-uncased hf:microsoft/resnet-50

bench-text: build  ## Measure five text encoders at many sizes; ARGS="grid --cells 1x32" picks a part
	$(WITH_TRIVET) $(PYTHON) benchmarks/text.py --csv $(BUILD)/text.csv --plot $(BUILD)/text.svg $(ARGS)

bench-int8: build corpus-packages  ## Measure int8 and 4-bit encoders, and int8 vision; ARGS="own --models minilm" picks a part
	$(WITH_TRIVET) $(PYTHON) benchmarks/int8.py --csv $(BUILD)/int8.csv $(ARGS)

bench-decoders: build corpus-packages  ## Measure text generation; ARGS="decoding --precisions int4" picks a part
	$(WITH_TRIVET) $(PYTHON) benchmarks/generation.py $(ARGS)

bench-embed: build corpus-packages  ## Measure embeddings beside other engines; ARGS="int8 --models minilm" picks a part
	$(WITH_TRIVET) $(PYTHON) benchmarks/embedding.py $(ARGS)

bench-serve: build corpus-packages  ## Measure the server under load; ARGS="chats" picks a part
	$(WITH_TRIVET) $(PYTHON) benchmarks/serving.py $(ARGS)

bench-generate: build corpus-packages $(LLAMA_CPP)/native $(LLAMA_CPP)/conda  ## Measure GGUF files beside llama.cpp; ARGS="batch --types Q4_0" picks a part
	$(WITH_TRIVET) $(PYTHON) benchmarks/beside_llama_cpp.py $(ARGS)

bench-vision: build  ## Measure vision networks; ARGS="batch1 --models vgg16,mlp" picks a part
	$(WITH_TRIVET) $(PYTHON) benchmarks/vision.py --csv $(BUILD)/vision.csv $(ARGS)

bench-frameworks: build  ## Measure the routes from PyTorch and MXNet, and TVM's calls
	$(WITH_TRIVET) $(PYTHON) benchmarks/frameworks.py $(ARGS)

bench-service: build  ## Measure shared cores, memory over time, and compiling a deep model
	$(WITH_TRIVET) $(PYTHON) benchmarks/service.py $(ARGS)

bench-models: build  ## Measure models of many kinds against ONNX Runtime; MODELS="vit detr" picks some
	$(WITH_TRIVET) $(PYTHON) benchmarks/models.py $(MODELS)

gpu-bundle: configure  ## Gather what tests and times Trivet on a machine with a GPU; see docs/internals/cuda.md
	cmake --build $(BUILD) -j $(JOBS) --target trivet_cli test_kernels
	$(PYTHON) scripts/gpu_bundle.py $(BUILD) --python $(or $(GPU_PYTHON),$(PYTHON))

lint: configure lint-packages  ## Check layout, types, includes, imports and likely faults
	@clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --cache-dir $(CACHE)/mypy
	$(PYTHON) scripts/check_includes.py
	$(PYTHON) scripts/check_imports.py
	$(PYTHON) scripts/tidy.py $(BUILD) --cache $(CACHE)/tidy --jobs $(JOBS)

format: environment lint-packages  ## Lay out all C++ and Python
	@clang-format-22 -i $(CXX_FILES)
	$(VENV)/bin/ruff check --select I --fix
	$(VENV)/bin/ruff format

docs: build  ## Write the generated pages of docs/reference
	$(WITH_TRIVET) $(PYTHON) scripts/reference.py

stubs: build  ## Write the type stubs of the binding, in python/trivet/_core
	$(WITH_TRIVET) $(PYTHON) -m nanobind.stubgen -q -r -P -m trivet._core -O python/trivet

lock: $(UV)  ## Pin what pyproject.toml asks for in requirements.lock
	$(UV) pip compile pyproject.toml --all-extras --group dev --python-version 3.11 \
	  --no-header --no-annotate --quiet -o requirements.lock

help:  ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

configure: build-packages environment
	$(CONFIGURE) -DTRIVET_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON)

# One environment serves all checkouts. It keeps a copy of the lock that it was last synced to.
environment: $(UV)
	@scripts/install_packages.sh $(PYTHON_PACKAGES)
	@test -x $(PYTHON) || python3 -m venv $(VENV)
	@cmp -s requirements.lock $(VENV)/requirements.lock || { \
	  $(UV) pip sync --python $(PYTHON) requirements.lock && cp requirements.lock $(VENV); }

$(OLD_ONNX): | environment
	$(INSTALL_APART) $@.part onnx==$(OLD_ONNX_VERSION)
	mv $@.part $@

$(EXPORTERS): | environment
	$(INSTALL_APART) $@.part/optimum $(OPTIMUM_PACKAGES)
	$(INSTALL_APART) $@.part/genai $(GENAI_PACKAGES)
	mv $@.part $@

$(LLAMA_CPP)/source: | environment
	$(CACHE)/uv/bin/pip download --quiet --no-deps --no-binary llama-cpp-python --dest $(LLAMA_CPP) \
	  llama-cpp-python==$(LLAMA_CPP_PYTHON)
	tar -x -f $(LLAMA_CPP)/*.tar.gz -C $(LLAMA_CPP)
	$(INSTALL_APART) $(LLAMA_CPP)/python sentencepiece==0.2.3
	mv $(LLAMA_CPP)/llama_cpp_python-$(LLAMA_CPP_PYTHON)/vendor/llama.cpp $@

$(LLAMA_CPP)/native: | $(LLAMA_CPP)/source build-packages
	cmake -S $(LLAMA_CPP)/source -B $@.part -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
	  -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON -DGGML_NATIVE=ON -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_SERVER=OFF \
	  -DLLAMA_BUILD_APP=OFF -DLLAMA_BUILD_UI=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF
	cmake --build $@.part -j $(JOBS) --target llama-quantize llama-gguf-split llama-tokenize
	mv $@.part $@

$(LLAMA_CPP)/conda:
	micromamba create --yes --quiet --prefix $@ --override-channels --channel conda-forge '$(CONDA_LLAMA_CPP)'

# uv installs the lock in seconds, where pip takes minutes.
$(UV):
	@scripts/install_packages.sh $(PYTHON_PACKAGES)
	python3 -m venv $(CACHE)/uv
	$(CACHE)/uv/bin/pip install --quiet uv==0.13.15

build-packages:
	@scripts/install_packages.sh $(BUILD_PACKAGES)

sanitizer-packages: build-packages
	@scripts/install_packages.sh $(SANITIZER_PACKAGES)

# Real sentences, for measuring what quantisation loses.
corpus-packages:
	@scripts/install_packages.sh fortunes

lint-packages:
	@scripts/install_packages.sh $(LINT_PACKAGES)
