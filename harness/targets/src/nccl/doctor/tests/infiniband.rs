//! Adapters, their ports, and what stands between them and a GPU.

use std::os::unix::fs::symlink;

use gin_device::Vendor;

use super::Described;

fn healthy() -> Described {
    Described::infiniband("2.32.7")
}

fn dual_port(release: &str) -> Described {
    Described::infiniband(release).nic("mlx5_1", "0000:11:00.1", "InfiniBand")
}

#[test]
fn a_healthy_machine_gets_no_complaint_on_any_release_or_backend() {
    for release in ["2.28.7", "2.29.3", "2.29.7", "2.30.4", "2.30.7", "2.31.2", "2.32.7"] {
        let machine = Described::infiniband(release).nic("mlx5_1", "0000:81:00.0", "InfiniBand");
        machine
            .says_nothing()
            .set("NCCL_GIN_TYPE=2")
            .says_nothing()
            .set("NCCL_GIN_TYPE=3")
            .says_nothing();
    }
}

#[test]
fn without_rdma_only_a_new_nccl_with_gdrcopy_has_a_way() {
    Described::bare(Vendor::Nvidia, "2.31.2").says(&["blocker RDMA devices: there are none"]);
    Described::bare(Vendor::Nvidia, "2.32.7")
        .says(&["blocker RDMA devices: there are none", "warning GDRCopy: there is no /dev/gdrdrv"])
        .file("dev/gdrdrv", "")
        .says(&["warning RDMA devices", "warning GDRCopy: libgdrapi.so.2 does not load"])
        .linked("usr/lib/libgdrapi.so.2", "libgdrapi.so.2.5")
        .says(&["warning RDMA devices"]);
}

#[test]
fn ports_that_are_down_hidden_or_closed() {
    let two = || dual_port("2.31.2");
    let machine = two().of_nic("mlx5_1", "ports/1/state", "1: DOWN");
    let machine = machine.says(&["warning RDMA devices: 1 active; mlx5_1:1 is DOWN"]);
    let machine = ["mlx5_0", "^mlx5_1", "=mlx5_0:1", "^=mlx5_1:1,mlx5"]
        .iter()
        .fold(machine, |it, list| it.set(&format!("NCCL_IB_HCA={list}")).says_nothing());
    machine
        .set("NCCL_IB_HCA=mlx5_1")
        .says(&["blocker RDMA devices: 0 active"])
        .set("NCCL_IB_HCA==mlx5,mlx5_0:2")
        .says(&["blocker RDMA devices: NCCL_IB_HCA=*leaves none; name some of mlx5_0:1, mlx5_1:1"]);
    two()
        .set("NCCL_IB_DISABLE=0")
        .says_nothing()
        .set("NCCL_IB_DISABLE=1")
        .says(&["blocker*unset NCCL_IB_DISABLE"]);
    two()
        .without("dev/infiniband/uverbs-mlx5_1")
        .says(&["warning RDMA devices: mlx5_1: there is no /dev/infiniband/uverbs-mlx5_1"])
        .without("dev/infiniband")
        .says(&["blocker RDMA devices: /dev/infiniband has no uverbs device"]);
}

#[test]
fn adapters_of_two_kinds_or_too_old() {
    healthy()
        .nic("mlx5_1", "0000:81:00.0", "Ethernet")
        .says(&["warning RDMA devices: *InfiniBand (mlx5_0:1) to RoCE (mlx5_1:1)"])
        .set("NCCL_IB_HCA=mlx5_0")
        .says_nothing()
        .nic("mlx4_0", "0000:82:00.0", "InfiniBand")
        .set("NCCL_IB_HCA=mlx4")
        .says(&["blocker RDMA devices: mlx4_0:1*ConnectX-4"]);
}

