//! The interpreter's families: the parts in which it is compiled.

use std::ffi::{CStr, c_char};

use crate::abi::{Code, Step};

unsafe extern "C" {
    /// The name of the file of `interpreter/` that carries out the step, which is a literal.
    safe fn gin_handler_of(step: &Step) -> *const c_char;
}

/// The handlers of each family, as `interpreter/handlers.h` names them. Every run of the compiler takes
/// a second to read the headers, so small ones go together. The slowest come first, to be started first.
const FAMILIES: [&[&str]; 14] = [
    &["gin_barrier"],
    &["hybrid_overloads"],
    &["put_overloads", "put_value_overloads"],
    &["put_with_counter"],
    &["signal", "put_value"],
    &["small_coop_barrier", "all_contexts_function"],
    &["flush", "request"],
    &["gin_barrier_function"],
    &["put", "get"],
    &["hybrid_barrier"],
    &["hybrid_timed_barrier"],
    &["hybrid_default_fence"],
    &["heap"],
    &["cells", "memory", "lsa_barrier"],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Family(usize);

impl Family {
    /// The one that is compiled with the kernel itself, and so is always there.
    pub const BASIC: Self = Self(FAMILIES.len() - 1);

    pub fn all() -> impl Iterator<Item = Self> {
        (0..FAMILIES.len()).map(Self)
    }

    /// Those that `steps` need.
    pub fn of(steps: &[Step]) -> impl Iterator<Item = Self> {
        Self::all().filter(move |family| steps.iter().any(|step| family.serves(step)))
    }

    pub fn handlers(self) -> &'static [&'static str] {
        FAMILIES[self.0]
    }

    pub fn name(self) -> &'static str {
        self.handlers()[0]
    }

    /// A timed loop is made of other steps.
    fn serves(self, step: &Step) -> bool {
        // SAFETY: it gives a literal.
        let handler = unsafe { CStr::from_ptr(gin_handler_of(step)) }.to_bytes();
        step.code == Code::TimedLoop || self.handlers().iter().any(|it| it.as_bytes() == handler)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_handler_is_in_one_family() {
        let is_handler = |file: &&(&str, &str)| file.1.contains("\nHANDLER(");
        let files = Vec::from_iter(crate::SOURCES.iter().filter(is_handler).map(|it| it.0));
        let mut listed =
            Vec::from_iter(FAMILIES.concat().iter().map(|it| format!("interpreter/{it}.cu")));
        listed.sort();
        assert_eq!(files, listed);
    }
}
