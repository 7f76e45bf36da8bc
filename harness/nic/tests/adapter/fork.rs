//! A child that was forked from a process with an adapter.

use std::io::Read;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use libc::ENODEV;

use crate::rig::request::write;
use crate::rig::{Rig, call, errno};

/// What the child writes to standard error. `body` must give true, and in time.
fn errors_of_child(body: impl FnOnce() -> bool) -> String {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut status = -1;
    // SAFETY: the child only calls the adapter and the allocator, and then ends.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(30);
            libc::dup2(writer.as_raw_fd(), libc::STDERR_FILENO);
            libc::_exit((!body()).into());
        }
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
    drop(writer);
    let mut errors = String::new();
    reader.read_to_string(&mut errors).unwrap();
    errors
}

#[test]
fn it_is_told_why_it_has_no_device() {
    let _rig = Rig::new();
    // SAFETY: the count may be null.
    let has_none = || unsafe { call!(ibv_get_device_list(null_mut())) }.is_null();
    let errors = errors_of_child(|| has_none() && errno() == ENODEV);
    assert!(errors.contains("fork before ibv_get_device_list"), "{errors}");
}

#[test]
fn its_parents_handles_fail_and_the_parent_goes_on() {
    let rig = Rig::new();
    let ((qp, _), from, to) = (rig.pair(), rig.holding(b"data"), rig.buffer(4));
    let errors = errors_of_child(|| {
        // SAFETY: the child has its own copy of the pages, and the rig keeps the objects.
        let (unmapped, queried) = unsafe {
            let (attributes, init) = &mut Default::default();
            (libc::munmap(to.pointer(), 4), call!(ibv_query_qp(qp.raw, attributes, 0, init)))
        };
        let posted = qp.try_post([write(&[from], to)]).map_err(|(code, _)| code);
        (unmapped, queried, posted) == (0, ENODEV, Err(ENODEV))
            && qp.sent.poll(1).is_err()
            && rig.destroy(to.mr) == ENODEV
    });
    assert_eq!(errors.matches("forked").count(), 1, "{errors}");
    qp.succeeds(write(&[from], to));
    assert_eq!(to.get(), b"data");
}
