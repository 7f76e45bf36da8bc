//! The library that `gin-tests check` preloads, to see what a program does. It is built as
//! `gin-tests-plugin` is, and the same limits hold for code here.

#![no_main]

use std::ffi::{CStr, c_int};

use gin_preload::check::probe::{self, calls, exits};

/// The CUDA driver calls this as it starts, and takes 0 for a failure.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    probe::start();
    1
}

#[unsafe(no_mangle)]
extern "C" fn ginTestsCallAtExit(handler: extern "C" fn()) {
    exits::call_at_exit(handler);
}

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    exits::exit_at_once(status)
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    exits::exit_at_once(status)
}

macro_rules! export {
    ($($name:ident($($argument:ident),*) = $body:ident;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: usize),*) -> c_int {
            const NAME: &[u8] = concat!(stringify!($name), "\0").as_bytes();
            // SAFETY: the name has one NUL, and the program passes that function's arguments.
            unsafe {
                let (name, arguments) = (CStr::from_bytes_with_nul_unchecked(NAME), [$($argument),*]);
                match calls::is_beneath() {
                    true => calls::pass_on(name, &arguments),
                    false => calls::$body(name, &arguments),
                }
            }
        }
    )+};
}

export! {
    ncclCommWindowRegister(comm, address, bytes, window, flags) = register_window;
    ncclCommWindowDeregister(comm, window) = deregister_window;
    ncclDevCommCreate(comm, requirements, dev_comm) = create_dev_comm;
    ncclDevCommDestroy(comm, dev_comm) = destroy_dev_comm;
    ncclGroupStart() = start_group;
    ncclGroupEnd() = end_group;
    ncclGroupSimulateEnd(estimate) = end_group;
    ncclCommGetAsyncError(comm, state) = ask_for_state;
    ncclCommFinalize(comm) = waiting;
    ncclCommDestroy(comm) = end_comm;
    ncclCommAbort(comm) = end_comm;

    MPI_Barrier(comm) = waiting;
    MPI_Bcast(buffer, count, kind, root, comm) = waiting;
    MPI_Reduce(from, to, count, kind, operation, root, comm) = waiting;
    MPI_Allreduce(from, to, count, kind, operation, comm) = waiting;
    MPI_Gather(from, sent, sent_kind, to, received, received_kind, root, comm) = waiting;
    MPI_Allgather(from, sent, sent_kind, to, received, received_kind, comm) = waiting;
    MPI_Alltoall(from, sent, sent_kind, to, received, received_kind, comm) = waiting;
    MPI_Scatter(from, sent, sent_kind, to, received, received_kind, root, comm) = waiting;
    MPI_Gatherv(from, sent, sent_kind, to, received, places, received_kind, root, comm) = waiting;
    MPI_Allgatherv(from, sent, sent_kind, to, received, places, received_kind, comm) = waiting;
    MPI_Alltoallv(from, sent, sent_at, sent_kind, to, received, at, received_kind, comm) = waiting;
    MPI_Send(buffer, count, kind, peer, tag, comm) = waiting;
    MPI_Sendrecv(from, sent, sent_kind, peer, sent_tag, to, count, kind, source, tag, comm, status) = waiting;
    MPI_Recv(buffer, count, kind, source, tag, comm, status) = waiting;
    MPI_Wait(request, status) = waiting;
    MPI_Waitall(count, requests, statuses) = waiting;
    MPI_Finalize() = waiting;
}
