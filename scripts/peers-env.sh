#!/usr/bin/env bash
# Prints the path of a Python that has the engines that Skep is timed against, setting it up if need be.
# It is not the tests' Python because DuckLake needs another DuckDB.
set -euo pipefail

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
source "$scripts/common.sh"

venv=$cache/peers-venv
installed=$venv/requirements.txt

mkdir -p "$cache"
exec 9>"$cache/peers-venv.lock"
if command -v flock >/dev/null; then flock 9; fi

if [ ! -x "$venv/bin/python" ]; then
  python3 -c 'import ensurepip, venv' 2>/dev/null || apt_install python3 python3-venv >&2
  python3 -m venv --clear "$venv" >&2
fi

# Every package is pinned, so an older environment can be brought up to date in place.
if ! cmp -s "$scripts/peers-requirements.txt" "$installed"; then
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --requirement "$scripts/peers-requirements.txt" >&2
  cp "$scripts/peers-requirements.txt" "$installed"
fi

echo "$venv/bin/python"
