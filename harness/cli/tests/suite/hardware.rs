//! Descriptions of hardware and software that is not here.

use std::fs;

use serde_json::{Value, json};

use crate::job::Job;

const LIBRARY: &str = r#"
const char* names[] = {"NCCL_DEBUG", "NCCL_GIN_ENABLE", "NCCL_IB_HCA", "NCCL_GIN_PLUGIN"};
int ncclGetVersion(int* code) { *code = CODE; return 0; }
"#;

fn bridge(bus: &str, inside: &str) -> String {
    format!(
        r#"<object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[{bus}-{bus}]" pci_busid="0000:{bus}:1f.0" pci_type="0604 [1000:c010] [0000:0000] 00">{inside}</object>"#
    )
}

fn device(bus_id: &str, kind: &str) -> String {
    format!(r#"<object type="PCIDev" pci_busid="{bus_id}" pci_type="{kind} [0000:0000] 00"/>"#)
}

/// Two sockets. The first has a switch with two GPUs and a NIC, the second one GPU and one NIC.
fn two_sockets() -> String {
    let (gpu, nic) = ("0302 [10de:2330]", "0207 [15b3:1021]");
    let switch = [("0000:11:00.0", gpu), ("0000:11:01.0", gpu), ("0000:11:02.0", nic)]
        .map(|(at, kind)| device(at, kind));
    let below = [
        bridge("11", &switch.concat()),
        device("0000:81:00.0", gpu) + &device("0000:81:01.0", nic),
    ];
    let sets = |mask: u32| {
        format!(
            r#"cpuset="{mask:#x}" complete_cpuset="{mask:#x}" nodeset="{mask:#x}" complete_nodeset="{mask:#x}""#
        )
    };
    let socket = |index: usize| {
        let (sets, below) = (sets(1 << index), &below[index]);
        format!(
            r#"<object type="Package" os_index="{index}" {sets}><info name="CPUModel" value="Model X"/>
<object type="NUMANode" os_index="{index}" {sets} local_memory="68719476736"/><object type="PU" os_index="{index}" {sets}/>
<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{0}0-{0}f]">{below}</object></object>"#,
            1 + 7 * index
        )
    };
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
<object type="Machine" os_index="0" {} allowed_cpuset="0x3" allowed_nodeset="0x3">{}{}</object>
<distances2 type="NUMANode" nbobjs="2" kind="5" indexing="os"><indexes length="4">0 1 </indexes><u64values length="12">10 32 32 10 </u64values></distances2>
</topology>
"#,
        sets(3),
        socket(0),
        socket(1)
    )
}

pub fn gpus() -> Value {
    let gpu = |bus_id, reaches: &[usize]| {
        let links: Vec<_> =
            reaches.iter().map(|to| json!({ "to": to, "kind": "NVLink", "hops": 1 })).collect();
        json!({ "model": "H100", "bus_id": bus_id, "architecture": "sm_90", "bytes": 80u64 << 30, "driver_version": "13.0",
                "virtual_memory": true, "gpu_direct": true, "dma_buf": false, "reaches": reaches, "links": links })
    };
    json!([gpu("0000:11:00.0", &[1]), gpu("0000:11:01.0", &[0]), gpu("0000:81:00.0", &[])])
}

impl Job {
    /// Compiles `source` to `path`.
    pub fn compiled(self, path: &str, source: &str, flags: &[&str]) -> Self {
        let job = self.file(&format!("{path}.c"), source);
        let status =
            job.command("cc").args([&format!("{path}.c"), "-o", path]).args(flags).status();
        assert!(status.unwrap().success());
        job
    }

    /// Headers of 2.32.7, and a library that says `version`.
    pub fn with_nccl(self, version: u32) -> Self {
        let header = "#define NCCL_MAJOR 2\n#define NCCL_MINOR 32\n#define NCCL_PATCH 7\n";
        let job = self.file("nccl/include/nccl.h", header).file("nccl/include/nccl_device.h", "");
        let home = job.path("nccl");
        let job = job.env("NCCL_HOME", home.to_str().unwrap());
        job.compiled(
            "nccl/lib/libnccl.so.2",
            LIBRARY,
            &["-shared", "-fPIC", "-Wl,-soname,libnccl.so.2", &format!("-DCODE={version}")],
        )
    }

    /// With a compiler, and a worker that lists `gpus` and cannot start the library.
    pub fn with_gpus(self, gpus: &Value) -> Self {
        let worker = format!(
            "[ \"$1\" = --gpus ] && exec echo '{gpus}'\necho 'NCCL WARN no GIN backend'; exit 1"
        );
        let job = self
            .file("hwloc.xml", two_sockets())
            .file("dev/nvidia0", "")
            .script("bin/gin-tests-cuda", &worker);
        fs::copy(crate::job::EXECUTABLE, job.path("bin/gin-tests")).unwrap();
        let home = job.path("");
        let job = job.script("bin/nvcc", "echo 'Cuda compilation tools, release 13.0, V13.0.88'");
        job.env("CUDA_HOME", home.to_str().unwrap()).prologue(r#"shift; set -- bin/gin-tests "$@""#)
    }

    pub fn with_nic(self, name: &str, bus_id: &str, state: &str) -> Self {
        let path = |file| format!("sys/class/infiniband/{name}/{file}");
        self.file(&path("device/uevent"), format!("DRIVER=mlx5_core\nPCI_SLOT_NAME={bus_id}\n"))
            .file(&path("ports/1/state"), format!("{state}\n"))
            .file(&path("ports/1/link_layer"), "InfiniBand\n")
            .file(&path("ports/1/rate"), "400 Gb/sec (4X NDR)\n")
            .file("dev/infiniband/uverbs0", "")
    }
}
