//! How to get a setting out of the way. One in a configuration file cannot be unset, and its user may
//! not know that the file exists.

use itertools::Itertools;

use super::host::NcclHost;
use crate::nccl::known_variables::BACKEND_VARIABLE;

pub const USE_PROXY: &str = "use the proxy with NCCL_GIN_TYPE=2";

/// The value with which each variable is out of the way. A user who may not edit the file can
/// still put that in the environment.
const HARMLESS_VALUES: [(&str, i64); 12] = [
    ("NCCL_CUMEM_ENABLE", 1),
    ("NCCL_GIN_ENABLE", 1),
    ("NCCL_WIN_ENABLE", 1),
    ("RCCL_ENABLE_INTRANET", 1),
    ("NCCL_GIN_NCONNECTIONS", -2),
    ("NCCL_GIN_GDAKI_LAG_AWARE_DISABLE", 0),
    ("NCCL_GIN_GDAKI_NIC_HANDLER", 0),
    ("NCCL_GIN_GDAKI_QP_DEPTH", 128),
    ("NCCL_IB_DISABLE", 0),
    ("NCCL_IB_GID_INDEX", -1),
    ("NCCL_IB_PKEY_VALUE", -1),
    ("NCCL_IB_ROCE_VERSION_NUM", 2),
];
const OFF_BY_DEFAULT_ON_RCCL: [&str; 2] = ["NCCL_CUMEM_ENABLE", "RCCL_ENABLE_INTRANET"];

impl NcclHost<'_> {
    /// The remedy that gets a setting out of the way.
    pub fn undo(&self, name: &str) -> String {
        let harmless = HARMLESS_VALUES.iter().find(|(known, _)| *known == name);
        match (self.sources.get(name), harmless) {
            (Some(file), Some((_, value))) => {
                format!("set {name}={value} in the environment or in {}", file.display())
            }
            (Some(file), None) => format!("remove {name} from {}", file.display()),
            (None, _) if !self.is_nvidia() && OFF_BY_DEFAULT_ON_RCCL.contains(&name) => {
                format!("set {name}=1")
            }
            (None, _) => format!("unset {name}"),
        }
    }

    /// The remedy that leaves the choice of a backend to the library.
    pub fn undo_backend(&self) -> String {
        let flag = self.backend.map(|_| "leave out --backend".to_owned());
        let variable = self.setting(BACKEND_VARIABLE).map(|_| self.undo(BACKEND_VARIABLE));
        flag.into_iter().chain(variable).join(" and ")
    }
}
