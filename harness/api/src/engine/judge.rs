//! Comparing what a step reported with what the script expected of it.

use anyhow::Result;
use gin_kernels::abi::{CellKind, Code, Form, Outcome, Step};

use crate::expect::{Expect, Verdict};
use crate::model::image::{Difference, Place};
use crate::{Data, Entry, Finding, Kind, Script, Span, Test, name_of_cell};

impl Test<'_> {
    /// Counts one check, and reports what it found.
    pub(crate) fn tally(&mut self, verdict: Verdict) {
        self.score.checks += 1;
        if let Some(mut finding) = verdict.and_then(|it| self.findings.admit(it)) {
            (finding.rank, finding.params) = (self.rank(), self.params());
            self.job.record(finding);
        }
    }

    /// Makes the checks that `script` states, and notes what it has changed.
    pub(crate) fn judge(&mut self, script: Script, outcomes: &[Outcome]) -> Result<()> {
        for (entry, outcome) in script.entries().zip(outcomes) {
            let verdicts = entry.judge(outcome, self.seed);
            if let Some(names) = entry.outcomes {
                self.count_outcome(names, &verdicts);
            }
            if !entry.optional {
                verdicts.into_iter().for_each(|verdict| self.tally(verdict));
            }
        }
        self.cells.learn(&script);
        for write in script.writes {
            self.assume(write.span, write.data)?;
        }
        Ok(())
    }

    /// Corrupt data tells nothing about which way a race went, so it is counted apart.
    fn count_outcome(&mut self, names: [&str; 2], verdicts: &[Verdict]) {
        let found = || verdicts.iter().flatten();
        let is_corrupt = found().any(|it| it.kind == Kind::WrongBytes);
        let seen =
            if is_corrupt { "corrupt data" } else { names[usize::from(found().count() > 0)] };
        for name in names {
            self.score.outcomes.entry(name.into()).or_default();
        }
        *self.score.outcomes.entry(seen.into()).or_default() += 1;
    }
}

impl Entry {
    pub(crate) fn is_timed(&self) -> bool {
        self.step.form == Form::Timed || self.step.form == Form::Split && self.step.duration > 0
    }

    pub(crate) fn judge(&self, outcome: &Outcome, seed: u64) -> Vec<Verdict> {
        let step = &self.step;
        let mut verdicts = Vec::new();
        let mut check = |ok: bool, wrong: &dyn Fn() -> Finding| {
            verdicts.push((!ok).then(|| {
                let mut finding = wrong();
                if let Some(meaning) = &self.meaning {
                    finding.message = format!("{meaning}: {}", finding.message);
                }
                finding
            }));
        };
        if step.form == Form::AllArguments {
            check(!outcome.guardBroken, &|| {
                let wrong = "wrote outside the ncclGinDescriptorSmem that it was lent";
                of_step(Kind::DescriptorOverrun, step, format!("{:?} {wrong}", step.code))
            });
        }
        if self.is_timed() {
            let expected = u64::from(self.must_time_out);
            check(outcome.timeout == expected, &|| wrong_timeout(step, outcome.timeout, expected));
        }
        let Outcome { value, detail, .. } = *outcome;
        match self.expect {
            Expect::Nothing => {}
            Expect::Bytes(span, ref data) => {
                check(value == 0, &|| wrong_bytes(span, data, outcome, seed));
            }
            Expect::Reached(least) => {
                let bits = if step.bits == 0 { 64 } else { step.bits };
                let reached = value.wrapping_sub(least) >> (bits - 1) & 1 == 0;
                check(reached, &|| {
                    let message =
                        format!("{} is {value} straight after the wait for {least}", subject(step));
                    let early = of_cell(Kind::EarlyReturn, step, message);
                    early
                        .with("seen", value)
                        .with("wanted", least)
                        .involving(step.peer.try_into().ok())
                });
            }
            Expect::Value(expected) => {
                check(value == expected, &|| wrong_value(step, value, expected))
            }
            Expect::Followed { before, delta } => {
                check((value, detail) == (before, delta), &|| {
                    let seen = format!("gave before {value} and delta {detail}");
                    let message = format!(
                        "following {} {seen}, expected {before} and {delta}",
                        subject(step)
                    );
                    of_cell(Kind::WrongFollow, step, message)
                        .with("before", value)
                        .with("delta", detail)
                        .with("expected_before", before)
                        .with("expected_delta", delta)
                })
            }
        }
        verdicts
    }
}

