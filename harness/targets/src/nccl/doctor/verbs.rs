//! rdma-core, whose libraries are loaded at run time, so that a missing one only turns GIN off.

use gin_provider::doctor::loader::{SharedLibrary, version_in_name};
use gin_provider::doctor::version::numbers;
use gin_provider::doctor::{Check, NicPort};

use super::host::NcclHost;
use super::ports::without_rdma;
use crate::nccl::release::Release;

const NAME: &str = "rdma-core";
const NAMED_LIBRARY: &str = "NCCL_IBVERBS_LIB";
const OLDEST: u32 = 44;
const INSTALL: &str = "install rdma-core here, in the container if there is one: libibverbs1 and ibverbs-providers on Debian, libibverbs on Red Hat";

pub fn checks(host: &NcclHost) -> Vec<Check> {
    let ports = host.ports();
    if ports.is_empty() {
        return Vec::new();
    }
    let named = host.setting(NAMED_LIBRARY).filter(|_| host.is_nccl(Release(2, 30, 3)..));
    let named = named.map(|name| host.loader.open(&[name])).transpose();
    let passed_over = named.as_ref().err().map(|error| {
        let finding = format!("the library passes over {NAMED_LIBRARY}, since {error}");
        Check::warning(NAME, finding, format!("give its path, or {}", host.undo(NAMED_LIBRARY)))
    });
    passed_over.into_iter().chain([libraries(host, &ports, named.ok().flatten())]).collect()
}

fn libraries(host: &NcclHost, ports: &[NicPort], named: Option<SharedLibrary>) -> Check {
    let verbs = named.map_or_else(|| host.loader.open(&["libibverbs.so.1", "libibverbs.so"]), Ok);
    // Without its provider, libibverbs does not list a ConnectX adapter at all.
    let needs_mlx5 = ports.iter().any(|port| port.has_driver("mlx5"));
    let mlx5 = needs_mlx5.then(|| host.loader.open(&["libmlx5.so.1", "libmlx5.so"]));
    let verbs = match (verbs, mlx5.transpose()) {
        (Ok(verbs), Ok(_)) => verbs,
        (verbs, mlx5) => {
            let errors: Vec<_> = [verbs.err(), mlx5.err()].into_iter().flatten().collect();
            return Check::new(NAME, without_rdma(host), errors.join("; "), INSTALL);
        }
    };
    // Release 44 installs libibverbs.so.1.14.44.0.
    let release = version_in_name(&verbs.path).and_then(|it| numbers(&it).get(2).copied());
    match release {
        Some(old @ ..OLDEST) if host.is_nvidia() => {
            let finding = format!("{} is of release {old}", verbs.path.display());
            Check::warning(NAME, finding, format!("GIN needs rdma-core {OLDEST} or later"))
        }
        _ => Check::ok(NAME, verbs.path.display().to_string()),
    }
}
