//! One rank's host, as the checks see it.

use std::ops::RangeBounds;
use std::path::{Path, PathBuf};

use gin_api::{Backend, number_in};
use gin_device::{GpuInfo, Vendor};
use gin_provider::facts::{Interface, Machine, Port, RdmaDevice, Toolkit, line_in};
use gin_provider::{BACKEND_VARIABLE, Variables};
use gin_targets::nccl::{Install, Release};
use rustix::fs::{Access, access};
use rustix::io::Errno;

use crate::doctor::check::Level;
use crate::doctor::loader::Loader;
use crate::doctor::selection::Selection;
use crate::doctor::sources::Sources;

pub struct Host<'a> {
    /// Where `dev`, `sys` and `proc` are.
    pub root: &'a Path,
    pub machine: &'a Machine,
    /// Those with IPv4. `None` on a described machine, whose files do not tell them.
    pub interfaces: Option<&'a [Interface]>,
    pub toolkit: &'a Toolkit,
    /// The vendor's library, or why it was not found.
    pub install: &'a Result<Install, String>,
    /// The user's `NCCL_*` and `RCCL_*` settings.
    pub variables: &'a Variables,
    pub sources: &'a Sources,
    /// The whole environment.
    pub environment: &'a Variables,
    /// The value of `--backend`.
    pub backend: Option<&'a str>,
    pub loader: Loader,
    /// How many the job has.
    pub ranks: usize,
    /// The flag that runs the suite on the CPU.
    pub cpu_flag: &'a str,
    /// Whether to run programs, and to load and search libraries, which takes a moment.
    pub thorough: bool,
}

/// One port of an RDMA device. It is displayed as NCCL names it, such as `mlx5_0:1`.
#[derive(Clone, Copy)]
pub struct NicPort<'a> {
    pub nic: &'a RdmaDevice,
    pub port: &'a Port,
}

impl std::fmt::Display for NicPort<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.nic.name, self.port.number)
    }
}

impl NicPort<'_> {
    pub fn is_active(&self) -> bool {
        self.port.state == "ACTIVE"
    }

    pub fn is_roce(&self) -> bool {
        self.port.link_layer == "Ethernet"
    }

    pub fn is_infiniband(&self) -> bool {
        self.port.link_layer == "InfiniBand"
    }

    pub fn has_driver(&self, family: &str) -> bool {
        self.nic.driver.as_ref().is_some_and(|driver| driver.starts_with(family))
    }
}

impl<'a> Host<'a> {
    pub fn read(&self, path: &str) -> Option<String> {
        line_in(&self.root.join(path))
    }

    /// The path in sysfs of one of a device's files.
    pub fn nic_file(&self, nic: &RdmaDevice, file: &str) -> PathBuf {
        self.root.join("sys/class/infiniband").join(&nic.name).join(file)
    }

    pub fn port_file(&self, port: &NicPort, file: &str) -> PathBuf {
        self.nic_file(port.nic, &format!("ports/{}/{file}", port.port.number))
    }

    pub fn read_port(&self, port: &NicPort, file: &str) -> Option<String> {
        line_in(&self.port_file(port, file))
    }

    /// Such as `LinkUp` or `Polling`.
    pub fn physical_state(&self, port: &NicPort) -> Option<String> {
        Some(self.read_port(port, "phys_state")?.split_once(": ")?.1.to_owned())
    }

    pub fn read_interface(&self, name: &str, file: &str) -> Option<String> {
        self.read(&format!("sys/class/net/{name}/{file}"))
    }

    /// Whether an interface is turned off, or has no carrier.
    pub fn is_down(&self, interface: &str) -> bool {
        self.read_interface(interface, "operstate").is_some_and(|state| state.ends_with("down"))
    }

    pub fn is_virtual(&self) -> bool {
        self.read("proc/cpuinfo").is_some_and(|it| it.contains(" hypervisor"))
    }

    /// Why a device file cannot be used, if it cannot. A container may see one that it may not open.
    pub fn objection_to_device(&self, name: &str) -> Option<String> {
        let error =
            access(self.root.join("dev").join(name), Access::READ_OK | Access::WRITE_OK).err()?;
        Some(match error {
            Errno::NOENT => format!("there is no /dev/{name}"),
            _ => format!("/dev/{name} may not be opened"),
        })
    }

