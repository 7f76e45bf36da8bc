//! GIN's preconditions on one rank.

use std::collections::BTreeMap;

use gin_device::{GpuInfo, Vendor};
use gin_nccl::{Install, Release, named_plugins};
use gin_setup::facts::{Machine, Toolkit};

use crate::check::{Check, Level};
use crate::variables;

/// Below this, registering NCCL's own buffers can fail.
const ENOUGH_LOCKED_BYTES: u64 = 1 << 30;
const FIRST_WITH_SOCKET_GIN: Release = Release(2, 32, 0);

pub struct Preconditions<'a> {
    pub machine: &'a Machine,
    pub toolkit: &'a Toolkit,
    /// The vendor's library, or why it was not found.
    pub install: &'a Result<Install, String>,
    /// The flag that runs the suite on the CPU.
    pub cpu_flag: &'a str,
    /// The user's `NCCL_*` and `RCCL_*` settings.
    pub variables: &'a BTreeMap<String, String>,
    /// Whether to run the compiler, and to load and search the library, which takes a moment.
    pub thorough: bool,
}

impl Preconditions<'_> {
    pub fn checks(&self) -> Vec<Check> {
        let hwloc = self.machine.hwloc_error.as_ref().map(|error| {
            Check::new("topology", Level::Warning, format!("hwloc fails: {error}"), "try lstopo")
        });
        let own = [
            Some(self.driver()),
            Some(self.library()),
            Some(self.compiler()),
            self.support("virtual memory", Level::Blocker, |gpu| gpu.virtual_memory),
            self.support("GPUDirect RDMA", self.without_rdma(), |gpu| gpu.gpu_direct),
            Some(self.rdma()),
            Some(self.nic_access()),
            Some(self.gdrcopy()),
            Some(self.locked_memory()),
            hwloc,
        ];
        let settings = variables::checks(self.variables, self.install.as_ref().ok(), self.thorough);
        own.into_iter().flatten().chain(settings).collect()
    }

    fn gpus(&self) -> &[GpuInfo] {
        self.toolkit.gpus.as_deref().unwrap_or_default()
    }

    /// How bad it is if RDMA cannot work. A plugin may not need it, and nor do NCCL's sockets.
    fn without_rdma(&self) -> Level {
        let has_sockets = self.install.as_ref().is_ok_and(|it| it.release >= FIRST_WITH_SOCKET_GIN);
        let other_way =
            named_plugins(self.variables).count() > 0 || has_sockets && self.machine.gdrcopy;
        if other_way { Level::Warning } else { Level::Blocker }
    }

    fn driver(&self) -> Check {
        let gpu = match &self.toolkit.gpus {
            Ok(gpus) => &gpus[0],
            Err(missing) => {
                return Check::new(
                    "GPU and driver",
                    Level::Blocker,
                    missing,
                    format!("{} runs the suite on the CPU", self.cpu_flag),
                );
            }
        };
        let kernel = self
            .machine
            .kernel_driver
            .as_ref()
            .map_or(String::new(), |it| format!(", kernel driver {it}"));
        let (count, device) = (self.gpus().len(), self.toolkit.vendor.device().to_uppercase());
        let found = format!(
            "{count} x {} ({}), {device} {}{kernel}",
            gpu.model, gpu.architecture, gpu.driver_version
        );
        match gpu.architecture.strip_prefix("sm_").and_then(|number| number.parse().ok()) {
            Some(..70u32) => {
                Check::new("GPU and driver", Level::Blocker, found, "GIN needs sm_70 or later")
            }
            _ => Check::ok("GPU and driver", found),
        }
    }

    fn library(&self) -> Check {
        let install = match &self.install {
            Ok(install) => install,
            Err(missing) => return Check::new("library", Level::Blocker, missing, ""),
        };
        if let Some(Err(error)) = self.thorough.then(|| install.matches_its_headers()) {
            let remedy =
                "install the library and its headers from one release, or name one with --lib";
            return Check::new("library", Level::Blocker, format!("{error:#}"), remedy);
        }
        let found =
            format!("{} {} in {}", install.name(), install.release, install.library.display());
        if install.release > Release::NEWEST_KNOWN {
            let remedy = format!("it is tried as {}; update gin-tests", Release::NEWEST_KNOWN);
            return Check::new("library", Level::Warning, found, remedy);
        }
        Check::ok("library", found)
    }

    fn compiler(&self) -> Check {
        let compiler = match &self.toolkit.compiler {
            Ok(compiler) => compiler,
            Err(missing) => return Check::new("compiler", Level::Blocker, missing, ""),
        };
        let path = compiler.path.display();
        let text = match self.thorough.then(|| compiler.version()).transpose() {
            Ok(text) => text.unwrap_or_default(),
            Err(error) => {
                return Check::new(
                    "compiler",
                    Level::Blocker,
                    format!("{error:#}"),
                    "reinstall it",
                );
            }
        };
        let after = text.split_once("release ").or(text.split_once("HIP version: "));
        let Some(version) = after.and_then(|(_, rest)| rest.split([',', '\n']).next()) else {
            return Check::ok("compiler", path.to_string());
        };
        let major = |version: &str| version.split('.').next()?.parse::<u32>().ok();
        let driver = self.gpus().first().map_or("", |gpu| &gpu.driver_version);
        if compiler.vendor == Vendor::Nvidia
            && major(version).zip(major(driver)).is_some_and(|(own, most)| own > most)
        {
            let found =
                format!("{path} is {version}, but the driver runs only up to CUDA {driver}");
            return Check::new(
                "compiler",
                Level::Blocker,
                found,
                "update the driver, or point CUDA_HOME at an older toolkit",
            );
        }
        Check::ok("compiler", format!("{version} in {path}"))
    }

    /// `None` if no driver could be asked.
    fn support(
        &self,
        name: &str,
        level: Level,
        has: fn(&GpuInfo) -> Option<bool>,
    ) -> Option<Check> {
        self.gpus().iter().find_map(has)?;
        Some(match self.gpus().iter().position(|gpu| has(gpu) == Some(false)) {
            None => Check::ok(name, "supported"),
            Some(index) => Check::new(
                name,
                level,
                format!("gpu{index} lacks it"),
                "use a data-centre GPU that is passed through whole, with a current driver",
            ),
        })
    }

    fn rdma(&self) -> Check {
        let problem =
            |level, finding: String, remedy| Check::new("RDMA devices", level, finding, remedy);
        let ports = self
            .machine
            .rdma
            .iter()
            .flat_map(|nic| nic.ports.iter().map(move |port| (&nic.name, port)));
        let (up, down): (Vec<_>, Vec<_>) = ports.partition(|(_, port)| port.state == "ACTIVE");
        let down: Vec<_> = down
            .iter()
            .map(|(nic, port)| format!("{nic}:{} is {}", port.number, port.state))
            .collect();
        if self.machine.rdma.is_empty() {
            let remedy = "GIN needs an RDMA NIC, a plugin, or from NCCL 2.32 GDRCopy; --nic soft tests the library without any";
            problem(self.without_rdma(), "there are none".into(), remedy)
        } else if !self.machine.verbs {
            let finding = "/dev/infiniband has no uverbs device".into();
            problem(
                self.without_rdma(),
                finding,
                "load ib_uverbs; in a container, pass /dev/infiniband in",
            )
        } else if down.is_empty() && !up.is_empty() {
            Check::ok("RDMA devices", format!("all {} ports are active", up.len()))
        } else {
            let level = if up.is_empty() { self.without_rdma() } else { Level::Warning };
            let remedy = "DOWN is a cable or a switch port, and INIT a missing subnet manager; NCCL_IB_HCA leaves ports out";
            problem(level, format!("{} active; {}", up.len(), down.join(", ")), remedy)
        }
    }

    fn nic_access(&self) -> Check {
        const NAME: &str = "peer memory or DMA-BUF";
        let turned_off = self.variables.get("NCCL_DMABUF_ENABLE").is_some_and(|value| value == "0");
        let dma_buf = !turned_off && self.gpus().iter().any(|gpu| gpu.dma_buf == Some(true));
        let ways: Vec<_> = self
            .machine
            .peer_memory
            .iter()
            .cloned()
            .chain(dma_buf.then(|| "DMA-BUF".into()))
            .collect();
        if !ways.is_empty() {
            return Check::ok(NAME, ways.join(" and "));
        }
        let matters =
            !self.machine.rdma.is_empty() && self.gpus().iter().any(|gpu| gpu.dma_buf.is_some());
        let level = if matters { self.without_rdma() } else { Level::Warning };
        let remedy = "modprobe nvidia_peermem; or for DMA-BUF use the open kernel driver, and leave NCCL_DMABUF_ENABLE on";
        let remedy = if self.toolkit.vendor == Vendor::Nvidia {
            remedy
        } else {
            "install ROCm's amdgpu driver after the NIC's"
        };
        Check::new(NAME, level, "neither was found, so no NIC can reach GPU memory", remedy)
    }

    fn gdrcopy(&self) -> Check {
        if self.machine.gdrcopy {
            return Check::ok("GDRCopy", "/dev/gdrdrv is there");
        }
        let remedy =
            "NCCL's socket backend needs it, and RDMA does not; install GDRCopy and load gdrdrv";
        Check::new("GDRCopy", Level::Warning, "there is no /dev/gdrdrv", remedy)
    }

    fn locked_memory(&self) -> Check {
        let remedy = "RDMA registration fails at the limit; set `ulimit -l unlimited`, or Docker's --ulimit memlock=-1";
        match self.machine.locked_bytes {
            None => Check::ok("locked memory", "unlimited"),
            Some(bytes @ ENOUGH_LOCKED_BYTES..) => {
                Check::ok("locked memory", format!("{} MiB", bytes >> 20))
            }
            Some(bytes) => Check::new(
                "locked memory",
                Level::Warning,
                format!("limited to {} KiB", bytes >> 10),
                remedy,
            ),
        }
    }
}
