#!/usr/bin/env bash
# Installs SeaweedFS, the S3-compatible server that the tests use, and prints the path of its program.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/common.sh

version=4.18
prefix=$cache/seaweedfs-$version

if [ ! -x "$prefix/bin/weed" ] && ! conda_install "$prefix" "seaweedfs=$version"; then
  echo "SeaweedFS could not be installed from conda-forge. That needs micromamba, mamba or conda on PATH." >&2
  exit 1
fi
echo "$prefix/bin/weed"
