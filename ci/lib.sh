# shellcheck shell=bash
# Shared by the scripts here. Sourcing it moves to the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target_dir=${CARGO_TARGET_DIR:-$PWD/target}

# Open MPI otherwise refuses to run as root, or with more ranks than cores.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe

say() { printf '==> %s\n' "$*"; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 2
}

have() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Sets `scratch` to a directory that goes when the script ends.
make_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
}

missing_packages=()
missing_things=()

# want DESCRIPTION PACKAGE TEST...: notes PACKAGE as missing unless TEST succeeds.
want() {
  if ! "${@:3}"; then
    missing_things+=("$1")
    missing_packages+=("$2")
  fi
}

install_missing() {
  [ ${#missing_packages[@]} -gt 0 ] || return 0
  local things
  things=$(printf '\n  %s' "${missing_things[@]}")
  have apt-get || die "install these with your system's package manager, then run this again:$things"
  [ "$(id -u)" = 0 ] || have sudo || die "as root, run: apt-get install ${missing_packages[*]}"
  say "installing ${missing_packages[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing_packages[@]}" >/dev/null
  missing_packages=()
  missing_things=()
}

# The library and its built-in headers, which Debian packages apart.
have_libclang() {
  [ -n "${LIBCLANG_PATH:-}" ] ||
    { compgen -G '/usr/lib/llvm-*/lib/libclang*.so*' &&
      compgen -G '/usr/lib/llvm-*/lib/clang/*/include/stddef.h'; } >/dev/null ||
    compgen -G '/usr/lib*/libclang.so*' >/dev/null
}

have_mpi_headers() {
  echo '#include <mpi.h>' | "${MPICC:-mpicc}" -E -x c - >/dev/null 2>&1
}

want_build_tools() {
  have cargo || die "Rust is not installed; get it from https://rustup.rs, then run this again"
  want "a C++17 compiler" g++ have c++
  want "pkg-config" pkg-config have pkg-config
  want "libclang, with its headers" libclang-dev have_libclang
  want "hwloc's headers" libhwloc-dev pkg-config --exists hwloc
  want "udev's headers, for hwloc" libudev-dev pkg-config --exists libudev
  want "rdma-core's headers" libibverbs-dev pkg-config --exists libibverbs libmlx5
  want "an MPI's mpicc and headers" libopenmpi-dev have_mpi_headers
  want "that MPI's mpirun" openmpi-bin have mpirun
}

# Succeeds if the CUDA driver's library, or its stub, is there to link the CUDA worker against.
find_cuda() {
  [ -z "${CUDA_LIBRARY_PATH:-}" ] || return 0
  local nvcc library
  nvcc=$(readlink -f "$(command -v nvcc || echo /usr/local/cuda/bin/nvcc)" || true)
  for library in {"${CUDA_HOME:-/usr/local/cuda}","${nvcc%/bin/nvcc}"}/lib{64,}/stubs/libcuda.so \
    $(PATH=$PATH:/sbin ldconfig -p 2>/dev/null | awk '$1 == "libcuda.so.1" { print $NF }'); do
    if [ -f "$library" ]; then
      export CUDA_LIBRARY_PATH=$target_dir/cuda-link
      mkdir -p "$CUDA_LIBRARY_PATH/lib64"
      ln -sf "$library" "$CUDA_LIBRARY_PATH/lib64/libcuda.so"
      return 0
    fi
  done
  return 1
}

# The same for the HIP runtime.
find_hip() {
  local root
  for root in "${HIP_PATH:-}" "${ROCM_PATH:-}" /opt/rocm /usr; do
    if [ -f "$root/include/hip/hip_runtime_api.h" ]; then
      export HIP_PATH=$root
      return 0
    fi
  done
  return 1
}

# In the release profile it shares build scripts and macros with the build. It runs no kernel, and
# optimising those would take as long as the lints.
clippy() { CXXFLAGS=-O0 cargo clippy --release --locked "$@" -- -D warnings; }

# Cargo's arguments for a second build of the project's crates, which has little to run.
# shellcheck disable=SC2034 # Those who source this use it.
unoptimised=(--config=profile.release.{,package.gin-{runner,setup,worker}.}opt-level=0)

has_plugin_tables() {
  [ "$(nm -D "$1" | grep -c 'nccl.*Plugin_v')" = 5 ] || die "$1 lacks a plugin table"
}

run_nvcc() {
  "${CUDA_HOME:+$CUDA_HOME/bin/}nvcc" -std=c++17 ${CUDA_HOME:+"-L$CUDA_HOME/lib"} "$@"
}

# build_mpi_program NCCL ARCHITECTURE NVCC_ARGUMENTS...
build_mpi_program() {
  run_nvcc -arch="$2" -ccbin mpicxx --expt-relaxed-constexpr -I"$1/include" "${@:3}" -L"$1/lib" -l:libnccl.so.2
}

# build_programs NCCL ARCHITECTURE FOLDER: builds the example and the yardsticks there.
build_programs() {
  run_nvcc -arch="$2" kernels/speed/yardsticks.cu -o "$3/yardsticks"
  build_mpi_program "$1" "$2" examples/ring.cu -o "$3/ring"
}

# Builds, with the worker of each vendor that is present, and leaves the executables in the root.
build() {
  local features=()
  executables=(gin-tests gin-tests-node gin-tests-plugin gin-tests-probe gin-tests-verbs)
  if find_cuda; then
    executables+=(gin-tests-cuda)
    features+=(--features cuda)
  fi
  if find_hip; then
    executables+=(gin-tests-hip)
    features+=(--features hip)
  fi
  say "building ${executables[*]}"
  cargo build --release --locked -p gin-tests "${features[@]}"
  for executable in "${executables[@]}"; do
    cp --remove-destination "$target_dir/release/$executable" .
  done
}

# fetch_nccl VERSION [CUDA]: prints the directory of NVIDIA's wheel of that release, downloading it
# once. CUDA is a major version, 13 by default.
fetch_nccl() {
  local folder=$target_dir/nccl/$1 cuda=${2:-13}
  [ "$cuda" = 13 ] || folder+=-cu$cuda
  if [ ! -f "$folder/nvidia/nccl/lib/libnccl.so.2" ]; then
    say "downloading NCCL $1" >&2
    python3 -m pip install -q --no-deps --upgrade --target "$folder" "nvidia-nccl-cu$cuda==$1" >&2 || return
  fi
  echo "$folder/nvidia/nccl"
}

# fetch_nvshmem VERSION: the same for NVSHMEM.
fetch_nvshmem() {
  local folder=$target_dir/nvshmem/$1
  if [ ! -f "$folder/nvidia/nvshmem/lib/libnvshmem_device.a" ]; then
    say "downloading NVSHMEM $1" >&2
    python3 -m pip install -q --no-deps --upgrade --target "$folder" "nvidia-nvshmem-cu13==$1" >&2 || return
  fi
  echo "$folder/nvidia/nvshmem"
}
