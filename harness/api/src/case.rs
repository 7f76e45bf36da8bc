//! A case: its name, what it needs, and its body.

use anyhow::Result;

use crate::param::Param;
use crate::{Api, CommOptions, Fault, Feature, Test};

/// How ranks are to be grouped into nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Every rank on its own node.
    #[default]
    Spread,
    /// All ranks of a host on one node.
    Packed,
    /// At least two nodes of at least two ranks.
    Grid,
    /// A grid where the job allows one, else spread.
    Mixed,
}

/// Which connections a case makes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GinUse {
    /// Neither GIN nor symmetric memory has to work.
    Nothing,
    /// Symmetric memory, without GIN.
    WindowsOnly,
    /// Only ranks of one rail: [`Test::next`], [`Test::prev`], itself or the rail team.
    Rail,
    /// Any rank. Where only rails can be connected, it runs if every rank is on the one rail.
    #[default]
    Full,
}

/// A value that a case needs an environment variable to have in its worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The variable is what the case is about, so the user's value does not apply.
    Forced(&'static str, i64),
    /// The case skips if the user set another value.
    Exactly(&'static str, i64),
    /// The case skips if the user set a lower value.
    AtLeast(&'static str, i64),
}

#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub api: Api,
    pub gin: GinUse,
    pub features: Vec<Feature>,
    pub layout: Layout,
    pub ranks: usize,
    pub nodes: usize,
    pub hosts: usize,
    pub contexts: usize,
    pub settings: Vec<Setting>,
    /// A worker that has run nothing before and runs nothing after.
    pub own_worker: bool,
    /// The same of a communicator alone, which is much cheaper.
    pub own_communicator: bool,
    /// No other worker may be starting or ending meanwhile.
    pub undisturbed: bool,
    /// Runs only with `--include-ignored` or `--ignored`.
    pub opt_in: bool,
}

struct Sweep {
    name: &'static str,
    values: Vec<u64>,
}

type Body = dyn Fn(&mut Test) -> Result<()> + Send + Sync;

pub struct Case {
    pub id: &'static str,
    pub summary: &'static str,
    /// For a core case, the name of the matching test in RCCL's `GinMPIDeviceTests`.
    pub alias: Option<&'static str>,
    /// The rules of the contract that the case checks.
    pub rules: Vec<u8>,
    pub needs: Needs,
    /// The faults that must make it fail.
    pub catches: Vec<Fault>,
    sweeps: Vec<Sweep>,
    other_names: Vec<&'static str>,
    pub(crate) options: CommOptions,
    pub(crate) is_about_own_rank: bool,
    pub(crate) is_chaotic: bool,
    pub(crate) has_brief_kernels: bool,
    pub(crate) body: Box<Body>,
}

impl Case {
    /// A case that checks nothing, and so fails, until [`Case::run`] gives it a body.
    pub fn new(id: &'static str, summary: &'static str) -> Self {
        Self {
            id,
            summary,
            alias: None,
            rules: Vec::new(),
            catches: Vec::new(),
            needs: Needs::default(),
            sweeps: Vec::new(),
            other_names: Vec::new(),
            options: CommOptions::default(),
            is_about_own_rank: false,
            is_chaotic: false,
            has_brief_kernels: false,
            body: Box::new(|_| Ok(())),
        }
    }

    pub fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    /// Lets one more of RCCL's names select it, without making it a core case.
    pub fn also_named(mut self, name: &'static str) -> Self {
        self.other_names.push(name);
        self
    }

    /// Every name that it has in RCCL's `GinMPIDeviceTests`.
    pub fn rccl_names(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.alias.into_iter().chain(self.other_names.iter().copied())
    }

    pub fn rules(self, rules: impl Into<Vec<u8>>) -> Self {
        Self { rules: rules.into(), ..self }
    }

    pub fn catches(mut self, faults: impl IntoIterator<Item = Fault>) -> Self {
        self.catches.extend(faults);
        self
    }

    fn needing(mut self, change: impl FnOnce(&mut Needs)) -> Self {
        change(&mut self.needs);
        self
    }

    /// A run leaves the case out if its target lacks `api`, unless the case is asked for by name.
    pub fn of_api(self, api: Api) -> Self {
        self.needing(|needs| needs.api = api)
    }

    pub fn needs(self, feature: Feature) -> Self {
        self.needing(|needs| needs.features.push(feature))
    }

    pub fn uses(self, gin: GinUse) -> Self {
        self.needing(|needs| needs.gin = gin)
    }

    pub fn layout(self, layout: Layout) -> Self {
        self.needing(|needs| needs.layout = layout)
    }

    pub fn ranks(self, at_least: usize) -> Self {
        self.needing(|needs| needs.ranks = at_least)
    }

    pub fn nodes(self, at_least: usize) -> Self {
        self.needing(|needs| needs.nodes = at_least)
    }

    pub fn hosts(self, at_least: usize) -> Self {
        self.needing(|needs| needs.hosts = at_least)
    }

    pub fn contexts(self, at_least: usize) -> Self {
        self.needing(|needs| needs.contexts = at_least)
    }

    pub fn setting(self, setting: Setting) -> Self {
        self.needing(|needs| needs.settings.push(setting))
    }

    pub fn own_worker(self) -> Self {
        self.needing(|needs| needs.own_worker = true)
    }

    pub fn own_communicator(self) -> Self {
        self.needing(|needs| needs.own_communicator = true)
    }

    /// Gives it a communicator of its own, made with these options.
    pub fn communicator(self, options: CommOptions) -> Self {
        Self { options, ..self }.own_communicator()
    }

    pub fn undisturbed(self) -> Self {
        self.needing(|needs| needs.undisturbed = true)
    }

    pub fn opt_in(self) -> Self {
        self.needing(|needs| needs.opt_in = true)
    }

    /// Says that a rank is meant to be its own peer. Any other case skips if all that it sends
    /// stays on its rank.
    pub fn about_own_rank(self) -> Self {
        Self { is_about_own_rank: true, ..self }
    }

    /// Runs the case as under `--chaos`, where the NIC is the suite's own.
    pub fn with_chaos(self) -> Self {
        Self { is_chaotic: true, ..self }
    }

    /// Promises that after a `note`, its own kernels compute, sleep or wait out a time limit for no
    /// more than 0.1 s before the next. A GPU cannot tell those from a wait in vain, so without this
    /// a hang in such a kernel is reported there only at the deadline.
    pub fn with_brief_kernels(self) -> Self {
        Self { has_brief_kernels: true, ..self }
    }

    pub fn has_chaos(&self) -> bool {
        self.is_chaotic
    }

    /// Runs the body for each value, and for each combination with other sweeps.
    pub fn sweep(mut self, name: &'static str, values: impl IntoIterator<Item = u64>) -> Self {
        self.sweeps.push(Sweep { name, values: values.into_iter().collect() });
        self
    }

    pub fn run(self, body: impl Fn(&mut Test) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { body: Box::new(body), ..self }
    }

    /// Every combination of the sweeps' values.
    pub(crate) fn points(&self) -> Vec<Vec<Param>> {
        self.sweeps.iter().fold(vec![Vec::new()], |points, Sweep { name, values }| {
            let extend = |point: &Vec<_>| -> Vec<Vec<_>> {
                values
                    .iter()
                    .map(|&value| [&point[..], &[Param { name, value }]].concat())
                    .collect()
            };
            points.iter().flat_map(extend).collect()
        })
    }
}
