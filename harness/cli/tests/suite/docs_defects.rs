//! The page of the built-in defects is made from their list and the ledger.

use std::collections::HashSet;
use std::fmt::Write;

use gin_report::events::{CaseResult, Status};
use gin_report::known::Defect;

use crate::built_in_defects::{built_in, cases_of, list_of};
use crate::docs::{assert_current, joined};
use crate::ledger::{Recorded, recorded_runs};

const RELEASES: [&str; 6] = ["2.28.9", "2.29.3", "2.29.7", "2.30.7", "2.31.2", "2.32.7"];
/// Each way to the network: its heading, NIC and backend.
const WAYS: [(&str, &str, &str); 3] = [
    ("GDAKI", "soft-ib", "gdaki"),
    ("The proxy, over NCCL's InfiniBand code", "soft-ib", "proxy"),
    ("The proxy, over a plugin", "soft", "proxy"),
];

pub fn results_of<'a>(
    defect: &'a Defect,
    recorded: &'a Recorded,
) -> impl Iterator<Item = &'a CaseResult> {
    recorded.cases.iter().filter(|result| cases_of(defect).any(|id| id == result.id))
}

/// The first case of `recorded` that shows `defect`.
pub fn evidence<'a>(defect: &'a Defect, recorded: &'a Recorded) -> Option<&'a CaseResult> {
    results_of(defect, recorded).find(|result| {
        defect.applies(&recorded.run, &result.id)
            && result.findings.iter().any(|found| defect.describes(found))
    })
}

/// The runs of one release in one way, the plain one first.
fn runs<'a>(all: &'a [Recorded], release: &str, (nic, backend): (&str, &str)) -> Vec<&'a Recorded> {
    let fits = |Recorded { run, .. }: &&Recorded| {
        run.target_version == release && run.nic == nic && run.backend.as_deref() == Some(backend)
    };
    let mut runs: Vec<_> = all.iter().filter(fits).collect();
    runs.sort_by_key(|recorded| (recorded.run.chaos, recorded.run.unusual_port()));
    let is_whole = |recorded: &&Recorded| !recorded.run.chaos && recorded.cases.len() > 150;
    assert!(runs.iter().any(is_whole), "no whole run of {release} with {backend} on {nic}");
    runs
}

fn cell(defect: &Defect, runs: &[&Recorded], needs_chaos: bool) -> &'static str {
    let has_run =
        |recorded: &&Recorded| results_of(defect, recorded).any(|it| it.status != Status::Skip);
    match runs.iter().find(|recorded| evidence(defect, recorded).is_some()) {
        Some(recorded) if recorded.run.chaos => "**under chaos**",
        Some(_) => "**yes**",
        None if !runs.iter().any(has_run) => "n/a",
        None if needs_chaos && runs.iter().all(|recorded| !recorded.run.chaos) => "not tried",
        None => "no",
    }
}

fn table(defects: &[Defect], all: &[Recorded], way: (&str, &str)) -> String {
    let rule = " --- |".repeat(RELEASES.len());
    let mut table = format!("| defect | {} |\n| --- |{rule}\n", RELEASES.join(" | "));
    for (number, defect) in (1..).zip(defects) {
        let needs_chaos = all.iter().all(|it| it.run.chaos || evidence(defect, it).is_none());
        let cells = RELEASES.map(|release| cell(defect, &runs(all, release, way), needs_chaos));
        if cells.iter().any(|cell| cell.starts_with("**")) {
            let reason = defect.reason.get_ref();
            writeln!(table, "| {number}. {reason} | {} |", cells.join(" | ")).unwrap();
        }
    }
    table
}

/// The command and the first findings of the newest run that shows `defect`: one of `all`, or else one
/// of those with more ranks.
fn example(defect: &Defect, all: &[Recorded], larger: &[Recorded]) -> String {
    let newest_first = RELEASES.iter().rev().flat_map(|release| {
        WAYS.iter().flat_map(|(_, nic, backend)| runs(all, release, (nic, backend)))
    });
    let newest_first = newest_first.chain(larger.iter().rev());
    let mut shown =
        newest_first.filter_map(|recorded| Some((&recorded.run, evidence(defect, recorded)?)));
    let Some((run, result)) = shown.next() else {
        assert!(!defect.was_seen(), "no run shows that {}", defect.reason.get_ref());
        return "This was found in NCCL's source. No case in the ledger shows it.\n".into();
    };
    assert!(defect.was_seen(), "a run shows that {}", defect.reason.get_ref());
    let is_opt_in = gin_cases::all().iter().any(|case| case.id == result.id && case.needs.opt_in);
    let flags = [(run.chaos, " --chaos"), (is_opt_in, " --ignored")];
    let flags: String = flags.into_iter().filter(|it| it.0).map(|it| it.1).collect();
    let link = run.link.iter().map(|link| format!(" --link {link}"));
    let port: String = link.chain(run.mtu.map(|mtu| format!(" --mtu {mtu}"))).collect();
    let (release, nic, backend) = (&run.target_version, &run.nic, run.backend.as_ref().unwrap());
    let mut text = format!(
        "On {release}:\n\n```\n$ mpirun -np {} gin-tests --nic {nic}{port} --backend {backend} --lib nccl-{release}{flags} --strict --exact {}\n",
        run.ranks, result.id
    );
    let own = result.findings.iter().filter(|finding| finding.rank == result.findings[0].rank);
    for finding in own.filter(|finding| !finding.message.contains('\n')).take(2) {
        let params = Some(&finding.params).filter(|params| !params.is_empty());
        let params = params.map_or(String::new(), |params| format!("[{params}] "));
        writeln!(text, "{params}rank {}: {}", finding.rank, finding.message).unwrap();
    }
    text + "```\n"
}

