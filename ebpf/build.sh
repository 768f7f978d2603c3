#!/usr/bin/env bash
# Builds the probes into the folder given, by default beside their source. The objects are committed
# so that installing mcpgate needs no clang; CI compares them, which is why the version is pinned.
set -euo pipefail

out=$(realpath "${1:-$(dirname "$0")}")
cd "$(dirname "$0")"
for arch in x86_64 aarch64; do
  clang-14 -target bpfel -O2 -g -Wall -Werror -nostdinc -fdebug-compilation-dir=. \
    "-DTARGET_$arch" -c probes.bpf.c -o "$out/probes.$arch.o"
  llvm-strip-14 --strip-debug "$out/probes.$arch.o"
done
