//! The formats besides the JSON report.

pub mod annotations;
pub mod conclusion;
pub mod console;
pub mod gtest_json;
pub mod html;
pub mod junit;
mod libtest;
pub mod timeline;
