# shellcheck shell=bash
# Sourced by the other scripts: where things are, and how to get what is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${PILLION_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pillion}
target=${CARGO_TARGET_DIR:-$root/target}
export root cache target
mkdir -p "$cache"

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

has() { command -v "$1" > /dev/null; }

# from_conda NAME SPEC...: installs conda-forge packages into the cache once, and puts them first on PATH.
from_conda() {
  local prefix=$cache/$1
  if [ ! -e "$prefix/.complete" ]; then
    has micromamba || fail "needs $1: install it, or install micromamba so that this script can"
    echo "Installing $1 into $prefix" >&2
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}" >&2
    touch "$prefix/.complete"
  fi
  PATH=$prefix/bin:$PATH
}

need_java() {
  if ! has javac || ! has mvn; then
    from_conda jdk-and-maven openjdk=21 maven
  fi
}

# Leaves a cargo on PATH that can build for wasm32-unknown-unknown.
need_wasm_rust() {
  local triple=wasm32-unknown-unknown version=1.96.0
  [ ! -d "$(rustc --print target-libdir --target $triple)" ] || return 0
  # rustup comes second because it waits without end where its server is out of reach.
  if has micromamba; then
    from_conda "wasm-rust-$version" "rust=$version" "rust-std-$triple=$version"
  elif ! has rustup || ! perl -e 'alarm 120; exec @ARGV' rustup target add $triple >&2; then
    fail "needs Rust's $triple target: run 'rustup target add $triple', or install micromamba"
  fi
}

need_go() {
  if ! has go || ! printf '%s\n' go1.26 "$(go env GOVERSION)" | sort --check=quiet --version-sort; then
    from_conda go-1.26 'go-nocgo=1.26'
  fi
}

need_python() {
  python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2> /dev/null || from_conda python python=3.11
}

need_node() {
  if ! has npm || ! printf '%s\n' v20.19 "$(node --version)" | sort --check=quiet --version-sort; then
    from_conda node nodejs=22
  fi
}

# librdkafka is compiled from source, against the system's OpenSSL and zlib.
need_c_libraries() {
  if has cc && has make && pkg-config --exists openssl zlib 2> /dev/null; then
    return 0
  fi
  local packages=(build-essential pkg-config libssl-dev zlib1g-dev)
  if ! has apt-get || [ "$(id -u)" != 0 ]; then
    fail "needs a C compiler, make, pkg-config, OpenSSL and zlib; on Debian: apt-get install ${packages[*]}"
  fi
  apt-get update >&2
  apt-get install --yes "${packages[@]}" >&2
}
