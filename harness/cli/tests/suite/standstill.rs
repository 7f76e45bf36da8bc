//! A hang that nothing can end is reported at once, and a case that is only slow never is.

use std::rc::Rc;
use std::time::Duration;

use gin_api::{Case, Condition, Resources, Result, Script, Test, signal};
use gin_device::Host;
use gin_targets::reference::Reference;
use gin_worker::{Catalog, WorkerContext};
use rustix::process::{Pid, Signal, kill_process};

use crate::hardware::gpus;
use crate::job::{Job, case, ids_with, wait_until};

/// Longer than it takes to find a standstill.
const LONG: Duration = Duration::from_millis(1700);

#[test]
fn a_lost_signal_is_reported_whatever_the_deadline() {
    // The interpreter, a case's own kernel, and a wait on the host.
    let kinds = [
        ("signal::no_payload", "hang"),
        ("visibility::put_source", "hang"),
        ("host::signal", "stuck"),
    ];
    let ids = kinds.map(|(id, _)| id).join(" ");
    let job = Job::new(2, &format!("--exact {ids} --fault drop-signal --timeout 3600")).exits(1);
    let report = job.report();
    for (id, kind) in kinds {
        let finding = &case(&report, id)["findings"][0];
        assert_eq!(case(&report, id)["cause"], "timeout");
        assert!(finding["kind"] == kind && finding["fields"]["standstill"] == true, "{finding}");
        assert!(finding["message"].as_str().unwrap().ends_with("; nothing could end the wait"));
    }
}

#[test]
fn a_worker_that_is_stopped_for_a_while_is_waited_for() {
    // Its peer waits in a barrier that uses no NIC.
    let job = Job::new(2, "--exact barrier::lsa --fault hang --timeout 3600");
    let mut launcher = job.spawn(r#"exec "$@""#);
    let is_stopped = |id: &i32| {
        std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains(") T "))
    };
    let mut pause = LONG;
    wait_until("the job to end", 400, || {
        if let Some(worker) = job.processes().into_iter().find(is_stopped) {
            std::thread::sleep(std::mem::take(&mut pause));
            let _ = kill_process(Pid::from_raw(worker).unwrap(), Signal::CONT);
        }
        launcher.try_wait().unwrap().is_some()
    });
    assert!(pause.is_zero(), "no worker stopped");
    assert_eq!(ids_with(&job.report(), "pass"), ["barrier::lsa"], "{}", job.read("stdout"));
}

/// Rank 0 waits for a signal, which rank 1 raises after what `before` does.
fn signal_after(t: &mut Test, before: fn(&Test, &mut Script)) -> Result<()> {
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    if t.rank() == 0 {
        k.wait(signal(1), 1);
    } else {
        before(t, &mut k);
        k.signal(0, signal(1));
        k.flush();
    }
    t.run(k)
}

/// They take the ids of built-in cases, which rank 0 plans with. Only the last cannot end.
fn slow_cases() -> Vec<Case> {
    let slow = |id, before| Case::new(id, "").run(move |t| signal_after(t, before));
    vec![
        slow("put::offsets", |_, k| k.delay(LONG)),
        slow("put::size_sweep", |t, _| t.set_nic(Condition::SlowLink { peer: 0, delay: LONG })),
        slow("put::alignment", |t, _| std::thread::sleep(t.patience(LONG))),
        slow("put::zero_bytes", |_, k| _ = k.wait(signal(2), 1)),
    ]
}

/// This test is also the job's worker.
#[test]
fn a_slow_kernel_link_or_host_is_waited_for() {
    if let Ok(black_box) = std::env::var("BLACK_BOX") {
        let load = |WorkerContext { nic, notes, .. }| {
            let (nic, device) = (nic.unwrap(), Rc::new(Host { notes }));
            Ok(Box::new(Reference { nic, device, emulation: None }) as _)
        };
        return gin_worker::serve(&black_box, &Catalog::new(slow_cases().leak()), load).unwrap();
    }
    let worker = format!(
        "[ \"$1\" = --gpus ] && exec echo '{}'\nBLACK_BOX=$2 exec '{}' --exact {}",
        gpus(),
        std::env::current_exe().unwrap().display(),
        std::thread::current().name().unwrap(),
    );
    let ids = Vec::from_iter(slow_cases().iter().map(|case| case.id));
    let job = Job::new(2, &format!("--exact {} --timeout 3600", ids.join(" ")));
    let job = job.with_gpus(&gpus()).with_nccl(23207).script("bin/gin-tests-cuda", &worker);
    let report = job.exits(1).report();
    assert_eq!(ids_with(&report, "pass"), ids[..3], "{report:#}");
    for id in &ids[..3] {
        assert!(case(&report, id)["seconds"].as_f64().unwrap() >= LONG.as_secs_f64());
    }
    assert_eq!(case(&report, ids[3])["findings"][0]["fields"]["standstill"], true);
}
