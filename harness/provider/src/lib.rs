//! How a target describes itself. A **target** is an implementation of GIN or of NVSHMEM's API,
//! and its [`Provider`] is all that the harness knows of it until a worker has loaded it.

pub mod doctor;
pub mod facts;
mod gate;
mod job_size;
pub mod launcher;
mod library;
mod load;
mod offer;
mod pmix;
mod variables;

use std::path::Path;

use anyhow::{Result, bail};
use gin_api::Api;
use gin_api::kernel::Kernel;
use gin_api::target::Target;
use gin_device::{Builder, Compiler, Vendor};

use crate::doctor::{Assessment, Host};

pub use gate::{Effect, Gate, When};
pub use library::{Configuration, Library};
pub use load::{GpuSlot, WorkerDevice, WorkerHardware};
pub use offer::{NicKind, OffSwitch, Offer, Situation, Switch};
pub use variables::{KnownVariables, Preset, Sources, Variables, note_on_sources};

/// The name of a virtual node.
pub fn node_name(node: usize) -> String {
    format!("gin-tests-node-{node}")
}

pub trait Provider: Sync {
    /// Its name in `--target`, in reports and in lists of known defects.
    fn name(&self) -> &'static str;

    /// Its name in messages.
    fn title(&self) -> &'static str;

    /// The vendor whose GPUs it needs. `None` if it runs on any device, the CPU included.
    fn vendor(&self) -> Option<Vendor>;

    /// The NICs that it runs on.
    fn nics(&self) -> &'static [NicKind];

    /// Why `compiler` cannot build what this copy runs by default on the software adapter, if it cannot.
    fn obstacle_to_adapter(&self, _library: &Library, _compiler: &Compiler) -> Option<String> {
        None
    }

    /// Looks for it on this host. `named` is the value of `--lib`.
    fn find(&self, named: Option<&Path>) -> Result<Library>;

    /// The systems whose limits it can take on, as `--emulate` names them.
    fn emulations(&self) -> &'static [&'static str] {
        &[]
    }

    /// `library`, made to take on the limits of one of its [`Provider::emulations`].
    fn emulate(&self, _library: &Library, _system: &str) -> Result<Library> {
        bail!("{} cannot emulate another system; --emulate is for the reference", self.title())
    }

    /// The APIs that `library` has. Cases of any other are left out of its runs.
    fn apis(&self, _library: &Library) -> &'static [Api] {
        &[Api::Gin]
    }

    /// The variables that it reads, its gates among them.
    fn variables(&self) -> &'static KnownVariables;

    /// What the user has set in its configuration files. `library` is the copy that will read them.
    fn configuration(&self, _library: Option<&Library>) -> Configuration {
        Configuration::default()
    }

    /// Whether the user's `variables` give it a network of their choice, which `--nic auto` keeps.
    fn names_own_network(&self, _variables: &Variables) -> bool {
        false
    }

    /// The one of the user's `variables` that chooses among RDMA devices, and so shows that the host
    /// should have some.
    fn choice_of_adapters(&self, _variables: &Variables) -> Option<&'static str> {
        None
    }

    /// The variable that says where it is installed. Whoever sets that means to use it.
    fn home_variable(&self) -> Option<&'static str> {
        None
    }

    /// What it can do in `situation`, and the variables that it needs for that.
    fn offer(&self, library: &Library, situation: &Situation) -> Result<Offer>;

    /// Its checks for `gin-tests doctor`. Every job makes them, so that a library that does not start
    /// can be explained; whatever takes a moment is for a host that is [`Host::thorough`].
    fn assess(&self, host: &Host) -> Assessment;

    /// Whether these words of the library, from its errors and its output, say that it has given up
    /// waiting for a peer. A library that has no code for that can be asked in no other way.
    fn tells_of_timeout(&self, _words: &str) -> bool {
        false
    }

    /// Its known defects, in the format of `--expect`.
    fn known_defects(&self) -> &'static str {
        ""
    }

    /// What a reader of its results must know.
    fn caveat(&self) -> Option<&'static str> {
        None
    }

    /// The kernels that it runs for itself, beside the cases'.
    fn own_kernels(&self) -> Vec<&'static Kernel> {
        Vec::new()
    }

    /// What compiles device code for it. Fails if `compiler` cannot build all that may run on `nic`.
    fn builder(
        &self,
        library: &Library,
        compiler: &Compiler,
        architecture: &str,
        nic: NicKind,
    ) -> Result<Builder>;

    /// Loads it into a worker.
    fn load(&self, library: &Library, hardware: WorkerHardware) -> Result<Box<dyn Target>>;
}
