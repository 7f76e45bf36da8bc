//! What the command line asks for, and what its `auto`s stand for.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gin_api::Fault;
use gin_device::Vendor;
use gin_nic::verbs::Port;
use gin_provider::{KnownVariables, NicKind, Provider};
use strum::{Display, EnumString, VariantNames};

/// The values of `--device`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum DeviceKind {
    Cuda,
    Hip,
    Host,
}

impl DeviceKind {
    pub fn vendor(self) -> Option<Vendor> {
        match self {
            Self::Cuda => Some(Vendor::Nvidia),
            Self::Hip => Some(Vendor::Amd),
            Self::Host => None,
        }
    }
}

/// `None` stands for `auto`.
#[derive(Clone)]
pub struct Choices {
    /// Every target. `auto` takes the first that is made for the device.
    pub targets: &'static [&'static dyn Provider],
    pub target: Option<&'static dyn Provider>,
    pub device: Option<DeviceKind>,
    pub nic: Option<NicKind>,
    /// The software adapter's, if the user has described it.
    pub port: Option<Port>,
    /// The name of a backend.
    pub backend: Option<String>,
    /// One of the target's [`Provider::emulations`].
    pub emulate: Option<String>,
    pub lib: Option<PathBuf>,
    pub virtual_nodes: bool,
    pub seed: u64,
    pub fault: Option<Fault>,
    pub chaos: bool,
    pub inert: bool,
    pub traced: bool,
    /// The job only examines the system: it looks for a GPU's software even
    /// where it sees no GPU.
    pub examines: bool,
}

/// What `--target` and `--device` come to.
#[derive(Clone, Copy)]
pub struct Resolved {
    pub target: &'static dyn Provider,
    /// That of the GPUs that it will run on. `None` for the CPU.
    pub vendor: Option<Vendor>,
}

impl Choices {
    /// `gpu` is the vendor found.
    pub fn resolve(&self, gpu: Option<Vendor>) -> Result<Resolved> {
        let emulates = |target: &&'static dyn Provider| {
            self.emulate.as_ref().is_some_and(|system| target.emulations().contains(&&**system))
        };
        let Some(target) = self.target.or(self.targets.iter().copied().find(emulates)) else {
            // A library that is named is meant to be tested, so a missing GPU must be an error.
            let found = gpu.or(self.lib.as_ref().map(|_| Vendor::Nvidia));
            let vendor = self.device.map_or(found, DeviceKind::vendor);
            let target = self.target_for(vendor).context("no target runs on this device")?;
            return Ok(Resolved { target, vendor });
        };
        let Some(device) = self.device else {
            return Ok(Resolved { target, vendor: target.vendor() });
        };
        ensure!(
            target.vendor().is_none_or(|vendor| device.vendor() == Some(vendor)),
            "--target {} does not run on --device {device}",
            target.name()
        );
        Ok(Resolved { target, vendor: device.vendor() })
    }

    /// Those of the target, even if it does not run on the device. `gpu` is the vendor found.
    pub fn known_variables(&self, gpu: Option<Vendor>) -> &'static KnownVariables {
        let target = self.resolve(gpu).ok().map(|it| it.target).or(self.target);
        target.map_or(&KnownVariables::NONE, Provider::variables)
    }

    /// The first target that is made for `vendor`'s GPUs, or with `None` for the CPU.
    pub fn target_for(&self, vendor: Option<Vendor>) -> Option<&'static dyn Provider> {
        self.targets.iter().copied().find(|target| target.vendor() == vendor)
    }

    /// The port that a job on `nic` has, if that is the software adapter.
    pub fn port_on(&self, nic: NicKind) -> Option<Port> {
        (nic == NicKind::SoftIb).then(|| self.port.unwrap_or_default())
    }

    /// Whether it leaves the target and the device to `auto`.
    pub(crate) fn leaves_target_open(&self) -> bool {
        self.target.is_none() && self.device.is_none() && self.emulate.is_none()
    }

    /// What to suggest where a GPU cannot be used.
    pub fn cpu_flag(&self) -> String {
        format!("--target {}", self.target_for(None).map_or("auto", Provider::name))
    }
}
