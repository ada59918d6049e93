#!/usr/bin/env bash
# Runs the Python package's tests on a development build. Arguments go to pytest, which $PYTEST_PYTHON
# runs if it is set.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

built=$(realpath -m "${CARGO_TARGET_DIR:-target}/debug")
python=${PYTEST_PYTHON:-$(scripts/python-env.sh)}
cargo build --workspace --locked --lib

assemble_package "$built"
exec_with_package "$built/python" "$python" -m pytest "$@"
