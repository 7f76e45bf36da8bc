//! The device code as Rust sees it: argument structs, the CPU build, and the sources to compile
//! for a GPU.

/// Generated from `abi/` and `reference/layout.h`, which document each field.
#[allow(non_snake_case, non_camel_case_types, clippy::undocumented_unsafe_blocks)]
pub mod abi {
    include!(concat!(env!("OUT_DIR"), "/abi.rs"));
}

/// The path and text of every file that a build for a GPU needs.
pub const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// The file of [`SOURCES`] that holds the kernel.
pub const KERNEL_FILE: &str = "device/script.cu";
/// The file of [`SOURCES`] that holds the release-dependent host calls.
pub const HOST_CALLS_FILE: &str = "nccl/host_calls.cc";
/// The kernel's symbol.
pub const KERNEL_NAME: &str = "gin_run_script";

unsafe extern "C" {
    /// Runs the kernel on CPU threads and returns when every block has finished.
    ///
    /// # Safety
    /// Every pointer in `kernel_comm`, in `launch` and in its steps must be valid until the call
    /// returns, and `threads` must be a positive multiple of [`abi::WIDEST_WARP`].
    pub fn gin_run_script_on_cpu(
        kernel_comm: *const abi::KernelComm,
        launch: &abi::Launch,
        threads: u32,
    );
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

impl abi::Code {
    #[deprecated(note = "renamed to `Code::TimedLoop`")]
    #[allow(non_upper_case_globals)]
    pub const Drill: Self = Self::TimedLoop;
}
