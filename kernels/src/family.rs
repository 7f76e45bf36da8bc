//! The interpreter's families, as `interpreter/families.h` defines them.

use std::ffi::{CStr, c_char};

use crate::abi::{Code, Step};

unsafe extern "C" {
    safe fn gin_family_of(step: &Step) -> u32;
    /// Takes no number past the first for which it gives null.
    fn gin_family_name(family: u32) -> *const c_char;
}

/// The steps that one file of the interpreter carries out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Family(u32);

impl Family {
    pub fn all() -> impl Iterator<Item = Self> {
        // SAFETY: it stops at the first null.
        (0..).take_while(|&number| unsafe { !gin_family_name(number).is_null() }).map(Self)
    }

    /// Those that `steps` need.
    pub fn of(steps: &[Step]) -> impl Iterator<Item = Self> {
        // A timed loop is made of other steps.
        let needs =
            |step: &Step, family| step.code == Code::TimedLoop || gin_family_of(step) == family;
        Self::all().filter(move |family| steps.iter().any(|step| needs(step, family.0)))
    }

    pub fn name(self) -> &'static str {
        // SAFETY: every family has a name, which is a literal.
        unsafe { CStr::from_ptr(gin_family_name(self.0)) }.to_str().unwrap_or_default()
    }

    /// Its file among the [`crate::SOURCES`].
    pub fn file(self) -> String {
        format!("interpreter/{}.cu", self.name())
    }
}
