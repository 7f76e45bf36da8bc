//! The library and the compiler.

use std::ops::Range;

use gin_provider::doctor::Check;
use gin_provider::doctor::loader::version_in_file;
use gin_provider::doctor::version::{is_older, numbers};

use super::host::NcclHost;
use crate::nccl::release::Release;

/// An older toolkit leaves GIN's hardware backends out, and says nothing.
const OLDEST_CUDA: &str = "12.2";
/// The first HIP with the virtual memory that RCCL's GIN needs.
const OLDEST_HIP: &str = "7.12.60540";
/// The builds of ROCm 7.0.2 to which that was carried back.
const HIP_BACKPORT: Range<&str> = "7.0.51831".."7.0.60000";

pub fn library(host: &NcclHost) -> Vec<Check> {
    const NAME: &str = "library";
    let install = match host.install {
        Ok(install) => install,
        Err(missing) => return vec![Check::blocker(NAME, missing, "")],
    };
    let found = format!("{} {} in {}", install.name(), install.release, install.library.display());
    let built_for = host.thorough.then(|| version_in_file(&install.library, "+cuda")).flatten();
    vec![if let Some(Err(error)) = host.thorough.then(|| install.matches_its_headers()) {
        let remedy = "install the library and its headers from one release, or name one with --lib";
        Check::blocker(NAME, format!("{error:#}"), remedy)
    } else if let Some(cuda) = built_for.filter(|cuda| is_too_new_for_driver(host, cuda)) {
        let finding = format!("{found} was built for CUDA {cuda}, which the driver does not run");
        Check::blocker(
            NAME,
            finding,
            "update the driver, or install the build for its CUDA, such as nvidia-nccl-cu12",
        )
    } else if install.release > Release::NEWEST_KNOWN {
        let remedy = format!("it is tried as {}; update gin-tests", Release::NEWEST_KNOWN);
        Check::warning(NAME, found, remedy)
    } else {
        Check::ok(NAME, found)
    }]
}

/// The newest CUDA or HIP that the driver runs. Empty if there is no GPU to ask.
fn driver<'a>(host: &NcclHost<'a>) -> &'a str {
    host.gpus().first().map_or("", |gpu| &gpu.driver_version)
}

/// A driver runs every toolkit of its own major version.
fn is_too_new_for_driver(host: &NcclHost, cuda: &str) -> bool {
    let [own, most] = [cuda, driver(host)].map(|version| numbers(version).first().copied());
    host.is_nvidia() && most.is_some() && own > most
}

/// RCCL asks the driver. Without a GPU to ask, the compiler's version stands in.
pub fn hip(host: &NcclHost) -> Vec<Check> {
    if host.is_nvidia() {
        return Vec::new();
    }
    let of_compiler = || {
        let text = host.toolkit.compiler.as_ref().ok().filter(|_| host.thorough)?.version().ok()?;
        compiler_version(&text).map(str::to_owned)
    };
    let of_driver = Some(driver(host).to_owned()).filter(|version| !version.is_empty());
    let Some(version) = of_driver.or_else(of_compiler) else { return Vec::new() };
    let is_backport =
        !is_older(&version, HIP_BACKPORT.start) && is_older(&version, HIP_BACKPORT.end);
    vec![if is_older(&version, OLDEST_HIP) && !is_backport {
        let finding = format!("{version} is too old for RCCL's GIN, which needs {OLDEST_HIP}");
        Check::blocker("HIP", finding, "install ROCm 7.12 or later, or the backport in 7.0.2.2")
    } else {
        Check::ok("HIP", version)
    }]
}

/// `text` is its answer to `--version`.
fn compiler_version(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once("release ").or(text.split_once("HIP version: "))?;
    rest.split([',', '\n']).next()
}

pub fn compiler(host: &NcclHost) -> Vec<Check> {
    const NAME: &str = "compiler";
    let compiler = match &host.toolkit.compiler {
        Ok(compiler) => compiler,
        Err(missing) => return vec![Check::blocker(NAME, missing, "")],
    };
    let path = compiler.path.display();
    let text = match host.thorough.then(|| compiler.version()).transpose() {
        Ok(text) => text.unwrap_or_default(),
        Err(error) => return vec![Check::blocker(NAME, format!("{error:#}"), "reinstall it")],
    };
    let Some(version) = compiler_version(&text) else {
        return vec![Check::ok(NAME, path.to_string())];
    };
    let driver = driver(host);
    vec![if is_too_new_for_driver(host, version) {
        let found = format!("{path} is {version}, but the driver runs only up to CUDA {driver}");
        Check::blocker(NAME, found, "update the driver, or point CUDA_HOME at an older toolkit")
    } else if host.is_nvidia() && is_older(version, OLDEST_CUDA) {
        let found = format!("{path} is {version}, and GIN needs CUDA {OLDEST_CUDA}");
        Check::blocker(NAME, found, "point CUDA_HOME at a newer toolkit")
    } else {
        Check::ok(NAME, format!("{version} in {path}"))
    }]
}