#[test]
fn rdma_core_is_missing_broken_or_old() {
    healthy()
        .without("usr/lib/libmlx5.so.1")
        .says(&["blocker rdma-core: libmlx5.so.1 does not load"]);
    healthy()
        .without("usr/lib/libibverbs.so.1")
        .says(&["blocker rdma-core: libibverbs.so.1 does not load: it was not found"])
        .linked("usr/lib/libibverbs.so.1", "libibverbs.so.1.14.39.0")
        .says(&["warning rdma-core: *release 39; GIN needs rdma-core 44"])
        .file("opt/libibverbs.so.1", "not a library")
        .set("LD_LIBRARY_PATH=@/opt")
        .says(&["blocker rdma-core: */opt/libibverbs.so.1 does not load: *too short"])
        .set("NCCL_IBVERBS_LIB=libibverbs.so.1.14.50.0")
        .says_nothing();
}

#[test]
fn fused_ports_turn_gin_off_in_some_releases() {
    let fused = [
        "blocker fused ports: *mlx5_0:1 and mlx5_1:1*2.29.2 to 2.30.4; set NCCL_IB_MERGE_NICS=0, or upgrade",
    ];
    dual_port("2.28.9").says_nothing();
    dual_port("2.29.2").says(&fused).set("NCCL_IB_MERGE_NICS=0").says_nothing();
    dual_port("2.29.3").says(&fused).set("NCCL_IB_HCA=mlx5_0").says_nothing();
    dual_port("2.30.4").says(&fused).set("NCCL_NET_MERGE_LEVEL=LOC").says_nothing();
    dual_port("2.30.7").says_nothing();
    Described::infiniband("2.29.7")
        .nic("mlx5_1", "0000:11:01.0", "InfiniBand")
        .says(&fused)
        .set("NCCL_IB_MERGE_VFS=0")
        .says_nothing()
        .set("NCCL_NET_MERGE_LEVEL=PIX")
        .says(&["warning fused ports: NCCL_NET_MERGE_LEVEL=PIX"])
        .set("NCCL_NET_FORCE_MERGE=mlx5_0,mlx5_1")
        .says(&["blocker fused ports: *unset NCCL_NET_FORCE_MERGE"]);
}

#[test]
fn a_nic_reaches_gpu_memory_by_what_its_backend_can_use() {
    let dma_buf = || healthy().without("sys/module/nvidia_peermem").says_nothing();
    dma_buf()
        .set("NCCL_DMABUF_ENABLE=0")
        .says(&["blocker peer memory or DMA-BUF: neither*modprobe nvidia_peermem"]);
    dma_buf()
        .file("proc/sys/kernel/osrelease", "5.15.0-91-generic")
        .says(&["warning peer memory or DMA-BUF: *Linux 6.1, and this is 5.15"])
        .set("NCCL_GIN_TYPE=2")
        .says_nothing();
    dma_buf()
        .gpus(|gpu| gpu.dma_buf = Some(false))
        .file("sys/module/nv_peer_mem/version", "1.3")
        .says(&["warning peer memory or DMA-BUF: *old nv_peer_mem"])
        .set("NCCL_GIN_TYPE=3")
        .says(&["blocker peer memory or DMA-BUF: *old nv_peer_mem"])
        .set("NCCL_GIN_TYPE=2")
        .says_nothing();
}

#[test]
fn gdaki_needs_connectx_and_sound_settings() {
    let other =
        Described::bare(Vendor::Nvidia, "2.32.7").nic("bnxt_re_0", "0000:11:00.0", "Ethernet");
    other
        .says_nothing()
        .set("NCCL_GIN_TYPE=3")
        .says(&["blocker GDAKI: *no ConnectX*NCCL_GIN_TYPE=2"]);
    healthy()
        .set("NCCL_GIN_GDAKI_QP_DEPTH=0")
        .says(&["blocker GDAKI: *QP_DEPTH=0"])
        .set("NCCL_GIN_TYPE=2")
        .says_nothing();
    healthy().set("NCCL_GIN_GDAKI_CQ_TYPE=3").says(&["warning GDAKI: *CQ_TYPE=3 is not one of"]);
    healthy()
        .file("proc/driver/nvidia/params", "RegistryDwords: \"\"\n")
        .says_nothing()
        .set("NCCL_GIN_GDAKI_NIC_HANDLER=2 NCCL_GIN_GDAKI_CQ_TYPE=1")
        .says(&["warning GDAKI: *lacks PeerMappingOverride=1", "warning GDAKI: *hangs a flush"])
        .file(
            "proc/driver/nvidia/params",
            "RegistryDwords: \"Other=2; PeerMappingOverride=0x1;\"\n",
        )
        .says(&["warning GDAKI: *return before the last get"]);
}

