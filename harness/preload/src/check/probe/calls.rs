//! The calls of NCCL and MPI that the probe stands before. Each passes on its arguments, all of which
//! are integers or pointers.
//!
//! NCCL may make a window or a devComm after the call has returned: at the end of a group, or in the
//! background for a communicator that does not block. The probe looks at it once the program may.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int};

use anyhow::ensure;
use parking_lot::Mutex;

use super::layout::{self, Requirements};
use super::notes::guarded;
use super::objects::{self, Name, Wanted};
use super::sanitizer::Handle;
use super::{INJECTION, subscriber};
use crate::check::event::What;
use crate::check::link::Link;
use crate::node::{beneath, mpi};

const SUCCESS: c_int = 0;
const INTERNAL_ERROR: c_int = 3;
const IN_PROGRESS: c_int = 7;

/// Each with its communicator.
type Unmade = Vec<(Handle, Wanted)>;

static IN_BACKGROUND: Mutex<Unmade> = Mutex::new(Vec::new());

thread_local! {
    static IS_BENEATH: Cell<bool> = const { Cell::new(false) };
    static GROUP_DEPTH: Cell<u32> = const { Cell::new(0) };
    static IN_GROUP: RefCell<Unmade> = const { RefCell::new(Vec::new()) };
}

/// Whether this call comes from within another. NCCL calls its own functions, which is not the program's doing.
#[inline(never)]
pub fn is_beneath() -> bool {
    IS_BENEATH.get()
}

/// Calls the function that `name` would be without the probe.
///
/// # Safety
/// It must take these arguments, and give an `int`.
pub unsafe fn pass_on(name: &CStr, arguments: &[usize]) -> c_int {
    // A function ignores the arguments past its own.
    type Function = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W) -> c_int;
    type W = usize;
    let is_of_mpi = name.to_bytes().starts_with(b"MPI_");
    let libraries = if is_of_mpi { &mpi::LIBRARIES[..] } else { &[c"libnccl.so.2"] };
    let [a, b, c, d, e, f, g, h, i, j, k, l] =
        std::array::from_fn(|at| arguments.get(at).map_or(0, |it| *it));
    let was_beneath = IS_BENEATH.replace(true);
    // SAFETY: the caller's promise.
    let outcome = unsafe {
        beneath::<Function>(name, libraries).map(|it| it(a, b, c, d, e, f, g, h, i, j, k, l))
    };
    IS_BENEATH.set(was_beneath);
    outcome.unwrap_or(INTERNAL_ERROR)
}

/// For a call that may not return until other ranks have made it too.
///
/// # Safety
/// As that call.
pub unsafe fn waiting(name: &CStr, arguments: &[usize]) -> c_int {
    // A process that has never used CUDA is no rank, such as a launcher.
    let link = Link::inherited().filter(|_| subscriber::has_started());
    link.inspect(|link| link.send(What::HostWaits { call: name.to_string_lossy().into() }));
    // SAFETY: the caller's promise.
    let outcome = unsafe { pass_on(name, arguments) };
    link.inspect(|link| link.send(What::HostGoesOn));
    outcome
}

/// # Safety
/// As `ncclCommWindowRegister`.
pub unsafe fn register_window(name: &CStr, arguments: &[usize; 5]) -> c_int {
    let [comm, address, bytes, result, flags] = *arguments;
    let (address, bytes, flags) = (address as u64, bytes as u64, flags as i32);
    // SAFETY: the caller's promise.
    unsafe {
        make(comm, pass_on(name, arguments), || Wanted::Window { address, bytes, flags, result })
    }
}

/// # Safety
/// As `ncclDevCommCreate`.
pub unsafe fn create_dev_comm(name: &CStr, arguments: &[usize; 3]) -> c_int {
    let [comm, requirements, result] = *arguments;
    // SAFETY: the caller's promise, and they are read only if NCCL has accepted them.
    unsafe {
        let asked = || (*(requirements as *const Requirements)).asked();
        make(comm, pass_on(name, arguments), || Wanted::DevComm { asked: asked(), result })
    }
}

