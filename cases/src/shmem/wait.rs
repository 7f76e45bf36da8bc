//! Waits and tests, on one variable and on several.

use gin_api::kernel::{Answer, Comparison, Peer, Quorum};
use gin_api::{Case, Data, Fault, Result, Test, ValueType};

use super::scalar::width_of;
use super::{BOTH, case, is, packed};

gin_api::include_kernels!("shmem/wait.cu");

const COMPARISONS: [Comparison; 6] = {
    use Comparison::*;
    [Equal, NotEqual, Greater, AtMost, Less, AtLeast]
};
const SIGNED: [ValueType; 3] = [ValueType::I16, ValueType::I32, ValueType::I64];
const UNSIGNED: [ValueType; 3] = [ValueType::U16, ValueType::U32, ValueType::U64];
/// What every variable is compared with.
const VALUE: u64 = 1;

/// Every other PE is late, so that the next one has to wait.
pub fn is_late(t: &Test) -> bool {
    t.rank().is_multiple_of(2)
}

pub fn cases() -> Vec<Case> {
    let case = |name: &str, summary: &str, fault| case(name, summary).rules([26]).catches([fault]);
    let mut cases = Vec::new();
    for (kind, types, fault) in
        [("signed", SIGNED, Fault::UnsignedCompare), ("unsigned", UNSIGNED, Fault::LooseCompare)]
    {
        let what = format!("each comparison of {kind} variables of 16, 32 and 64 bits");
        cases.extend([
            case(
                &format!("wait_{kind}"),
                &format!("`wait_until` waits for {what}."),
                Fault::NoopWait,
            )
            .run(move |t| wait_for_one(t, types)),
            case(&format!("test_{kind}"), &format!("`test` gives the truth of {what}."), fault)
                .about_own_rank()
                .run(move |t| test_each(t, types)),
        ]);
    }
    for (name, quorum) in [("all", Quorum::All), ("any", Quorum::Any), ("some", Quorum::Some)] {
        let summary =
            |call| format!("`{call}_{name}` and its vector form heed their words and their mask.");
        let fault = if quorum == Quorum::Any { Fault::FirstValue } else { Fault::IgnoreMask };
        cases.extend([
            case(&format!("wait_{name}"), &summary("wait_until"), Fault::NoopWait)
                .sweep("vector", BOTH)
                .run(move |t| on_several(t, true, quorum)),
            case(&format!("test_{name}"), &summary("test"), fault)
                .about_own_rank()
                .sweep("vector", BOTH)
                .run(move |t| on_several(t, false, quorum)),
        ]);
    }
    cases
}

fn all_ones(of: ValueType) -> u64 {
    u64::MAX >> (64 - 8 * width_of(of))
}

/// Whether a variable with these bits satisfies `comparison` with [`VALUE`].
fn satisfies(bits: u64, of: ValueType, comparison: Comparison) -> bool {
    let is_negative = SIGNED.contains(&of) && bits > all_ones(of) / 2;
    let order = if is_negative { std::cmp::Ordering::Less } else { bits.cmp(&VALUE) };
    match comparison {
        Comparison::Equal => order.is_eq(),
        Comparison::NotEqual => order.is_ne(),
        Comparison::Greater => order.is_gt(),
        Comparison::AtMost => order.is_le(),
        Comparison::Less => order.is_lt(),
        Comparison::AtLeast => order.is_ge(),
    }
}

/// Those that a wrong sign, a wrong width or a loose comparison gets wrong come first.
fn samples(of: ValueType) -> [u64; 5] {
    [all_ones(of) / 2 + 1 + VALUE, VALUE, all_ones(of), 0, VALUE + 1]
}

