//! Registering host memory, and what the program does to its pages afterwards.
//!
//! Other tests' threads map memory meanwhile, so these never map at an address that they have set free.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gin_nic::verbs::sys::*;
use libc::{EFAULT, EINVAL, MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, MAP_SHARED};
use libc::{PROT_NONE, PROT_READ, PROT_WRITE};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::param::page_size;

use crate::rig::memory::{ALL_ACCESS, Buffer, Memory};
use crate::rig::request::{fetch_add, read, send, write};
use crate::rig::{Rig, call};

gin_nic::define_mapping_hooks!();

const GONE: &str = "was unmapped or replaced while it was registered";
/// Above the most that glibc ever takes from a heap.
const LARGE_BLOCK: usize = 64 << 20;

fn pages(count: usize) -> Memory {
    Memory::new(count * page_size())
}

fn page(buffer: Buffer, index: usize) -> Buffer {
    buffer.part(index * page_size(), page_size())
}

fn protect(memory: Memory, rights: c_int) {
    // SAFETY: the pages are the test's own, and it does not touch them against their rights.
    assert_eq!(unsafe { libc::mprotect(memory.pointer(), memory.size(), rights) }, 0);
}

fn unmap(memory: Memory) {
    // SAFETY: the pages are the test's own, and it does not touch them again.
    assert_eq!(unsafe { libc::munmap(memory.pointer(), memory.size()) }, 0);
}

fn map_over(memory: Memory, file: Option<&File>) {
    let flags = MAP_FIXED | file.map_or(MAP_PRIVATE | MAP_ANONYMOUS, |_| MAP_SHARED);
    let (at, file) = (memory.pointer(), file.map_or(-1, File::as_raw_fd));
    // SAFETY: the pages are the test's own.
    let mapped = unsafe { libc::mmap(at, memory.size(), PROT_READ | PROT_WRITE, flags, file, 0) };
    assert_eq!(mapped, at);
}

fn file_of_one_page() -> File {
    let file = File::from(memfd_create("test", MemfdFlags::CLOEXEC).unwrap());
    file.set_len(page_size() as u64).unwrap();
    file
}

fn register_block(rig: &Rig, block: *mut c_void, bytes: usize) -> Buffer {
    assert!(!block.is_null());
    // SAFETY: the block has that length, and the test does not touch it once it is freed.
    let memory = Memory(unsafe { std::slice::from_raw_parts(block.cast(), bytes) });
    rig.register(rig.pd, memory, ALL_ACCESS).unwrap()
}

#[track_caller]
fn takes_writes(rig: &Rig, buffer: Buffer) {
    rig.pair().0.succeeds(write(&[rig.holding(b"12345678")], buffer));
    assert_eq!(buffer.part(0, 8).get(), b"12345678");
}

#[track_caller]
fn refuses_writes(rig: &Rig, buffer: Buffer, words: &str) {
    let (cell, good) = (buffer.part(0, 8), rig.holding(b"12345678"));
    for (request, status) in [
        (write(&[good], cell), IBV_WC_REM_ACCESS_ERR),
        (fetch_add(cell, 1, good), IBV_WC_REM_ACCESS_ERR),
        (read(good, &[cell]), IBV_WC_LOC_PROT_ERR),
    ] {
        assert_eq!(rig.pair().0.status_of(request), status);
        rig.finds(&[words]);
    }
    let (qp, peer) = rig.pair();
    peer.receive(1, &[cell]);
    assert_eq!(qp.status_of(send(&[good])), IBV_WC_REM_OP_ERR);
    rig.finds(&["its receive", words]);
}

#[track_caller]
fn refuses_all(rig: &Rig, buffer: Buffer, words: &str) {
    let (bystander, _) = rig.pair();
    refuses_writes(rig, buffer, words);
    let (cell, good) = (buffer.part(0, 8), rig.buffer(8));
    assert_eq!(rig.pair().0.status_of(read(cell, &[good])), IBV_WC_REM_ACCESS_ERR);
    rig.finds(&[words]);
    assert_eq!(rig.pair().0.status_of(write(&[cell], good)), IBV_WC_LOC_PROT_ERR);
    rig.finds(&["its source", words]);
    bystander.succeeds(write(&[good], good));
}

