//! Settings as sites and cloud images ship them, in a configuration file.

use gin_device::Vendor;

use super::roce::roce;
use super::{Described, assert_matches, library};

fn healthy() -> Described {
    roce("2.32.7", 9000)
}

fn plugin(strings: &str) -> Vec<u8> {
    [library(), b"\0", strings.as_bytes(), b"\0"].concat()
}

#[test]
fn a_network_needs_something_that_provides_it() {
    healthy()
        .configured("NCCL_NET=gIB NCCL_CROSS_NIC=0 NCCL_IB_TC=52")
        .says(&["blocker settings: NCCL_NET=gIB names a network that nothing provides*remove NCCL_NET from /etc/nccl.conf"])
        .file("usr/lib/libnccl-net.so", plugin("IBext"))
        .says(&["warning settings: NCCL_NET=gIB *libnccl-net.so does not seem to provide"])
        .file("usr/lib/libnccl-net.so", plugin("GIB"))
        .says_nothing()
        .set("NCCL_NET_PLUGIN=none")
        .says(&["blocker settings: NCCL_NET=gIB"])
        .set("NCCL_NET_PLUGIN=STATIC_PLUGIN")
        .says_nothing();
    healthy().set("NCCL_NET=ib").says_nothing().set("NCCL_IB_DISABLE=1").says(&[
        "blocker RDMA devices",
        "warning GDRCopy",
        "blocker settings: NCCL_NET=ib needs an RDMA port",
    ]);
}

#[test]
fn rccl_has_further_networks_of_its_own() {
    let machine = Described::bare(Vendor::Amd, "2.30.4")
        .nic("ionic_0", "0000:11:00.0", "Ethernet")
        .set("NCCL_CUMEM_ENABLE=1 NCCL_DMABUF_ENABLE=1 NCCL_NET=ROCM-IB")
        .says(&["blocker settings: NCCL_NET=ROCM-IB names a network that nothing provides"]);
    // The file is mapped by now, so it must be replaced and not rewritten.
    machine.without("lib/librccl.so.1").file("lib/librccl.so.1", plugin("ROCM-IB")).says_nothing();
}

#[test]
fn a_switch_in_a_file_is_to_be_set_to_1() {
    for name in ["NCCL_CUMEM_ENABLE", "NCCL_GIN_ENABLE", "NCCL_WIN_ENABLE"] {
        healthy()
            .configured(&format!("{name}=0 NCCL_IB_GID_INDEX=3 NCCL_IB_HCA==mlx5_0"))
            .says(&[&format!(
                "blocker settings: {name}=0 * (/etc/nccl.conf sets {name}); set {name}=1 in the environment"
            )])
            .set(&format!("{name}=1"))
            .says_nothing();
    }
    // To unset it would leave it off.
    Described::bare(Vendor::Amd, "2.30.4")
        .set("NCCL_CUMEM_ENABLE=0")
        .says(&["blocker RDMA devices", "blocker settings: *; set NCCL_CUMEM_ENABLE=1"]);
}

#[test]
fn every_complaint_of_a_files_setting_names_the_file_and_does_not_say_unset() {
    for (release, setting) in [
        ("2.28.9", "NCCL_NET=Socket"),
        ("2.29.3", "NCCL_CROSS_NIC=0"),
        ("2.31.2", "NCCL_IB_DISABLE=1"),
        ("2.31.2", "NCCL_IB_HCA=ibp"),
        ("2.32.7", "NCCL_GIN_TYPE=4"),
        ("2.32.7", "NCCL_GIN_TYPE=5"),
        ("2.32.7", "NCCL_GIN_TYPE=9"),
        ("2.32.7", "NCCL_GIN_NCONNECTIONS=0"),
        ("2.32.7", "NCCL_GIN_GDAKI_QP_DEPTH=0"),
        ("2.32.7", "NCCL_GIN_GDAKI_CQ_TYPE=3"),
        ("2.32.7", "NCCL_GIN_GDAKI_NIC_HANDLER=2"),
        ("2.32.7", "NCCL_GIN_PLUGIN=absent"),
        ("2.32.7", "NCCL_TUNER_PLUGIN=absent"),
        ("2.32.7", "NCCL_IBVERBS_LIB=absent"),
        ("2.32.7", "NCCL_IB_GID_INDEX=4"),
        ("2.32.7", "NCCL_IB_ADDR_RANGE=192.0.2.0/24"),
        ("2.32.7", "NCCL_NET_FORCE_MERGE=mlx5_0,mlx5_1"),
        ("2.32.7", "NCCL_SOCKET_IFNAME=ib0"),
        ("2.32.7", "NCCL_GRAPH_FILE=@/absent"),
    ] {
        let machine = roce(release, 9000).file("proc/driver/nvidia/params", "");
        let lines = machine.configured(setting).complaints("");
        let name = setting.split_once('=').unwrap().0;
        assert_matches(&lines, &[&format!("*(/etc/nccl.conf sets {name})")]);
        assert!(!lines[0].contains("unset"), "{lines:?}");
    }
}

