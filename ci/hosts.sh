# shellcheck shell=bash
# Hosts made of network namespaces, named node-1 and so on. Source it after lib.sh.
#
# As on a cluster, each has two networks: MPI and the scheduler use `control`, and GIN uses `data`.
# The addresses exist only inside the namespaces, so several copies can run at once.

control=10.77.0
data=10.77.1
prefix=gin-tests-$$
host_count=0

# Debian keeps ip, tc, nft and daemons there.
PATH=$PATH:/usr/sbin:/sbin

want_host_tools() {
  want_build_tools
  want "the ip and tc commands" iproute2 have tc
}

# in_network_of HOST COMMAND...: HOST is a number, or `switch`.
in_network_of() { as_root ip netns exec "$prefix-$1" "${@:2}"; }

# on_host HOST COMMAND...: runs the command as a process of that host.
on_host() { as_root "$scratch/enter" "$control.$1" "exec $(printf '%q ' "${@:2}")"; }

processes_on_hosts() {
  local host
  for host in $(seq "$host_count"); do
    as_root ip netns pids "$prefix-$host" 2>/dev/null || true
  done
}

# Ends all that runs on the hosts, and whatever that starts meanwhile.
clear_hosts() {
  local pids
  for _ in {1..50}; do
    mapfile -t pids < <(processes_on_hosts)
    [ ${#pids[@]} -gt 0 ] || return 0
    as_root kill -KILL "${pids[@]}" 2>/dev/null || true
    sleep 0.1
  done
}

remove_hosts() {
  local host
  clear_hosts
  for host in $(seq "$host_count") switch; do
    as_root ip netns delete "$prefix-$host" 2>/dev/null || true
  done
  as_root rm -rf "$scratch"
}

# plug HOST NETWORK SUBNET: the switch's end of the cable is named NETWORK-HOST.
plug() {
  in_network_of switch ip link add "$2-$1" up master "$2" type veth peer name "$2" netns "$prefix-$1"
  in_network_of "$1" ip address add "$3.$1/24" dev "$2"
  in_network_of "$1" ip link set "$2" up
}

# make_hosts COUNT: also sets `scratch` to a directory, and `gin_tests` to a copy of what `build`
# made. All of it goes when the script ends.
make_hosts() {
  local host
  host_count=$1
  scratch=$(mktemp -d)
  trap remove_hosts EXIT
  trap 'exit 130' INT TERM HUP
  # shellcheck disable=SC2154 # lib.sh sets them.
  cp "${executables[@]/#/$target_dir/release/}" "$scratch"
  gin_tests=$scratch/gin-tests

  as_root ip netns add "$prefix-switch"
  in_network_of switch ip link add name control up type bridge
  in_network_of switch ip link add name data up type bridge
  echo "127.0.0.1 localhost" >"$scratch/hosts"
  for host in $(seq "$host_count"); do
    as_root ip netns add "$prefix-$host"
    in_network_of "$host" ip link set lo up
    plug "$host" control "$control"
    plug "$host" data "$data"
    echo "$control.$host node-$host" >>"$scratch/hosts"
  done

  # Stands in for ssh: "enter ADDRESS COMMAND..." runs the command on that host. Its mounts are its
  # own, so not even a killed job leaves anything in /dev/shm.
  cat >"$scratch/enter" <<ENTER
#!/bin/sh
host=\${1##*.}
shift
export TMPDIR=$scratch OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export NCCL_SOCKET_IFNAME==data OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_btl_tcp_if_include=control OMPI_MCA_oob_tcp_if_include=control
exec ip netns exec "$prefix-\$host" unshare --uts --mount sh -ec "
  echo node-\$host >/proc/sys/kernel/hostname
  mount --bind $scratch/hosts /etc/hosts
  mount -t tmpfs shm /dev/shm
  \$*"
ENTER
  chmod +x "$scratch/enter"
}

# run_on_hosts SECONDS ARGUMENTS...: runs gin-tests on the reference, with 2 ranks on each host. Its
# reports go to `$scratch/results`.
run_on_hosts() {
  on_host 1 env -C "$scratch" timeout --kill-after 5 "$1" mpirun -np $((2 * host_count)) \
    --host "$(seq -s , -f "$control.%g:2" "$host_count")" --mca plm_rsh_agent "$scratch/enter" \
    --mca plm_rsh_no_tree_spawn 1 --mca routed direct --bind-to none \
    "$gin_tests" --target reference "${@:2}"
}

# wait_for SECONDS COMMAND...: fails unless the command succeeds within that time.
wait_for() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    [ $SECONDS -lt $deadline ] || return 1
    sleep 0.2
  done
}
