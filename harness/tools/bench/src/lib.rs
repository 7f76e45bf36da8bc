//! `gin-tests bench`: what is measured, in what order, and what is made of the timings.

mod results;
mod schedule;
mod trial;

pub use results::{Outlier, Row, outliers};
pub use schedule::{Sweep, all_pairs};
pub use trial::{Measure, Trial};
