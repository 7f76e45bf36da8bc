//! What each of the program's calls does to registered pages.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::verbs::fork;
use crate::verbs::host_memory::pages::{Mark, Regions};
use crate::verbs::host_memory::probe::{self, page_bytes, pages_around};
use crate::verbs::mapping_hooks::{Arguments, Call, Function, Watcher};

const NOTHING: Range<u64> = 0..0;

/// Whether `malloc_usable_size` is of the same allocator as the blocks. Some replacements lack it.
static KNOWS_SIZES: AtomicBool = AtomicBool::new(false);

pub fn watcher() -> Watcher {
    let file_of = |function: *const c_void| {
        // SAFETY: zeros are a valid `Dl_info`, and any address may be asked about.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(function, &mut info);
            info.dli_fbase
        }
    };
    KNOWS_SIZES
        .store(file_of(libc::malloc as _) == file_of(libc::malloc_usable_size as _), Relaxed);
    watch
}

/// # Safety
/// `real` must be the function of `call`, and `arguments` must begin with valid arguments of it.
unsafe extern "C" fn watch(call: Call, real: Function, arguments: &Arguments) -> usize {
    let [a, b, c, d, e, f] = *arguments;
    // SAFETY: the caller's promise.
    let real = || unsafe { real(a, b, c, d, e, f) };
    if fork::is_child() {
        return real();
    }
    // SAFETY: each thread has its own, for as long as it lives.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: as above. The probes would leave their errors in it, before and after the call.
    let (mut result, mut error) = (0, unsafe { *errno });
    let make = || {
        // SAFETY: as above.
        unsafe {
            *errno = error;
            result = real();
            error = *errno;
        }
        result
    };
    let (regions, given) = (Regions::now(), pages(a, b));
    let succeeded = |result: usize| result as c_int == 0;
    let is_mapping = |result: usize| result != libc::MAP_FAILED as usize;
    match call {
        Call::Munmap | Call::Shmdt => {
            let range = if call == Call::Munmap { given } else { regions.shared_at(a as u64) };
            take_away(regions, [range.clone()], make, |it| succeeded(it).then_some([range]));
        }
        // The kernel chooses only addresses that are free, so a region there has lost its pages too.
        Call::Mmap => {
            let replaces =
                d as c_int & (libc::MAP_FIXED | libc::MAP_FIXED_NOREPLACE) == libc::MAP_FIXED;
            let leaving = if replaces { given } else { NOTHING };
            take_away(regions, [leaving], make, |at| is_mapping(at).then(|| [pages(at, b)]));
        }
        Call::Mremap => {
            let (flags, resized) = (d as c_int, pages(a, c));
            let tail = resized.end.min(given.end)..resized.end.max(given.end);
            let may_move = flags & libc::MREMAP_MAYMOVE != 0;
            let from = if may_move { given.start } else { resized.end }..given.end;
            let to = if flags & libc::MREMAP_FIXED == 0 { NOTHING } else { pages(e, c) };
            let gone = |at| if at == a { [tail, NOTHING] } else { [given, pages(at, c)] };
            take_away(regions, [from, to], make, |at| is_mapping(at).then(|| gone(at)));
        }
        Call::Madvise => {
            let discards = c as c_int == libc::MADV_DONTNEED;
            take_away(regions, [], make, |it| (discards && succeeded(it)).then_some([given]));
        }
        Call::Mprotect => protect(regions, given, c as c_int, make),
        // SAFETY: the caller's promise.
        Call::Free | Call::Realloc => release(regions, unsafe { block_at(a) }, make),
        Call::Memalign => return real(),
    }
    // SAFETY: as above.
    unsafe { *errno = error };
    result
}

fn pages(address: usize, bytes: usize) -> Range<u64> {
    pages_around(address as u64..address.saturating_add(bytes) as u64)
}

/// Makes a call that may take the `leaving` pages. `gone` tells from its result which it has taken.
fn take_away<const LEAVING: usize, const GONE: usize>(
    regions: Regions,
    leaving: [Range<u64>; LEAVING],
    make: impl FnOnce() -> usize,
    gone: impl FnOnce(usize) -> Option<[Range<u64>; GONE]>,
) {
    let marked = leaving.map(|range| {
        regions.mark(range.clone(), |_, mark| mark.insert(Mark::LEAVING)).then_some(range)
    });
    for range in gone(make()).into_iter().flatten() {
        regions.mark(range, |_, mark| mark.insert(Mark::GONE));
    }
    for range in marked.into_iter().flatten() {
        regions.mark(range, |_, mark| mark.remove(Mark::LEAVING));
    }
}

fn protect(regions: Regions, range: Range<u64>, rights: c_int, make: impl FnOnce() -> usize) {
    let has = |any| rights & any != 0;
    let forbidden =
        Mark::forbidding(has(libc::PROT_READ | libc::PROT_WRITE), has(libc::PROT_WRITE));
    let is_registered = regions.mark(range.clone(), |_, mark| mark.insert(forbidden));
    let has_failed = make() as c_int != 0;
    // A call that fails may have changed some of the pages.
    let probed = |page| {
        Mark::forbidding(probe::is_readable(page).unwrap_or(true), !probe::is_read_only(page))
    };
    if is_registered {
        regions.mark(range, |page, mark| {
            mark.protect(if has_failed { probed(page) } else { forbidden })
        });
    }
}

/// # Safety
/// `address` must be null, or a live block of the allocator's.
unsafe fn block_at(address: usize) -> Range<u64> {
    if address == 0 || !KNOWS_SIZES.load(Relaxed) {
        return NOTHING;
    }
    // SAFETY: the caller's promise.
    address as u64..(address + unsafe { libc::malloc_usable_size(address as *mut _) }) as u64
}

/// Makes a call that gives `block` back. The allocator may then unmap it, or shrink its heap.
fn release(regions: Regions, block: Range<u64>, make: impl FnOnce() -> usize) {
    // SAFETY: with 0 it only tells where the heap ends.
    let heap_end = || unsafe { libc::sbrk(0) } as u64;
    let old_end = heap_end();
    let page = page_bytes();
    if block.end - block.start < page || !regions.overlap(&block) {
        make();
    } else {
        // The pages at its ends may hold other blocks, which are in use.
        let own = block.start.next_multiple_of(page)..block.end - block.end % page;
        regions.mark(own.clone(), |_, mark| mark.insert(Mark::FREED));
        let unmapped = || probe::first_unmapped(block.clone()).map_or(NOTHING, |it| it..block.end);
        take_away(regions, [own], make, |_| Some([unmapped()]));
    }
    let new_end = heap_end();
    if new_end < old_end {
        regions.mark(new_end.next_multiple_of(page)..old_end, |_, mark| mark.insert(Mark::GONE));
    }
}