#[test]
fn early_gdaki_may_not_connect_virtual_functions() {
    let function =
        |release, id| Described::infiniband(release).of_nic("mlx5_0", "device/device", id);
    function("2.30.7", "0x101e").says(&["warning GDAKI: *virtual function (mlx5_0:1)"]);
    function("2.30.7", "0x1021").says_nothing();
    function("2.31.2", "0x101e").says_nothing();
}

#[test]
fn the_software_adapters_port_is_held_to_the_same_limits() {
    let on = |release, link: &str, mtu: &str| {
        let port = gin_nic::verbs::Port { link: link.parse().unwrap(), mtu: mtu.parse().unwrap() };
        Described { adapter: Some(port), ..Described::bare(Vendor::Nvidia, release) }
    };
    for link in ["ib", "roce"] {
        on("2.30.7", link, "4096").says_nothing();
        on("2.30.7", link, "1024")
            .says(&["blocker MTU: mlx5_soft:1 has an MTU of 1024; GDAKI*assumes an MTU of 4096"])
            .set("NCCL_GIN_TYPE=2")
            .says_nothing();
    }
    on("2.30.7", "ib-grh", "4096")
        .says(&["blocker GDAKI: mlx5_soft:1 requires a global routing header"])
        .set("NCCL_GIN_TYPE=2")
        .says_nothing();
    on("2.30.4", "ib-grh", "4096").set("NCCL_GIN_TYPE=2").says(&["blocker *up to 2.30.4 does not"]);
    on("2.31.2", "ib-grh", "1024").says_nothing();
}

#[test]
fn pci_traffic_that_goes_through_the_cpu_matters_on_bare_metal() {
    // One other capability, and then ACS.
    let configuration = |control: u8| {
        let mut bytes = vec![0; 4096];
        bytes[0x100..0x104].copy_from_slice(&0x1401_0001u32.to_le_bytes());
        bytes[0x140..0x148].copy_from_slice(&[0x0d, 0, 1, 0, 0x1f, 0, control, 0]);
        bytes
    };
    let (port, switch) = ("sys/devices/0000:10:01.0", "sys/devices/0000:10:01.0/0000:10:02.0");
    let machine = healthy().file(&format!("{port}/config"), configuration(0x1d));
    let machine = machine.file(&format!("{switch}/config"), configuration(0));
    let (link, device) =
        (machine.path("sys/class/infiniband/mlx5_0/device"), machine.path(switch).join("nic"));
    std::fs::rename(&link, &device).and_then(|()| symlink(device, link)).unwrap();
    machine
        .of_nic("mlx5_0", "device/iommu_group/type", "identity")
        .says_nothing()
        .file(&format!("{switch}/config"), configuration(0x1d))
        .of_nic("mlx5_0", "device/iommu_group/type", "DMA-FQ")
        .says(&[
            "warning PCI: Access Control Services * at 0000:10:02.0;",
            "warning PCI: *iommu=pt",
        ])
        .file("proc/cpuinfo", "vendor_id : GenuineIntel\nflags : fpu hypervisor")
        .says_nothing();
}

#[test]
fn limits_on_locked_memory_and_open_files() {
    let locked = ["warning locked memory: limited to 64 KiB"];
    healthy()
        .limits("65536", 1024)
        .says(&locked)
        .file("proc/self/status", "CapEff:\t00000000a80465fb\n")
        .says_nothing()
        .file("proc/self/uid_map", "0 100000 65536\n")
        .says(&locked);
    let large = Described { ranks: 144, ..healthy() };
    large.says(&["warning open files: limited to 1024"]).limits("unlimited", 131072).says_nothing();
}
