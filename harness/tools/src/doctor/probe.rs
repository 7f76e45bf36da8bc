//! Asking the library itself: it has to start, and then to move a small and a large put.

use anyhow::Result;
use gin_api::kernel::{Arrives, Peer};
use gin_api::{Api, Case, Cause, Finding, GinUse, Resources, Test, signal};
use gin_provider::{NicKind, Variables, note_on_sources};
use gin_report::describe::{quote_end, suspects};
use gin_report::events::{Status, Suspect};
use gin_runner::pool::RunOptions;
use gin_runner::pool::demand::Demand;
use gin_runner::pool::dispatcher::Dispatcher;
use gin_runner::process::supervisor::{Supervisor, has_halted};
use gin_setup::{Choices, Deployment, RankFacts, Testbed, WorkerFailure};
use gin_worker::{CaseName, Generated};
use serde::{Deserialize, Serialize};

gin_api::include_kernels!("doctor/put.cu");

/// One that fits any packet, and one that fills many of the largest.
const SIZES: [u64; 2] = [8, 4 << 20];
const MOST_FINDINGS: usize = 4;

/// Every rank puts this much to the next, and checks what the one before it has put.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Put {
    bytes: u64,
    /// Whether it is NVSHMEM's put, and not GIN's.
    is_shmem: bool,
}

impl Generated for Put {
    const TOOL: &str = "doctor";

    fn into_case(self) -> Case {
        let case = Case::new("doctor::put", "A put arrives whole, with its signal.");
        let case = case.uses(GinUse::Rail);
        if self.is_shmem {
            case.of_api(Api::Shmem).run(move |t| self.with_shmem(t))
        } else {
            case.run(move |t| self.with_gin(t))
        }
    }
}

impl Put {
    fn with_gin(self, t: &mut Test) -> Result<()> {
        let (src, dst) = t.src_and_dst(self.bytes)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        k.threads(256).put(t.next(), dst, src).signal(signal(0));
        k.wait(signal(0), 1).peer(t.prev());
        k.expect(dst, src.of(t.prev()));
        t.run(k)
    }

    fn with_shmem(self, t: &mut Test) -> Result<()> {
        let (src, dst) = (t.symmetric("src", self.bytes)?, t.symmetric("dst", self.bytes)?);
        let (dst, flag) = (Arrives(dst, src.of(t.prev())), t.flags(1, 0, 1)?);
        t.run_kernel(PutWithSignal { src, dst, flag, next: Peer(t.next()) })
    }
}

#[derive(Serialize)]
pub struct PutResult {
    pub bytes: u64,
    pub status: Status,
    /// The first things that went wrong, or why the put was not tried.
    pub findings: Vec<String>,
    #[serde(skip)]
    evidence: Vec<Finding>,
}

/// What came of trying the library on one kind of NIC.
#[derive(Default, Serialize)]
pub struct Probe {
    pub nic: String,
    /// Whether the library is NVSHMEM, and so has no GIN.
    #[serde(skip)]
    pub is_shmem: bool,
    /// What the doctor set for this try, and the user had not.
    pub variables: Variables,
    pub backend: Option<String>,
    pub rails_only: bool,
    /// Whether the puts were the GPUs' own stores. NVSHMEM uses no network within a node.
    #[serde(skip)]
    pub bypasses_nic: bool,
    /// Why there is none, in the library's words where it has any; or why no kernel could run.
    pub reason: Option<String>,
    #[serde(skip)]
    start_timed_out: bool,
    /// They end with the first that does not pass.
    pub puts: Vec<PutResult>,
    /// The hosts that a failed put points at, and a line to print for each.
    pub suspects: Vec<Suspect>,
    #[serde(skip)]
    pub suspect_lines: Vec<String>,
}

impl Probe {
    pub fn works(&self) -> bool {
        self.puts.last().is_some_and(|put| put.status == Status::Pass)
    }

    pub fn has_failed(&self) -> bool {
        self.reason.is_some() || self.puts.iter().any(|put| put.status == Status::Fail)
    }

    /// Whether it stalled before any data had moved, as it does between rails that are not joined.
    pub fn could_not_connect(&self, nic: NicKind) -> bool {
        let mut first_put = self.puts.iter().take(1).flat_map(|put| &put.evidence);
        self.start_timed_out || !nic.is_soft() && first_put.any(|it| it.cause == Cause::Timeout)
    }
}

pub(crate) struct Prober<'a> {
    pub supervisor: &'a mut Supervisor,
    pub choices: &'a Choices,
    pub facts: &'a [RankFacts],
    pub options: RunOptions,
}

