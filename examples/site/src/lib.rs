//! A site's own cases, after those of gin-tests.

mod host_side;
mod own_kernel;
mod script;

pub fn cases() -> Vec<gin_api::Case> {
    let mut cases = gin_tests::cases::all();
    cases.extend([script::with_signal(), own_kernel::case(), host_side::case()]);
    cases
}
