# Shared by the scripts in this folder.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/skep

apt_install() {
  local sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  echo "Installing $*" >&2
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >&2
}

# Makes the environment $1 from conda-forge packages. Fails if no conda program can.
conda_install() {
  local prefix=$1 conda
  shift
  for conda in micromamba mamba conda; do
    command -v $conda >/dev/null || continue
    mkdir -p "$cache"
    $conda create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2 && return
    rm -rf "$prefix"
  done
  return 1
}

# Links the Python sources and the library in the build folder $1 into the package $1/python/skepdb.
# Call it from the repository's root.
assemble_package() {
  local package=$1/python/skepdb
  rm -rf "$package"
  mkdir -p "$1/python"
  cp -rs "$PWD/crates/skep-python/python/skepdb" "$package"
  ln -s "$1/libskep_python.so" "$package/_native.abi3.so"
}

# Becomes the command after $1, which can then import the `skepdb` in the folder $1.
exec_with_package() {
  local packages=$1 preload
  shift
  # A prebuilt RocksDB needs its own libstdc++, and pyarrow would load the system's older one first.
  preload=$(ldd "$packages/skepdb/_native.abi3.so" | awk '/libstdc\+\+/ { print $3 }')
  LD_PRELOAD=$preload PYTHONPATH=$packages exec "$@"
}
