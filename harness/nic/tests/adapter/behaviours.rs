//! What the other tests assert is InfiniBand's contract, so it holds however the adapter behaves.
//! A process has one adapter, and so each further behaviour runs them in a process of its own.

use std::env;
use std::process::Command;

use gin_nic::core::Behaviour;

const VARIABLE: &str = "GIN_VERBS_TEST_BEHAVIOUR";

pub fn chosen() -> Behaviour {
    env::var(VARIABLE).map_or(Behaviour::default(), |it| serde_json::from_str(&it).unwrap())
}

fn everything_holds_with(behaviour: Behaviour) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--skip", "behaviours::", "--skip", "fuzz"]);
    let output =
        command.env(VARIABLE, serde_json::to_string(&behaviour).unwrap()).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !stdout.contains(" 0 passed"), "{stdout}");
}

#[test]
fn everything_holds_under_chaos() {
    everything_holds_with(Behaviour { chaos: true, ..Behaviour::default() });
}

#[test]
fn everything_holds_over_sockets_as_between_hosts() {
    everything_holds_with(Behaviour { sockets_only: true, ..Behaviour::default() });
}
