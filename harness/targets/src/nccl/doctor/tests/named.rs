//! Settings that name something which the host may lack.

use gin_provider::facts::Interface;

use super::{Described, compile, library};

fn healthy() -> Described {
    Described::infiniband("2.32.7")
}

#[test]
fn files_to_read() {
    healthy()
        .set("NCCL_GRAPH_FILE=@/graph.xml NCCL_TUNER_CONFIG_PATH=@/usr")
        .says(&[
            "blocker settings: NCCL_GRAPH_FILE=*/graph.xml does not exist*unset NCCL_GRAPH_FILE",
            "warning settings: NCCL_TUNER_CONFIG_PATH=*/usr is a folder",
        ])
        .file("graph.xml", "<graphs/>")
        .set("NCCL_TUNER_CONFIG_PATH=@/graph.xml")
        .says_nothing();
}

#[test]
fn files_to_write() {
    for name in ["NCCL_DEBUG_FILE", "NCCL_TOPO_DUMP_FILE", "NCCL_GRAPH_DUMP_FILE"] {
        healthy()
            .set(&format!("{name}=@/logs/nccl.%h.%p"))
            .says(&[&format!("warning settings: {name}=* is in a folder that does not exist")])
            .file("logs/other", "")
            .says_nothing();
    }
    healthy().set("NCCL_DEBUG_FILE=/dev/null").says_nothing();
    healthy().set("NCCL_DEBUG_FILE=@/logs/%h/nccl").says_nothing();
    healthy().set("NCCL_DEBUG_FILE=@/usr").says(&["warning settings: * is a folder"]);
}

#[test]
fn cpus() {
    healthy()
        .set("NCCL_PROXY_CPUSET=1,96")
        .says_nothing()
        .file("sys/devices/system/cpu/cpu1/online", "1")
        .says(&["warning settings: NCCL_PROXY_CPUSET names CPUs that this host lacks: 96;"])
        .set("NCCL_PROXY_CPUSET=1")
        .says_nothing();
}

#[test]
fn plugins_that_carry_no_data() {
    for kind in ["tuner", "profiler", "env"] {
        let name = format!("NCCL_{}_PLUGIN", kind.to_uppercase());
        healthy()
            .set(&format!("{name}=none"))
            .says_nothing()
            .set(&format!("{name}=own"))
            .says(&[&format!("warning plugins: {name} names own, which was not found")])
            .file(&format!("usr/lib/libnccl-{kind}-own.so"), library())
            .says_nothing();
    }
    healthy()
        .file("usr/lib/libnccl-net.so", compile("int ncclTunerPlugin_v5;"))
        .set("NCCL_TUNER_PLUGIN=own")
        .says_nothing();
}

#[test]
fn a_library_of_verbs() {
    healthy()
        .set("NCCL_IBVERBS_LIB=libabsent.so")
        .says(&["warning rdma-core: *passes over NCCL_IBVERBS_LIB, since libabsent.so does not"]);
}

/// `eth0` has 192.0.2.1/24, `eth1` has 2001:db8::1/64, and `ib0` has no address.
fn with_addresses() -> Described {
    let eth0 = Interface {
        name: "eth0".into(),
        address: [192, 0, 2, 1].into(),
        netmask: [255, 255, 255, 0].into(),
        subnet: [192, 0, 2, 0].into(),
    };
    let ipv6 = "00000000000000000000000000000001 01 80 10 80 lo
                20010db8000000000000000000000001 03 40 00 80 eth1";
    let machine = Described { interfaces: Some(vec![eth0]), ..healthy() };
    let up = |it: Described, name| it.file(&format!("sys/class/net/{name}/operstate"), "up");
    ["eth0", "eth1", "ib0"].into_iter().fold(machine, up).file("proc/net/if_inet6", ipv6)
}

#[test]
fn an_interface_must_be_up_and_have_an_address() {
    for list in ["eth0", "eth1", "lo", "ib,eth", "^docker,lo", "=eth0:1", "x"] {
        with_addresses().set(&format!("NCCL_SOCKET_IFNAME={list}")).says_nothing();
    }
    with_addresses()
        .set("NCCL_SOCKET_IFNAME=ib")
        .says(&["blocker settings: *; ib0 has no IP address; name one of lo, eth0, eth1 in"])
        .set("NCCL_SOCKET_IFNAME=eth0")
        .file("sys/class/net/eth0/operstate", "down")
        .says(&["blocker settings: *; eth0 is down; name one of lo, eth1 in"]);
    with_addresses()
        .set("NCCL_SOCKET_FAMILY=AF_INET6")
        .says_nothing()
        .set("NCCL_SOCKET_IFNAME=eth0")
        .says(&["blocker settings: *eth0 has no AF_INET6 address; name one of eth1 in"])
        .without("proc/net/if_inet6")
        .says(&["blocker settings: *; unset NCCL_SOCKET_FAMILY"]);
}

