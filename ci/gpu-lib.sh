# shellcheck shell=bash
# Shared by the scripts that need a GPU.
# shellcheck source=ci/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# They are no settings of a library, so they stay out of the reports.
export -n NCCL_RELEASES NVSHMEM_RELEASES

reports=${RESULTS:-$target_dir/reports}

# The commit that is checked out, if git knows. New records do not make it dirty.
commit_here() {
  local hash
  hash=$(git rev-parse --short HEAD 2>/dev/null) || return 0
  git diff --quiet HEAD -- . ':!results' || hash+=-dirty
  echo "$hash"
}

prepare_for_gpu() {
  commit=$(commit_here)
  if have cargo; then
    want_build_tools
    want "jq, for ci/ledger" jq have jq
    install_missing
    build
  fi
  [ -x gin-tests-cuda ] || die "there is no CUDA worker; building one needs Rust and the CUDA toolkit"
  logs=$(mktemp -d)
  trap 'rm -rf "$logs"' EXIT
  mkdir -p "$reports"
  touch "$logs/to-import"
}

# import_later NAME [VARIANT]: has finish_gpu_runs import report NAME.
import_later() {
  echo "$*" >>"$logs/to-import"
}

# keep_text NAME: prints its input, and keeps it with the reports and in results/.
keep_text() {
  tee "$reports/$1" "results/$1"
}

find_nccl() {
  if [ -n "${NCCL_RELEASES:-}" ]; then echo "$NCCL_RELEASES/nccl-$1"; else fetch_nccl "$1"; fi
}

find_nvshmem() {
  if [ -n "${NVSHMEM_RELEASES:-}" ]; then echo "$NVSHMEM_RELEASES/nvshmem-$1"; else fetch_nvshmem "$1"; fi
}

# record NAME RANKS ARGUMENTS...: writes report NAME, prints the output in one piece, and notes a
# failure.
record() {
  local status=0 variant=
  [[ " $* " != *" --isolate "* ]] || variant=isolate
  rm -f "$reports/$1.json"
  mpirun -np "$2" --bind-to none ./gin-tests --timeout 30 --json "$reports/$1.json" \
    "${@:3}" >"$logs/$1" 2>&1 </dev/null || status=$?
  [ "$status" = "${expected_status:-0}" ] || echo "$1" >>"$logs/failed"
  import_later "$1" "$variant"
  cat "$logs/$1"
}

# choose_backend BACKEND: makes later runs use it, on the software InfiniBand adapter, and sets `way`
# to what their names end with. An empty one means the plugin.
choose_backend() {
  way=${1:+-soft-ib-$1}
  way_flags=(--nic soft)
  [ -z "$way" ] || way_flags=(--nic soft-ib --backend "$1")
}
choose_backend ""

# run_on_gpu NAME RANKS LIBRARY ARGUMENTS...
run_on_gpu() {
  record "$1" "$2" --target nccl --lib "$3" "${way_flags[@]}" "${@:4}"
}

import_reports() {
  local name variant command
  while read -r name variant; do
    command=(ci/ledger ${variant:+--variant "$variant"} "${commit:-COMMIT}" "$reports/$name.json")
    if [ -n "$commit" ] && have jq; then
      "${command[@]}" </dev/null || echo "import-of-$name" >>"$logs/failed"
    else
      say "not imported, for want of git or jq; in a checkout, run: ${command[*]}"
    fi
  done <"$logs/to-import"
}

finish_gpu_runs() {
  wait
  import_reports
  if [ -f "$logs/failed" ]; then
    say "failed: $(xargs <"$logs/failed")"
    exit 1
  fi
}
