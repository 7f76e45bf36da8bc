# shellcheck shell=bash
# ROCm 7's compiler on a Debian whose own is older. Its packages are unpacked beside the build, and
# nothing is installed.
# shellcheck source=ci/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# unpack_rocm FOLDER: fills it with hipcc and all that it depends on, from this system's Debian mirror.
unpack_rocm() {
  local apt mirror suite package
  apt=$(mktemp -d)
  # shellcheck disable=SC2016 # apt fills the field in.
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$') ||
    die "apt has no Debian mirror to get ROCm 7 from; name a ROCm 7 in ROCM_PATH"
  for suite in unstable experimental; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
  done >"$apt/sources.list"
  mkdir -p "$apt"/{lists,archives}/partial "$1"
  chmod 755 "$apt"
  touch "$apt/status"
  local options=(-qq -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$apt/lists" -o Dir::State::Status="$apt/status" -o Dir::Cache="$apt"
    -o Acquire::Retries=3 -o Acquire::Languages=none)
  local download=(apt-get "${options[@]}" install --download-only --no-install-recommends hipcc dash)
  apt-get "${options[@]}" update
  # Experimental has the newer ROCm, but its packages do not always fit together.
  if ! "${download[@]}" --target-release experimental; then
    rm -f "$apt"/archives/*.deb
    "${download[@]}"
  fi
  for package in "$apt"/archives/*.deb; do dpkg-deb --extract "$package" "$1"; done
  rm -r "$apt"
}

unpacked_rocm=$target_dir/rocm

# Sets ROCM_PATH, unless the user has. A change of it makes cargo build the bindings again, so this comes first.
choose_rocm_7() { export ROCM_PATH=${ROCM_PATH:-$unpacked_rocm}; }

# Downloads the chosen ROCm if it is not the user's and not yet there, and prints its version.
fetch_rocm_7() {
  if [ "$ROCM_PATH" = "$unpacked_rocm" ] && [ ! -x "$ROCM_PATH/bin/hipcc" ]; then
    say "downloading hipcc"
    unpack_rocm "$ROCM_PATH"
    install -D ci/unpacked-hipcc "$ROCM_PATH/bin/hipcc"
  fi
  # Without an architecture it would look for a GPU.
  "$ROCM_PATH/bin/hipcc" --offload-arch=gfx90a --version
}