#[test]
fn addresses() {
    for near in ["192.0.2.7:9", "127.0.0.1:9", "[2001:db8::7]:9", "head:9"] {
        with_addresses().set(&format!("NCCL_COMM_ID={near}")).says_nothing();
    }
    for far in ["198.51.100.7:9", "[2001:db8:1::7]:9"] {
        with_addresses()
            .set(&format!("NCCL_COMM_ID={far}"))
            .says(&["blocker settings: NCCL_COMM_ID names *no interface is in its subnet"]);
        // A described machine's addresses are not known.
        healthy().set(&format!("NCCL_COMM_ID={far}")).says_nothing();
    }
    for own in ["192.0.2.1:9", "0.0.0.0:9", "localhost:9"] {
        with_addresses().set(&format!("NCCL_RAS_ADDR={own}")).says_nothing();
    }
    with_addresses()
        .set("NCCL_RAS_ADDR=192.0.2.7:9")
        .says(&["warning settings: NCCL_RAS_ADDR names 192.0.2.7, which this host lacks"]);
}

#[test]
fn adapters() {
    let two = || healthy().nic("mlx5_1", "0000:81:00.0", "InfiniBand");
    for list in ["mlx5,ibp", "=mlx5_0:1,mlx5_1:1:2", "mlx5_0,bnxt_re0", "^mlx5_7"] {
        two().set(&format!("NCCL_IB_HCA={list}")).says_nothing();
    }
    two()
        .set("NCCL_IB_HCA==mlx5_0,mlx5_1:2,mlx5_7")
        .says(&["warning settings: NCCL_IB_HCA names mlx5_1:2, mlx5_7, which this host lacks"]);
    two()
        .set("NCCL_NET_FORCE_MERGE=mlx5_0,mlx5_1_dma")
        .says_nothing()
        .set("NCCL_NET_FORCE_MERGE=mlx5_0;mlx5_1,mlx5_2")
        .says(&["blocker settings: NCCL_NET_FORCE_MERGE names mlx5_2, which is not in use"])
        .file("usr/lib/libnccl-net.so", library())
        .says_nothing();
    two()
        .set("NCCL_OOB_NET_IFNAME=eth0")
        .says_nothing()
        .set("NCCL_OOB_NET_ENABLE=1")
        .says(&["blocker settings: NCCL_OOB_NET_IFNAME=eth0 *name some of mlx5_0, mlx5_1"])
        .set("NCCL_OOB_NET_IFNAME=mlx5_1")
        .says_nothing();
}

#[test]
fn partition_keys() {
    let with = |keys: [&str; 3]| {
        let add = |it: Described, (index, key)| {
            it.of_nic("mlx5_0", &format!("ports/1/pkeys/{index}"), key)
        };
        keys.into_iter().enumerate().fold(healthy(), add)
    };
    with(["0xffff", "0x0000", "0x0000"])
        .says_nothing()
        .set("NCCL_IB_PKEY=1")
        .says(&[
            "blocker partition key: NCCL_IB_PKEY=1 names no key of mlx5_0:1; set NCCL_IB_PKEY=0",
        ])
        .set("NCCL_IB_PKEY=77")
        .says(&["blocker partition key: NCCL_IB_PKEY=77"]);
    with(["0x7fff", "0x8600", "0x0000"])
        .says(&["warning partition key: *limited member*set NCCL_IB_PKEY=1, where*0x8600"])
        .set("NCCL_IB_PKEY=1")
        .says_nothing()
        .set("NCCL_IB_PKEY=2 NCCL_IB_PKEY_VALUE=0x600")
        .says_nothing()
        .set("NCCL_IB_PKEY_VALUE=0x8601")
        .says(&[
            "blocker partition key: *=0x8601 is no key of mlx5_0:1; name one of 0x7fff, 0x8600",
        ]);
}
