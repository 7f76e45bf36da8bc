# shellcheck shell=bash
# shellcheck disable=SC2154 # hosts.sh sets `scratch`.
# `ci/cross-node --four-hosts`: the ways to break a host, and what gin-tests must then say.

# A case's deadline, and how much longer a job that has lost a host may take to end.
deadline=4
grace=15
rings=(put::offsets put::cross_node)
pairs=(bench --pairs -n 1 -w 0 -e 4K)
wrong=0

# lose_large HOST input|output
lose_large() {
  local interface=iifname
  [ "$2" = input ] || interface=oifname
  in_network_of "$1" nft -f - <<RULES
table inet fault {
  chain $2 { type filter hook $2 priority 0; $interface "data" meta length > 1200 drop; }
}
RULES
}

slow_down() {
  local limit=(root tbf rate 100mbit burst 64kb latency 50ms)
  in_network_of "$1" tc qdisc add dev data "${limit[@]}"
  in_network_of switch tc qdisc add dev "data-$1" "${limit[@]}"
}

# set_links HOST up|down NETWORK...
set_links() {
  local network
  for network in "${@:3}"; do in_network_of "$1" ip link set "$network" "$2"; done
}

mend() {
  clear_hosts
  in_network_of "$1" nft flush ruleset
  in_network_of "$1" tc qdisc delete dev data root 2>/dev/null || true
  in_network_of switch tc qdisc delete dev "data-$1" root 2>/dev/null || true
  set_links "$1" up control data
  for other in 1 2 3 4; do in_network_of "$other" ip neighbour flush all; done
}

start() {
  as_root rm -f "$scratch"/report.*
  began=$SECONDS
  run_on_hosts 150 --json "$scratch/report.json" "$@" >"$scratch/output" 2>&1 </dev/null &
  job=$!
}

finish() {
  status=0
  wait "$job" || status=$?
}

run() {
  start "$@"
  finish
}

# cut_mid_run HOST NETWORK...: afterwards `began` is the time of the cut.
cut_mid_run() {
  start --timeout $deadline --repeat 1000000 put::
  wait_for 60 as_root grep -qs case_started "$scratch/report.jsonl" || true
  set_links "$1" down "${@:2}"
  began=$SECONDS
  finish
}

holds() { as_root jq -e "$1" "$scratch/report.json" >/dev/null; }

# judge TITLE CHECK...: says whether the check holds of the job that has just ended.
judge() {
  local suspect
  suspect=$(as_root jq -r '(.backends[0] // .run).suspects[0] | if . then "\(.host): \(.why)" else "no suspect" end' \
    "$scratch/report.json") || true
  if "${@:2}"; then
    say "right, in $((SECONDS - began)) s: $1: $suspect"
  else
    cat "$scratch/output"
    say "WRONG, in $((SECONDS - began)) s and with status $status: $1: $suspect"
    wrong=$((wrong + 1))
  fi
}

# names_none STATUS
names_none() { [ "$status" = "$1" ] && holds '(.run.suspects // []) == []'; }

# names HOST STATUS WORDS: it is the only suspect, for a reason that has those words. The terminal
# says so before any failure's details.
names() {
  [ "$status" = "$2" ] &&
    [[ $(grep -m 1 -E '^(suspect:|FAIL|slow:) ' "$scratch/output") == "suspect: node-$1 "*"$3"* ]] &&
    holds ".run.suspects | map(.host) == [\"node-$1\"] and (.[0].why | contains(\"$3\"))"
}

names_first() { [ "$status" != 0 ] && holds ".run.suspects[0].host == \"node-$1\""; }

names_in_time() { names_first "$1" && [ $((SECONDS - began)) -le $((deadline + grace)) ]; }

# Of the 56 directions between 8 ranks, 12 lead from the host to another. Those and their ways back
# cannot be measured.
tries_every_pair() {
  names "$1" 1 "large packets are lost on the way out" &&
    holds '(.failures | length) == 12 and (.rows | map(select(.measure == "stream")) | length) == 32'
}

doctor_names() {
  [ "$status" = 1 ] && grep -q "GIN starts but does not work.*8 B arrives" "$scratch/output" &&
    grep -q "suspect: node-$1" "$scratch/output" &&
    holds ".backends[0].suspects | map(.host) == [\"node-$1\"]"
}

check_healthy_hosts() {
  run "${rings[@]}"
  judge "healthy" names_none 0
  judge "each rank's NIC" holds '.run.rank_devices | map(.nics) == [range(8) | ["data"]]'
  run "${pairs[@]}"
  judge "healthy, bench --pairs" names_none 0
  run --fault flip-bit "${rings[@]}"
  judge "a fault in every rank" names_none 1
}

check_four_ways() {
  cut_mid_run "$1" control data
  judge "node-$1 down" names_in_time "$1"
  mend "$1"

  lose_large "$1" input
  run --timeout $deadline "${rings[@]}"
  judge "node-$1 loses large packets inbound" names "$1" 1 "large packets are lost on the way in"
  mend "$1"

  lose_large "$1" output
  run --timeout $deadline "${rings[@]}"
  judge "node-$1 loses large packets outbound" names "$1" 1 "large packets are lost on the way out"
  mend "$1"

  slow_down "$1"
  run "${pairs[@]}"
  judge "node-$1 slow" names "$1" 0 "slow"
  mend "$1"
}

# The same faults, met in other ways.
check_variations() {
  lose_large "$1" output
  run "${pairs[@]}"
  judge "node-$1 loses large packets, bench --pairs" tries_every_pair "$1"
  mend "$1"

  lose_large "$1" input
  run doctor --timeout $deadline
  judge "node-$1 loses large packets, doctor" doctor_names "$1"
  mend "$1"

  slow_down "$1"
  run --timeout 2 put::size_sweep
  judge "node-$1 slow, a case" names "$1" 1 "slow"
  mend "$1"

  cut_mid_run "$1" data
  judge "node-$1 loses only its data network" names_first "$1"
  mend "$1"
}

break_hosts() {
  [ $# -gt 0 ] || set -- 1 2 3 4
  for host; do
    [[ $host == [1-4] ]] || die "--four-hosts takes the numbers of hosts, from 1 to 4, and not: $host"
  done
  want "the nft command" nftables have nft
  want "jq" jq have jq
  install_missing
  build
  make_hosts 4
  check_healthy_hosts
  for broken; do check_four_ways "$broken"; done
  check_variations "$1"
  say "$wrong wrong"
  [ $wrong = 0 ]
}