/// # Safety
/// `outcome` must be what NCCL said to the call that wants it.
unsafe fn make(comm: Handle, outcome: c_int, wanted: impl FnOnce() -> Wanted) -> c_int {
    if matches!(outcome, SUCCESS | IN_PROGRESS) {
        match GROUP_DEPTH.get() {
            // SAFETY: the caller's promise.
            0 => unsafe { settle(vec![(comm, wanted())], outcome) },
            _ => IN_GROUP.with_borrow_mut(|unmade| unmade.push((comm, wanted()))),
        }
    }
    outcome
}

/// # Safety
/// `outcome` must be what NCCL has just said of them. The program keeps their results until it knows.
unsafe fn settle(unmade: Unmade, outcome: c_int) {
    match (outcome, Link::inherited()) {
        (IN_PROGRESS, _) => IN_BACKGROUND.lock().extend(unmade),
        (SUCCESS, Some(link)) => unmade.into_iter().for_each(|(comm, wanted)| {
            guarded(|| {
                ensure!(
                    subscriber::has_started(),
                    "CUDA has not started the probe; the program must leave {INJECTION} as it is"
                );
                // SAFETY: the caller's promise.
                unsafe { objects::add(link, comm, wanted) }
            })
        }),
        _ => {}
    }
}

/// # Safety
/// As `ncclGroupStart`.
pub unsafe fn start_group(name: &CStr, arguments: &[usize; 0]) -> c_int {
    GROUP_DEPTH.set(GROUP_DEPTH.get() + 1);
    // SAFETY: the caller's promise.
    unsafe { pass_on(name, arguments) }
}

/// # Safety
/// As `ncclGroupEnd` or `ncclGroupSimulateEnd`.
pub unsafe fn end_group(name: &CStr, arguments: &[usize]) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let outcome = pass_on(name, arguments);
        GROUP_DEPTH.set(GROUP_DEPTH.get().saturating_sub(1));
        if GROUP_DEPTH.get() == 0 {
            settle(IN_GROUP.try_with(RefCell::take).unwrap_or_default(), outcome);
        }
        outcome
    }
}

/// # Safety
/// As `ncclCommGetAsyncError`.
pub unsafe fn ask_for_state(name: &CStr, arguments: &[usize; 2]) -> c_int {
    let [comm, state] = *arguments;
    // Taken first, so that the answer is known to be about these.
    let unmade = in_background(comm);
    // SAFETY: the caller's promise. The call has written the state if it succeeds.
    unsafe {
        let outcome = pass_on(name, arguments);
        settle(unmade, if outcome == SUCCESS { *(state as *const c_int) } else { IN_PROGRESS });
        outcome
    }
}

fn in_background(comm: Handle) -> Unmade {
    IN_BACKGROUND.lock().extract_if(.., |(of, _)| *of == comm).collect()
}

/// # Safety
/// As `ncclCommWindowDeregister`.
pub unsafe fn deregister_window(name: &CStr, arguments: &[usize; 2]) -> c_int {
    let [comm, handle] = *arguments;
    // SAFETY: the caller's promise.
    forget(comm, Some(Name::Window { handle: handle as u64 }), unsafe { waiting(name, arguments) })
}

/// # Safety
/// As `ncclDevCommDestroy`.
pub unsafe fn destroy_dev_comm(name: &CStr, arguments: &[usize; 2]) -> c_int {
    let [comm, dev_comm] = *arguments;
    // SAFETY: the caller's promise.
    unsafe {
        let table = (dev_comm != 0).then(|| layout::first_table(dev_comm as _)).flatten();
        let outcome = waiting(name, arguments);
        table.map_or(outcome, |table| forget(comm, Some(Name::DevComm { table }), outcome))
    }
}

/// # Safety
/// As `ncclCommDestroy` or `ncclCommAbort`.
pub unsafe fn end_comm(name: &CStr, arguments: &[usize; 1]) -> c_int {
    let [comm] = *arguments;
    drop(in_background(comm));
    // SAFETY: the caller's promise.
    forget(comm, None, unsafe { waiting(name, arguments) })
}

fn forget(comm: Handle, name: Option<Name>, outcome: c_int) -> c_int {
    if let (SUCCESS | IN_PROGRESS, Some(link)) = (outcome, Link::inherited()) {
        guarded(|| {
            objects::remove(link, comm, name);
            Ok(())
        });
    }
    outcome
}
