#!/usr/bin/env bash
# Runs the Python package's tests on a development build. Arguments go to pytest, which $PYTEST_PYTHON
# runs if it is set.
set -euo pipefail
cd "$(dirname "$0")/.."

built=$(realpath -m "${CARGO_TARGET_DIR:-target}/debug")
python=${PYTEST_PYTHON:-$(scripts/python-env.sh)}
cargo build --workspace --locked --lib

package=$built/python/skepdb
rm -rf "$package"
mkdir -p "$built/python"
cp -rs "$PWD/crates/skep-python/python/skepdb" "$package"
ln -s "$built/libskep_python.so" "$package/_native.abi3.so"

# A prebuilt RocksDB needs its own libstdc++, and pyarrow would load the system's older one first.
LD_PRELOAD=$(ldd "$built/libskep_python.so" | awk '/libstdc\+\+/ { print $3 }') \
  PYTHONPATH=$built/python exec "$python" -m pytest "$@"
