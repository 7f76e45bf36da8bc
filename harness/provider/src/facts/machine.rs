//! What the operating system says of a host.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::locality::Locality;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    pub number: String,
    /// Such as `ACTIVE`.
    pub state: String,
    pub link_layer: String,
    pub rate: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RdmaDevice {
    pub name: String,
    pub bus_id: Option<String>,
    /// Its kernel driver, such as `mlx5_core` or `efa`.
    pub driver: Option<String>,
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub locality: Locality,
    /// Why `locality` is empty, if it is.
    pub hwloc_error: Option<String>,
    pub rdma: Vec<RdmaDevice>,
    /// The kernel module that lets NICs reach GPU memory.
    pub peer_memory: Option<String>,
    pub gdrcopy: bool,
    /// The version of the GPU's kernel driver.
    pub kernel_driver: Option<String>,
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort_by_key(|name: &String| (name.len(), name.clone()));
    names
}

pub fn line_in(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).trim().to_owned())
}

impl Machine {
    /// `root` holds `dev` and `sys`, and `locality` is hwloc's answer.
    pub fn examine(root: &Path, locality: Result<Locality>) -> Self {
        let infiniband = root.join("sys/class/infiniband");
        let peer_memory =
            ["module/nvidia_peermem", "module/nv_peer_mem", "kernel/mm/memory_peers/amdkfd"];
        let loaded = peer_memory.into_iter().find(|path| root.join("sys").join(path).exists());
        let version_of = |module| line_in(&root.join(format!("sys/module/{module}/version")));
        Self {
            hwloc_error: locality.as_ref().err().map(|error| format!("{error:#}")),
            locality: locality.unwrap_or_default(),
            rdma: names_in(&infiniband)
                .into_iter()
                // Under `exec` the software adapter is there, and is none of the machine's.
                .filter(|name| name != gin_nic::verbs::DEVICE_NAME)
                .map(|name| rdma_device(&infiniband, name))
                .collect(),
            peer_memory: loaded.and_then(|path| path.rsplit('/').next()).map(str::to_owned),
            gdrcopy: root.join("dev/gdrdrv").exists(),
            kernel_driver: version_of("nvidia").or_else(|| version_of("amdgpu")),
        }
    }
}

fn rdma_device(class: &Path, name: String) -> RdmaDevice {
    let folder = class.join(&name);
    let port = |number: String| {
        let says =
            |file| line_in(&folder.join("ports").join(&number).join(file)).unwrap_or_default();
        let state = says("state").rsplit(' ').next().unwrap_or_default().to_owned();
        Port { state, link_layer: says("link_layer"), rate: says("rate"), number }
    };
    let uevent = line_in(&folder.join("device/uevent")).unwrap_or_default();
    let field = |key| uevent.lines().find_map(|line| line.strip_prefix(key)).map(str::to_owned);
    let ports = names_in(&folder.join("ports")).into_iter().map(port).collect();
    RdmaDevice { name, bus_id: field("PCI_SLOT_NAME="), driver: field("DRIVER="), ports }
}
