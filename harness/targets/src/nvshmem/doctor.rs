//! What the doctor checks of a host for NVSHMEM, before it starts the library and has it move data.

use gin_provider::doctor::{Assessment, Check, Host};

use crate::nvshmem::backend::Backend;
use crate::nvshmem::install::{Install, Release};

/// Where GDRCopy's kernel module shows, below the root.
pub(super) const GDRCOPY_DEVICE: &str = "dev/gdrdrv";

pub(super) fn assess(host: &Host) -> Assessment {
    let install = Install::find(host.lib);
    let mut checks = vec![gpus(host), compiler(host), library(&install)];
    if let Ok(install) = &install {
        let named = host.backend.and_then(|name| name.parse().ok());
        let backend = named.or_else(|| Backend::asked_by(|name| host.variables.get(name).cloned()));
        checks.extend(backend.map(|backend| transport(host, install, backend)));
    }
    let release = install.ok().map(|it| it.release.to_string());
    Assessment { checks, release, ..Assessment::default() }
}

fn gpus(host: &Host) -> Check {
    match &host.toolkit.gpus {
        Ok(gpus) => Check::ok("GPU", format!("{} visible", gpus.len())),
        Err(lack) => Check::blocker("GPU", lack, ""),
    }
}

fn compiler(host: &Host) -> Check {
    match &host.toolkit.compiler {
        Ok(compiler) => Check::ok("compiler", compiler.path.display().to_string()),
        Err(lack) => Check::blocker("compiler", lack, ""),
    }
}

fn library(install: &anyhow::Result<Install>) -> Check {
    let Install { library, release, .. } = match install {
        Ok(install) => install,
        Err(lack) => return Check::blocker("library", format!("{lack:#}"), ""),
    };
    let (found, newest) =
        (format!("NVSHMEM {release} at {}", library.display()), Release::NEWEST_KNOWN);
    if *release > newest {
        Check::warning(
            "library",
            found,
            format!("the suite knows its releases only up to {newest}"),
        )
    } else {
        Check::ok("library", found)
    }
}

fn transport(host: &Host, install: &Install, backend: Backend) -> Check {
    const NAME: &str = "transport";
    let has_mlx5 = || {
        host.machine
            .rdma
            .iter()
            .any(|nic| nic.driver.as_ref().is_some_and(|it| it.starts_with("mlx5")))
    };
    let needs_mlx5 = backend != Backend::Ibrc && Backend::OFFERED.contains(&backend);
    if !install.has_transport(&backend.transport()) {
        let lack = format!("NVSHMEM {} has no plugin for {backend}", install.release);
        Check::blocker(NAME, lack, "choose another --backend, or name another release with --lib")
    } else if host.uses_network && needs_mlx5 && !host.machine.rdma.is_empty() && !has_mlx5() {
        Check::blocker(NAME, format!("{backend} needs an mlx5 adapter"), "use --backend ibrc")
    } else if host.uses_network
        && backend == Backend::Ibrc
        && !host.root.join(GDRCOPY_DEVICE).exists()
    {
        let lack = "without GDRCopy, ibrc hangs at any atomic but a 64-bit add";
        Check::warning(NAME, lack, "load GDRCopy's module gdrdrv, or use --backend ibdevx")
    } else {
        Check::ok(NAME, backend.to_string())
    }
}
