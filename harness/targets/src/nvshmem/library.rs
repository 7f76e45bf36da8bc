//! The calls of NVSHMEM's host library, and the one of CUDA's driver that goes with them.

use std::ffi::{c_int, c_long, c_uint, c_void};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gin_api::Refusal;
use gin_api::target::Address;

pub(super) type Stream = *mut c_void;

const INIT_WITH_UNIQUE_ID: c_uint = 1 << 3;
/// `nvshmemx_init_status` gives this or more once the library has started.
const IS_INITIALIZED: c_int = 2;

/// How the library's structs start. Later releases still take the first version of each.
const fn first_version_of<T>() -> c_int {
    (1 << 16) + size_of::<T>() as c_int
}

/// An `nvshmemx_uniqueid_t`.
#[repr(C)]
struct UniqueId {
    version: c_int,
    internal: [u8; 124],
}

/// An `nvshmemx_uniqueid_args_t`.
#[repr(C)]
struct UniqueIdArgs {
    version: c_int,
    id: *const UniqueId,
    rank: c_int,
    ranks: c_int,
}

/// An `nvshmemx_init_args_v1`.
#[repr(C)]
struct InitArgs {
    version: c_int,
    unique_id: UniqueIdArgs,
    reserved: [u8; 96],
}

/// An `nvshmemx_init_attr_v1`.
#[repr(C)]
struct InitAttr {
    version: c_int,
    mpi_comm: *mut c_void,
    args: InitArgs,
}

// As the headers assert.
const _: () = assert!(size_of::<UniqueId>() == 128 && size_of::<UniqueIdArgs>() == 24);
const _: () = assert!(size_of::<InitArgs>() == 128 && size_of::<InitAttr>() == 144);

/// Defines `Calls`, with a field for each function, and the list of their names.
macro_rules! calls {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Calls {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Calls {
            fn of(library: &libloading::Library) -> Result<Self> {
                // SAFETY: each type is that of the function's declaration, and the library is never
                // unloaded.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}

calls! {
    nvshmemx_get_uniqueid(*mut c_void) -> c_int;
    nvshmemx_hostlib_init_attr(c_uint, *mut c_void) -> c_int;
    nvshmemx_init_status() -> c_int;
    nvshmemx_hostlib_finalize();
    nvshmemx_cumodule_init(*mut c_void) -> c_int;
    nvshmem_malloc(usize) -> Address;
    nvshmem_align(usize, usize) -> Address;
    nvshmem_free(Address);
    nvshmem_team_n_pes(i32) -> c_int;
    nvshmem_team_split_strided(i32, c_int, c_int, c_int, *const c_void, c_long, *mut i32) -> c_int;
    nvshmem_team_destroy(i32);
    nvshmemx_putmem_on_stream(Address, Address, usize, c_int, Stream);
    nvshmemx_putmem_nbi_on_stream(Address, Address, usize, c_int, Stream);
    nvshmemx_getmem_on_stream(Address, Address, usize, c_int, Stream);
    nvshmemx_getmem_nbi_on_stream(Address, Address, usize, c_int, Stream);
    nvshmemx_putmem_signal_on_stream(Address, Address, usize, Address, u64, c_int, c_int, Stream);
    nvshmemx_putmem_signal_nbi_on_stream(Address, Address, usize, Address, u64, c_int, c_int, Stream);
    nvshmemx_signal_op_on_stream(Address, u64, c_int, c_int, Stream);
    nvshmemx_signal_wait_until_on_stream(Address, c_int, u64, Stream);
    nvshmemx_quiet_on_stream(Stream);
    nvshmemx_barrier_all_on_stream(Stream);
}

pub(super) struct Library {
    pub calls: Calls,
    /// From 3.5 on.
    pub qp_create: Option<unsafe extern "C" fn(c_int, *mut *mut c_int) -> c_int>,
}

impl Library {
    /// It stays loaded for good, as its threads do.
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: running the library's initialisers is what was asked for.
        let library = unsafe { libloading::Library::new(path) };
        let library = &*Box::leak(Box::new(library.context("cannot load NVSHMEM")?));
        let calls =
            Calls::of(library).with_context(|| format!("{} lacks a call", path.display()))?;
        // SAFETY: that is the function's declaration.
        let qp_create = unsafe { library.get(b"nvshmemx_qp_create") }.ok().map(|it| *it);
        Ok(Self { calls, qp_create })
    }

    /// Collective. `from_first` gives every rank the bytes that rank 0 passes to it.
    pub fn start(
        &self,
        rank: usize,
        ranks: usize,
        from_first: impl FnOnce(&[u8]) -> Vec<u8>,
    ) -> Result<()> {
        // The library keeps a pointer to it.
        let id = Box::leak(Box::new(UniqueId {
            version: first_version_of::<UniqueId>(),
            internal: [0; 124],
        }));
        if rank == 0 {
            // SAFETY: it only writes the id.
            check("nvshmemx_get_uniqueid", unsafe {
                (self.calls.nvshmemx_get_uniqueid)((&raw mut *id).cast())
            })?;
        }
        id.internal = from_first(&id.internal)[..].try_into()?;
        let (version, rank, ranks) =
            (first_version_of::<UniqueIdArgs>(), rank as c_int, ranks as c_int);
        let unique_id = UniqueIdArgs { version, id, rank, ranks };
        let args =
            InitArgs { version: first_version_of::<InitArgs>(), unique_id, reserved: [0; 96] };
        let mut attr = InitAttr {
            version: first_version_of::<InitAttr>(),
            mpi_comm: std::ptr::null_mut(),
            args,
        };
        // SAFETY: the attributes are whole, and every rank passes the same id and count.
        let status = unsafe {
            let code = (self.calls.nvshmemx_hostlib_init_attr)(
                INIT_WITH_UNIQUE_ID,
                (&raw mut attr).cast(),
            );
            check("nvshmemx_hostlib_init_attr", code)?;
            (self.calls.nvshmemx_init_status)()
        };
        // 3.4.5 can return 0 from a start that has failed.
        ensure!(status >= IS_INITIALIZED, "NVSHMEM has not started, though it returned no error");
        Ok(())
    }

    /// Gives the library's state to the module of `kernel`, which is a `CUfunction`.
    ///
    /// # Safety
    /// The kernel must be loaded, and its module stay so.
    pub unsafe fn adopt(&self, kernel: usize) -> Result<()> {
        type GetModule = unsafe extern "C" fn(*mut *mut c_void, usize) -> c_int;
        let mut module = std::ptr::null_mut();
        // SAFETY: the driver is loaded already, and that is its function's declaration. The rest is the
        // caller's promise.
        unsafe {
            let driver = libloading::Library::new("libcuda.so.1")?;
            let code = driver.get::<GetModule>(b"cuFuncGetModule")?(&mut module, kernel);
            ensure!(code == 0, "cuFuncGetModule returned CUDA error {code}");
            check("nvshmemx_cumodule_init", (self.calls.nvshmemx_cumodule_init)(module))
        }
    }
}

pub(super) fn check(call: &'static str, code: c_int) -> Result<()> {
    let reason = "its output may say why".into();
    if code == 0 { Ok(()) } else { Err(Refusal { call, code, reason, connection: None }.into()) }
}
