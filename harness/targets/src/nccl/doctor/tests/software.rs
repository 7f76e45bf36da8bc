//! GPUs, libraries, plugins and settings.

use gin_device::Vendor;
use itertools::Itertools;

use super::{Described, assert_matches, compile, library};

fn healthy() -> Described {
    Described::infiniband("2.32.7")
}

#[test]
fn gpus_and_toolkits_that_cannot_run_gin() {
    healthy().gpus(|gpu| gpu.architecture = "sm_100".into()).says_nothing();
    healthy()
        .gpus(|gpu| gpu.architecture = "sm_61".into())
        .says(&["blocker GPU and driver: *sm_70"]);
    healthy().file("sys/module/nvidia/version", "580.65.06").says_nothing();
    healthy()
        .file("sys/module/nvidia/version", "470.82.01")
        .says(&["blocker GPU and driver: *510.40.3"]);
    healthy().gpus(|gpu| gpu.virtual_memory = Some(false)).says(&["blocker virtual memory: gpu0"]);
    healthy()
        .file("dev/gdrdrv", "")
        .gpus(|gpu| gpu.gpu_direct = Some(false))
        .says(&["blocker GPUDirect RDMA"]);
    healthy().gpus(|gpu| gpu.reaches.clear()).says(&["warning peer access: gpu0 cannot reach"]);
    healthy()
        .program("compiler", "echo 'release 12.1, V12.1.66'")
        .says(&["blocker compiler: *needs CUDA 12.2"]);
    healthy()
        .gpus(|gpu| gpu.driver_version = "12.8".into())
        .says(&["blocker library: *built for CUDA 13.0", "blocker compiler: *up to CUDA 12.8"]);
    healthy().gpus(|gpu| gpu.bar_bytes = Some(128 << 30)).says_nothing();
    healthy().gpus(|gpu| gpu.bar_bytes = Some(256 << 20)).says(&["warning PCI aperture: *256 MiB"]);
    let split =
        |release| Described::infiniband(release).gpus(|gpu| gpu.model = "B200 MLOPart 0".into());
    split("2.30.7").says(&["blocker partitions"]);
    split("2.30.4").says_nothing();
}

#[test]
fn every_copy_of_the_library_is_listed_with_who_loads_it() {
    let machine = healthy().release("site/nvidia/nccl/lib", "2.32.7").release("usr/lib", "2.27.3");
    let python = format!("echo {}", machine.path("site").display());
    let machine = machine.program("python3", &python).release("old", "2.28.9");
    let copies = [
        "warning copies of the library: there are 3:",
        "2.27.3 in */usr/lib/libnccl.so.2 (the system's, what a program that is linked to it loads)",
        "2.32.7 in */site/* (a Python wheel, what PyTorch loads)",
        "2.32.7 in * (tested here)",
    ];
    machine
        .says(&[&copies.join("\n")])
        .set("LD_LIBRARY_PATH=@/old:@/lib")
        .says(&["warning copies*2.28.9 in */old/* (on LD_LIBRARY_PATH, what a program*2.27.3"])
        .set("LD_PRELOAD=@/lib/libnccl.so.2")
        .says_nothing();
}

#[test]
fn a_network_plugin_without_gin_takes_it_away_in_early_releases() {
    let with = |release| Described::infiniband(release).file("usr/lib/libnccl-net.so", library());
    with("2.29.3")
        .says(&["blocker plugins: */libnccl-net.so has no GIN*NCCL_NET_PLUGIN=none"])
        .set("NCCL_NET=IB")
        .says_nothing()
        .set("NCCL_NET=Socket")
        .says(&["blocker plugins: NCCL_NET=Socket"]);
    with("2.29.3").set("NCCL_NET_PLUGIN=none").says_nothing();
    with("2.29.7").says_nothing().set("NCCL_NET=Socket").says_nothing();
}

#[test]
fn a_named_plugin_is_missing_broken_or_of_another_release() {
    let with = |source| {
        healthy().set("NCCL_GIN_PLUGIN=own").file("usr/lib/libnccl-gin-own.so", compile(source))
    };
    with("int ncclGinPlugin_v13;")
        .says_nothing()
        .without("usr/lib/libnccl-gin-own.so")
        .says(&["warning plugins: *own, which was not found"]);
    with("int ncclGinPlugin_v13;").set("NCCL_GIN_TYPE=4").says_nothing();
    healthy().set("NCCL_GIN_TYPE=4").says(&["blocker plugins: the gpi backend comes only from"]);
    with("int ncclGinPlugin_v11;")
        .says(&["warning plugins: *no GIN interface that this release loads"]);
    with("extern int absent; int* use = &absent;")
        .says(&["warning plugins: *does not load: *absent"]);
}

