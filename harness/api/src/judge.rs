//! Comparing what a step reported with what the script expected of it.

use gin_kernels::abi::{Code, Form, Outcome, Step};

use crate::expect::{Expect, Verdict};
use crate::{Data, Entry, Span, name_of_cell};

impl Entry {
    pub(crate) fn judge(&self, outcome: &Outcome, seed: u64) -> Vec<Verdict> {
        let step = &self.step;
        let mut verdicts = Vec::new();
        let mut check = |ok: bool, peer: Option<usize>, wrong: &dyn Fn() -> String| {
            let meaning = self.meaning.as_ref().map_or(String::new(), |text| format!("{text}: "));
            verdicts.push((!ok).then(|| (meaning + &wrong(), peer)));
        };
        if step.form == Form::AllArguments {
            check(!outcome.guardBroken, None, &|| {
                format!("{:?} wrote outside the ncclGinDescriptorSmem that it was lent", step.code)
            });
        }
        if step.form == Form::Timed || step.form == Form::Split && step.duration > 0 {
            let results = ["ncclSuccess", "ncclTimeout", "an error"];
            let expected = u64::from(self.must_time_out);
            check(outcome.timeout == expected, None, &|| {
                let [seen, expected] = [outcome.timeout, expected].map(|i| results[i as usize]);
                format!("the timed {} returned {seen}, expected {expected}", call_name(step))
            });
        }
        let Outcome { value, detail, .. } = *outcome;
        match &self.expect {
            Expect::Nothing => {}
            Expect::Bytes(span, data) => {
                check(value == 0, data.author(), &|| wrong_bytes(*span, data, outcome, seed));
            }
            Expect::Reached(least) => {
                let bits = if step.bits == 0 { 64 } else { step.bits };
                let reached = value.wrapping_sub(*least) >> (bits - 1) & 1 == 0;
                check(reached, step.peer.try_into().ok(), &|| {
                    format!("{} is {value} straight after the wait for {least}", subject(step))
                });
            }
            Expect::Value(expected) => check(value == *expected, None, &|| {
                format!("{} is {value}, expected {expected}", subject(step))
            }),
            Expect::Followed { before, delta } => {
                check((value, detail) == (*before, *delta), None, &|| {
                    let seen = format!("gave before {value} and delta {detail}");
                    format!("following {} {seen}, expected {before} and {delta}", subject(step))
                });
            }
        }
        verdicts
    }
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
        Code::ReadShadow => format!("the shadow of {cell}"),
        _ => cell,
    }
}

fn wrong_bytes(span: Span, data: &Data, outcome: &Outcome, seed: u64) -> String {
    let (at, seen) = (!outcome.detail >> 8, !outcome.detail as u8);
    let expected = data.byte(seed, at);
    let round = if let Data::Pattern { round, .. } = data { *round } else { 0 };
    let hint = if round > 0 && seen == data.clone().round(round - 1).byte(seed, at) {
        format!(" (round {}'s value)", round - 1)
    } else if seen == data.clone().round(round + 1).byte(seed, at) {
        format!(" (round {}'s value)", round + 1)
    } else if seen == !expected {
        " (nothing has arrived)".into()
    } else {
        String::new()
    };
    let when =
        if round > 0 { format!("round {round}, in the kernel") } else { "in the kernel".into() };
    format!(
        "{when}: {}[{}] is {seen:#04x}{hint}, expected {expected:#04x}; {} of {} bytes wrong",
        span.name,
        span.offset + at,
        outcome.value,
        span.bytes
    )
}
