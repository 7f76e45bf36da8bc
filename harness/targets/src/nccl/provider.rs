//! NCCL and RCCL, as they describe themselves to the harness.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use gin_api::target::Target;
use gin_api::{Backend, Feature};
use gin_device::{Builder, Compiler, Device, Vendor};
use gin_nic::core::{GpuMemory, Listener};
use gin_nic::verbs::{Setup, Subnet};
use gin_provider::doctor::{Assessment, Host};
use gin_provider::{
    Configuration, KnownVariables, Library, NicKind, OffSwitch, Offer, Provider, Situation, Switch,
    Variables, WorkerDevice, WorkerHardware,
};

use crate::nccl::install::{Install, home_variable, library_name};
use crate::nccl::known_variables::{INTRANET, VARIABLES};
use crate::nccl::rccl::RcclBackend;
use crate::nccl::release::Release;
use crate::nccl::target::Nccl;
use crate::nccl::{backends, conf, doctor, variables};

pub static NCCL: &dyn Provider = &VendorLibrary {
    name: "nccl",
    vendor: Vendor::Nvidia,
    known_defects: include_str!("known-defects.toml"),
};
pub static RCCL: &dyn Provider = &VendorLibrary {
    name: "rccl",
    vendor: Vendor::Amd,
    known_defects: include_str!("rccl-known-defects.toml"),
};

struct VendorLibrary {
    name: &'static str,
    vendor: Vendor,
    known_defects: &'static str,
}

fn install_of(library: &Library) -> Result<Install> {
    Ok(serde_json::from_value(library.details.clone())?)
}

fn flush_switch(install: &Install) -> Option<Switch> {
    const NAME: &str = "NCCL_GDAKI_FORCE_MCST";
    install.release.features().any(|it| it == Feature::QueueTypes).then(|| Switch {
        name: NAME.into(),
        configured: conf::read(install.vendor, install.release).variables.remove(NAME),
    })
}

