//! NVSHMEM, as it describes itself to the harness.

use std::path::Path;

use anyhow::{Result, bail};
use gin_api::kernel::Kernel;
use gin_api::target::Target;
use gin_api::{Api, Feature};
use gin_device::{Builder, Compiler, Vendor};
use gin_nic::core::Listener;
use gin_nic::verbs::{Setup, Subnet};
use gin_provider::doctor::{Assessment, Host};
use gin_provider::{
    KnownVariables, Library, NicKind, Offer, Provider, Situation, Variables, WorkerDevice,
    WorkerHardware,
};
use strum::VariantArray;

use crate::nvshmem::backend::Backend;
use crate::nvshmem::comm::Nvshmem;
use crate::nvshmem::install::{HOME, Install, Release};
use crate::nvshmem::variables::{ADAPTERS, NO_GDRCOPY, VARIABLES};
use crate::nvshmem::{doctor, library, transport, variables};

pub static NVSHMEM: &dyn Provider = &NvshmemProvider;

struct NvshmemProvider;

fn install_of(library: &Library) -> Result<Install> {
    Ok(serde_json::from_value(library.details.clone())?)
}

impl Provider for NvshmemProvider {
    fn name(&self) -> &'static str {
        "nvshmem"
    }

    fn title(&self) -> &'static str {
        "NVSHMEM"
    }

    fn vendor(&self) -> Option<Vendor> {
        Some(Vendor::Nvidia)
    }

    fn nics(&self) -> &'static [NicKind] {
        &[NicKind::System, NicKind::SoftIb]
    }

    fn find(&self, named: Option<&Path>) -> Result<Library> {
        let install = Install::find(named)?;
        let (version, file) = (install.release.to_string(), Some(install.library.clone()));
        Ok(Library { version, file, details: serde_json::to_value(install)? })
    }

    fn apis(&self, _: &Library) -> &'static [Api] {
        &[Api::Shmem]
    }

    fn variables(&self) -> &'static KnownVariables {
        &VARIABLES
    }

    fn names_own_network(&self, variables: &Variables) -> bool {
        let asked = Backend::asked_by(|name| variables.get(name).cloned());
        asked.is_none_or(|it| !Backend::OFFERED.contains(&it))
    }

    fn choice_of_adapters(&self, variables: &Variables) -> Option<&'static str> {
        [ADAPTERS, "NVSHMEM_HCA_PE_MAPPING"].into_iter().find(|it| variables.contains_key(*it))
    }

    fn home_variable(&self) -> Option<&'static str> {
        Some(HOME)
    }

    fn offer(&self, library: &Library, situation: &Situation) -> Result<Offer> {
        let install = install_of(library)?;
        let (present, absent): (Vec<_>, Vec<_>) =
            Backend::OFFERED.into_iter().partition(|it| install.has_transport(&it.transport()));
        let has_queue_pairs = install.release >= Release::FIRST_WITH_QUEUE_PAIRS;
        let too_old = format!("needs {}, which came in NVSHMEM 3.5", Feature::QueuePairs);
        // IBRC has its peer's proxy carry out the atomics that the verbs lack, through GDRCopy.
        let has_gdrcopy = !situation.nic.is_soft()
            && !(situation.is_set)(NO_GDRCOPY)
            && Path::new("/").join(doctor::GDRCOPY_DEVICE).exists();
        let ibrc_lacks = Vec::from_iter((!has_gdrcopy).then_some(Feature::AllAtomics));
        let sharing = "NVSHMEM's PEs of one node need a GPU each, and some ranks share one";
        Ok(Offer {
            features: [Feature::AllAtomics]
                .into_iter()
                .chain(has_queue_pairs.then_some(Feature::QueuePairs))
                .collect(),
            why_not: [(Feature::QueuePairs, too_old)].into(),
            backends: present.iter().map(|it| it.number()).collect(),
            backend_names: Backend::VARIANTS
                .iter()
                .map(|it| (it.number(), it.to_string()))
                .collect(),
            backend_variables: present.iter().map(|it| (it.number(), it.variables())).collect(),
            backend_lacks: [(Backend::Ibrc.number(), ibrc_lacks)].into(),
            why_not_backend: absent
                .iter()
                .map(|it| (it.number(), "this release has no plugin for it"))
                .collect(),
            variables: variables::needed(situation),
            cannot_share_node: situation.shares_gpus.then(|| sharing.into()),
            ..Offer::default()
        })
    }

    fn assess(&self, host: &Host) -> Assessment {
        doctor::assess(host)
    }

    fn known_defects(&self) -> &'static str {
        include_str!("known-defects.toml")
    }

    fn own_kernels(&self) -> Vec<&'static Kernel> {
        vec![&transport::PROBE]
    }

    fn builder(
        &self,
        library: &Library,
        compiler: &Compiler,
        architecture: &str,
        _: NicKind,
    ) -> Result<Builder> {
        Builder::new(compiler, architecture, Some(install_of(library)?.headers()))
    }

    fn load(&self, library: &Library, hardware: WorkerHardware) -> Result<Box<dyn Target>> {
        let WorkerHardware { device: WorkerDevice::Gpu(slot), port, nic, job, .. } = hardware
        else {
            bail!("NVSHMEM needs a GPU")
        };
        let library = library::Library::load(&install_of(library)?.library)?;
        let target = Nvshmem::new(library, *slot, job.clone())?;
        if let Some(nic) = nic {
            let gpu_memory = target.memory.for_nic();
            let (listener, rank) = (Listener::new(&nic)?, job.placement().rank);
            let subnet = Subnet::of_job(listener, rank, |mine| job.all_gather(mine))?;
            gin_nic::verbs::install(move || {
                Ok(Setup {
                    subnet,
                    port,
                    gpu_memory,
                    gpu_needs_flush: false,
                    spares_host_memory: true,
                })
            });
        }
        Ok(Box::new(target))
    }
}