impl Prober<'_> {
    /// Tries it with `closed_gate` at 0. Fails only if the job is interrupted, or loses a host.
    pub fn probe(&mut self, nic: NicKind, closed_gate: Option<&'static str>) -> Result<Probe> {
        let variables = Variables::from_iter(closed_gate.map(|gate| (gate.into(), "0".into())));
        let mut probe = Probe { nic: nic.to_string(), variables, ..Probe::default() };
        let choices = Choices { nic: Some(nic), ..self.choices.clone() };
        match self.start(&choices, closed_gate, &mut probe) {
            Ok(()) => {}
            Err(error) if !has_halted(&error) => {
                let reason = error.root_cause().to_string();
                let note = note_on_sources(&self.facts[0].sources, &[&reason]);
                probe.reason = Some(reason + &note);
                probe.start_timed_out =
                    error.downcast_ref::<WorkerFailure>().is_some_and(|it| it.has_timed_out);
            }
            Err(interruption) => return Err(interruption),
        }
        Ok(probe)
    }

    fn start(
        &mut self,
        choices: &Choices,
        closed_gate: Option<&'static str>,
        probe: &mut Probe,
    ) -> Result<()> {
        let mut deployment = Deployment::new(choices, self.facts)?;
        probe.is_shmem = !deployment.apis().contains(&Api::Gin);
        if let Some(gate) = closed_gate {
            deployment = deployment.with_gate(gate, 0);
        }
        let mut testbed =
            Testbed::start(&deployment, Dispatcher::new(self.supervisor, None), self.options)?;
        probe.backend = testbed.run.backend.clone();
        probe.rails_only = testbed.run.support.is_some_and(|it| !it.full_connection);
        probe.bypasses_nic = probe.is_shmem && testbed.run.local_team == Some(testbed.run.ranks);
        if probe.backend.is_none() {
            let gates = &testbed.capabilities.gates;
            // This names its file itself.
            let objection = gates.objection_to(GinUse::Rail).or(gates.objection_to(GinUse::Full));
            probe.reason = Some(objection.unwrap_or("a setting turns it off".into()));
        } else {
            for bytes in SIZES {
                probe.puts.push(Put { bytes, is_shmem: probe.is_shmem }.run(&mut testbed)?);
                if !probe.works() {
                    break;
                }
            }
            if let Some(failed) = probe.puts.iter().find(|put| put.status == Status::Fail) {
                testbed.run.suspects = testbed.suspects(&failed.evidence)?;
                probe.suspect_lines = suspects(&testbed.run);
                probe.suspects = testbed.run.suspects.clone();
            }
        }
        testbed.stop()
    }
}

impl Put {
    fn run(self, testbed: &mut Testbed) -> Result<PutResult> {
        let result = |status, findings| PutResult {
            bytes: self.bytes,
            status,
            findings,
            evidence: Vec::new(),
        };
        let (case, Testbed { run, pool, capabilities, .. }) = (self.into_case(), testbed);
        let demand = match capabilities.worker_for(&case.needs) {
            Ok(spec) => Demand::of(&case, &spec, run.fault),
            Err(skip) => return Ok(result(Status::Skip, vec![skip.reason])),
        };
        let (done, _) =
            pool.run(CaseName::generated(&self)?, run.seed, demand, pool.options.timeout)?;
        if done.findings.is_empty() {
            let status = if done.skipped.is_some() { Status::Skip } else { Status::Pass };
            return Ok(result(status, Vec::from_iter(done.skipped.map(|skip| skip.reason))));
        }
        let line = |it: &Finding| {
            let message = it.message.lines().next().unwrap_or_default();
            format!("rank {} on {}: {message}", it.rank, run.rank_hosts[it.rank])
        };
        let output = done.output.iter().find(|output| output.rank == done.findings[0].rank);
        let telling = done.findings.iter().filter(|it| !it.is_incidental());
        let lines = telling.take(MOST_FINDINGS).map(line);
        let lines = lines.chain(output.map(|output| quote_end(&output.text)));
        let failed = result(Status::Fail, lines.collect());
        Ok(PutResult { evidence: done.findings, ..failed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn puts_within_a_node_are_not_told_as_the_nics() {
        let told = |bypasses_nic| {
            let (findings, evidence) = (Vec::new(), Vec::new());
            let puts = vec![PutResult { bytes: 8, status: Status::Pass, findings, evidence }];
            let (nic, backend) = ("system".into(), Some("any".into()));
            Probe { nic, backend, puts, is_shmem: true, bypasses_nic, ..Probe::default() }
                .to_string()
        };
        assert!(told(false).starts_with("NVSHMEM is on with the system NIC"));
        assert!(!told(true).contains("system") && told(true).contains("used no NIC"));
    }
}
