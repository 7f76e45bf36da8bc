//! The product as its users run it: through a real `mpirun`.

mod backend;
mod bench;
mod compare;
mod compile;
mod core_cases;
mod docs;
mod doctor;
mod exec;
mod formats;
mod fuzz;
mod gates;
mod hangs;
mod hardware;
mod interruption;
mod job;
mod known_defects;
mod matrix;
mod matrix_from;
mod mutants;
mod pretend_gpu;
mod reports;
mod simulated_gpu;
mod stored_files;
mod trace;
mod usage;
mod worker_pool;
