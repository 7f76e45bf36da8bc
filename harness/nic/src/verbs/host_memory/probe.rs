//! Asking the kernel about the program's pages, which gives an error where an access gives a signal.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::fd::AsRawFd;

const MAPS: &str = "/proc/self/maps";

pub fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

/// The pages that hold any of `range`.
pub fn pages_around(range: Range<u64>) -> Range<u64> {
    let end = range.end.checked_next_multiple_of(page_bytes()).unwrap_or(u64::MAX);
    if range.is_empty() { 0..0 } else { range.start - range.start % page_bytes()..end }
}

pub fn is_mapped(range: Range<u64>) -> bool {
    let Range { start, end } = pages_around(range);
    // SAFETY: with `MS_ASYNC` it only looks the pages up.
    unsafe { libc::msync(start as *mut _, (end - start) as usize, libc::MS_ASYNC) == 0 }
}

pub fn first_unmapped(range: Range<u64>) -> Option<u64> {
    let Range { mut start, mut end } = pages_around(range);
    if is_mapped(start..end) {
        return None;
    }
    while end - start > page_bytes() {
        let middle = start + (end - start) / page_bytes() / 2 * page_bytes();
        if is_mapped(start..middle) { start = middle } else { end = middle }
    }
    Some(start)
}

pub fn is_readable(address: u64) -> io::Result<bool> {
    let (_reader, writer) = io::pipe()?;
    // SAFETY: the kernel checks the pointer.
    Ok(unsafe { libc::write(writer.as_raw_fd(), address as *const _, 1) } == 1)
}

/// The kernel atomically adds 0 to the word there.
pub fn is_read_only(address: u64) -> bool {
    let (operation, word) = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG, address & !3);
    let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
    // SAFETY: the kernel checks the pointer, and the word keeps its value.
    let result = unsafe { libc::syscall(libc::SYS_futex, word, operation, 0, 0, word, add_zero) };
    result < 0 && io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
}

pub fn has_gpu_driver() -> bool {
    lines_of_maps().any(|line| line.contains("/libcuda.so") || line.contains("/libamdhip64.so"))
}

/// Which pages a shared mapping shows. Two with the same backing show the same page at an address.
#[derive(Clone, PartialEq, Eq)]
pub struct Backing {
    device: String,
    inode: u64,
    /// Where the file's first byte would be.
    pub origin: u64,
}

pub struct Mapping {
    pub range: Range<u64>,
    pub is_readable: bool,
    pub is_writable: bool,
    /// `None` if it is private.
    pub backing: Option<Backing>,
}

/// The mappings within `range`, cut to it. There are none without `/proc`.
pub fn mappings(range: Range<u64>) -> Vec<Mapping> {
    // A process with a GPU has thousands, in ascending order, and only a few need parsing.
    let lines = lines_of_maps().filter_map(|line| Some((range_of(&line)?, line)));
    let within = lines.skip_while(|(it, _)| it.end <= range.start);
    let within = within.take_while(|(it, _)| it.start < range.end);
    let parse = |(whole, line): (Range<u64>, String)| {
        let mut fields = line.split_ascii_whitespace().skip(1);
        let (rights, offset) = (fields.next()?, hexadecimal(fields.next()?)?);
        let (device, inode) = (fields.next()?.into(), fields.next()?.parse().ok()?);
        let backing = Backing { device, inode, origin: whole.start.wrapping_sub(offset) };
        Some(Mapping {
            range: whole.start.max(range.start)..whole.end.min(range.end),
            is_readable: rights.contains(['r', 'w']),
            is_writable: rights.contains('w'),
            backing: rights.contains('s').then_some(backing),
        })
    };
    within.filter_map(parse).filter(|it| !it.range.is_empty()).collect()
}

fn lines_of_maps() -> impl Iterator<Item = String> {
    let lines = File::open(MAPS).into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
    lines.map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned())
}

fn range_of(line: &str) -> Option<Range<u64>> {
    let (start, end) = line.split_once(' ')?.0.split_once('-')?;
    Some(hexadecimal(start)?..hexadecimal(end)?)
}

fn hexadecimal(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}