    pub fn kernel(&self) -> String {
        self.read("proc/sys/kernel/osrelease").unwrap_or_default()
    }

    pub fn setting(&self, name: &str) -> Option<&'a str> {
        self.variables.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        number_in(self.setting(name)?)
    }

    /// Whether a switch that is off by default has been turned on.
    pub fn is_on(&self, name: &str) -> bool {
        self.number(name).is_some_and(|value| value != 0)
    }

    pub fn is_nvidia(&self) -> bool {
        self.toolkit.vendor == Vendor::Nvidia
    }

    pub fn release(&self) -> Option<Release> {
        self.install.as_ref().ok().map(|install| install.release)
    }

    /// Whether the library is known to be NVIDIA's, and of one of `releases`.
    pub fn is_nccl(&self, releases: impl RangeBounds<Release>) -> bool {
        self.is_nvidia() && self.release().is_some_and(|release| releases.contains(&release))
    }

    pub fn gpus(&self) -> &'a [GpuInfo] {
        self.toolkit.gpus.as_deref().unwrap_or_default()
    }

    pub fn all_ports(&self) -> impl Iterator<Item = NicPort<'a>> + use<'a> {
        self.machine
            .rdma
            .iter()
            .flat_map(|nic| nic.ports.iter().map(move |port| NicPort { nic, port }))
    }

    /// EFA is driven by a plugin, and not by the library's own InfiniBand code.
    pub fn has_efa(&self) -> bool {
        self.all_ports().any(|port| port.has_driver("efa"))
    }

    /// Those that `NCCL_IB_HCA` leaves to the library's InfiniBand code. Beside EFA there are none:
    /// the ConnectX adapters of such a host only manage its NVLink switches.
    pub fn chosen_ports(&self) -> Vec<NicPort<'a>> {
        let selection = Selection::parse(self.setting("NCCL_IB_HCA").unwrap_or_default());
        let has_efa = self.has_efa();
        let is_chosen = |it: &NicPort| selection.takes(&it.nic.name, Some(&it.port.number));
        self.all_ports().filter(|it| !has_efa && is_chosen(it)).collect()
    }

    /// Those that the library's InfiniBand code will use.
    pub fn ports(&self) -> Vec<NicPort<'a>> {
        let is_enabled = !self.is_on("NCCL_IB_DISABLE");
        self.chosen_ports().into_iter().filter(|it| is_enabled && it.is_active()).collect()
    }

    /// A fault of `ports` blocks GIN if the library has no other port to take.
    pub fn level_for(&self, ports: usize) -> Level {
        if ports == self.ports().len() { Level::Blocker } else { Level::Warning }
    }

    /// The backend that the user asked NCCL for.
    pub fn asked_backend(&self) -> Option<Backend> {
        let named = |name| (2..=5).map(Backend).find(|backend| backend.to_string() == name);
        let number = self.number(BACKEND_VARIABLE).filter(|number| *number != -1);
        let numbered = number.and_then(|number| number.try_into().ok()).map(Backend);
        self.backend.and_then(named).or(numbered).filter(|_| self.is_nvidia())
    }

    /// NCCL takes GDAKI wherever it has a ConnectX adapter, unless it is told otherwise.
    pub fn takes_gdaki(&self) -> bool {
        let has_connectx = self.ports().iter().any(|port| port.has_driver("mlx5"));
        self.is_nvidia()
            && has_connectx
            && self.asked_backend().is_none_or(|it| it == Backend::GDAKI)
    }

    /// Whether NVIDIA's driver lets a GPU map a NIC's registers. `None` if it does not say.
    pub fn has_peer_mapping(&self) -> Option<bool> {
        let parameters = self.read("proc/driver/nvidia/params")?;
        let words = parameters.split(['"', ';', ',', '\n']).filter_map(|word| word.split_once('='));
        let mut values = words.filter(|(key, _)| key.trim() == "PeerMappingOverride");
        Some(values.any(|(_, value)| number_in(value) == Some(1)))
    }
}

pub const ALLOW_PEER_MAPPING: &str = "put `options nvidia NVreg_RegistryDwords=\"PeerMappingOverride=1\"` in /etc/modprobe.d, and reboot";
