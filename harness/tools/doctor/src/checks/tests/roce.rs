//! RDMA over Ethernet.

use super::Described;

const EMPTY: &str = "0000:0000:0000:0000:0000:0000:0000:0000";

/// Its addresses are the usual four: link-local and IPv4, each for RoCE v1 and v2.
fn roce(release: &str, mtu: u32) -> Described {
    let (local, ipv4) =
        ("fe80:0000:0000:0000:0a00:27ff:fe00:0001", "0000:0000:0000:0000:0000:ffff:0a00:0001");
    let machine = Described::infiniband(release).of_nic("mlx5_0", "ports/1/link_layer", "Ethernet");
    let entry = |machine: Described, (index, gid)| {
        let kind = if index % 2 == 0 { "IB/RoCE v1" } else { "RoCE v2" };
        machine
            .of_nic("mlx5_0", &format!("ports/1/gids/{index}"), gid)
            .of_nic("mlx5_0", &format!("ports/1/gid_attrs/types/{index}"), kind)
            .of_nic("mlx5_0", &format!("ports/1/gid_attrs/ndevs/{index}"), "eth1")
    };
    let machine = [local, local, ipv4, ipv4].into_iter().enumerate().fold(machine, entry);
    machine
        .of_nic("mlx5_0", "ports/1/gids/4", EMPTY)
        .file("sys/class/net/eth1/mtu", mtu.to_string())
}

#[test]
fn early_gdaki_assumes_an_mtu_of_4096() {
    let hangs = ["blocker MTU: eth1 of mlx5_0:1 has an MTU of*4096*raise*upgrade*NCCL_GIN_TYPE=2"];
    roce("2.30.7", 1500)
        .says(&hangs)
        .set("NCCL_GIN_TYPE=3")
        .says(&hangs)
        .set("NCCL_GIN_TYPE=2")
        .says_nothing();
    roce("2.28.9", 4096).says(&hangs);
    roce("2.30.7", 4200).says_nothing();
    roce("2.31.2", 1500).says_nothing();
    roce("2.30.7", 1500).nic("mlx5_1", "0000:81:00.0", "Ethernet").says(&["warning MTU"]);
}

#[test]
fn a_port_needs_an_address_that_is_routed() {
    roce("2.32.7", 9000)
        .set("NCCL_IB_GID_INDEX=3")
        .says_nothing()
        .set("NCCL_IB_GID_INDEX=4")
        .says(&["blocker GID: NCCL_IB_GID_INDEX=4 names no address of mlx5_0:1"])
        .set("NCCL_IB_GID_INDEX=2")
        .says(&["warning GID: *RoCE v1 or link-local"])
        .set("NCCL_IB_GID_INDEX=1")
        .says(&["warning GID: *RoCE v1 or link-local"]);
    roce("2.32.7", 9000)
        .of_nic("mlx5_0", "ports/1/gids/2", EMPTY)
        .of_nic("mlx5_0", "ports/1/gids/3", "2001:0db8:0000:0000:0000:0000:0000:0001")
        .says(&["warning GID: there is no IPv4 address on mlx5_0:1"])
        .set("NCCL_IB_ADDR_FAMILY=AF_INET6")
        .says_nothing();
}

#[test]
fn gdaki_misses_the_traffic_class_that_the_driver_forces() {
    let forced =
        || roce("2.30.7", 9000).of_nic("mlx5_0", "tc/1/traffic_class", "Global tclass=106");
    forced()
        .says(&["warning traffic class: *class 106*class 0*set NCCL_IB_TC=106"])
        .set("NCCL_IB_TC=104")
        .says_nothing()
        .set("NCCL_GIN_IB_TC=8")
        .says(&["warning traffic class: *set NCCL_GIN_IB_TC=106"]);
    forced().set("NCCL_GIN_TYPE=2").says_nothing();
}
