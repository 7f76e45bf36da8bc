//! RDMA over Ethernet.

use super::Described;

const EMPTY: &str = "0000:0000:0000:0000:0000:0000:0000:0000";

/// Its addresses are the usual four: link-local and IPv4, each for RoCE v1 and v2.
pub fn roce(release: &str, mtu: u32) -> Described {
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

#[test]
fn the_range_family_and_version_must_fit_an_address() {
    let ipv4 = || roce("2.32.7", 9000);
    ipv4()
        .set("NCCL_IB_ADDR_RANGE=10.0.0.0/8 NCCL_IB_ROCE_VERSION_NUM=2 NCCL_IB_ADDR_FAMILY=AF_INET")
        .says_nothing()
        .set("NCCL_IB_ADDR_RANGE=10.1.0.0/16")
        .says(&[
            "warning GID: NCCL_IB_ADDR_RANGE=10.1.0.0/16 holds no address of mlx5_0:1*10.0.0.1",
        ])
        .set("NCCL_IB_GID_INDEX=3")
        .says_nothing();
    ipv4().set("NCCL_IB_ADDR_RANGE=fd02::/16").says(&["warning GID: *ignores*no IPv4 range"]);
    ipv4().set("NCCL_IB_ADDR_RANGE=10.0.0.1").says(&["warning GID: *ignores*ADDRESS/BITS"]);
    ipv4().set("NCCL_IB_ADDR_FAMILY=ipv6").says(&["warning GID: *ignores NCCL_IB_ADDR_FAMILY"]);
    ipv4().set("NCCL_IB_ADDR_FAMILY=AF_INET6").says(&["warning GID: there is no routable IPv6"]);
    ipv4()
        .set("NCCL_IB_ROCE_VERSION_NUM=1")
        .says_nothing()
        .of_nic("mlx5_0", "ports/1/gids/2", EMPTY)
        .says(&["warning GID: NCCL_IB_ROCE_VERSION_NUM=1 fits no address of mlx5_0:1"]);
    // InfiniBand ports take no notice of any of them.
    Described::infiniband("2.32.7").set("NCCL_IB_ADDR_RANGE=fd02::/16").says_nothing();
}

fn bonded(release: &str) -> Described {
    roce(release, 9000)
        .file("sys/class/net/eth1/bonding/mode", "802.3ad 4")
        .file("sys/class/net/eth1/bonding/slaves", "p0 p1")
        .file("sys/class/net/p0/compat/devlink/lag_port_select_mode", "queue_affinity")
        .file("sys/class/net/p0/operstate", "up")
}

#[test]
fn gin_may_use_one_link_of_a_bond_before_2_32() {
    let one_link = ["warning bond: before NCCL 2.32, GIN may use only one link*mlx5_0:1"];
    bonded("2.31.2")
        .says(&one_link)
        .file("sys/class/net/p0/compat/devlink/lag_port_select_mode", "hash")
        .says_nothing();
    bonded("2.30.7")
        .says(&one_link)
        .file("sys/class/net/eth1/bonding/mode", "active-backup 1")
        .says_nothing();
    bonded("2.32.7")
        .says_nothing()
        .set("NCCL_GIN_GDAKI_LAG_AWARE_DISABLE=1")
        .says(&["warning bond: with NCCL_GIN_GDAKI_LAG_AWARE_DISABLE, GIN may use only one"]);
}

#[test]
fn a_bond_hides_a_link_that_is_down() {
    bonded("2.32.7")
        .file("sys/class/net/p1/operstate", "down")
        .says(&["warning bond: mlx5_0:1 has lost its link p1;"]);
}
