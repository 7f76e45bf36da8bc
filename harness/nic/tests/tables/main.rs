//! Calls every entry of the plugin's tables as NCCL does: by symbol, through C layouts that are
//! declared here and share nothing with the plugin's own.

mod layouts;
mod one_sided;
mod two_sided;

use std::ffi::{CStr, c_char, c_int};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use gin_nic::core::{Behaviour, Nic};

use crate::layouts::{Code, Properties, SUCCESS};

/// Calls an entry that must succeed.
macro_rules! call {
    ($entry:expr $(, $argument:expr)*) => {
        assert_eq!($entry($($argument),*), $crate::layouts::SUCCESS, stringify!($entry))
    };
}
use call;

fn install() {
    let nic = Nic::new(Ipv4Addr::LOCALHOST.into(), [1; 16], Behaviour::default(), |refusal| {
        eprintln!("{refusal}")
    });
    gin_nic::plugin::install(nic, Box::new(|_| anyhow::bail!("there is no GPU")));
}

#[track_caller]
fn until(mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !done() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::yield_now();
    }
}

/// Bytes without a short period, so that a wrong offset shows.
fn pattern(seed: usize, bytes: usize) -> Vec<u8> {
    (0..bytes).map(|at| ((at + seed).wrapping_mul(0x9E37_79B9) >> 16) as u8).collect()
}

/// Checks what all tables say alike of their one device, and gives its properties.
///
/// # Safety
/// The arguments must be entries of one table.
unsafe fn describe<const MERGED: usize, Ids: Copy>(
    name: *const c_char,
    devices: unsafe extern "C" fn(*mut c_int) -> Code,
    properties: unsafe extern "C" fn(c_int, *mut Properties<MERGED, Ids>) -> Code,
) -> Properties<MERGED, Ids> {
    const UNTOUCHED: u64 = 0x5a5a_5a5a_5a5a_5a5a;
    let (mut count, mut room) = (0, [UNTOUCHED; 32]);
    // SAFETY: the caller's promise. `room` is large and aligned enough, and any bits are valid
    // properties. The names are C strings.
    let found = unsafe {
        assert_eq!(devices(&mut count), SUCCESS);
        assert_eq!(properties(0, room.as_mut_ptr().cast()), SUCCESS);
        let found = room.as_ptr().cast::<Properties<MERGED, Ids>>().read();
        assert_eq!([name, found.name].map(|it| CStr::from_ptr(it)), [c"gin-tests-soft"; 2]);
        found
    };
    assert_eq!(room[size_of_val(&found) / 8], UNTOUCHED, "it wrote past the properties");
    assert_eq!((count, found.speed, found.max_comms), (1, 100_000, 65536));
    assert_eq!((found.merged_count, found.merged), (1, [0; MERGED]));
    assert_eq!((found.max_bytes, found.max_multi_request), ([1 << 30; 2], 1));
    found
}
