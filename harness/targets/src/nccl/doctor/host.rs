//! A host, with the copy of the library that is tested on it and the ports that this will use.

use std::ops::{Deref, RangeBounds};

use gin_api::Backend;
use gin_provider::doctor::{Host, Level, NicPort};

use super::selection::Selection;
use crate::nccl::install::Install;
use crate::nccl::known_variables::BACKEND_VARIABLE;
use crate::nccl::release::Release;

pub struct NcclHost<'a> {
    pub host: &'a Host<'a>,
    /// The vendor's library, or why there is none.
    pub install: &'a Result<Install, String>,
}

impl<'a> Deref for NcclHost<'a> {
    type Target = Host<'a>;

    fn deref(&self) -> &Host<'a> {
        self.host
    }
}

impl<'a> NcclHost<'a> {
    pub fn release(&self) -> Option<Release> {
        self.install.as_ref().ok().map(|install| install.release)
    }

    /// Whether the library is known to be NVIDIA's, and of one of `releases`.
    pub fn is_nccl(&self, releases: impl RangeBounds<Release>) -> bool {
        self.is_nvidia() && self.release().is_some_and(|release| releases.contains(&release))
    }

    /// Those that `NCCL_IB_HCA` leaves to the library's InfiniBand code. Beside EFA there are none:
    /// the ConnectX adapters of such a host only manage its NVLink switches.
    pub fn chosen_ports(&self) -> Vec<NicPort<'a>> {
        let selection = Selection::parse(self.setting("NCCL_IB_HCA").unwrap_or_default());
        let has_efa = self.has_efa();
        let is_chosen = |it: &NicPort| selection.takes(&it.nic.name, Some(&it.port.number));
        self.all_ports().filter(|it| !has_efa && is_chosen(it)).collect()
    }

    /// Those that the library's InfiniBand code will use.
    pub fn ports(&self) -> Vec<NicPort<'a>> {
        let is_enabled = !self.is_on("NCCL_IB_DISABLE");
        self.chosen_ports().into_iter().filter(|it| is_enabled && it.is_active()).collect()
    }

    /// A fault of `ports` blocks GIN if the library has no other port to take.
    pub fn level_for(&self, ports: usize) -> Level {
        if ports == self.ports().len() { Level::Blocker } else { Level::Warning }
    }

    /// The backend that the user asked NCCL for.
    pub fn asked_backend(&self) -> Option<Backend> {
        let named = |name| (2..=5).map(Backend).find(|backend| backend.to_string() == name);
        let number = self.number(BACKEND_VARIABLE).filter(|number| *number != -1);
        let numbered = number.and_then(|number| number.try_into().ok()).map(Backend);
        self.backend.and_then(named).or(numbered).filter(|_| self.is_nvidia())
    }

    /// NCCL takes GDAKI wherever it has a ConnectX adapter, unless it is told otherwise.
    pub fn takes_gdaki(&self) -> bool {
        let has_connectx = self.ports().iter().any(|port| port.has_driver("mlx5"));
        self.is_nvidia()
            && has_connectx
            && self.asked_backend().is_none_or(|it| it == Backend::GDAKI)
    }
}
