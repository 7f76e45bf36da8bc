//! What the gates that the user has set rule out. Which there are is for the target to say.

use std::collections::BTreeMap;

use gin_api::{Feature, GinUse, Needs, Setting, number_in};
use gin_provider::{Effect, Gate, OffSwitch, Variables, When};

#[derive(Clone, Debug, Default)]
pub struct Gates {
    /// All of the target's.
    pub known: &'static [Gate],
    /// Those that the user has set.
    pub values: BTreeMap<&'static str, i64>,
    /// The configuration file that sets each variable that the environment does not.
    pub files: BTreeMap<String, String>,
    /// The numbers of the backends that this target can honour on this NIC.
    pub backends: Vec<i64>,
    /// The name of each backend that the target knows.
    pub backend_names: BTreeMap<i64, String>,
    pub off_switch: Option<OffSwitch>,
}

/// A gate that rules something out.
pub struct ClosedGate {
    pub name: &'static str,
    /// Such as `turns GIN off`.
    pub says: String,
}

/// A gate that the user has set.
struct SetGate {
    name: &'static str,
    effect: Effect,
    value: i64,
}

/// The values of the `known` gates among `variables`, or the first that is not a number.
pub fn parse(known: &[Gate], variables: &Variables) -> Result<BTreeMap<&'static str, i64>, String> {
    let set = known.iter().filter_map(|gate| Some((gate.name, variables.get(gate.name)?)));
    set.map(|(name, text)| {
        Ok((name, number_in(text).ok_or(format!("{name} is {text:?}, which is not a number"))?))
    })
    .collect()
}

/// Each use of GIN needs all that those of a lower extent do.
fn extent(gin: GinUse) -> u8 {
    match gin {
        GinUse::Nothing => 0,
        GinUse::WindowsOnly => 1,
        GinUse::Rail => 2,
        GinUse::Full => 3,
    }
}

impl Gates {
    fn set(&self) -> impl Iterator<Item = SetGate> {
        let with_value =
            |&Gate { name, effect }| Some(SetGate { name, effect, value: *self.values.get(name)? });
        self.known.iter().filter_map(with_value)
    }

    fn set_with(&self, effect: Effect) -> Option<SetGate> {
        self.set().find(|gate| gate.effect == effect)
    }

    /// The value of the gate that chooses a backend, if that is set.
    pub fn backend_setting(&self) -> Option<i64> {
        self.set_with(Effect::ChoosesBackend).map(|gate| gate.value)
    }

    /// What the size of a local team must divide. 0 if the user has set no limit.
    pub fn team_limit(&self) -> usize {
        self.set_with(Effect::LimitsTeam).map_or(0, |gate| gate.value.unsigned_abs() as usize)
    }

    /// A gate that turns `feature` off at 0, and that the user has not set.
    pub fn free_switch_for(&self, feature: Feature) -> Option<&'static str> {
        let turns_off = |gate: &&Gate| match gate.effect {
            Effect::RulesOutFeatures { when: When::Zero, features, .. } => {
                features.contains(&feature)
            }
            _ => false,
        };
        let mut switches = self.known.iter().filter(turns_off).map(|gate| gate.name);
        switches.find(|name| !self.values.contains_key(name))
    }

    /// Such as `NAME=0 in /etc/site.conf turns GIN off`.
    fn objection(&self, name: &str, says: &str) -> String {
        let value = self.values.get(name).map_or(String::new(), i64::to_string);
        let place = self.files.get(name).map_or(String::new(), |file| format!(" in {file}"));
        format!("{name}={value}{place} {says}")
    }

    /// Why the user's settings rule out this use of GIN, if they do.
    pub fn objection_to(&self, gin: GinUse) -> Option<String> {
        self.closed_to(gin).map(|gate| self.objection(gate.name, &gate.says))
    }

    /// Why the user's settings rule out `feature`, if they do.
    pub fn objection_to_feature(&self, feature: Feature) -> Option<String> {
        self.set().find_map(|gate| match gate.effect {
            Effect::RulesOutFeatures { when, features, says }
                if when.holds_for(gate.value) && features.contains(&feature) =>
            {
                Some(self.objection(gate.name, says))
            }
            _ => None,
        })
    }

    /// The gate that rules out this use of GIN. One in the environment comes before one in a file,
    /// since it is the user's own choice; and then the one that rules out most.
    pub fn closed_to(&self, gin: GinUse) -> Option<ClosedGate> {
        let mut by_extent = Vec::new();
        for SetGate { name, effect, value } in self.set() {
            if let Effect::RulesOutUse { from, says } = effect
                && value == 0
                && extent(from) <= extent(gin)
            {
                by_extent.push((extent(from), ClosedGate { name, says: says.into() }));
            }
        }
        by_extent.sort_by_key(|(extent, _)| *extent);
        let mut closed: Vec<_> = by_extent.into_iter().map(|(_, gate)| gate).collect();
        if matches!(gin, GinUse::Rail | GinUse::Full) {
            closed.extend(self.switched_off());
            closed.extend(self.lacking_backend());
        }
        closed.into_iter().min_by_key(|gate| self.files.contains_key(gate.name))
    }

    fn switched_off(&self) -> Option<ClosedGate> {
        let OffSwitch { gate, says } = self.off_switch?;
        (self.values.get(gate) == Some(&0)).then(|| ClosedGate { name: gate, says: says.into() })
    }

    fn lacking_backend(&self) -> Option<ClosedGate> {
        let SetGate { name, value, .. } = self.set_with(Effect::ChoosesBackend)?;
        if value == -1 || self.backends.contains(&value) {
            return None;
        }
        let backend = self.backend_names.get(&value).map_or("a".into(), |it| format!("the {it}"));
        let says = format!("asks for {backend} backend, which this target and NIC lack");
        Some(ClosedGate { name, says })
    }

    /// The variables to set in a case's worker, or why the user's settings rule the case out.
    pub fn settings_for(&self, needs: &Needs) -> Result<BTreeMap<&'static str, i64>, String> {
        // Whether rails will do depends on the layout, so that is for the plan to say.
        let gin = if needs.gin == GinUse::Full { GinUse::Rail } else { needs.gin };
        if let Some(objection) = self.objection_to(gin) {
            return Err(objection);
        }
        if let Some(SetGate { name, value: limit, .. }) = self.set_with(Effect::LimitsContexts)
            && limit > 0
            && limit < needs.contexts as i64
        {
            return Err(format!("needs {} contexts; {name} is {limit}", needs.contexts));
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
