#!/usr/bin/env bash
# Installs those of the given Debian packages that are missing, as root or through sudo.
set -euo pipefail

if ! grep -qsx 'ID=debian' /etc/os-release; then
  # They may well be here under other names. If not, CMake says what it misses.
  echo "This is not Debian. Trivet needs your system's equivalents of: $*" >&2
  exit 0
fi

missing=()
for package in "$@"; do
  states=$(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null || true)
  grep -qx installed <<<"$states" || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo)
fi

echo "Installing ${missing[*]}"
# An unrelated source that is out of reach fails the update, and need not fail the install.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends "${missing[@]}"
