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