fn overview(defects: &[Defect]) -> String {
    let mut worst_first =
        "\n## Worst first\n\n| defect | severity | workaround |\n| --- | --- | --- |\n".to_owned();
    let mut limitations =
        "\n## Limitations\n\n| limitation | why it is no defect | workaround |\n| --- | --- | --- |\n"
            .to_owned();
    let mut numbered: Vec<_> = (1..).zip(defects).collect();
    numbered.sort_by_key(|(_, defect)| defect.severity());
    for (number, defect) in numbered {
        let (table, grade) = match &defect.limitation {
            Some(why) => (&mut limitations, why.clone()),
            None => (&mut worst_first, defect.severity().unwrap().to_string()),
        };
        let label = if defect.was_seen() { "" } else { " (not in the ledger)" };
        let (reason, workaround) = (defect.reason.get_ref(), defect.workaround().unwrap());
        writeln!(table, "| {number}. {reason}{label} | {grade} | {workaround} |").unwrap();
    }
    worst_first + &limitations
}

/// The promise that it breaks, or why it breaks none.
pub fn standing(defect: &Defect) -> String {
    match (&defect.promise, &defect.limitation) {
        (Some(promise), _) => format!("**The promise.** {promise}"),
        (_, Some(why)) => format!("**A limitation.** {why}"),
        _ => panic!("\"{}\" needs a promise or a limitation", defect.reason.get_ref()),
    }
}

/// Each defect's first entry, and apart from those the entries that repeat one elsewhere.
pub fn firsts_and_repeats(entries: Vec<Defect>) -> (Vec<Defect>, Vec<Defect>) {
    let mut reasons = HashSet::new();
    entries.into_iter().partition(|entry| reasons.insert(entry.reason.get_ref().clone()))
}

fn rccl_section() -> String {
    let mut section = "\n## RCCL\n\nRCCL shares these with NCCL. [AMD GPUs](targets.md#rccls-known-defects) tells what \
        has run.\n\n| defect | severity | standing | listed for | cases | workaround |\n| --- | --- | --- | --- | --- | --- |\n"
        .to_owned();
    let mut defects = list_of(gin_targets::nccl::RCCL).0;
    defects.sort_by_key(|it| (it.is_limitation(), it.severity()));
    for defect in &defects {
        let (severity, workaround) = (defect.severity().unwrap(), defect.workaround().unwrap());
        let (reason, scope, standing) = (defect.reason.get_ref(), defect.scope(), standing(defect));
        let ids = joined(cases_of(defect).map(|id| format!("`{id}`")));
        let row = format!("{reason} | {severity} | {standing} | {scope} | {ids} | {workaround}");
        writeln!(section, "| {row} |").unwrap();
    }
    section
}

#[test]
fn the_page_is_current() {
    let of_nccl = recorded_runs().into_values().filter(|it| it.run.target == "nccl");
    let (all, larger): (Vec<_>, Vec<_>) = of_nccl.partition(|it| it.run.ranks == 2);
    let (defects, repeats) = firsts_and_repeats(built_in().0);
    let mut page = overview(&defects);
    for (heading, nic, backend) in WAYS {
        write!(page, "\n## {heading}\n\n{}", table(&defects, &all, (nic, backend))).unwrap();
    }
    for (number, defect) in (1..).zip(&defects) {
        let (reason, details) = (defect.reason.get_ref(), defect.details.as_ref().unwrap());
        let ids = joined(cases_of(defect).map(|id| format!("`{id}`")));
        let releases = joined(RELEASES.into_iter().filter(|it| defect.covers_version(it)));
        let (example, standing) = (example(defect, &all, &larger), standing(defect));
        write!(page, "\n## {number}. {reason}\n\n{standing}\n\n{details}\nListed for {releases}. Cases: {ids}.\n\n{example}").unwrap();
        for repeat in repeats.iter().filter(|it| it.reason.get_ref() == reason) {
            let details = repeat.details.as_ref().unwrap();
            let ids = joined(cases_of(repeat).map(|id| format!("`{id}`")));
            let has_own_cases = cases_of(repeat).all(|id| cases_of(defect).all(|it| it != id));
            let opening = match repeat.limitation.as_ref().filter(|_| !defect.is_limitation()) {
                Some(why) => format!("In {ids} it is only a limitation. {why}"),
                None if has_own_cases => format!("It also shows in {ids}."),
                None => "It is listed for a real NIC too, where its cases may pass.".into(),
            };
            write!(page, "\n{opening}\n{details}").unwrap();
        }
    }
    page += &rccl_section();
    page += &crate::docs_defects_nvshmem::section();
    assert_current("docs/defects.md", &page);
}