#[test]
fn an_iova_keeps_the_offset_in_the_page() {
    let rig = Rig::new();
    let memory = pages(1).part(64, 8);
    // SAFETY: the domain is live, and the memory is never unmapped.
    let mr = unsafe { call!(ibv_reg_mr_iova2(rig.pd, memory.pointer(), 8, 1 << 20, ALL_ACCESS)) };
    assert_eq!(rig.keep(mr, "ibv_dereg_mr"), Err(EINVAL));
    rig.finds(&["ibv_reg_mr", "another offset in its page"]);
    takes_writes(&rig, rig.register_at(memory, (1 << 20) + 64));
}

#[test]
fn every_page_of_a_region_must_have_its_rights() {
    let rig = Rig::new();
    for index in 0..5 {
        let memory = pages(5);
        let odd = memory.part(index * page_size(), page_size());
        protect(odd, PROT_READ);
        assert!(rig.register(rig.pd, memory, IBV_ACCESS_REMOTE_READ).is_ok());
        for access in [IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_MW_BIND] {
            assert_eq!(rig.register(rig.pd, memory, access).err(), Some(EFAULT));
            rig.finds(&["ibv_reg_mr", &format!("not writable at {:p}", odd.pointer())]);
        }
        protect(odd, PROT_NONE);
        assert_eq!(rig.register(rig.pd, memory, 0).err(), Some(EFAULT));
        rig.finds(&["ibv_reg_mr", "not all readable", &format!("{:p} is", odd.pointer())]);
    }
}

#[test]
fn a_region_cannot_go_on_from_the_hosts_memory_into_a_gpus() {
    let (rig, memory) = (Rig::new(), crate::rig::gpu::Allocation::new(2 * page_size()).device);
    protect(memory.part(0, page_size()), PROT_READ | PROT_WRITE);
    assert_eq!(rig.register(rig.pd, memory, 0).err(), Some(EFAULT));
    rig.finds(&["ibv_reg_mr", "the host's at first"]);
}

#[test]
fn a_region_cannot_reach_past_the_end_of_a_file() {
    let rig = Rig::new();
    let memory = pages(4);
    map_over(memory.part(0, 3 * page_size()), Some(&file_of_one_page()));
    assert_eq!(rig.register(rig.pd, memory, 0).err(), Some(EFAULT));
    rig.finds(&["ibv_reg_mr", "not all readable"]);
}

#[test]
fn unknown_access_flags_are_a_finding_unless_they_are_optional() {
    let rig = Rig::new();
    for flag in [1 << 15, 1 << 30] {
        assert_eq!(rig.register(rig.pd, pages(1), flag).err(), Some(EINVAL));
        rig.finds(&["ibv_reg_mr", "do not exist"]);
    }
    assert!(rig.register(rig.pd, pages(1), 1 << 29).is_ok());
}

#[test]
fn only_the_access_to_an_unmapped_page_is_a_finding() {
    let rig = Rig::new();
    let (buffer, unused) = (rig.buffer(3 * page_size()), rig.buffer(page_size()));
    unmap(*unused);
    unmap(*page(buffer, 1));
    takes_writes(&rig, page(buffer, 0));
    takes_writes(&rig, page(buffer, 2));
    refuses_all(&rig, page(buffer, 1), GONE);
    // No part of a message is written if any of it cannot be.
    let across = write(&[rig.holding(b"12345678")], buffer.part(page_size() - 4, 8));
    assert_eq!(rig.pair().0.status_of(across), IBV_WC_REM_ACCESS_ERR);
    rig.finds(&[&format!("{:p}", page(buffer, 1).pointer()), GONE]);
    assert!(buffer.part(page_size() - 4, 4).is_untouched());
}

#[test]
fn the_pages_rights_count_as_they_are_at_the_access() {
    let rig = Rig::new();
    let buffer = rig.buffer(page_size());
    protect(*buffer, PROT_NONE);
    refuses_all(&rig, buffer, "made unreadable");
    protect(*buffer, PROT_READ);
    refuses_writes(&rig, buffer, "made read-only");
    rig.pair().0.succeeds(read(buffer, &[rig.buffer(8)]));
    protect(*buffer, PROT_READ | PROT_WRITE);
    takes_writes(&rig, buffer);
}

