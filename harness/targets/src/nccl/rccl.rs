//! RCCL's backends, as its headers describe them. Their numbers and their abilities change without
//! regard to the NCCL release that RCCL follows, so no table could tell.

use std::fs;
use std::path::Path;

use gin_api::Feature;

use crate::nccl::release::Release;

/// RCCL keeps NCCL's names for these, and runs none of them.
const OF_NVIDIA: [&str; 3] = ["gdaki", "gpi", "efa_gda"];
/// What includes this has only declarations, for which a program links rocSHMEM.
const ROCSHMEM_DECLARATIONS: &str = "queue_pair_device.h";

pub(crate) struct RcclBackend {
    /// Its `NCCL_GIN_TYPE`.
    pub number: i32,
    /// As in the headers' macros and files, such as `rocshmem_gda`.
    pub identifier: String,
    /// The text of its device header.
    code: Option<String>,
}

impl RcclBackend {
    /// Those that the device headers in `include` name.
    pub fn all_in(include: &Path) -> Vec<Self> {
        let read = |file: &str| fs::read_to_string(include.join("nccl_device").join(file)).ok();
        let backend = |line: &str| {
            let (name, rest) = line.trim().strip_prefix("NCCL_NET_DEVICE_GIN_")?.split_once('=')?;
            let number = rest.trim().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
            let identifier = name.trim().to_lowercase();
            let code = read(&format!("gin/{identifier}/gin_{identifier}.h"));
            (!OF_NVIDIA.contains(&identifier.as_str())).then_some(Self { number, identifier, code })
        };
        read("net_device.h").unwrap_or_default().lines().filter_map(backend).collect()
    }

    /// Its name for `--backend`.
    pub fn name(&self) -> String {
        self.identifier.replace('_', "-")
    }

    pub fn is_proxy(&self) -> bool {
        self.identifier == "proxy"
    }

    pub fn is_sdma(&self) -> bool {
        self.identifier.contains("sdma")
    }

    /// The GPU's copy engines reach only the local team.
    pub fn is_for_one_node(&self) -> bool {
        self.identifier.ends_with("_sdma")
    }

    /// Why no kernel can be built for it, if none can.
    pub fn objection_to_building(&self) -> Option<&'static str> {
        match &self.code {
            _ if self.is_proxy() => None,
            None => Some("its device header is missing"),
            // The suite's kernels are loaded as modules, whose copy of rocSHMEM nothing would set up.
            Some(code) if code.contains(ROCSHMEM_DECLARATIONS) => {
                Some("its device code needs rocSHMEM linked into the program")
            }
            Some(_) => None,
        }
    }

    /// What `release` has on the proxy, and this backend has not.
    pub fn lacks(&self, release: Release) -> Vec<Feature> {
        let Some(code) = self.hardware_code() else { return Vec::new() };
        let is_stub = |call| self.definition(call).is_none_or(|it| it.contains("__builtin_trap"));
        let denies = |call| self.definition(call).is_some_and(|it| it.contains("return false"));
        // Once the library is asked about VA signals, it is held to its answer.
        let is_asked = release.features().any(|it| it == Feature::Strengths);
        let all = [
            (Feature::Get, is_stub("Get")),
            (Feature::FlushAsync, is_stub("FlushAsync") || is_stub("Wait")),
            (Feature::StrongSignals, denies("SupportsStrongSignal")),
            (Feature::VaSignals, !is_asked && !code.contains("vaSignal")),
        ];
        all.into_iter().filter(|(_, lacks)| *lacks).map(|(feature, _)| feature).collect()
    }

    /// Code that never looks at the context gives them all the same signals and counters.
    pub fn contexts_share_cells(&self) -> bool {
        self.hardware_code().is_some_and(|code| !code.contains("contextId"))
    }

    fn hardware_code(&self) -> Option<&str> {
        self.code.as_deref().filter(|_| !self.is_proxy())
    }

    /// The body of the struct that carries out `call` on this backend.
    fn definition(&self, call: &str) -> Option<&str> {
        let backend = self.identifier.to_uppercase();
        let head = format!("struct ncclGinApi_{call}<NCCL_NET_DEVICE_GIN_{backend}>");
        self.code.as_deref()?.split_once(&head)?.1.split("\n};").next()
    }
}
