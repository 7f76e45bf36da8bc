//! Getting a rank's last output to the user before the job is aborted.
//!
//! MPICH's launcher exits as soon as it hears of an abort, and drops what is still in a rank's
//! pipes. What it has read by then is forwarded ahead of the abort.

use std::io::{Write, stderr, stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::fs::{FileType, fstat};
use rustix::io::ioctl_fionread;

/// The job must still end when the launcher has stopped reading.
const PATIENCE: Duration = Duration::from_secs(2);

/// Waits until the launcher has read all that this rank has printed.
pub(crate) fn deliver() {
    // It fails only if the launcher has gone.
    let _ = stdout().flush();
    wait_until_read(&[stdout().as_fd(), stderr().as_fd()], PATIENCE);
}

fn wait_until_read(outputs: &[BorrowedFd<'_>], patience: Duration) {
    let start = Instant::now();
    while outputs.iter().any(has_unread_bytes) && start.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Only a pipe can tell. Anything else would count the bytes that are there for this end to read.
fn has_unread_bytes(output: &BorrowedFd<'_>) -> bool {
    fstat(output).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::Fifo)
        && ioctl_fionread(output).is_ok_and(|bytes| bytes > 0)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek, pipe};

    use super::*;

    #[test]
    fn it_waits_for_a_late_reader_of_any_output() {
        let ((_reader, empty), (mut reader, mut writer)) = (pipe().unwrap(), pipe().unwrap());
        writer.write_all(b"error").unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(100));
                reader.read_exact(&mut [0; 5]).unwrap();
            });
            wait_until_read(&[empty.as_fd(), writer.as_fd()], Duration::MAX);
            assert_eq!(ioctl_fionread(&writer).unwrap(), 0);
        });
    }

    #[test]
    fn it_gives_up_on_a_reader_that_never_reads() {
        let (_reader, mut writer) = pipe().unwrap();
        writer.write_all(b"error").unwrap();
        wait_until_read(&[writer.as_fd()], Duration::from_millis(20));
        assert!(has_unread_bytes(&writer.as_fd()));
    }

    #[test]
    fn a_file_has_no_reader_to_wait_for() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"an earlier log").unwrap();
        file.rewind().unwrap();
        assert!(!has_unread_bytes(&file.as_fd()));
    }
}