#[test]
fn new_pages_are_never_written_through_the_old_key() {
    let rig = Rig::new();
    let ways: [fn(Memory); 4] = [
        |it| map_over(it, None),
        |it| map_over(it, Some(&file_of_one_page())),
        |it| {
            let (flags, size) = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, it.size());
            // SAFETY: both ranges are the test's own.
            let at = unsafe { libc::mremap(pages(1).pointer(), size, size, flags, it.pointer()) };
            assert_eq!(at, it.pointer());
        },
        // SAFETY: the pages are the test's own.
        |it| assert_eq!(unsafe { libc::madvise(it.pointer(), it.size(), libc::MADV_DONTNEED) }, 0),
    ];
    for replace in ways {
        let old = rig.buffer(page_size());
        replace(*old);
        let new = rig.register(rig.pd, *old, ALL_ACCESS).unwrap();
        refuses_all(&rig, old, GONE);
        assert!(old.is_untouched());
        takes_writes(&rig, new);
    }
}

#[test]
fn the_same_shared_pages_may_be_mapped_again() {
    let rig = Rig::new();
    let (memory, file) = (pages(1), file_of_one_page());
    map_over(memory, Some(&file));
    let buffer = rig.register(rig.pd, memory, ALL_ACCESS).unwrap();
    map_over(memory, Some(&file_of_one_page()));
    refuses_all(&rig, buffer, GONE);
    map_over(memory, Some(&file));
    takes_writes(&rig, buffer);
}

#[test]
fn mremap_takes_the_pages_that_it_cuts_off_or_moves() {
    let rig = Rig::new();
    let (buffer, size) = (rig.buffer(2 * page_size()), page_size());
    // SAFETY: the pages are the test's own.
    assert_eq!(unsafe { libc::mremap(buffer.pointer(), 2 * size, size, 0) }, buffer.pointer());
    takes_writes(&rig, buffer);
    refuses_all(&rig, page(buffer, 1), GONE);
    let (to, flags) = (pages(1).pointer(), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
    // SAFETY: as above.
    assert_eq!(unsafe { libc::mremap(buffer.pointer(), size, size, flags, to) }, to);
    refuses_all(&rig, buffer, GONE);
}

#[test]
fn a_detached_segment_is_gone() {
    let rig = Rig::new();
    // SAFETY: the segment is the test's own, and goes when it is detached.
    unsafe {
        let segment = libc::shmget(libc::IPC_PRIVATE, 2 * page_size(), 0o600);
        let start = libc::shmat(segment, null_mut(), 0);
        assert_eq!(libc::shmctl(segment, libc::IPC_RMID, null_mut()), 0);
        let buffer = register_block(&rig, start.add(page_size()), 8);
        assert_eq!(libc::shmdt(start), 0);
        refuses_all(&rig, buffer, GONE);
    }
}

#[test]
fn a_large_block_is_gone_once_it_is_freed_or_cut_off() {
    let rig = Rig::new();
    // SAFETY: the block is the test's own, and is freed once.
    unsafe {
        let buffer = register_block(&rig, libc::malloc(LARGE_BLOCK), LARGE_BLOCK);
        assert_eq!(libc::realloc(buffer.pointer(), LARGE_BLOCK / 2), buffer.pointer());
        takes_writes(&rig, buffer);
        refuses_all(&rig, buffer.part(LARGE_BLOCK - 8, 8), GONE);
        libc::free(buffer.pointer());
        refuses_all(&rig, buffer, GONE);
    }
}

/// Caches of regions rely on this.
#[test]
fn a_region_outlives_a_block_whose_pages_stay() {
    let rig = Rig::new();
    let bytes = 4 * page_size();
    // SAFETY: the block is the test's own. It shrinks by too little to give any bytes away.
    let buffer = unsafe {
        let buffer = register_block(&rig, libc::malloc(bytes + 1), bytes);
        assert_eq!(libc::realloc(buffer.pointer(), bytes), buffer.pointer());
        buffer
    };
    takes_writes(&rig, page(buffer, 2));
}

#[test]
fn a_call_that_fails_takes_nothing_and_keeps_its_error() {
    let rig = Rig::new();
    let buffer = rig.buffer(2 * page_size());
    let (unaligned, size) = (buffer.part(1, 1).pointer(), page_size());
    // SAFETY: none of these calls does anything.
    unsafe {
        assert_eq!((libc::munmap(unaligned, size), crate::rig::errno()), (-1, EINVAL));
        assert_eq!((libc::mprotect(unaligned, size, PROT_NONE), crate::rig::errno()), (-1, EINVAL));
        let at = libc::mmap(buffer.pointer(), size, PROT_READ, MAP_FIXED | MAP_SHARED, -1, 0);
        assert_eq!((at, crate::rig::errno()), (libc::MAP_FAILED, libc::EBADF));
    }
    takes_writes(&rig, buffer);
}

#[test]
fn pages_may_go_in_the_middle_of_a_copy() {
    let rig = Rig::new();
    let from = rig.holding(&vec![1; 1 << 20]);
    for _ in 0..10 {
        let ((qp, _), to, is_flowing) = (rig.pair(), rig.buffer(1 << 20), AtomicBool::new(false));
        let memory = *to;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                crate::rig::wait_for("a write", || is_flowing.load(Relaxed).then_some(()));
                map_over(memory, None);
            });
            while qp.status_of(write(&[from], to)) == IBV_WC_SUCCESS {
                is_flowing.store(true, Relaxed);
            }
        });
        rig.finds(&[GONE]);
        assert!(to.is_untouched());
    }
}

