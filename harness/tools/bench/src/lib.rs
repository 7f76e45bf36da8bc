//! `gin-tests bench`: what is measured, in what order, and how the timings are shown.

mod measurement;
mod options;
mod output;
mod results;
mod run;
mod schedule;

pub use measurement::{Measure, Measurement};
pub use options::BenchOptions;
pub use results::{Row, outliers};
pub use run::run;
pub use schedule::all_pairs;