#[test]
fn a_topology_file_must_exist_and_be_for_this_host() {
    let gpu_at = |bus_id| format!(r#"<system><pci busid="{bus_id}" class="0x030200"/></system>"#);
    healthy()
        .gpus(|gpu| gpu.bus_id = "000a:00:00.0".into())
        .configured("NCCL_TOPO_FILE=/opt/absent-site/topo.xml NCCL_IGNORE_CPU_AFFINITY=1")
        .says(&["warning settings: NCCL_TOPO_FILE=/opt/absent-site/topo.xml does not exist"])
        .file("opt/absent-site/topo.xml", gpu_at("000A:00:00.0"))
        .says_nothing()
        .file("opt/absent-site/topo.xml", gpu_at("0001:00:00.0"))
        .says(&["warning settings: NCCL_TOPO_FILE=* describes none of this host's GPUs"])
        .file("opt/absent-site/topo.xml", r#"<system><pci busid="0001:00:00.0"/></system>"#)
        .says_nothing();
}

#[test]
fn other_programs_variables_are_left_alone() {
    let known = "NCCL_ASYNC_ERROR_HANDLING NCCL_BLOCKING_WAIT NCCL_TIMEOUT NCCL_TESTS_SPLIT_MASK NCCL_INSPECTOR_ENABLE";
    let unread = format!("{known} NCCL_SOCKET_TIMEOUT");
    let machine = unread.split(' ').fold(healthy(), |it, name| it.configured(&format!("{name}=1")));
    assert_matches(&machine.complaints(&unread), &[]);
    let mut lines: Vec<_> = machine.lines(&unread).into_iter().map(|(_, line)| line).collect();
    lines.retain(|line| line.contains("ignores"));
    assert_matches(&lines, &["ok settings: *ignores NCCL_SOCKET_TIMEOUT, which may be another"]);
}

#[test]
fn an_ipv6_fabrics_range_must_hold_each_ports_address() {
    healthy()
        .of_nic("mlx5_0", "ports/1/gids/2", "2001:db8:1::1")
        .of_nic("mlx5_0", "ports/1/gids/3", "2001:db8:1::1")
        .configured("NCCL_NET_PLUGIN=none NCCL_IB_HCA=mlx5 NCCL_SOCKET_IFNAME=eth1")
        .configured("NCCL_IB_ADDR_FAMILY=AF_INET6 NCCL_IB_ADDR_RANGE=2001:db8::/32")
        .says_nothing()
        .set("NCCL_IB_ADDR_RANGE=fd02::/16")
        .says(&["warning GID: NCCL_IB_ADDR_RANGE=fd02::/16 holds no address of mlx5_0:1; *2001:db8:1::1"]);
}

#[test]
fn a_plugin_that_loads_by_default_may_need_no_rdma_device() {
    let bare = || Described::bare(Vendor::Nvidia, "2.31.2");
    let no_devices = ["warning RDMA devices: there are none"];
    bare()
        .file("usr/lib/libnccl-net-ofi.so", library())
        .set("NCCL_NET_PLUGIN=ofi")
        .says(&no_devices);
    bare()
        .file("usr/lib/libnccl-net.so", library())
        .says(&no_devices)
        .file("usr/lib/libnccl-net.so", "broken")
        .says(&["blocker RDMA devices", "warning plugins: *does not load"]);
    Described::infiniband("2.31.2")
        .file("usr/lib/libnccl-net.so", library())
        .of_nic("mlx5_0", "ports/1/state", "1: DOWN")
        .says(&["blocker RDMA devices: 0 active"]);
}
