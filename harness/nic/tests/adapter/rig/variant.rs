//! A process has one adapter, so a test that needs another kind runs in a process of its own.

use std::env;
use std::process::Command;

use gin_nic::verbs::{Link, Port};
use serde::{Deserialize, Serialize};

const VARIABLE: &str = "GIN_VERBS_TEST_VARIANT";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub port: Port,
    pub gpu_needs_flush: bool,
    pub chaos: bool,
}

impl Variant {
    pub fn on(link: Link) -> Self {
        Self { port: Port { link, ..Port::default() }, ..Self::default() }
    }

    pub fn chosen() -> Option<Self> {
        env::var(VARIABLE).ok().map(|it| serde_json::from_str(&it).unwrap())
    }

    /// Runs the calling test again with this adapter, as far as `body`.
    pub fn run(self, body: impl FnOnce()) {
        match Self::chosen() {
            Some(chosen) if chosen == self => return body(),
            Some(_) => return,
            None => {}
        }
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]);
        let output = command.env(VARIABLE, serde_json::to_string(&self).unwrap()).output().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}");
    }
}
