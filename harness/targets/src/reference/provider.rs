//! The reference, as it describes itself to the harness.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use gin_api::target::Target;
use gin_api::{Api, Backend, Feature, Site};
use gin_device::{Builder, Compiler, Device, Vendor};
use gin_provider::doctor::{Assessment, Host};
use gin_provider::{
    KnownVariables, Library, NicKind, Offer, Provider, Situation, WorkerDevice, WorkerHardware,
};
use strum::VariantNames;

use crate::nccl;
use crate::reference::Reference;
use crate::reference::emulation::{Emulation, MULTI_NODE_NVLINK};

pub static REFERENCE: &dyn Provider = &ReferenceProvider;

/// The numbers that NCCL has given to backends.
const BACKEND_NUMBERS: [i32; 4] = [2, 3, 4, 5];

struct ReferenceProvider;

fn emulation_of(library: &Library) -> Result<Option<Emulation>> {
    Ok(serde_json::from_value(library.details["emulation"].clone())?)
}

impl Provider for ReferenceProvider {
    fn name(&self) -> &'static str {
        "reference"
    }

    fn title(&self) -> &'static str {
        "the reference"
    }

    fn vendor(&self) -> Option<Vendor> {
        None
    }

    fn nics(&self) -> &'static [NicKind] {
        &[NicKind::Soft]
    }

    fn find(&self, named: Option<&Path>) -> Result<Library> {
        ensure!(named.is_none(), "--lib names a library to test, but the target is the reference");
        let version = env!("CARGO_PKG_VERSION").into();
        Ok(Library { version, file: None, details: serde_json::Value::Null })
    }

    fn apis(&self, library: &Library) -> &'static [Api] {
        // The emulated systems are those of GIN.
        if library.details.is_null() { &[Api::Gin, Api::Shmem] } else { &[Api::Gin] }
    }

    fn variables(&self) -> &'static KnownVariables {
        &nccl::known_variables::VARIABLES
    }

    fn emulations(&self) -> &'static [&'static str] {
        Emulation::VARIANTS
    }

    fn emulate(&self, library: &Library, system: &str) -> Result<Library> {
        let emulation: Emulation = system.parse()?;
        Ok(Library { details: serde_json::json!({ "emulation": emulation }), ..library.clone() })
    }

    fn offer(&self, library: &Library, situation: &Situation) -> Result<Offer> {
        use Feature::*;
        let emulation = emulation_of(library)?;
        let backend_names = BACKEND_NUMBERS.map(|it| (it.into(), Backend(it).to_string()));
        let mut offer = Offer {
            features: vec![
                Properties,
                HostPointers,
                TeamCount,
                VaSignals,
                OptFlags,
                RailConnection,
                ExclusiveContexts,
                HybridBarrier,
                Get,
                SharingModes,
                TimedBarriers,
                WorldBarrier,
                TrafficClass,
                Strengths,
                Fences,
                TimedWaits,
                CustomStride,
                BackendChoice,
                CustomArray,
                GinOnlyWindows,
                PoolVariables,
                Channel,
                HostPuts,
                HostChannels,
                Graphs,
                HostGraphs,
                Communicators,
                Abort,
                VersionedDevComms,
                Log,
                CoopAny,
                CTimedWaits,
                Connections,
                UnevenWindows,
                Recovery,
                Suspension,
                Segments,
                ProxyThreads,
                OwnQueuePairCount,
                QueuePairs,
                AllAtomics,
            ],
            backends: vec![Emulation::backend(emulation).0.into()],
            fault_site: Some(Site::Reference),
            ..nccl::backends::offer_of(backend_names.into())
        };
        match emulation {
            // The domain would make one local team of all nodes, and leave the network idle.
            Some(Emulation::Nvl72) if !(situation.is_set)(MULTI_NODE_NVLINK) => {
                offer.variables.insert(MULTI_NODE_NVLINK.into(), "0".into());
            }
            Some(Emulation::Nvl72) => ensure!(
                situation.one_host,
                "--emulate nvl72 cannot join hosts into one local team; unset {MULTI_NODE_NVLINK}"
            ),
            Some(Emulation::EfaGda | Emulation::OneContext) | None => {}
        }
        Ok(offer)
    }

    fn assess(&self, host: &Host) -> Assessment {
        nccl::doctor::assess_without_library(host)
    }

    fn tells_of_timeout(&self, words: &str) -> bool {
        // Its sockets' errors have the same text as NCCL's.
        nccl::NCCL.tells_of_timeout(words)
    }

    fn caveat(&self) -> Option<&'static str> {
        Some(
            "This run tested the suite's own reference implementation. It says nothing about NCCL, RCCL or NVSHMEM.",
        )
    }

    fn builder(
        &self,
        _: &Library,
        compiler: &Compiler,
        architecture: &str,
        _: NicKind,
    ) -> Result<Builder> {
        Builder::new(compiler, architecture, None)
    }

    fn load(&self, library: &Library, hardware: WorkerHardware) -> Result<Box<dyn Target>> {
        let nic = hardware.nic.context("the reference needs the soft NIC")?;
        let device: Rc<dyn Device> = match hardware.device {
            WorkerDevice::Host(host) => Rc::new(host),
            WorkerDevice::Gpu(slot) => Rc::new(slot.open(&hardware.job)?),
        };
        Ok(Box::new(Reference { nic, device, emulation: emulation_of(library)? }))
    }
}