#[test]
fn settings_that_turn_gin_off() {
    for name in ["NCCL_GIN_ENABLE", "NCCL_CUMEM_ENABLE", "NCCL_WIN_ENABLE", "NCCL_GIN_NCONNECTIONS"]
    {
        let machine = healthy().set(&format!("{name}=1")).says_nothing();
        machine
            .set(&format!("{name}=0"))
            .says(&[&format!("blocker settings: {name}=0*unset {name}")]);
    }
    healthy().set("NCCL_GIN_TYPE=9").says(&["blocker settings: *names no backend"]);
    healthy()
        .file("sys/class/net/eth0/mtu", "1500")
        .set("NCCL_SOCKET_IFNAME=eth")
        .says_nothing()
        .set("NCCL_SOCKET_IFNAME=ib0")
        .says(&["blocker settings: NCCL_SOCKET_IFNAME=ib0*name one of lo, eth0"]);
}

#[test]
fn rails_are_never_to_be_unset() {
    Described::infiniband("2.29.7").set("NCCL_CROSS_NIC=0").says_nothing();
    let old = Described::infiniband("2.29.3").set("NCCL_CROSS_NIC=0");
    let old = old.says(&["blocker settings: *rail connections*2.29.7; upgrade NCCL"]);
    assert!(old.lines("").iter().all(|(_, line)| !line.contains("unset")));
}

#[test]
fn spelling_is_checked_or_said_not_to_be() {
    let machine = healthy().set("NCCL_GIN_ENABEL=1");
    assert_matches(
        &machine.complaints("NCCL_GIN_ENABEL"),
        &["warning settings: *did you mean NCCL_GIN_ENABLE"],
    );
    machine.without("lib").says(&[
        "blocker library",
        "warning settings: could not check the spelling of NCCL_GIN_ENABEL",
    ]);
}

#[test]
fn rccl_gets_amds_checks_and_none_of_nvidias() {
    let amd = || Described::bare(Vendor::Amd, "2.30.4");
    let fused =
        amd().nic("mlx5_0", "0000:11:00.0", "Ethernet").nic("mlx5_1", "0000:11:00.1", "Ethernet");
    let broken = fused
        .file("sys/module/nvidia_peermem/version", "580")
        .set("NCCL_CUMEM_ENABLE=1 NCCL_DMABUF_ENABLE=1")
        .says_nothing()
        .file("proc/sys/kernel/osrelease", "5.15.0")
        .set("NCCL_DMABUF_ENABLE=0 RCCL_ENABLE_INTRANET=0")
        .says(&[
            "warning virtual memory: *Linux 6.8",
            "blocker peer memory or DMA-BUF: *NCCL_DMABUF_ENABLE=1",
            "warning settings: RCCL_ENABLE_INTRANET=0",
        ]);
    let bare = amd().says(&["blocker RDMA devices", "warning settings: *NCCL_CUMEM_ENABLE=1"]);
    let text = [broken, bare].iter().flat_map(|it| it.lines("")).map(|(_, line)| line).join("\n");
    for word in ["nvidia", "GDRCopy", "GDAKI", "CUDA", "NCCL 2"] {
        assert!(!text.contains(word), "{text}");
    }
}

#[test]
fn rccl_needs_hip_7_12_or_the_backport() {
    let on = |version: &str| {
        let mut machine = Described::bare(Vendor::Amd, "2.30.4")
            .nic("bnxt_re_0", "0000:11:00.0", "Ethernet")
            .program("compiler", "echo 'HIP version: 7.2.53211-9999'")
            .set("NCCL_CUMEM_ENABLE=1 NCCL_DMABUF_ENABLE=1");
        machine.gpus.iter_mut().for_each(|gpu| gpu.driver_version = version.into());
        machine
    };
    for version in ["6.4.43482", "7.0.51830", "7.1.25424", "7.2.53211", "7.12.60539"] {
        on(version).says(&[&format!("blocker HIP: {version} is too old for RCCL's GIN")]);
    }
    for version in ["7.0.51831", "7.12.60540", "7.13.0", "8.0.0"] {
        on(version).says_nothing();
    }
    on("").says(&["blocker HIP: 7.2.53211-9999 is too old"]);
}
