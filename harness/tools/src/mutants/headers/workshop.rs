//! Compiling a part of the device code with clean headers, or with a mutant's.

use anyhow::Result;
use gin_api::Backend;
use gin_api::kernel::DeviceCode;
use gin_device::{Builder, Edit};

use crate::mutants::headers::reach::Reach;

#[derive(Clone)]
pub struct Workshop {
    pub builder: Builder,
    pub backend: Backend,
}

/// What a mutant does to a part.
#[derive(Clone, PartialEq)]
pub enum Effect {
    SameCode,
    OtherCode,
    /// With what the compiler said.
    DoesNotCompile(String),
}

/// `edit`, made in those of `code` that are families too.
pub fn also_in(code: &[DeviceCode], edit: &Edit) -> Edit {
    let name = |code: &DeviceCode| match code {
        DeviceCode::Family(family) => Some(family.name().to_owned()),
        DeviceCode::Kernel(_) => None,
    };
    Edit { families: code.iter().filter_map(name).collect(), ..edit.clone() }
}

impl Workshop {
    fn editing(&self, part: DeviceCode, edit: &Edit) -> Builder {
        self.builder.with_edit(also_in(&[part], edit))
    }

    pub fn reach(&self, part: DeviceCode) -> Result<Reach> {
        Ok(Reach::of(&self.editing(part, &Edit::default()).lines(self.backend, part)?))
    }

    /// Leaves the broken part in the cache, where the workers find it.
    pub fn effect(&self, edit: &Edit, part: DeviceCode) -> Result<Effect> {
        let machine_code = |edit| self.editing(part, edit).machine_code(self.backend, part);
        let unchanged = Edit::default();
        let (broken, clean) = (machine_code(edit), machine_code(&unchanged)?);
        Ok(match broken {
            Ok(broken) if broken == clean => Effect::SameCode,
            Ok(_) => Effect::OtherCode,
            Err(error) => Effect::DoesNotCompile(format!("{error:#}")),
        })
    }

    /// Makes all else that workers with `edit` load for `code`.
    pub fn complete(&self, edit: &Edit, code: &[DeviceCode]) -> Result<()> {
        self.builder.with_edit(edit.clone()).compile(self.backend, code, &|_, _| ())
    }
}
