//! AWS's Elastic Fabric Adapter.

use gin_device::Vendor;

use super::{Described, compile};

const PRODUCT: &str = "sys/devices/virtual/dmi/id/product_name";
const PLUGIN: &str = "usr/lib/libnccl-net-ofi.so";

/// With the symbols of the libfabric 2.`libfabric` and the libefa that it would load.
fn plugin(version: &str, libfabric: u32, symbols: &str) -> Vec<u8> {
    compile(&format!(
        "const char* name = \"Initializing aws-ofi-nccl {version}\"; int {symbols};
         unsigned fi_version(void) {{ return 2 << 16 | {libfabric}; }}"
    ))
}

/// Its ConnectX adapter manages NVLink, and carries no data.
fn efa(release: &str) -> Described {
    Described::bare(Vendor::Nvidia, release)
        .nic("efa_0", "0000:11:00.0", "Unknown")
        .nic("efa_1", "0000:11:01.0", "Unknown")
        .nic("mlx5_0", "0000:71:00.0", "InfiniBand")
        .of_nic("mlx5_0", "ports/1/state", "2: INIT")
        .file(PLUGIN, plugin("1.21.1", 6, "ncclRmaPlugin_v14, efadv_create_comp_cntr"))
        .file(PRODUCT, "p5en.48xlarge\n")
        .file("dev/gdrdrv", "")
        .file("sys/module/gdrdrv/version", "2.5\n")
        .file("sys/module/efa/version", "3.3.0g\n")
        .file("proc/driver/nvidia/params", "RegistryDwords: \"PeerMappingOverride=1\"\n")
        .linked("usr/lib/libgdrapi.so", "libgdrapi.so.2.5")
        .set("NCCL_NET_PLUGIN=ofi")
}

fn efa_gda(release: &str) -> Described {
    efa(release).set("NCCL_GIN_TYPE=5 NCCL_SYM_GIN_KERNELS_ENABLE=0")
}

#[test]
fn efa_needs_its_plugin() {
    efa("2.31.2")
        .says_nothing()
        .file(PLUGIN, plugin("1.20.0", 4, "ncclGinPlugin_v13"))
        .says(&["warning EFA: aws-ofi-nccl 1.20.0*install aws-ofi-nccl 1.21.0"]);
    efa("2.31.2")
        .file(PLUGIN, plugin("1.17.3", 3, "ncclNetPlugin_v10"))
        .says(&["blocker EFA: aws-ofi-nccl 1.17.3 has no GIN"]);
    efa("2.31.2")
        .file(PLUGIN, "")
        .says(&["blocker EFA: *does not load"])
        .set("NCCL_NET_PLUGIN=none")
        .says(&["blocker EFA: EFA needs its plugin"]);
    efa("2.30.4").says(&["warning EFA: *from NCCL 2.31.2"]);
    efa("2.31.2")
        .set("NCCL_NET=Libfabric")
        .says_nothing()
        .set("NCCL_NET=Socket")
        .says(&["blocker EFA: NCCL_NET=Socket"]);
}

#[test]
fn efa_needs_the_rdma_protocol() {
    efa("2.32.7")
        .file(PRODUCT, "p4d.24xlarge")
        .says(&["blocker EFA: *RDMA protocol, but on p4d.24xlarge"])
        .set("OFI_NCCL_PROTOCOL=RDMA")
        .says_nothing()
        .set("OFI_NCCL_PROTOCOL=SENDRECV")
        .says(&["blocker EFA: *unset OFI_NCCL_PROTOCOL"]);
}

#[test]
fn efa_needs_both_halves_of_gdrcopy_2_5() {
    efa("2.32.7")
        .file("sys/module/gdrdrv/version", "2.4")
        .says(&["blocker GDRCopy: EFA needs GDRCopy 2.5, but gdrdrv is 2.4;"])
        .without("dev/gdrdrv")
        .without("usr/lib/libgdrapi.so")
        .says(&["blocker GDRCopy: *no /dev/gdrdrv, and libgdrapi.so does not load"])
        .linked("usr/lib/libgdrapi.so", "libgdrapi.so.2.4")
        .says(&["blocker GDRCopy: *libgdrapi is 2.4"]);
}

#[test]
fn efa_gda_needs_new_drivers_and_the_proxy_does_not() {
    efa_gda("2.31.2")
        .says_nothing()
        .file(PRODUCT, "p5.48xlarge")
        .file("sys/module/efa/version", "2.15.3g")
        .file("proc/driver/nvidia/params", "RegistryDwords: \"\"")
        .gpus(|gpu| gpu.dma_buf = Some(false))
        .set("NCCL_SYM_GIN_KERNELS_ENABLE=1")
        .says(&[
            "warning EFA-GDA: *this is p5.48xlarge",
            "blocker EFA-GDA: *efa 3.3.0, and this is 2.15.3g",
            "blocker EFA-GDA: *PeerMappingOverride=1",
            "blocker EFA-GDA: it needs DMA-BUF, but the GPU's driver",
            "warning EFA-GDA: *NCCL_SYM_GIN_KERNELS_ENABLE=0",
        ])
        .set("NCCL_GIN_TYPE=2")
        .says_nothing();
    efa_gda("2.31.2")
        .without("sys/module/efa/version")
        .file("proc/sys/kernel/osrelease", "5.10.0")
        .says(&["warning EFA-GDA: *states no version", "blocker EFA-GDA: *from 5.12"])
        .set("OFI_NCCL_DISABLE_DMABUF=1")
        .says(&["warning", "blocker EFA-GDA: *unset OFI_NCCL_DISABLE_DMABUF"]);
    Described::infiniband("2.31.2")
        .set("NCCL_GIN_TYPE=5")
        .says(&["blocker EFA-GDA: *no EFA device"]);
}

#[test]
fn efa_gda_needs_new_libraries() {
    let with = |libfabric| {
        efa_gda("2.31.2").file(PLUGIN, plugin("1.21.0", libfabric, "ncclRmaPlugin_v14"))
    };
    with(4).says(&["blocker EFA-GDA: it needs libfabric 2.6, and the plugin loads 2.4"]);
    with(6).says(&["blocker EFA-GDA: *rdma-core 64"]);
    efa_gda("2.32.7")
        .says(&["blocker EFA-GDA: aws-ofi-nccl 1.21.1 refuses"])
        .file(PLUGIN, plugin("1.22.0", 6, "ncclRmaPlugin_v14, efadv_create_comp_cntr"))
        .says_nothing();
}
