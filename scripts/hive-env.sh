#!/usr/bin/env bash
# Sets up the Hive harness for one release, 4.1.0 or 3.1.3. Prints its java, its class path and its metastore's schema.
set -euo pipefail

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
source "$scripts/common.sh"

release=${1:?usage: hive-env.sh 4.1.0|3.1.3}
sources=$scripts/../tests/hive/java
home=$cache/hive
case $release in
4.1.0) java_version=17 schema_version=4.0.0 ;;
3.1.3) java_version=8 schema_version=3.1.0 ;;
*) echo "The harness has no Hive $release." >&2 && exit 2 ;;
esac

mkdir -p "$home"
exec 9>"$home/$release.lock"
if command -v flock >/dev/null; then flock 9; fi

digest() { cat "$@" | sha256sum | cut -c1-16; }

maven() {
  local goal=$1
  shift
  command -v mvn >/dev/null || apt_install maven
  mvn --batch-mode --quiet --global-settings "$sources/central-only.xml" --file "$sources/$release/pom.xml" \
    -Dmaven.repo.local="$cache/maven" "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:$goal" "$@" >&2
}

if javac -version 2>&1 | grep -qE "^javac (1\.)?$java_version\."; then
  jdk=$(dirname "$(realpath "$(command -v javac)")")
else
  jdk=$cache/java-$java_version/bin
  if [ ! -x "$jdk/javac" ] && ! conda_install "${jdk%/bin}" "openjdk=$java_version"; then
    echo "Hive $release needs Java $java_version. Put its javac, or micromamba, on the path." >&2
    exit 1
  fi
fi

# No schema is published with 4.1.0, whose own differs from 4.0's only in the tables of column statistics.
schema=$home/hive-schema-$schema_version.derby.sql
if [ ! -s "$schema" ]; then
  server=hive-standalone-metastore-server
  maven get -Dtransitive=false -Dartifact=org.apache.hive:$server:4.0.1:tar.gz:bin
  tar -xzOf "$cache/maven/org/apache/hive/$server/4.0.1/$server-4.0.1-bin.tar.gz" \
    --wildcards "*/derby/${schema##*/}" >"$schema.part"
  mv "$schema.part" "$schema"
fi

libraries=$home/libraries-$(digest "$sources/$release/pom.xml")
if [ ! -s "$libraries" ]; then
  echo "Fetching Hive $release" >&2
  maven build-classpath -Dmdep.outputFile="$libraries"
fi

classes=$home/classes-$(digest "$libraries" "$sources"/*.java "$sources/$release"/*.java)
if [ ! -d "$classes" ]; then
  rm -rf "$classes.part"
  mkdir "$classes.part"
  # Left out are the two warnings that are about Hive's own jars, whose manifests and annotations name absent ones.
  "$jdk/javac" -Xlint:all,-path,-classfile -Werror -proc:none -encoding UTF-8 -cp "$(cat "$libraries")" \
    -d "$classes.part" "$sources"/*.java "$sources/$release"/*.java >&2
  mv "$classes.part" "$classes"
fi

printf '%s\n' "$jdk/java" "$classes:$(cat "$libraries")" "$schema"