impl Provider for VendorLibrary {
    fn name(&self) -> &'static str {
        self.name
    }

    fn title(&self) -> &'static str {
        library_name(self.vendor)
    }

    fn vendor(&self) -> Option<Vendor> {
        Some(self.vendor)
    }

    fn nics(&self) -> &'static [NicKind] {
        match self.vendor {
            Vendor::Nvidia => &[NicKind::System, NicKind::Soft, NicKind::SoftIb],
            Vendor::Amd => &[NicKind::System, NicKind::Soft],
        }
    }

    fn obstacle_to_adapter(&self, library: &Library, compiler: &Compiler) -> Option<String> {
        install_of(library).ok()?.obstacle_to_gdaki(compiler)
    }

    fn find(&self, named: Option<&Path>) -> Result<Library> {
        let install = Install::find(self.vendor, named)?;
        let (version, file) = (install.release.to_string(), Some(install.library.clone()));
        Ok(Library { version, file, details: serde_json::to_value(install)? })
    }

    fn variables(&self) -> &'static KnownVariables {
        &VARIABLES
    }

    fn configuration(&self, library: Option<&Library>) -> Configuration {
        let install = library.and_then(|library| install_of(library).ok());
        conf::read(self.vendor, install.map_or(Release::NEWEST_KNOWN, |it| it.release))
    }

    fn names_own_network(&self, variables: &Variables) -> bool {
        // GIN does not run over sockets, so to name those says nothing of the host's NICs.
        let network = variables.get("NCCL_NET").filter(|it| !it.eq_ignore_ascii_case("socket"));
        network.is_some() || variables::named_plugins(variables).next().is_some()
    }

    fn choice_of_adapters(&self, variables: &Variables) -> Option<&'static str> {
        const ADAPTERS: &str = "NCCL_IB_HCA";
        variables.contains_key(ADAPTERS).then_some(ADAPTERS)
    }

    fn home_variable(&self) -> Option<&'static str> {
        Some(home_variable(self.vendor))
    }

    fn offer(&self, library: &Library, situation: &Situation) -> Result<Offer> {
        let install = install_of(library)?;
        let (release, backend_names) = (install.release, install.backends());
        let needs_intranet = self.vendor == Vendor::Amd && situation.one_host;
        let rccl_backends = install.rccl_backends();
        let objection = |backend: &RcclBackend| {
            let has_nodes = !situation.one_host || situation.virtual_nodes;
            let too_wide = (backend.is_for_one_node() && has_nodes)
                .then_some("it works within one node, and the job has several");
            Some((backend.number.into(), backend.objection_to_building().or(too_wide)?))
        };
        let on_system = rccl_backends.iter().filter(|_| situation.nic == NicKind::System);
        let why_not_backend: BTreeMap<_, _> = on_system.filter_map(objection).collect();
        let has_sdma = !situation.nic.is_soft() && rccl_backends.iter().any(RcclBackend::is_sdma);
        let mut offer = Offer {
            features: release.features().chain(has_sdma.then_some(Feature::SdmaBackend)).collect(),
            why_not: release.lacks(),
            backends: match situation.nic {
                NicKind::System => backend_names
                    .keys()
                    .copied()
                    .filter(|it| !why_not_backend.contains_key(it))
                    .collect(),
                NicKind::Soft => vec![Backend::PROXY.0.into()],
                NicKind::SoftIb => vec![Backend::PROXY.0.into(), Backend::GDAKI.0.into()],
            },
            why_not_backend,
            variables: variables::needed(&install, situation),
            off_switch: needs_intranet
                .then_some(OffSwitch { gate: INTRANET, says: "turns GIN off within a host" }),
            cannot_share_node: release.objection_to_sharing().filter(|_| situation.shares_gpus),
            flush_switch: flush_switch(&install),
            ..backends::offer_of(backend_names)
        };
        let no_segments = match (self.vendor, situation.nic) {
            (Vendor::Amd, _) => Some("which the suite makes only on NVIDIA's GPUs"),
            (_, NicKind::Soft) => Some("and so the DMA-BUF that --nic soft-ib has"),
            _ => None,
        };
        if let Some(why) = no_segments {
            offer.features.retain(|it| *it != Feature::Segments);
            let reason = || format!("needs {}, {why}", Feature::Segments);
            offer.why_not.entry(Feature::Segments).or_insert_with(reason);
        }
        let lacks = rccl_backends.iter().map(|it| (i64::from(it.number), it.lacks(release)));
        offer.backend_lacks.extend(lacks);
        Ok(offer)
    }

    fn assess(&self, host: &Host) -> Assessment {
        doctor::assess(host)
    }

    fn tells_of_timeout(&self, words: &str) -> bool {
        // It returns ncclSystemError for any errno, and prints the C library's text for ETIMEDOUT.
        words.to_lowercase().contains("timed out")
    }

    fn known_defects(&self) -> &'static str {
        self.known_defects
    }

    fn builder(
        &self,
        library: &Library,
        compiler: &Compiler,
        architecture: &str,
        nic: NicKind,
    ) -> Result<Builder> {
        install_of(library)?.builder(compiler, architecture, nic)
    }

    fn load(&self, library: &Library, hardware: WorkerHardware) -> Result<Box<dyn Target>> {
        let WorkerHardware { device: WorkerDevice::Gpu(slot), nic_kind, port, nic, job } = hardware
        else {
            bail!("{} needs a GPU", self.title())
        };
        let install = install_of(library)?;
        let gpu = slot.open(&job)?;
        if let Some(nic) = nic {
            let memory = gpu.memory();
            let gpu_memory: GpuMemory = Box::new(move |_| Ok(memory.clone()));
            if nic_kind == NicKind::SoftIb {
                let (listener, rank) = (Listener::new(&nic)?, job.placement().rank);
                let subnet = Subnet::of_job(listener, rank, |mine| job.all_gather(mine))?;
                let gpu_needs_flush = flush_switch(&install).is_some_and(|it| it.is_on());
                gin_nic::verbs::install(move || {
                    Ok(Setup {
                        subnet,
                        port,
                        gpu_memory,
                        gpu_needs_flush,
                        spares_host_memory: true,
                    })
                });
            } else {
                gin_nic::plugin::install(nic, gpu_memory);
            }
        }
        let host_calls = slot.builder.host_calls()?;
        Ok(Box::new(Nccl::load(&install, &host_calls, gpu)?))
    }
}
