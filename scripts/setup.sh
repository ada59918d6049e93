#!/usr/bin/env bash
# Installs what a build needs and points Cargo at a prebuilt RocksDB if one can be had.
# Without one, Cargo builds RocksDB from source, which takes about 20 minutes on two cores.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/common.sh

# The version that the rocksdb crate bundles: its bindings are generated from those headers.
rocksdb_version=11.8.1
prefix=$cache/rocksdb-$rocksdb_version
config=.cargo/config.toml
stamp='# Written by scripts/setup.sh.'

has_libclang() {
  [ -n "${LIBCLANG_PATH:-}" ] || compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null
}

command -v c++ >/dev/null || apt_install build-essential
if command -v apt-get >/dev/null && ! has_libclang; then apt_install libclang-dev; fi

if [ -e "$config" ] && ! grep -qF "$stamp" "$config"; then
  echo "Keeping your own $config." >&2
  exit 0
fi

if [ -z "${SKEP_ROCKSDB_FROM_SOURCE:-}" ] && [ ! -e "$prefix/lib/librocksdb.so" ]; then
  conda_install "$prefix" "rocksdb=$rocksdb_version" || true
fi

if [ -n "${SKEP_ROCKSDB_FROM_SOURCE:-}" ] || [ ! -e "$prefix/lib/librocksdb.so" ]; then
  echo "RocksDB will be built from source, once. With micromamba on PATH a prebuilt one is used." >&2
  rm -f "$config"
  exit 0
fi

mkdir -p .cargo
cat >"$config" <<TOML
$stamp
[env]
ROCKSDB_LIB_DIR = "$prefix/lib"

[build]
rustflags = ["-Clink-arg=-Wl,-rpath,$prefix/lib"]
rustdocflags = ["-Clink-arg=-Wl,-rpath,$prefix/lib"]
TOML
