//! `gin-tests bench`: what is measured, in what order, and how the timings are shown and compared.

mod compare;
mod measurement;
mod meter;
mod options;
mod output;
mod pairs;
mod plot;
mod results;
mod run;
mod schedule;

pub use compare::{compare, holds_benchmarks, parse_tolerance};
pub use gin_setup::suspects::all_pairs;
pub use measurement::{Measure, Measurement, kernels};
pub use options::BenchOptions;
pub use results::{Row, outliers};
pub use run::run;
