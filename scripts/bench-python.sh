#!/usr/bin/env bash
# Runs a script of benches/python, with its arguments, on a release build of the Python package.
# If $SKEP_PACKAGE names a folder that holds an assembled `skepdb`, that is used and nothing is built.
set -euo pipefail
packages=${SKEP_PACKAGE:+$(realpath "$SKEP_PACKAGE")}
cd "$(dirname "$0")/.."
source scripts/common.sh

if [ $# = 0 ]; then
  echo "usage: $0 benches/python/SCRIPT.py [ARGUMENT...]" >&2
  exit 2
fi

python=$(scripts/peers-env.sh)
if [ -z "$packages" ]; then
  built=$(realpath -m "${CARGO_TARGET_DIR:-target}/release")
  cargo build --release --workspace --locked --lib
  assemble_package "$built"
  packages=$built/python
fi

# Every engine's process inherits the same preloaded library.
exec_with_package "$packages" "$python" "$@"
