//! The device code as Rust sees it: argument structs, the CPU build, and the sources to compile
//! for a GPU.

mod family;

use std::ffi::c_void;

pub use family::Family;

/// Generated from `abi/` and `reference/layout.h`, which document each field.
#[allow(non_snake_case, non_camel_case_types, clippy::undocumented_unsafe_blocks)]
pub mod abi {
    include!(concat!(env!("OUT_DIR"), "/abi.rs"));
}

/// The path and text of every file that a build for a GPU needs.
pub const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// The file of [`SOURCES`] that holds the interpreter, less its handlers.
pub const INTERPRETER_FILE: &str = "interpreter/script.cu";
/// The file of [`SOURCES`] that holds the interpreter with all its handlers.
pub const WHOLE_INTERPRETER_FILE: &str = "interpreter/whole.cu";
/// The file of [`SOURCES`] that holds the release-dependent host calls.
pub const HOST_CALLS_FILE: &str = "nccl/host_calls.cc";
/// The file of [`SOURCES`] that holds what `check` patches into a user's kernels.
pub const PROBE_FILE: &str = "probe/callbacks.cu";
/// The interpreter's symbol.
pub const KERNEL_NAME: &str = "gin_run_script";

/// Runs a kernel on CPU threads, and returns when every block has finished.
///
/// # Safety
/// Every pointer in the [`abi::KernelComm`] or [`abi::ShmemComm`], in the [`abi::Launch`] and in its steps must be valid
/// until the call returns, and the count of threads a positive multiple of [`abi::WIDEST_WARP`].
pub type CpuKernel = unsafe extern "C" fn(*const c_void, *const c_void, u32);

unsafe extern "C" {
    /// The interpreter, as a [`CpuKernel`].
    pub fn gin_run_script_on_cpu(kernel_comm: *const c_void, launch: *const c_void, threads: u32);
}

/// An interface through which kernels communicate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Api {
    #[default]
    Gin,
    /// NVSHMEM's.
    Shmem,
}

impl Api {
    pub const ALL: [Self; 2] = [Self::Gin, Self::Shmem];
}

impl std::fmt::Display for Api {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Gin => "GIN",
            Self::Shmem => "NVSHMEM's API",
        })
    }
}

/// A case's own kernel, as `gin-kernel-build` has found it in a `.cu` file.
#[derive(Debug)]
pub struct Kernel {
    pub name: &'static str,
    pub api: Api,
    /// The file's name, and its text.
    pub file: &'static str,
    pub source: &'static str,
    /// The type and the name of each parameter.
    pub parameters: &'static [(&'static str, &'static str)],
    /// The `KERNEL` that unpacks the arguments and calls this, and its symbol.
    pub entry: &'static str,
    pub symbol: &'static str,
    /// The entries of all the kernels that are compiled together with this one, itself included.
    pub batch: &'static str,
    pub on_cpu: CpuKernel,
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        (self.name, self.source) == (other.name, other.source)
    }
}

/// A piece of device code that is compiled by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeviceCode {
    Family(Family),
    Kernel(&'static Kernel),
}

impl DeviceCode {
    pub fn kernel(self) -> Option<&'static Kernel> {
        if let Self::Kernel(kernel) = self { Some(kernel) } else { None }
    }
}

impl abi::Resources {
    /// Full connection, with enough cells and contexts that whichever a case uses has neighbours.
    pub fn gin() -> Self {
        let connection = abi::Connection::Full;
        Self { connection, contexts: 2, signals: 4, counters: 4, ..Self::default() }
    }

    /// [`Self::gin`] with `count` signals.
    pub fn signals(count: i32) -> Self {
        Self { signals: count, ..Self::gin() }
    }

    /// [`Self::gin`] with `count` contexts.
    pub fn contexts(count: i32) -> Self {
        Self { contexts: count, ..Self::gin() }
    }
}
