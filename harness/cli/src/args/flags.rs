//! What the flags of [`groups`](super::groups) come to: the choices, the selection and the options of a run.

use std::time::Duration;

use gin_nic::verbs::Port;
use gin_provider::NicKind;
use gin_runner::plan::budget;
use gin_runner::plan::select::Selection;
use gin_runner::pool::RunOptions;
use gin_setup::Choices;

use super::groups::{
    CaseFlags, DEFAULT_SEED, NetworkFlags, PoolFlags, ReportFlags, SelectionFlags, SystemFlags,
    VerdictFlags, WorkerFlags,
};
use super::values::AUTO;
use crate::suite::Targets;

/// Every group. One that the command does not take is as if none of its flags were given.
#[derive(Clone, Default)]
pub struct Flags {
    /// What `--target` chooses from.
    pub targets: Targets,
    pub system: SystemFlags,
    pub workers: WorkerFlags,
    pub pool: PoolFlags,
    pub report: ReportFlags,
    pub selection: SelectionFlags,
    pub cases: CaseFlags,
    pub verdicts: VerdictFlags,
}

fn unless_auto(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|name| *name != AUTO)
}

/// A flag with its value, after a space, if it has one.
fn valued(flag: &str, value: Option<&str>) -> Option<String> {
    value.map(|value| format!(" --{flag} {}", shell_words::quote(value)))
}

impl NetworkFlags {
    /// `None` unless a flag describes it.
    fn port(&self) -> Option<Port> {
        let port = Port { link: self.link.unwrap_or_default(), mtu: self.mtu.unwrap_or_default() };
        (self.link.is_some() || self.mtu.is_some()).then_some(port)
    }

    /// Only the software adapter has a port to describe.
    fn nic(&self) -> Option<NicKind> {
        let named = unless_auto(&self.nic).and_then(|name| name.parse().ok());
        named.or(self.port().map(|_| NicKind::SoftIb))
    }

    /// Why they contradict each other, if they do.
    pub fn objection(&self) -> Option<String> {
        let nic = self.port().and(self.nic()).filter(|nic| *nic != NicKind::SoftIb)?;
        let flag = if self.link.is_some() { "--link" } else { "--mtu" };
        Some(format!("{flag} describes the port of --nic soft-ib, and cannot apply to --nic {nic}"))
    }

    /// As they were given, each after a space.
    pub fn repeated(&self) -> String {
        let flags = [
            valued("nic", unless_auto(&self.nic)),
            valued("link", self.link.map(|link| link.to_string()).as_deref()),
            valued("mtu", self.mtu.map(|mtu| mtu.to_string()).as_deref()),
            valued("backend", unless_auto(&self.backend)),
        ];
        flags.into_iter().flatten().collect()
    }
}

impl Flags {
    pub fn choices(&self) -> Choices {
        let SystemFlags { library, device, emulate, virtual_nodes } = &self.system;
        Choices {
            targets: self.targets,
            target: self
                .targets
                .iter()
                .copied()
                .find(|it| Some(it.name()) == library.target.target.as_deref()),
            device: unless_auto(&device.device).and_then(|name| name.parse().ok()),
            nic: library.network.nic(),
            port: library.network.port(),
            backend: unless_auto(&library.network.backend).map(Into::into),
            emulate: emulate.clone(),
            lib: library.lib.last().cloned(),
            virtual_nodes: *virtual_nodes,
            seed: self.workers.seed.unwrap_or(DEFAULT_SEED),
            fault: self.workers.fault,
            chaos: self.workers.chaos,
            inert: false,
            traced: self.report.trace.is_some(),
            examines: false,
        }
    }

    pub fn selection(&self) -> Selection {
        let flags = &self.selection;
        Selection {
            filters: flags.filters.clone(),
            skips: flags.skip.clone(),
            required: self.verdicts.require.clone(),
            gtest_filter: flags.gtest_filter.clone(),
            exact: flags.exact,
            include_opt_in: flags.include_ignored || flags.gtest_also_run_disabled_tests,
            only_opt_in: flags.ignored,
            shard: flags.shard,
            ..Selection::default()
        }
    }

    pub fn options(&self, ranks: usize) -> RunOptions {
        RunOptions {
            timeout: self.workers.timeout.unwrap_or(budget::default_deadline(ranks)),
            seed: self.workers.seed.unwrap_or(DEFAULT_SEED),
            repeat: self.cases.repeat.or(self.cases.gtest_repeat).unwrap_or(1),
            duration: Duration::ZERO,
            dry_run: false,
            fail_fast: self.verdicts.fail_fast || self.verdicts.gtest_fail_fast,
            isolate: self.pool.isolate,
            strict: self.verdicts.strict,
        }
    }

    /// Those that a rerun of one case has to repeat, each after a space.
    pub fn for_rerun(&self) -> String {
        let SystemFlags { library, device, emulate, virtual_nodes } = &self.system;
        let (lib, selection) =
            (library.lib.last().map(|it| it.to_string_lossy()), self.selection());
        let fault = self.workers.fault.map(|fault| fault.to_string());
        let timeout = self.workers.timeout.map(|limit| limit.as_secs_f64().to_string());
        let switch = |flag: &str, is_on: bool| is_on.then(|| format!(" --{flag}"));
        let flags = [
            valued("target", unless_auto(&library.target.target)),
            valued("device", unless_auto(&device.device)),
            Some(library.network.repeated()),
            valued("emulate", emulate.as_deref()),
            valued("lib", lib.as_deref()),
            switch("virtual-nodes", *virtual_nodes),
            switch("include-ignored", selection.include_opt_in || selection.only_opt_in),
            switch("chaos", self.workers.chaos),
            valued("fault", fault.as_deref()),
            valued("timeout", timeout.as_deref()),
        ];
        flags.into_iter().flatten().collect()
    }
}
