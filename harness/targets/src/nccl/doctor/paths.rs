//! Settings that name a file, or CPUs.

use std::fs;
use std::path::{Path, PathBuf};

use gin_api::number_in;
use gin_provider::doctor::{Check, Level, SETTINGS};
use itertools::Itertools;
use rustix::fs::{Access, access};

use super::host::NcclHost;

const TOPOLOGY: &str = "NCCL_TOPO_FILE";
/// Each variable that names a file to read, and what comes of its absence.
const INPUTS: [(&str, Level, &str); 4] = [
    (TOPOLOGY, Level::Warning, "the library may pair GPUs with distant NICs"),
    ("NCCL_GRAPH_FILE", Level::Blocker, "the library cannot start"),
    ("NCCL_TUNER_CONFIG_FILE", Level::Warning, "the tuner plugin lacks its settings"),
    ("NCCL_TUNER_CONFIG_PATH", Level::Warning, "the tuner plugin lacks its settings"),
];
/// The library goes on without these, and does not warn.
const OUTPUTS: [&str; 3] = ["NCCL_DEBUG_FILE", "NCCL_GRAPH_DUMP_FILE", "NCCL_TOPO_DUMP_FILE"];

pub fn checks(host: &NcclHost) -> Vec<Check> {
    let inputs = INPUTS.map(|(name, level, effect)| input(host, name, level, effect));
    let outputs = OUTPUTS.map(|name| output(host, name));
    let others = [foreign_topology(host), proxy_cpus(host)];
    inputs.into_iter().chain(outputs).chain(others).flatten().collect()
}

/// A described machine's own copy of `path`, if it has one.
fn locate(host: &NcclHost, path: &Path) -> PathBuf {
    let described = path.strip_prefix("/").map(|relative| host.root.join(relative));
    described.ok().filter(|it| it.exists()).unwrap_or(path.into())
}

fn input(host: &NcclHost, name: &str, level: Level, effect: &str) -> Option<Check> {
    let value = host.setting(name)?;
    let file = locate(host, Path::new(value));
    let fault = if !file.exists() {
        "does not exist"
    } else if file.is_dir() {
        "is a folder"
    } else {
        access(&file, Access::READ_OK).is_err().then_some("may not be read")?
    };
    let remedy =
        format!("put the file there, in the container if there is one, or {}", host.undo(name));
    Some(Check::new(SETTINGS, level, format!("{name}={value} {fault}, so {effect}"), remedy))
}

fn output(host: &NcclHost, name: &str) -> Option<Check> {
    let value = host.setting(name)?;
    let file = locate(host, Path::new(value));
    // The library replaces `%h` and `%p`, so such a folder's name is not known here.
    let folder = Path::new(value).parent().filter(|it| !it.to_string_lossy().contains('%'))?;
    let folder = locate(host, if folder.as_os_str().is_empty() { Path::new(".") } else { folder });
    let may_write = |path: &Path| access(path, Access::WRITE_OK).is_ok();
    let fault = if file.is_dir() {
        "is a folder"
    } else if !folder.is_dir() {
        "is in a folder that does not exist"
    } else {
        (!may_write(if file.exists() { &file } else { &folder })).then_some("may not be written")?
    };
    let remedy = format!("name a file that this user can write, or {}", host.undo(name));
    Some(Check::warning(SETTINGS, format!("{name}={value} {fault}"), remedy))
}

/// An image that was made for one instance type may be started on another. A file may list only
/// switches, and a container may see only some GPUs, so one GPU in common is enough.
fn foreign_topology(host: &NcclHost) -> Option<Check> {
    let value = host.setting(TOPOLOGY)?;
    let file = Some(locate(host, Path::new(value))).filter(|it| it.is_file())?;
    let text = fs::read_to_string(file).ok()?.to_lowercase();
    let lists_gpus = text.contains("class=\"0x0302");
    let has_own = host.gpus().iter().any(|gpu| text.contains(&gpu.bus_id.to_lowercase()));
    (lists_gpus && !has_own && !host.gpus().is_empty()).then(|| {
        let finding = format!("{TOPOLOGY}={value} describes none of this host's GPUs");
        let remedy = format!("name the file for this kind of host, or {}", host.undo(TOPOLOGY));
        Check::warning(SETTINGS, finding, remedy)
    })
}

fn proxy_cpus(host: &NcclHost) -> Option<Check> {
    const VARIABLE: &str = "NCCL_PROXY_CPUSET";
    let list = host.setting(VARIABLE)?;
    let folder = Some(host.root.join("sys/devices/system/cpu")).filter(|it| it.is_dir())?;
    let cpus = list.split(',').filter_map(number_in);
    let absent = cpus.filter(|cpu| !folder.join(format!("cpu{cpu}")).exists()).join(", ");
    (!absent.is_empty()).then(|| {
        let finding = format!("{VARIABLE} names CPUs that this host lacks: {absent}");
        Check::warning(SETTINGS, finding, format!("name others, or {}", host.undo(VARIABLE)))
    })
}
