//! The library that `gin-tests exec` preloads, so that a program sees its virtual node as its machine.
//! It is built as `gin-tests-plugin` is, and the same limits hold for code here.

#![no_main]

use std::ffi::{c_char, c_int, c_void};

use gin_preload::node::{self, Communicator};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    // SAFETY: a preloaded library is set up before the program starts its threads.
    unsafe { node::take_place() }
}

macro_rules! export {
    ($($name:ident = $body:ident($($argument:ident: $type:ty),+) -> $result:ty;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),+) -> $result {
            // SAFETY: the program passes that function's arguments.
            unsafe { node::$body($($argument),+) }
        }
    )+};
}

export! {
    uname = uname(system: *mut libc::utsname) -> c_int;
    gethostname = gethostname(name: *mut c_char, length: usize) -> c_int;
    gethostbyname = gethostbyname(name: *const c_char) -> *mut c_void;
    getaddrinfo = getaddrinfo(
        name: *const c_char, service: *const c_char, hints: *const c_void, found: *mut c_void
    ) -> c_int;
    MPI_Get_processor_name = processor_name(name: *mut c_char, length: *mut c_int) -> c_int;
    MPI_Comm_split_type = split_by_type(
        whole: Communicator, kind: c_int, key: c_int, info: usize, part: *mut Communicator
    ) -> c_int;
}

/// What `_FORTIFY_SOURCE` makes of `gethostname`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __gethostname_chk(name: *mut c_char, length: usize, room: usize) -> c_int {
    // SAFETY: the program passes that function's arguments.
    unsafe { node::gethostname(name, length.min(room)) }
}
