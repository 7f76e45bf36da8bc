//! Each check, on a described machine that has its fault, and on one that has not.

mod efa;
mod infiniband;
mod links;
mod named;
mod roce;
mod sites;
mod software;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use gin_device::{GpuInfo, Vendor};
use gin_provider::doctor::loader::Loader;
use gin_provider::doctor::{Host, Level};
use gin_provider::facts::{Interface, Locality, Machine, Toolkit};
use gin_provider::{Sources, Variables};
use itertools::Itertools;
use tempfile::TempDir;

use crate::nccl::install::Install;

/// Stands in for every library. It takes its version from a file beside it, so that it is compiled
/// only once.
const LIBRARY: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
const char* interfaces[] = {"ncclGinPlugin_v13", "ncclRmaPlugin_v14"};
int ncclGetVersion(int* code) {
  Dl_info own;
  char path[4096];
  dladdr(interfaces, &own);
  snprintf(path, sizeof path, "%s.code", own.dli_fname);
  FILE* file = fopen(path, "r");
  return fscanf(file, "%d", code) + fclose(file) - 1;
}
"#;

fn compile(source: &str) -> Vec<u8> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("it.c"), source).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wl,-Bsymbolic", "it.c", "-o", "it.so"]).current_dir(&folder);
    assert!(cc.status().unwrap().success());
    fs::read(folder.path().join("it.so")).unwrap()
}

fn library() -> &'static [u8] {
    static BYTES: std::sync::OnceLock<Vec<u8>> = std::sync::OnceLock::new();
    BYTES.get_or_init(|| compile(LIBRARY))
}

/// A machine's files, GPUs and environment.
struct Described {
    root: TempDir,
    vendor: Vendor,
    gpus: Vec<GpuInfo>,
    environment: Variables,
    sources: Sources,
    interfaces: Option<Vec<Interface>>,
    ranks: usize,
    adapter: Option<gin_nic::verbs::Port>,
}

impl Described {
    /// Two GPUs, and the software for them and for RDMA, but no NIC.
    fn bare(vendor: Vendor, release: &str) -> Self {
        let gpu = |other| GpuInfo {
            architecture: if vendor == Vendor::Nvidia { "sm_90" } else { "gfx942" }.into(),
            driver_version: if vendor == Vendor::Nvidia { "13.0" } else { "7.12.60540" }.into(),
            virtual_memory: Some(true),
            gpu_direct: Some(true),
            dma_buf: Some(true),
            reaches: vec![other],
            ..GpuInfo::default()
        };
        let (root, gpus) = (TempDir::new().unwrap(), vec![gpu(1), gpu(0)]);
        let (environment, sources) = (Variables::new(), Sources::new());
        Self { root, vendor, gpus, environment, sources, interfaces: None, ranks: 2, adapter: None }
            .release("lib", release)
            .program("compiler", "echo 'Cuda compilation tools, release 13.0, V13.0.88'")
            .linked("usr/lib/libibverbs.so.1", "libibverbs.so.1.14.50.0")
            .file("usr/lib/libmlx5.so.1", library())
            .file("sys/class/net/lo/mtu", "65536")
            .file("proc/sys/kernel/osrelease", "6.8.0-45-generic")
            .file("proc/cpuinfo", "vendor_id : GenuineIntel\nflags : fpu sse")
            .limits("unlimited", 1024)
    }

