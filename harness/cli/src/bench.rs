//! `gin-tests bench`: running the trials, and showing each result as it comes.

use std::time::Instant;

use anyhow::{Result, ensure};
use gin_bench::{Measure, Row, Sweep, Trial, outliers};
use gin_reports::bench::{HEADING, Results, line, plot};
use gin_runner::console::describe_findings;
use gin_runner::exit::Exit;
use gin_runner::report::SCHEMA;
use gin_runner::roster::Booking;
use gin_worker::protocol::Command;

use crate::subcommands::BenchArgs;
use crate::tasks::{Session, close};

const SHARED_GPU: &str = "Ranks share a GPU, so a latency between them is mostly their \
    taking turns on it. The rows from rank 0 to itself are free of that.";

impl BenchArgs {
    pub fn sizes(&self) -> Result<Vec<u64>> {
        let Self { minbytes, maxbytes, stepfactor, .. } = *self;
        ensure!(minbytes <= maxbytes, "-b is {minbytes} bytes, which is above -e's {maxbytes}");
        let sizes = std::iter::successors(Some(minbytes), |size| size.checked_mul(stepfactor));
        Ok(sizes.take_while(|&size| size <= maxbytes).collect())
    }

    pub fn chosen_measures(&self) -> Result<Vec<Measure>> {
        use Measure::*;
        let possible = if self.inert {
            &[Counter, Stream][..]
        } else {
            &[Copy, RoundTrip, Counter, Stream, Get, Barrier, Alltoall]
        };
        ensure!(
            self.measures.iter().all(|it| possible.contains(it)),
            "with --inert nothing arrives, so only counter and stream can be measured"
        );
        Ok(if self.measures.is_empty() { possible.into() } else { self.measures.clone() })
    }
}

impl Session<'_> {
    pub fn bench(&mut self, options: &BenchArgs) -> Result<Exit> {
        let (run, start) = (&self.setup.run, Instant::now());
        ensure!(!options.pairs || run.ranks > 1, "--pairs needs 2 ranks or more");
        let across = run.rank_hosts.iter().position(|host| *host != run.rank_hosts[0]);
        let sweep = Sweep {
            measures: options.chosen_measures()?,
            sizes: options.sizes()?,
            contexts: options.contexts.iter().map(|&count| count.into()).collect(),
            threads: options.threads.clone(),
            warm_up: options.warmup_iters,
            rounds: options.iters,
            ranks: run.ranks,
            partner: across.unwrap_or(1 % run.ranks),
            shared_gpu: self.setup.shares_gpus,
            inert: options.inert,
        };
        let (rows, findings) = Default::default();
        let notes = Vec::from_iter((sweep.shared_gpu && !sweep.inert).then(|| SHARED_GPU.into()));
        let mut results = Results {
            schema: SCHEMA,
            kind: "bench",
            run: run.clone(),
            notes,
            rows,
            outliers: Vec::new(),
            findings,
        };
        let measured = self.measure(
            if options.pairs { sweep.pair_trials() } else { sweep.trials() },
            &mut results,
        );
        close(&mut results.run, start, &measured);
        results.run.complete &= results.findings.is_empty();
        if options.pairs {
            results.outliers = outliers(&results.rows, &run.rank_hosts);
        }
        self.store.write(&results)?;
        self.outputs
            .plot
            .iter_mut()
            .try_for_each(|store| store.write_text(&plot(&results, options.pairs)?))?;
        measured.map(|()| self.conclude_bench(&results, options.pairs))
    }

    /// Stops at the first trial that has a finding.
    fn measure(&mut self, trials: Vec<Trial>, results: &mut Results) -> Result<()> {
        let (total, run) = (trials.len(), &self.setup.run);
        self.console.say(&format!("{:10}{HEADING}", ""));
        for (number, trial) in (1..).zip(trials) {
            let spec = match self.setup.capabilities.worker_for(&trial.clone().into_case().needs) {
                Ok(spec) => spec,
                Err(reason) => {
                    let note = format!("{} was left out: it {reason}.", trial.measure);
                    results.notes.extend(Some(note).filter(|note| !results.notes.contains(note)));
                    continue;
                }
            };
            let (command, limit) = (Command::Bench(trial.clone()), self.args.timeout);
            let (outcome, _) = self.rig.run(command, Booking::shared(spec, run.fault), limit)?;
            if !outcome.findings.is_empty() {
                self.console.say(&format!("FAIL {} of {} bytes", trial.measure, trial.bytes));
                results.findings = outcome.findings;
                break;
            }
            let ceiling = results
                .rows
                .iter()
                .find(|row| row.measure == Measure::Copy)
                .and_then(|row| row.gb_per_s);
            for row in Row::all_of(&trial, run.ranks, &outcome.score.timings, ceiling) {
                self.console.say(&format!("{:10}{}", format!("{number}/{total}"), line(&row)));
                results.rows.push(row);
            }
        }
        Ok(())
    }

    fn conclude_bench(&self, results: &Results, pairs: bool) -> Exit {
        let hosts = &results.run.rank_hosts;
        results.notes.iter().for_each(|note| self.console.say(note));
        for slow in &results.outliers {
            let [from, to] =
                [slow.rank, slow.peer].map(|rank| format!("rank {rank} ({})", hosts[rank]));
            self.console.say(&format!(
                "slow: the {} from {from} to {to} takes {:.1} times the usual",
                slow.measure, slow.times_slower
            ));
        }
        if !results.findings.is_empty() {
            self.console.say(describe_findings(&results.findings, &results.run).trim_end());
            return Exit::Failed;
        }
        if pairs && results.outliers.is_empty() {
            self.console.say("No pair is slow.");
        }
        let written = [Some(&self.store), self.outputs.plot.as_ref()]
            .into_iter()
            .flatten()
            .filter_map(|it| it.path());
        written.for_each(|path| self.console.say(&format!("wrote {}", path.display())));
        if results.rows.is_empty() { Exit::NothingRan } else { Exit::Passed }
    }
}
