//! Rank 0's work for 4,096 simulated ranks: planning, merging what every rank says of every case,
//! and writing each report. One case in 20 fails on every rank.

use std::time::Instant;

use anyhow::Result;
use gin_api::{Finding, Kind, Score};
use gin_report::describe::{Detail, describe_failure};
use gin_report::ending::Ending;
use gin_report::events::{CaseResult, Run, RunEvent, Status};
use gin_report::formats::{html, junit};
use gin_report::report::{Report, SCHEMA};
use gin_report::rerun::Rerun;
use gin_report::store::Store;
use gin_report::view::View;
use gin_runner::plan::select::Selection;
use gin_runner::plan::topology::Topology;
use gin_runner::plan::{Capabilities, plan};
use gin_runner::pool::group::WorkerGroup;
use gin_runner::process::orders::Notice;
use gin_worker::protocol::Message;

const RANKS: usize = 4096;

fn merge(id: &str, fails: bool) -> CaseResult {
    let mut group = WorkerGroup::new(RANKS);
    for rank in 0..RANKS {
        if fails {
            let found = Finding::new(rank, Kind::WrongCell, "signal 1 is 2, expected 1");
            let peer = Some((rank + RANKS - 1) % RANKS);
            group.note(rank, Notice::Said(Message::Found(Finding { peer, ..found })));
        }
        group.note(rank, Notice::Said(Message::Done(Score { checks: 1, ..Score::default() })));
    }
    let (findings, status) =
        (group.conclude(None).findings, if fails { Status::Fail } else { Status::Pass });
    CaseResult { id: id.into(), status, findings, ..CaseResult::default() }
}

fn main() -> Result<()> {
    let (folder, cases, start) = (tempfile::tempdir()?, gin_cases::all(), Instant::now());
    let hosts: Vec<_> = (0..RANKS).map(|rank| rank / 8).collect();
    let rank_hosts = hosts.iter().map(|host| format!("node-{host}")).collect();
    let [target, nic] = ["simulated", "system"].map(String::from);
    let run = Run { target, nic, ranks: RANKS, rank_hosts, ..Run::default() };
    let topology = Topology { natural_nodes: hosts.clone(), hosts, ..Topology::default() };
    let planned =
        plan(&cases, &Selection::default(), &Capabilities { topology, ..Capabilities::default() });

    let (mut report, mut shown) = (Report::default(), String::new());
    let [json, xml, page] =
        ["r.json", "r.xml", "r.html"].map(|name| Store::open(&folder.path().join(name)));
    let (mut json, mut xml, mut page) = (json?, xml?, page?);
    let mut emit = |event: RunEvent| {
        report.apply(&event);
        let view = View { report: &report, rerun: &Rerun::default(), strict: false, caveat: None };
        json.record(&event, &report)?;
        xml.update(&event, || junit::render(view, &junit::by_group))?;
        page.update(&event, || Ok(html::render(view)))
    };
    emit(RunEvent::RunStarted { schema: SCHEMA, run: run.clone(), cases: Vec::new() })?;
    for (index, planned) in planned.iter().enumerate() {
        let case = merge(planned.case.id, index % 20 == 0);
        if case.status == Status::Fail {
            shown = describe_failure(&case, &run, &Rerun::default(), Detail::Full);
        }
        emit(RunEvent::CaseFinished { elapsed: 0.0, case })?;
    }
    emit(Ending::finished(true, None).event(&run, start.elapsed()))?;
    let seconds = start.elapsed().as_secs_f64();
    println!("{} cases on {RANKS} ranks: {seconds:.2} s. A failure reads:\n{shown}", planned.len());
    Ok(())
}
