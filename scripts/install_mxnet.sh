#!/bin/sh
# Usage: install_mxnet.sh 1|2 FOLDER
# Makes an environment with that major version of MXNet, which `make test-models` compares with.
# Neither version imports with NumPy 1.24 or later, so python3 can be at most 3.11.
set -eu

folder=$2
test -e "$folder/complete" && exit
python3 -m venv "$folder"
pip() { "$folder/bin/python" -m pip --disable-pip-version-check --quiet "$@"; }

if [ "$1" = 1 ]; then
  pip install mxnet==1.9.1 numpy==1.23.5 cython packaging setuptools wheel
  # GluonNLP ships C that Cython wrote for older Pythons. Without it, Cython writes it anew.
  source=$(mktemp -d)
  trap 'rm -rf "$source"' EXIT
  pip download --no-deps --no-binary gluonnlp --no-build-isolation -d "$source" gluonnlp==0.10.0
  tar -xf "$source"/*.tar.gz -C "$source" --exclude '*.c'
  pip install --no-deps --no-build-isolation "$source"/gluonnlp-0.10.0
else
  # The rest is what GluonNLP's master branch imports. That branch itself is not on PyPI.
  pip install mxnet==2.0.0b1 numpy==1.23.5 'setuptools<80' boto3 pandas protobuf 'pyarrow<15' \
    regex sacremoses sentencepiece tokenizers tqdm yacs
fi
touch "$folder/complete"
