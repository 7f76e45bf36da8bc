//! The environment variables that rule cases in or out.

use std::collections::BTreeMap;

use gin_api::{GinUse, Needs, Setting, number_in};

/// Every rank must agree on these, and the report lists those that are set.
pub const GATES: [&str; 13] = [
    "NCCL_GIN_ENABLE",
    "NCCL_CUMEM_ENABLE",
    "NCCL_GIN_TYPE",
    "RCCL_ENABLE_INTRANET",
    "NCCL_GIN_NCONTEXTS",
    "NCCL_CROSS_NIC",
    "NCCL_GIN_SIGNAL_POOL_SIZE",
    "NCCL_GIN_COUNTER_POOL_SIZE",
    TEAM_SIZE,
    "NCCL_MNNVL_ENABLE",
    GIN_COLLECTIVES,
    "NCCL_RMA_DISABLE",
    "NCCL_NUM_RMA_CTX",
];
/// A local team's size must divide this.
pub const TEAM_SIZE: &str = "NCCL_LSA_TEAM_SIZE";
/// At 0 the library's own collectives do without GIN.
pub const GIN_COLLECTIVES: &str = "NCCL_SYM_GIN_KERNELS_ENABLE";

/// The gates that the user set.
#[derive(Clone, Debug, Default)]
pub struct Gates {
    pub values: BTreeMap<&'static str, i64>,
    /// The configuration file that sets each variable that the environment does not.
    pub files: BTreeMap<String, String>,
    /// The values of `NCCL_GIN_TYPE` that this target can honour on this NIC.
    pub backends: Vec<i64>,
    /// The name of each value that the target knows.
    pub backend_names: BTreeMap<i64, String>,
    /// A gate of the target's own that rules GIN out in this job when it is 0, and how to say so.
    pub off_switch: Option<(&'static str, &'static str)>,
}

/// The gates among `variables`, or the first that is not a number.
pub fn parse(variables: &BTreeMap<String, String>) -> Result<BTreeMap<&'static str, i64>, String> {
    let set = GATES.iter().filter_map(|name| Some((*name, variables.get(*name)?)));
    set.map(|(name, text)| {
        Ok((name, number_in(text).ok_or(format!("{name} is {text:?}, which is not a number"))?))
    })
    .collect()
}

impl Gates {
    pub fn is_zero(&self, name: &str) -> bool {
        self.values.get(name) == Some(&0)
    }

    /// The backend that the user asked for.
    pub fn backend(&self) -> Option<i64> {
        self.values.get("NCCL_GIN_TYPE").copied().filter(|&backend| backend != -1)
    }

    /// A gate that is set, such as `NCCL_CUMEM_ENABLE=0 in /etc/nccl.conf`.
    pub fn setting(&self, name: &str) -> String {
        let value = self.values.get(name).map_or(String::new(), i64::to_string);
        let place = self.files.get(name).map_or(String::new(), |file| format!(" in {file}"));
        format!("{name}={value}{place}")
    }

    /// Why the user's settings rule out this use of GIN, if they do.
    pub fn objection_to(&self, gin: GinUse) -> Option<String> {
        self.closed_to(gin).map(|(name, effect)| format!("{} {effect}", self.setting(name)))
    }

    /// The gate that rules out this use of GIN, and how. One in the environment comes before one in
    /// a file, since it is the user's own choice.
    pub fn closed_to(&self, gin: GinUse) -> Option<(&'static str, String)> {
        let connects = matches!(gin, GinUse::Rail | GinUse::Full);
        let zero_rules_out = [
            ("NCCL_CUMEM_ENABLE", gin != GinUse::Nothing, "turns symmetric memory off"),
            ("NCCL_GIN_ENABLE", connects, "turns GIN off"),
            ("NCCL_CROSS_NIC", gin == GinUse::Full, "allows only rail connections"),
        ];
        let own = self.off_switch.map(|(name, effect)| (name, connects, effect));
        let at_zero = zero_rules_out.into_iter().chain(own);
        let at_zero = at_zero.filter(|(name, applies, _)| *applies && self.is_zero(name));
        let lacking = self.backend().filter(|it| connects && !self.backends.contains(it));
        let lacking = lacking.map(|number| {
            let name = self.backend_names.get(&number).map_or("a".into(), |it| format!("the {it}"));
            ("NCCL_GIN_TYPE", format!("asks for {name} backend, which this target and NIC lack"))
        });
        let closed = at_zero.map(|(name, _, effect)| (name, effect.to_owned())).chain(lacking);
        closed.min_by_key(|(name, _)| self.files.contains_key(*name))
    }

    /// Why the user's settings rule out the host-side one-sided calls, if they do.
    pub fn objection_to_host_puts(&self) -> Option<String> {
        let is_disabled = self.values.get("NCCL_RMA_DISABLE").is_some_and(|value| *value != 0);
        let closed = (is_disabled.then_some("NCCL_RMA_DISABLE"))
            .or(self.is_zero("NCCL_NUM_RMA_CTX").then_some("NCCL_NUM_RMA_CTX"))?;
        Some(format!("{} turns host-side puts off", self.setting(closed)))
    }

    /// The variables to set in a case's worker, or why the user's settings rule the case out.
    pub fn settings_for(&self, needs: &Needs) -> Result<BTreeMap<&'static str, i64>, String> {
        // Whether rails will do depends on the layout, so that is for the plan to say.
        let gin = if needs.gin == GinUse::Full { GinUse::Rail } else { needs.gin };
        if let Some(objection) = self.objection_to(gin) {
            return Err(objection);
        }
        let contexts = self.values.get("NCCL_GIN_NCONTEXTS");
        if let Some(limit) = contexts.filter(|&&limit| limit > 0 && limit < needs.contexts as i64) {
            return Err(format!(
                "needs {} contexts; NCCL_GIN_NCONTEXTS is {limit}",
                needs.contexts
            ));
        }
        let mut settings = BTreeMap::new();
        for &setting in &needs.settings {
            let (Setting::Forced(name, value)
            | Setting::Exactly(name, value)
            | Setting::AtLeast(name, value)) = setting;
            match (setting, self.values.get(name)) {
                (Setting::Forced(..), _) | (_, None) => drop(settings.insert(name, value)),
                (Setting::Exactly(..), Some(&set)) if set != value => {
                    return Err(format!("needs {name}={value}; it is {set}"));
                }
                (Setting::AtLeast(..), Some(&set)) if set < value => {
                    return Err(format!("needs {name} of {value} or more; it is {set}"));
                }
                _ => {}
            }
        }
        Ok(settings)
    }
}