    /// Healthy, with one InfiniBand adapter.
    fn infiniband(release: &str) -> Self {
        let machine =
            Self::bare(Vendor::Nvidia, release).file("sys/module/nvidia_peermem/version", "580");
        machine.nic("mlx5_0", "0000:11:00.0", "InfiniBand")
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    fn file(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), contents).unwrap();
        self
    }

    fn program(self, path: &str, body: &str) -> Self {
        // Another test's child would inherit a file that this process writes, and keep it busy.
        let machine = self.file("text", format!("#!/bin/sh\n{body}\n"));
        let copied = Command::new("cp").args([machine.path("text"), machine.path(path)]).status();
        assert!(copied.unwrap().success());
        fs::set_permissions(machine.path(path), fs::Permissions::from_mode(0o755)).unwrap();
        machine
    }

    fn without(self, path: &str) -> Self {
        fs::remove_file(self.path(path)).or_else(|_| fs::remove_dir_all(self.path(path))).unwrap();
        self
    }

    /// A library under the name `link`, whose own file has a version in its name.
    fn linked(self, link: &str, file: &str) -> Self {
        let machine = self.file(&format!("usr/lib/{file}"), library());
        symlink(file, machine.path(link)).unwrap();
        machine
    }

    /// The vendor's library and headers in `folder`, with a string for each variable that it reads.
    fn release(self, folder: &str, release: &str) -> Self {
        let [major, minor, patch] = gin_provider::doctor::version::numbers(release)[..] else {
            panic!("{release}")
        };
        let (file, header) = match self.vendor {
            Vendor::Nvidia => ("libnccl.so.2", "nccl.h"),
            Vendor::Amd => ("librccl.so.1", "rccl/rccl.h"),
        };
        let strings = format!("\0NCCL version {release}+cuda13.0\0NCCL_GIN_ENABLE\0");
        let defines = format!(
            "#define NCCL_MAJOR {major}\n#define NCCL_MINOR {minor}\n#define NCCL_PATCH {patch}\n"
        );
        self.file(&format!("{folder}/{file}"), [library(), strings.as_bytes()].concat())
            .file(
                &format!("{folder}/{file}.code"),
                (major * 10000 + minor * 100 + patch).to_string(),
            )
            .file(&format!("{folder}/include/{header}"), defines)
            .file(&format!("{folder}/include/nccl_device.h"), "")
    }

    fn limits(self, locked: &str, files: u32) -> Self {
        let table = format!(
            "Max open files  {files}  524288  files\nMax locked memory  {locked}  {locked}  bytes\n"
        );
        self.file("proc/self/limits", table)
    }

    /// An active adapter, whose name up to the last `_` is its driver's.
    fn nic(self, name: &str, bus_id: &str, link_layer: &str) -> Self {
        let driver = name.rsplit_once('_').unwrap().0;
        self.of_nic(name, "device/uevent", &format!("DRIVER={driver}\nPCI_SLOT_NAME={bus_id}"))
            .of_nic(name, &format!("device/infiniband_verbs/uverbs-{name}/dev"), "231:192")
            .of_nic(name, "ports/1/state", "4: ACTIVE")
            .of_nic(name, "ports/1/link_layer", link_layer)
            .file(&format!("dev/infiniband/uverbs-{name}"), "")
    }

    fn of_nic(self, name: &str, file: &str, text: &str) -> Self {
        self.file(&format!("sys/class/infiniband/{name}/{file}"), format!("{text}\n"))
    }

    /// `settings` are words of the form `NAME=VALUE`, in which `@` stands for the machine's root.
    fn set(mut self, settings: &str) -> Self {
        for (name, value) in settings.split_whitespace().map(|it| it.split_once('=').unwrap()) {
            let value = value.replace('@', self.root.path().to_str().unwrap());
            self.environment.insert(name.into(), value);
            self.sources.remove(name);
        }
        self
    }

    /// The same, but they come from `/etc/nccl.conf`.
    fn configured(self, settings: &str) -> Self {
        let mut machine = self.set(settings);
        let names = settings.split_whitespace().map(|it| it.split_once('=').unwrap().0);
        machine.sources.extend(names.map(|name| (name.into(), "/etc/nccl.conf".into())));
        machine
    }

    fn gpus(mut self, change: fn(&mut GpuInfo)) -> Self {
        self.gpus.iter_mut().for_each(change);
        self
    }

    /// The library reads every variable that is set, but for the words of `unread`.
    fn lines(&self, unread: &str) -> Vec<(Level, String)> {
        let root = self.root.path();
        let mut variables = self.environment.clone();
        variables.retain(|name, _| name[1..].starts_with("CCL_"));
        let lib = self.path("lib");
        if let Ok(Install { library, .. }) = Install::find(self.vendor, Some(&lib)) {
            let read = variables
                .keys()
                .filter(|name| !unread.split(' ').contains(&name.as_str()))
                .join("\0")
                + "\0";
            let mut file = fs::OpenOptions::new().append(true).open(library).unwrap();
            std::io::Write::write_all(&mut file, read.as_bytes()).unwrap();
        }
        let mut toolkit = Toolkit::find(self.vendor, None, root, root);
        toolkit.gpus = Ok(self.gpus.clone());
        toolkit.compiler =
            Ok(gin_device::Compiler { vendor: self.vendor, path: self.path("compiler") });
        let library_path = self.environment.get("LD_LIBRARY_PATH").map(String::as_str);
        let mut environment = self.environment.clone();
        environment.insert("PATH".into(), root.to_str().unwrap().into());
        let host = Host {
            root,
            machine: &Machine::examine(root, Ok(Locality::default())),
            interfaces: self.interfaces.as_deref(),
            toolkit: &toolkit,
            variables: &variables,
            sources: &self.sources,
            environment: &environment,
            lib: Some(&lib),
            backend: None,
            loader: Loader::new(root, library_path, true),
            ranks: self.ranks,
            uses_gpu: true,
            uses_network: self.adapter.is_none(),
            adapter: self.adapter,
            cpu_flag: "--target reference",
            thorough: true,
        };
        let mut checks = super::assess(&host).checks;
        checks.iter_mut().for_each(|check| host.note_sources(check));
        checks
            .into_iter()
            .map(|it| {
                (it.status, format!("{} {}: {}; {}", it.status, it.name, it.finding, it.remedy))
            })
            .collect()
    }

    fn complaints(&self, unread: &str) -> Vec<String> {
        self.lines(unread)
            .into_iter()
            .filter(|(level, _)| *level != Level::Ok)
            .map(|(_, line)| line)
            .collect()
    }

    /// Checks that there is one complaint for each of `patterns`, in which `*` is any text, and no other.
    #[track_caller]
    fn says(self, patterns: &[&str]) -> Self {
        assert_matches(&self.complaints(""), patterns);
        self
    }

    #[track_caller]
    fn says_nothing(self) -> Self {
        self.says(&[])
    }
}

#[track_caller]
fn assert_matches(lines: &[String], patterns: &[&str]) {
    let matches = |(line, pattern): (&String, &&str)| {
        wildmatch::WildMatch::new(&format!("{pattern}*")).matches(line)
    };
    assert!(
        lines.len() == patterns.len() && lines.iter().zip(patterns).all(matches),
        "{lines:#?} is not {patterns:#?}"
    );
}