fn of_step(kind: Kind, step: &Step, message: String) -> Finding {
    Finding::mismatch(kind, message).with("step", format!("{:?}", step.code))
}

fn of_cell(kind: Kind, step: &Step, message: String) -> Finding {
    Finding::mismatch(kind, message)
        .at_cell(step.cell.kind, step.cell.index, step.context)
        .with("cell", (step.code == Code::ReadShadow).then_some("shadow"))
}

fn wrong_value(step: &Step, seen: u64, expected: u64) -> Finding {
    let message = format!("{} is {seen}, expected {expected}", subject(step));
    let finding = match step.cell.kind {
        CellKind::None => of_step(Kind::WrongValue, step, message),
        _ => of_cell(Kind::WrongCell, step, message).with("others", 0),
    };
    finding.with("seen", seen).with("expected", expected)
}

fn wrong_timeout(step: &Step, seen: u64, expected: u64) -> Finding {
    let results = [("ncclSuccess", "success"), ("ncclTimeout", "timeout"), ("an error", "error")];
    let [seen, expected] = [seen, expected].map(|i| results[i as usize]);
    let message =
        format!("the timed {} returned {}, expected {}", call_name(step), seen.0, expected.0);
    of_step(Kind::WrongTimeout, step, message).with("seen", seen.1).with("expected", expected.1)
}

fn call_name(step: &Step) -> String {
    match step.code {
        Code::Barrier => format!("{:?} barrier", step.barrier),
        Code::Wait => format!("wait for {}", subject(step)),
        Code::WaitRequest => "wait for a request".into(),
        other => format!("{other:?}").to_lowercase(),
    }
}

fn subject(step: &Step) -> String {
    let cell = name_of_cell(step.cell.kind, step.cell.index, step.context);
    match step.code {
        Code::Query => format!("the result of {:?} for the {:?} team", step.query, step.team),
        Code::Allocate => "the count of allocations that gave null".into(),
        Code::Free => "the count of blocks that were overwritten".into(),
        Code::CountSmall => "the count of small blocks".into(),
        Code::CountLarge => "the count of large blocks".into(),
        Code::Trim => "the count of bytes that the trimmed heap holds".into(),
        Code::Argument => "the kernel's answer".into(),
        Code::ReadShadow => format!("the shadow of {cell}"),
        _ => cell,
    }
}

fn wrong_bytes(span: Span, data: &Data, outcome: &Outcome, seed: u64) -> Finding {
    let (at, seen) = (!outcome.detail >> 8, !outcome.detail as u8);
    let expected = data.byte(seed, at);
    let round = if let Data::Pattern { round, .. } = data { *round } else { 0 };
    let hint = if round > 0 && seen == data.clone().round(round - 1).byte(seed, at) {
        format!(" (round {}'s value)", round - 1)
    } else if seen == data.clone().round(round + 1).byte(seed, at) {
        format!(" (round {}'s value)", round + 1)
    } else if seen == !expected && outcome.value < span.bytes {
        " (this byte is unchanged)".into()
    } else if seen == !expected {
        " (nothing has arrived)".into()
    } else {
        String::new()
    };
    let when =
        if round > 0 { format!("round {round}, in the kernel") } else { "in the kernel".into() };
    let (first, count) = (span.offset + at, outcome.value);
    let message = format!(
        "{when}: {}[{first}] is {seen:#04x}{hint}, expected {expected:#04x}; {count} of {} {} wrong in {0}[{}..{}]",
        span.name,
        span.bytes,
        if span.bytes == 1 { "byte" } else { "bytes" },
        span.offset,
        span.offset + span.bytes
    );
    let (author, leftover) = (data.author(), data.leftover(seed, at, seen));
    let difference = Difference { first, seen, expected, count, author, leftover };
    difference.finding(
        "kernel",
        Some(Place { window: span.name, offset: first as i64 }),
        false,
        message,
    )
}
