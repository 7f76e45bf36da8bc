//! A panic of the NIC's thread, in a process of its own.

use std::net::Ipv4Addr;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use gin_nic::core::{Behaviour, Listener, Location, Nic, Signal};
use gin_nic::gin::{Endpoint, Operation};

const IS_VICTIM: &str = "GIN_TESTS_PANICKING_NIC";
const SIGABRT: i32 = 6;

#[test]
fn a_panic_of_the_engine_ends_the_process() {
    if std::env::var_os(IS_VICTIM).is_some() {
        return make_the_engine_panic();
    }
    let mut victim = Command::new("sh");
    victim.args(["-c", r#"ulimit -c 0; exec "$0" --nocapture"#]);
    let ended = victim.arg(std::env::current_exe().unwrap()).env(IS_VICTIM, "1").output().unwrap();
    assert_eq!(ended.status.signal(), Some(SIGABRT), "{ended:?}");
    assert!(String::from_utf8_lossy(&ended.stderr).contains("the soft NIC cannot go on"));
}

fn make_the_engine_panic() {
    let on_refusal = |refusal| panic!("{refusal}");
    let nic = Nic::new(Ipv4Addr::LOCALHOST.into(), [7; 16], Behaviour::default(), on_refusal);
    let listener = Listener::new(&nic).unwrap();
    let endpoint = Endpoint::connect(&listener, 0, &[listener.contact()]).unwrap();
    let unregistered = Signal { cell: Location::default(), addend: 1, strong: false };
    endpoint.post(0, 0, Operation::Put { payload: None, signal: Some(unregistered) });
    std::thread::sleep(Duration::from_secs(30));
}
