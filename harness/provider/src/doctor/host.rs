//! One rank's host, as the checks see it.

use std::path::{Path, PathBuf};

use gin_api::number_in;
use gin_device::{GpuInfo, Vendor};
use rustix::fs::{Access, access};
use rustix::io::Errno;

use crate::doctor::check::Check;
use crate::doctor::loader::Loader;
use crate::facts::{Interface, Machine, Port, RdmaDevice, Toolkit, line_in};
use crate::variables::{Sources, Variables, note_on_sources};

pub struct Host<'a> {
    /// Where `dev`, `sys` and `proc` are.
    pub root: &'a Path,
    pub machine: &'a Machine,
    /// Those with IPv4. `None` on a described machine, whose files do not tell them.
    pub interfaces: Option<&'a [Interface]>,
    pub toolkit: &'a Toolkit,
    /// Those of the target's variables that the user has set.
    pub variables: &'a Variables,
    pub sources: &'a Sources,
    /// The whole environment.
    pub environment: &'a Variables,
    /// The value of `--lib`.
    pub lib: Option<&'a Path>,
    /// The value of `--backend`.
    pub backend: Option<&'a str>,
    pub loader: Loader,
    /// How many the job has.
    pub ranks: usize,
    pub uses_gpu: bool,
    /// Whether the job may use the host's own NICs.
    pub uses_network: bool,
    /// The port of the software adapter, if the job asks for that.
    pub adapter: Option<gin_nic::verbs::Port>,
    /// The flag that runs the suite on the CPU.
    pub cpu_flag: &'a str,
    /// Whether to run programs, and to load and search libraries, which takes a moment.
    pub thorough: bool,
}

/// One port of an RDMA device. It is displayed as `mlx5_0:1`.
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

    /// The first word after `label` in a table of `/proc/self`.
    pub fn read_own(&self, table: &str, label: &str) -> Option<String> {
        let table = self.read(&format!("proc/self/{table}"))?;
        Some(
            table
                .lines()
                .find_map(|line| line.strip_prefix(label))?
                .split_whitespace()
                .next()?
                .into(),
        )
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

    /// Adds to a finding the file of each variable that the check mentions.
    pub fn note_sources(&self, check: &mut Check) {
        check.finding += &note_on_sources(self.sources, &[&check.finding, &check.remedy]);
    }

    pub fn is_nvidia(&self) -> bool {
        self.toolkit.vendor == Vendor::Nvidia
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

    pub fn has_efa(&self) -> bool {
        self.all_ports().any(|port| port.has_driver("efa"))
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
