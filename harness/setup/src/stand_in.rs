//! Which soft NIC `auto` takes. The adapter runs the library's own network code, so it comes first.
//! The plugin serves where the adapter cannot do what is asked.

use gin_api::Site;
use gin_provider::facts::RankFacts;
use gin_provider::{NicKind, Provider};

use crate::choices::Choices;

/// The soft NIC that stands in for a machine's own.
pub struct StandIn {
    pub nic: NicKind,
    /// What keeps this host from running the adapter, if only that does.
    pub obstacle: Option<String>,
}

impl StandIn {
    /// `obstacle` looks for one on the host. It is not called if the choices decide.
    pub fn choose(
        choices: &Choices,
        target: &dyn Provider,
        obstacle: impl FnOnce() -> Option<String>,
    ) -> Self {
        let has = |nic| target.nics().contains(&nic);
        // The plugin has only the proxy.
        let needs_adapter = choices.backend.as_ref().is_some_and(|it| it != "proxy");
        let needs_plugin = choices.inert
            || choices
                .fault
                .is_some_and(|it| it.site() == Site::SoftNic && !NicKind::SoftIb.can_plant(it));
        if !has(NicKind::SoftIb) {
            Self { nic: NicKind::Soft, obstacle: None }
        } else if !has(NicKind::Soft) || needs_adapter {
            Self { nic: NicKind::SoftIb, obstacle: None }
        } else if needs_plugin {
            Self { nic: NicKind::Soft, obstacle: None }
        } else {
            let obstacle = obstacle();
            Self { nic: if obstacle.is_some() { NicKind::Soft } else { NicKind::SoftIb }, obstacle }
        }
    }

    pub fn of_job(choices: &Choices, target: &dyn Provider, facts: &[RankFacts]) -> Self {
        Self::choose(choices, target, || {
            let of_target = || {
                let compiler = facts[0].toolkit.as_ref()?.compiler.as_ref().ok()?;
                target.obstacle_to_adapter(facts[0].library.as_ref().ok()?, compiler)
            };
            facts.iter().find_map(|rank| rank.preload.clone().err()).or_else(of_target)
        })
    }

    /// The line that tells the user why less is tested than they may expect.
    pub fn note(&self) -> Option<String> {
        let obstacle = self.obstacle.as_ref()?;
        Some(format!("--nic auto takes {} and not {}: {obstacle}", self.nic, NicKind::SoftIb))
    }
}
