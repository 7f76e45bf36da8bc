//! Printing a command's whole answer.

use std::io::{ErrorKind, Write, stdout};

use anyhow::{Context, Result};

/// A reader that has seen enough, such as `head`, is no error. A full disk is one.
pub fn print(text: &str) -> Result<()> {
    match stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        printed => printed.context("cannot write to standard output"),
    }
}
