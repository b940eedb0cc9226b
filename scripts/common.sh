# shellcheck shell=bash disable=SC2034  # The scripts that source this file use its variables.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

build_packages=(build-essential cmake ninja-build pkg-config libaio-dev libcsv-dev
  libcurl4-openssl-dev libinih-dev libjansson-dev libmicrohttpd-dev libpq-dev librdkafka-dev
  libsimdjson-dev libssl-dev libxxhash-dev libzstd-dev zlib1g-dev)
bench_packages=(librocksdb-dev liblmdb-dev libhiredis-dev libopenblas-dev redis-server postgresql
  python3-matplotlib)
chaos_packages=(faketime iproute2 nftables postgresql
  python3-{boto3,numpy,psycopg2,pytest,xxhash,zstandard})
python_packages=(python3-dev python3-numpy)
with_python=-DCOBBLE_PYTHON=/usr/bin/python3

heading() {
  printf '\n== %s\n' "$*" >&2
}

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# Installs those of the Debian packages that are missing.
need_packages() {
  command -v dpkg-query >/dev/null || die "this needs Debian or Ubuntu; see README.md for other systems"
  local package missing=() sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  heading "Installing ${missing[*]}"
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq >&2 || echo "Some package lists could not be updated." >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Puts a program from conda-forge on PATH, or fails if there is no micromamba to fetch it.
conda_tool() {
  local program=$1 package=$2 prefix=$root/build/tools/$1
  if [[ ! -x $prefix/bin/$program ]]; then
    command -v micromamba >/dev/null || return 1
    heading "Installing $package"
    micromamba create -q -y -p "$prefix" -c conda-forge --override-channels "${@:2}" >&2 ||
      die "could not install $package"
  fi
  mkdir -p "$root/build/tools/bin"
  ln -sf "$prefix/bin/$program" "$root/build/tools/bin/"
}
PATH=$root/build/tools/bin:$PATH

# build DIRECTORY [CMAKE OPTION...]
build() {
  local directory=$1 generator=(-G Ninja)
  shift
  [[ ! -e $directory/CMakeCache.txt ]] || generator=()
  cmake -S "$root" -B "$directory" "${generator[@]}" "$@" >/dev/null
  cmake --build "$directory" --parallel "$(nproc)" | { grep -v '^\[' >&2 || true; }
}

need_clang() {
  need_packages clang
  local major
  major=$(clang -dumpversion)
  # Older releases keep the sanitizers' libraries in Clang's own package.
  [[ -n $(find "$(clang -print-resource-dir)/" -name 'libclang_rt.fuzzer*') ]] ||
    need_packages "libclang-rt-${major%%.*}-dev"
}

build_with_asan() {
  need_clang
  need_packages "${python_packages[@]}"
  build "$root/build/asan" -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ -DCOBBLE_WERROR=ON \
    -DCOBBLE_TESTS=ON -DCOBBLE_FUZZ=ON -DCOBBLE_FUZZ_TRACING=OFF \
    -DCOBBLE_SANITIZE=address,undefined "$with_python"
}
