//! The network plugins that the library would load.

use std::path::PathBuf;

use gin_api::Backend;
use gin_nccl::{Release, named_plugins};

use crate::check::Check;
use crate::host::Host;
use crate::loader::{SharedLibrary, names_in_file};

const NAME: &str = "plugins";
const NET: &str = "NCCL_NET_PLUGIN";
const GPI: Backend = Backend(4);
/// Before this, GIN comes only from whatever carries the library's other traffic.
const FIRST_WITH_SEPARATE_GIN: Release = Release(2, 29, 7);

pub struct Plugin {
    /// The variable that names it, or that would.
    variable: &'static str,
    pub name: String,
    pub path: Option<PathBuf>,
}

impl Plugin {
    pub fn load(&self, host: &Host) -> Result<SharedLibrary, String> {
        let missing = || format!("{} names {}, which was not found", self.variable, self.name);
        host.loader.load(self.path.clone().ok_or_else(missing)?)
    }
}

/// Those that are named, and those that are installed under a default name.
pub fn all(host: &Host) -> Vec<Plugin> {
    let library = if host.is_nvidia() { "libnccl" } else { "librccl" };
    let stem = |variable: &str| {
        format!("{library}-{}", variable.split('_').nth(1).unwrap_or_default().to_lowercase())
    };
    let named = named_plugins(host.variables).map(|(variable, name)| {
        let short = || host.loader.find(&format!("{}-{name}.so", stem(variable)));
        Plugin { variable, name: name.into(), path: host.loader.find(name).or_else(short) }
    });
    let unset = [NET, "NCCL_GIN_PLUGIN", "NCCL_RMA_PLUGIN"]
        .into_iter()
        .filter(|it| host.setting(it).is_none());
    let installed = unset.filter_map(|variable| {
        let name = format!("{}.so", stem(variable));
        Some(Plugin { variable, path: Some(host.loader.find(&name)?), name })
    });
    named.chain(installed).collect()
}

pub fn network_plugin(host: &Host) -> Option<Plugin> {
    all(host).into_iter().find(|plugin| plugin.variable == NET && plugin.path.is_some())
}

/// The value of `NCCL_NET`, if that names one of the library's own networks.
pub fn own_network<'a>(host: &Host<'a>) -> Option<&'a str> {
    host.setting("NCCL_NET").filter(|name| ["ib", "socket"].contains(&name.to_lowercase().as_str()))
}

/// Whether `plugin` has one of the GIN interfaces that the library looks for. `None` if that is
/// not known.
pub fn offers_gin(host: &Host, plugin: &SharedLibrary) -> Option<bool> {
    let library = &host.install.as_ref().ok().filter(|_| host.thorough)?.library;
    let mut interfaces = names_in_file(library, "Plugin_v");
    interfaces
        .retain(|name| name.starts_with("ncclGinPlugin") || name.starts_with("ncclRmaPlugin"));
    (!interfaces.is_empty()).then(|| interfaces.iter().any(|name| plugin.has(name) == Some(true)))
}

pub fn checks(host: &Host) -> Vec<Check> {
    let mut plugins = all(host);
    let has_efa_check = host.has_efa() && host.is_nvidia();
    plugins.retain(|it| !(has_efa_check && it.variable == NET && it.path.is_some()));
    let mut checks: Vec<_> = plugins.iter().map(|plugin| check(host, plugin)).collect();
    if checks.is_empty() && !has_efa_check {
        checks.push(Check::ok(NAME, "none is named or installed"));
    }
    if host.asked_backend() == Some(GPI) && all(host).is_empty() {
        let finding = format!("the {GPI} backend comes only from a plugin, and there is none");
        checks.push(Check::blocker(
            NAME,
            finding,
            "name one in NCCL_GIN_PLUGIN, or unset NCCL_GIN_TYPE",
        ));
    }
    let takes_sockets = own_network(host).is_some_and(|name| name.eq_ignore_ascii_case("socket"));
    if takes_sockets && host.is_nccl(..FIRST_WITH_SEPARATE_GIN) {
        let finding =
            format!("NCCL_NET=Socket turns GIN off before NCCL {FIRST_WITH_SEPARATE_GIN}");
        checks.push(Check::blocker(NAME, finding, "unset NCCL_NET"));
    }
    checks
}

fn check(host: &Host, plugin: &Plugin) -> Check {
    let library = match plugin.load(host) {
        Ok(library) => library,
        Err(error) => {
            let remedy = "give its path, or put its folder and those of the libraries that it needs on LD_LIBRARY_PATH";
            return Check::warning(NAME, error, remedy);
        }
    };
    let (path, variable) = (library.path.display(), plugin.variable);
    let lacks_gin = || offers_gin(host, &library) == Some(false);
    let takes_gin_away = host.is_nccl(..FIRST_WITH_SEPARATE_GIN) && own_network(host).is_none();
    if variable == NET && takes_gin_away && lacks_gin() {
        Check::blocker(
            NAME,
            format!(
                "{path} has no GIN, and before NCCL {FIRST_WITH_SEPARATE_GIN} a network plugin replaces the library's own"
            ),
            format!("set {NET}=none, or upgrade NCCL"),
        )
    } else if variable != NET && lacks_gin() {
        let finding = format!("{path} has no GIN interface that this release loads");
        Check::warning(NAME, finding, "install a plugin that was made for this release")
    } else if host.setting(variable).is_some() {
        Check::ok(NAME, format!("{variable} names {path}"))
    } else {
        Check::ok(NAME, format!("{path} is loaded by default"))
    }
}
