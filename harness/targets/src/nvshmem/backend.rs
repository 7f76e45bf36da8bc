//! The ways in which NVSHMEM's kernels reach other PEs, and the variables that choose among them.

use gin_provider::Variables;

const REMOTE_TRANSPORT: &str = "NVSHMEM_REMOTE_TRANSPORT";
const IBGDA: &str = "NVSHMEM_IB_ENABLE_IBGDA";
const GDAKI: &str = "NVSHMEM_GPUNETIO_ENABLE_GDAKI";

/// The numbers are the suite's own, and are none of GIN's.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub(super) enum Backend {
    /// A proxy thread, over the verbs.
    Ibrc = 101,
    /// A proxy thread, which writes an mlx5 adapter's queues itself.
    Ibdevx,
    /// The GPU writes those queues.
    Ibgda,
    /// A proxy thread, over DOCA's GPUNetIO.
    Gpunetio,
    /// The GPU writes GPUNetIO's queues.
    GpunetioGdaki,
    Ucx,
    Libfabric,
    /// Every PE reaches every other's memory, so no transport is used.
    #[strum(to_string = "p2p")]
    P2p,
}

impl Backend {
    /// Those that `--backend` can ask for. The others are only told of, if the library takes them.
    pub const OFFERED: [Self; 5] =
        [Self::Ibrc, Self::Ibdevx, Self::Ibgda, Self::Gpunetio, Self::GpunetioGdaki];

    pub fn number(self) -> i64 {
        self as i64
    }

    /// The name of its plugin.
    pub fn transport(self) -> String {
        if self == Self::GpunetioGdaki { Self::Gpunetio } else { self }.to_string()
    }

    pub fn has_proxy(self) -> bool {
        !matches!(self, Self::Ibgda | Self::GpunetioGdaki | Self::P2p)
    }

    /// Those that make the library take it.
    pub fn variables(self) -> Variables {
        let switch = |name: &str, is_on| (name.into(), u8::from(is_on).to_string());
        let mut variables = Variables::from([switch(IBGDA, self == Self::Ibgda)]);
        // IBGDA serves only kernels, beside whichever transport serves the host.
        if self != Self::Ibgda {
            variables.insert(REMOTE_TRANSPORT.into(), self.transport());
        }
        if matches!(self, Self::Gpunetio | Self::GpunetioGdaki) {
            variables.extend([switch(GDAKI, self == Self::GpunetioGdaki)]);
        }
        variables
    }

    /// The one that the variables ask for, or `None` if they name a transport that is not known here.
    pub fn asked_by(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        // As the library reads a switch.
        let is_on =
            |name| variable(name).is_some_and(|it| !it.starts_with(['0', 'n', 'N', 'f', 'F']));
        match variable(REMOTE_TRANSPORT).map_or(Ok(Self::Ibrc), |name| name.parse()) {
            _ if is_on(IBGDA) => Some(Self::Ibgda),
            Ok(Self::Gpunetio) if is_on(GDAKI) => Some(Self::GpunetioGdaki),
            named => named.ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_backends_variables_ask_for_it() {
        for backend in Backend::OFFERED {
            let variables = backend.variables();
            assert_eq!(Backend::asked_by(|name| variables.get(name).cloned()), Some(backend));
        }
        let only = |set: &'static str, value: &'static str| {
            Backend::asked_by(|name| (name == set).then(|| value.into()))
        };
        assert_eq!(only(IBGDA, "true"), Some(Backend::Ibgda));
        assert_eq!(only(IBGDA, "false"), Some(Backend::Ibrc));
        assert_eq!(only(REMOTE_TRANSPORT, "UCX"), Some(Backend::Ucx));
        assert_eq!(only(REMOTE_TRANSPORT, "none"), None);
    }
}
