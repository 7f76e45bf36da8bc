//! A per-user cache of build products that concurrent and interrupted builds cannot corrupt.
//!
//! An entry is built in a directory of its own, gets a checksum, and is then renamed into place. A
//! lock only saves work. On some shared file systems each host has locks of its own, so another host
//! may be building or reading the same entry whoever holds the lock.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

const CHECKSUM: &str = "checksum";
/// No build takes this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Cache {
    root: PathBuf,
    /// The same for all processes that are sure to see each other's locks.
    host: String,
}

impl Cache {
    pub fn of_user() -> Result<Self> {
        let variable =
            |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let base = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let base =
            base.context("there is no home directory for the kernel cache; set XDG_CACHE_HOME")?;
        // Containers on different hosts may have one name.
        let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let host = Sha256::digest([rustix::system::uname().nodename().to_bytes(), &boot].concat());
        Ok(Self { root: base.join("gin-tests"), host: hex::encode(&host[..6]) })
    }

    pub fn path(&self, key: &str) -> PathBuf {
        self.root.join(key)
    }

    /// Whether the entry has been built. It may have been damaged since.
    pub fn has(&self, key: &str) -> bool {
        self.path(key).exists()
    }

    pub fn is_whole(&self, key: &str, product: &str) -> bool {
        is_whole(&self.path(key), product)
    }

    /// The directory of entry `key`, in which `build` has made `product`, now or earlier.
    pub fn entry(
        &self,
        key: &str,
        product: &str,
        build: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let (root, entry) = (&self.root, self.root.join(key));
        if is_whole(&entry, product) {
            return Ok(entry);
        }
        let unwritable =
            || format!("cannot write the kernel cache {}; XDG_CACHE_HOME moves it", root.display());
        fs::create_dir_all(root).with_context(unwritable)?;
        let lock = File::create(root.join(format!("{key}.lock"))).with_context(unwritable)?;
        let (any_build, own_build) =
            (format!("{key}.partial"), format!("{key}.partial-{}-", self.host));
        // Where the file system has no locks, ranks build side by side and the first rename wins.
        let is_locked = lock.lock().is_ok();
        for found in fs::read_dir(root)?.flatten() {
            let is = |prefix: &str| found.file_name().to_string_lossy().starts_with(prefix);
            if is_locked && is(&own_build) || is(&any_build) && is_abandoned(&found.path()) {
                let _ = fs::remove_dir_all(found.path());
            }
        }
        if is_whole(&entry, product) {
            return Ok(entry);
        }
        let staging = tempfile::Builder::new().prefix(&own_build).tempdir_in(root);
        let staging = staging.with_context(unwritable)?;
        build(staging.path())?;
        fs::write(staging.path().join(CHECKSUM), checksum(staging.path(), product)?)?;
        if fs::rename(staging.path(), &entry).is_err() && !is_whole(&entry, product) {
            // A damaged entry is mended and not removed, since another host may just have mended it.
            for file in [product, CHECKSUM] {
                fs::rename(staging.path().join(file), entry.join(file)).with_context(unwritable)?;
            }
        }
        Ok(entry)
    }
}

fn is_abandoned(folder: &Path) -> bool {
    let changed = fs::metadata(folder).and_then(|it| it.modified());
    changed.is_ok_and(|changed| changed.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
}

fn checksum(folder: &Path, product: &str) -> Result<String> {
    let bytes =
        fs::read(folder.join(product)).with_context(|| format!("{product} was not built"))?;
    Ok(hex::encode(Sha256::digest(bytes)))
}

fn is_whole(entry: &Path, product: &str) -> bool {
    let recorded = fs::read_to_string(entry.join(CHECKSUM));
    recorded.is_ok_and(|recorded| checksum(entry, product).is_ok_and(|actual| actual == recorded))
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    fn on(host: &str, root: &Path) -> Cache {
        Cache { root: root.into(), host: host.into() }
    }

    fn writing(text: &str) -> impl FnOnce(&Path) -> Result<()> {
        move |folder| Ok(fs::write(folder.join("kernel"), text)?)
    }

    /// The second host builds the whole entry in the middle of the first one's build.
    fn build_on_two_hosts(root: &Path) {
        let first = on("first", root).entry("key", "kernel", |folder| {
            // A new lock file gives the second host a lock of its own.
            fs::remove_file(root.join("key.lock"))?;
            let second = on("second", root).entry("key", "kernel", writing("second"))?;
            assert!(is_whole(&second, "kernel"));
            writing("first")(folder)
        });
        let kernel = fs::read_to_string(first.unwrap().join("kernel")).unwrap();
        assert_eq!(kernel, "second", "what the second host was given has been replaced");
        assert_eq!(fs::read_dir(root).unwrap().count(), 2, "only the entry and the lock stay");
    }

    #[test]
    fn hosts_with_locks_of_their_own_leave_each_others_builds_alone() {
        let root = tempfile::tempdir().unwrap();
        build_on_two_hosts(root.path());
        fs::write(root.path().join("key/kernel"), "damaged").unwrap();
        build_on_two_hosts(root.path());
    }

    #[test]
    fn another_hosts_build_is_removed_only_once_it_is_old() {
        let root = tempfile::tempdir().unwrap();
        let builds =
            ["key.partial-other-new", "key.partial-other-old"].map(|it| root.path().join(it));
        builds.iter().for_each(|build| fs::create_dir(build).unwrap());
        File::open(&builds[1])
            .unwrap()
            .set_modified(SystemTime::now() - 2 * ABANDONED_AFTER)
            .unwrap();
        on("first", root.path()).entry("key", "kernel", writing("whole")).unwrap();
        assert_eq!(builds.map(|build| build.exists()), [true, false]);
    }
}
