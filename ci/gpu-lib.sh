# shellcheck shell=bash
# Shared by the scripts that need a GPU.
# shellcheck source=ci/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# It is no setting of the library, so it stays out of the reports.
export -n NCCL_RELEASES

prepare_for_gpu() {
  if have cargo; then
    want_build_tools
    install_missing
    build
  fi
  [ -x gin-tests-cuda ] || die "there is no CUDA worker; building one needs Rust and the CUDA toolkit"
  logs=$(mktemp -d)
  trap 'rm -rf "$logs"' EXIT
}

find_nccl() {
  if [ -n "${NCCL_RELEASES:-}" ]; then echo "$NCCL_RELEASES/nccl-$1"; else fetch_nccl "$1"; fi
}

# record NAME RANKS ARGUMENTS...: writes report NAME, prints the output in one piece, and notes a
# failure.
record() {
  local status=0
  mpirun -np "$2" --bind-to none ./gin-tests --timeout 30 --json "${RESULTS:-results}/$1.json" \
    "${@:3}" >"$logs/$1" 2>&1 </dev/null || status=$?
  [ "$status" = "${expected_status:-0}" ] || echo "$1" >>"$logs/failed"
  cat "$logs/$1"
}

# choose_backend BACKEND: makes later runs use it, on the software InfiniBand adapter, and sets `way`
# to what their names end with. An empty one leaves both choices to gin-tests.
choose_backend() {
  way=${1:+-soft-ib-$1}
  way_flags=()
  [ -z "$way" ] || way_flags=(--nic soft-ib --backend "$1")
}
choose_backend ""

# run_on_gpu NAME RANKS LIBRARY ARGUMENTS...
run_on_gpu() {
  record "$1" "$2" --target nccl --lib "$3" "${way_flags[@]}" "${@:4}"
}

finish_gpu_runs() {
  wait
  if [ -f "$logs/failed" ]; then
    say "failed: $(xargs <"$logs/failed")"
    exit 1
  fi
}