fn wait_for_one(t: &mut Test, types: [ValueType; 3]) -> Result<()> {
    let mut k = t.shmem_script()?;
    let each = types.into_iter().flat_map(|of| COMPARISONS.map(|comparison| (of, comparison)));
    for (block, (of, comparison)) in each.enumerate() {
        let first =
            |wanted| samples(of).into_iter().find(|it| satisfies(*it, of, comparison) == wanted);
        let [start, end] = [false, true].map(|it| first(it).expect("the samples have both kinds"));
        k.block(block).kernel(WaitForOne {
            late: is_late(t),
            of,
            comparison,
            value: VALUE,
            flag: t.flags(1, start, end)?,
            seen: Answer("the variable, straight after the wait", end),
            next: Peer(t.next()),
        });
    }
    t.run(k)
}

fn test_each(t: &mut Test, types: [ValueType; 3]) -> Result<()> {
    let mut k = t.shmem_script()?;
    for (block, of) in types.into_iter().enumerate() {
        let variables = t.symmetric_with("variables", packed(samples(of), width_of(of)))?;
        let truths =
            samples(of).map(|bits| COMPARISONS.map(|it| u8::from(satisfies(bits, of, it))));
        let results = t.symmetric("results", truths.concat().len() as u64)?;
        k.block(block).kernel(TestEach { of, variables, value: VALUE, results });
        k.expect_afterwards(results, Data::Bytes(truths.concat()));
    }
    t.run(k)
}

/// Words, a character for each: `+` satisfies the call and `-` does not. `x` and `o` are the same,
/// but left out by the mask. For a wait, a `+` is so only once the PE before has set it.
fn rows(waits: bool, quorum: Quorum) -> &'static [&'static str] {
    match (waits, quorum) {
        (true, Quorum::All) => &["++++", "+o+x", "oooo", ""],
        (false, Quorum::All) => &["++++", "+o+x", "+++-", "-+++", "x-xx", "oooo", ""],
        // Any of several would be right, so these have one at most.
        (true, _) => &["--+-", "x-o+", "+---", "xxxx", ""],
        (false, Quorum::Any) => &["--+-", "x-o+", "+---", "----", "x-x-", "xxxx", ""],
        (false, Quorum::Some) => &["+-++", "x+o+", "----", "x-x-", "xxxx", ""],
    }
}

fn on_several(t: &mut Test, waits: bool, quorum: Quorum) -> Result<()> {
    let (is_vector, mut k) = (is(t, "vector"), t.shmem_script()?);
    for (block, row) in rows(waits, quorum).iter().enumerate() {
        let each = |of: &dyn Fn(u64, char) -> u64| {
            Vec::from_iter((0..).zip(row.chars()).map(|(i, it)| of(i, it)))
        };
        let least = |index| if is_vector { 100 + 10 * index } else { 100 };
        let ends = each(&|index, it| least(index) - u64::from("-o".contains(it)));
        let updates = each(&|index, it| if waits && it == '+' { least(index) } else { 0 });
        let starts = ends.iter().zip(&updates).map(|(end, update)| end - u64::from(*update != 0));
        let has_mask = row.contains(['x', 'o']);
        let statuses = each(&|_, it| "xo".contains(it).into()).into_iter().filter(|_| has_mask);
        let words = t.symmetric_with("words", packed(starts, 8))?;
        let result = match quorum {
            Quorum::All => u64::from(!row.contains('-')),
            Quorum::Any => row.find('+').map_or(u64::MAX, |index| index as u64),
            Quorum::Some => row.match_indices('+').map(|(index, _)| 1 << index).sum(),
        };
        k.block(block).kernel(OnSeveral {
            late: waits && is_late(t),
            waits,
            quorum,
            is_vector,
            words,
            updates: t.symmetric_with("updates", packed(updates, 8))?,
            statuses: t.symmetric_with("statuses", packed(statuses, 4))?,
            values: t.symmetric_with("values", packed((0..4).map(least), 8))?,
            result: Answer(row, result),
            next: Peer(t.next()),
        });
        t.assume(words, Data::Bytes(packed(ends, 8)))?;
    }
    t.run(k)
}
