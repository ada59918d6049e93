#!/usr/bin/env bash
# Installs the committed Python package as a user would, from a wheel and from a git URL, each in a new
# environment outside the checkout, and runs the README's example and the program there.
# Set CARGO_TARGET_DIR to reuse a build, and MATURIN_PEP517_ARGS to pass flags such as `--profile dev`.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT

# Shared by the two builds.
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
export CARGO_TARGET_DIR

check() {
  local place=$root/$1
  python3 -m venv "$place"
  cd "$place"
  bin/pip install --quiet --disable-pip-version-check "$2"
  bin/python -c 'import skepdb; print("skepdb", skepdb.__version__, "needs nothing else")'
  bin/pip install --quiet --disable-pip-version-check pyarrow
  awk '/^```/ { inside = $0 == "```python"; next } inside' "$checkout/README.md" | bin/python -
  bin/skep sql 'SELECT * FROM orders'
}

make -C "$checkout" wheel WHEELS="$root/wheels"
check wheel "$root"/wheels/skepdb-*-abi3-*.whl
check git "git+file://$checkout@$(git -C "$checkout" rev-parse HEAD)"
