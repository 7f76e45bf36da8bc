//! Noticing that a program runs another NCCL than the one that its network was set up for.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Once;

use gin_verbs::preload::callers;

/// Holds the real path of the NCCL that the program's variables were chosen for.
pub(crate) const VARIABLE: &str = "GIN_TESTS_NCCL";

/// NCCL asks for the host name as it starts, which shows the copy that runs. PyTorch also loads a
/// copy of its own, which does no harm while nothing calls it.
pub(super) fn warn_if_calling() {
    static WARNED: Once = Once::new();
    let Some(wanted) = std::env::var_os(VARIABLE) else { return };
    let other = callers()
        .map(|file| Path::new(OsStr::from_bytes(file.to_bytes())))
        .filter(|file| file.file_name().is_some_and(|it| it.as_bytes().starts_with(b"libnccl.so")))
        .filter_map(|file| file.canonicalize().ok())
        .find(|file| *file != *wanted);
    if let Some(other) = other {
        WARNED.call_once(|| {
            let warning = format!(
                "warning: the program has loaded {}, but its network was set up for {}; \
                 name the one that it loads with --lib\n",
                other.display(),
                wanted.display()
            );
            // Unlike `eprintln!`, this cannot panic.
            let _ = rustix::io::write(rustix::stdio::stderr(), warning.as_bytes());
        });
    }
}
