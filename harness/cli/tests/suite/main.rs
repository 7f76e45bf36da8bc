//! The product as its users run it: through a real `mpirun`.

mod compile;
mod core_cases;
mod docs;
mod fuzz;
mod gates;
mod hangs;
mod interruption;
mod job;
mod known_defects;
mod mutants;
mod reports;
mod trace;
mod usage;
