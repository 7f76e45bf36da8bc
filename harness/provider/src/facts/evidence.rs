//! What shows that a GPU or a NIC was meant to be tested, whether or not it works.
//!
//! Nothing here asks a driver. Hardware whose driver is broken, or that has fallen off the bus, must
//! not pass for none: `auto` would test a stand-in, and the run would be green.

use std::env;
use std::path::Path;

use gin_device::Vendor;
use serde::{Deserialize, Serialize};

use super::machine::{line_in, names_in};

const NVIDIA: &str = "0x10de";
const AMD: &str = "0x1002";
const RDMA_ADAPTERS: [Card; 5] = [
    // Mellanox, whatever its ports are.
    Card { vendor: "0x15b3", class: "0x02", device: "" },
    // Amazon's EFA.
    Card { vendor: "0x1d0f", class: "", device: "0xefa" },
    // Slingshot's first NIC.
    Card { vendor: "0x17db", class: "0x02", device: "" },
    // InfiniBand's two classes.
    Card { vendor: "", class: "0x0207", device: "" },
    Card { vendor: "", class: "0x0c06", device: "" },
];
/// What NVIDIA's driver leaves when its GPUs have gone.
const NVIDIA_DRIVER: [&str; 3] = ["dev/nvidiactl", "sys/module/nvidia", "proc/driver/nvidia"];
/// The variables with which a user, a scheduler or a container hands out GPUs.
const GPU_LISTS: [GpuVariable; 6] = [
    GpuVariable { name: "CUDA_VISIBLE_DEVICES", vendor: Vendor::Nvidia },
    GpuVariable { name: "NVIDIA_VISIBLE_DEVICES", vendor: Vendor::Nvidia },
    GpuVariable { name: "ROCR_VISIBLE_DEVICES", vendor: Vendor::Amd },
    GpuVariable { name: "HIP_VISIBLE_DEVICES", vendor: Vendor::Amd },
    GpuVariable { name: "SLURM_STEP_GPUS", vendor: Vendor::Nvidia },
    GpuVariable { name: "SLURM_JOB_GPUS", vendor: Vendor::Nvidia },
];
/// The values with which they hand out none.
const NO_GPUS: [&str; 5] = ["", "-1", "none", "void", "NoDevFiles"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum GpuEvidence {
    /// The host has one.
    Present(Vendor),
    /// It shows none, though it should. With a clause that says why.
    Missing(Vendor, String),
}

/// About a host that has no RDMA device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NicEvidence {
    /// It has a NIC that is no RDMA device, and that a library reaches through a plugin.
    OtherFabric,
    /// It should have one. With a clause that says why.
    Missing(String),
}

/// Whoever sets this variable means to use a GPU of this vendor.
#[derive(Clone, Copy)]
pub struct GpuVariable {
    pub name: &'static str,
    pub vendor: Vendor,
}

/// A kind of PCI device, by how its ids start.
struct Card {
    vendor: &'static str,
    class: &'static str,
    device: &'static str,
}

impl Card {
    /// The bus id of one that the host has.
    fn find(&self, root: &Path) -> Option<String> {
        let bus = root.join("sys/bus/pci/devices");
        names_in(&bus).into_iter().find(|slot| {
            let says = |file, start| {
                line_in(&bus.join(slot).join(file)).unwrap_or_default().starts_with(start)
            };
            says("vendor", self.vendor) && says("class", self.class) && says("device", self.device)
        })
    }
}

fn has_numbered_device(root: &Path, name: &str) -> bool {
    let is_one =
        |file: &String| file.strip_prefix(name).is_some_and(|it| it.parse::<u32>().is_ok());
    names_in(&root.join("dev")).iter().any(is_one)
}

impl GpuEvidence {
    /// `homes` say where the targets are installed.
    pub fn find(root: &Path, homes: &[GpuVariable]) -> Option<Self> {
        Self::of_hardware(root).or_else(|| Self::of_settings(homes))
    }

    pub fn vendor(&self) -> Vendor {
        let (Self::Present(vendor) | Self::Missing(vendor, _)) = self;
        *vendor
    }

    fn of_hardware(root: &Path) -> Option<Self> {
        let has_card = |vendor, class| Card { vendor, class, device: "" }.find(root).is_some();
        let exists = |path: &str| root.join(path).exists();
        // A card of the display class comes last, since it may only drive another vendor's monitor.
        if has_numbered_device(root, "nvidia") || has_card(NVIDIA, "0x0302") {
            Some(Self::Present(Vendor::Nvidia))
        } else if exists("dev/kfd") || has_card(AMD, "0x1200") || has_card(AMD, "0x0380") {
            Some(Self::Present(Vendor::Amd))
        } else if has_card(NVIDIA, "0x03") || exists("usr/lib/wsl/lib/libcuda.so.1") {
            Some(Self::Present(Vendor::Nvidia))
        } else {
            let path = NVIDIA_DRIVER.into_iter().find(|path| exists(path))?;
            Some(Self::Missing(Vendor::Nvidia, format!("its driver is loaded (/{path})")))
        }
    }

    fn of_settings(homes: &[GpuVariable]) -> Option<Self> {
        let is_set = |variable: &&GpuVariable| {
            env::var_os(variable.name)
                .is_some_and(|value| !NO_GPUS.iter().any(|none| value == *none))
        };
        let &GpuVariable { name, vendor } = homes.iter().chain(&GPU_LISTS).find(is_set)?;
        Some(Self::Missing(vendor, format!("{name} is set")))
    }
}

impl NicEvidence {
    pub fn find(root: &Path) -> Option<Self> {
        if has_numbered_device(root, "cxi") {
            return Some(Self::OtherFabric);
        }
        let adapter = RDMA_ADAPTERS.iter().find_map(|card| card.find(root));
        let adapter = adapter.map(|slot| format!("it has an RDMA adapter at {slot}"));
        let files = names_in(&root.join("dev/infiniband"));
        let file = files.iter().find(|name| name.starts_with("uverbs"));
        adapter.or(file.map(|name| format!("it has /dev/infiniband/{name}"))).map(Self::Missing)
    }
}
