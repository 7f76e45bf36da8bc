//! What one rank's worker is to load, and on which device.

use gin_device::{Compiler, Edit};
use gin_nic::verbs::Port;
use gin_provider::{Library, NicKind};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub library: Library,
    pub nic: NicKind,
    /// It matters only on the software adapter.
    pub port: Port,
    /// `None` on the CPU.
    pub gpu: Option<GpuAssignment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GpuAssignment {
    /// Among the GPUs that the rank sees.
    pub index: usize,
    pub architecture: String,
    pub compiler: Compiler,
    pub edit: Option<Edit>,
}