fn reregister(buffer: Buffer, changes: u32, pd: *mut ibv_pd, memory: Memory, access: u32) -> c_int {
    let (start, bytes) = (memory.pointer(), memory.size());
    // SAFETY: the rig keeps the region and the domain, and the memory is never unmapped.
    unsafe { call!(ibv_rereg_mr(buffer.mr, changes as c_int, pd, start, bytes, access as c_int)) }
}

#[test]
fn a_region_can_be_moved_and_its_rights_and_domain_changed() {
    let rig = Rig::new();
    let (other, memory) = (rig.domain(), pages(1));
    let old = rig.buffer(8);
    let new = Buffer { memory, address: memory.pointer() as u64, ..old };
    assert_eq!(reregister(old, IBV_REREG_MR_CHANGE_TRANSLATION, null_mut(), memory, 0), 0);
    takes_writes(&rig, new);
    refuses_all(&rig, old, "out of bounds");
    assert_eq!(reregister(new, IBV_REREG_MR_CHANGE_ACCESS, null_mut(), memory, 0), 0);
    refuses_writes(&rig, new, "does not allow");
    let both = IBV_REREG_MR_CHANGE_ACCESS | IBV_REREG_MR_CHANGE_PD;
    assert_eq!(reregister(new, both, other, memory, ALL_ACCESS), 0);
    refuses_all(&rig, new, "another protection domain");
    assert_eq!(rig.destroy(other), libc::EBUSY);
}

#[test]
fn a_refused_change_leaves_the_region_as_it_was() {
    let rig = Rig::new();
    let (buffer, constant) = (rig.buffer(8), pages(1));
    protect(constant, PROT_READ);
    for (changes, access, words) in [
        (0, 0, "no set of changes"),
        (1 << 10, 0, "no set of changes"),
        (IBV_REREG_MR_CHANGE_PD, 0, "domain is null"),
        (IBV_REREG_MR_CHANGE_ACCESS, IBV_ACCESS_REMOTE_WRITE, "local write"),
        (IBV_REREG_MR_CHANGE_TRANSLATION, ALL_ACCESS, "access flags are given"),
        (IBV_REREG_MR_CHANGE_TRANSLATION, 0, "not writable"),
    ] {
        let status = reregister(buffer, changes, null_mut(), constant, access);
        assert_eq!(status, IBV_REREG_MR_ERR_INPUT);
        rig.finds(&["ibv_rereg_mr", words]);
    }
    takes_writes(&rig, buffer);
}
