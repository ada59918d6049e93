#!/usr/bin/env bash
# Prints the path of a Python that has Spark and Delta Lake, setting it up if need be.
# Delta Lake's jars are on that Spark's class path, and its defaults keep it on loopback with no UI.
set -euo pipefail

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
source "$scripts/common.sh"

# The first is built for one minor version of Spark: keep it in step with spark-requirements.txt.
jars=(
  io.delta:delta-spark_4.1_2.13:4.4.1
  io.delta:delta-storage:4.4.1
  io.delta:delta-kernel-api:4.4.1
  io.delta:delta-kernel-defaults:4.4.1
)

venv=$cache/spark-venv
installed=$venv/installed.txt
wanted=$(cat "$scripts/spark-requirements.txt" && printf '%s\n' "${jars[@]}")

mkdir -p "$cache"
exec 9>"$cache/spark-venv.lock"
if command -v flock >/dev/null; then flock 9; fi

command -v java >/dev/null || apt_install default-jre-headless >&2

if [ ! -x "$venv/bin/python" ] || [ "$wanted" != "$(cat "$installed" 2>/dev/null)" ]; then
  python3 -c 'import ensurepip, venv' 2>/dev/null || apt_install python3 python3-venv >&2
  command -v mvn >/dev/null || apt_install maven >&2
  python3 -m venv --clear "$venv" >&2
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --requirement "$scripts/spark-requirements.txt" >&2

  spark=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/pyspark
  for jar in "${jars[@]}"; do
    (cd "$venv" && mvn --quiet --batch-mode --strict-checksums -Dmaven.repo.local="$cache/maven" \
      org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy -Dartifact="$jar" -DoutputDirectory="$spark/jars") >&2
  done

  mkdir -p "$spark/conf"
  printf 'SPARK_LOCAL_IP=127.0.0.1\nSPARK_LOCAL_HOSTNAME=localhost\n' >"$spark/conf/spark-env.sh"
  cat >"$spark/conf/spark-defaults.conf" <<EOF
spark.driver.bindAddress 127.0.0.1
spark.driver.host 127.0.0.1
spark.ui.enabled false
spark.ui.showConsoleProgress false
EOF
  echo "$wanted" >"$installed"
fi

echo "$venv/bin/python"
