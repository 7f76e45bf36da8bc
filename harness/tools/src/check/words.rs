//! What is said of each mistake.

use gin_report::words::count;

use crate::check::finding::{Action, Arrivals, Assurance, Awaited, Mistake, Object, Side};

pub(crate) struct Explanation {
    /// What is wrong, in one line.
    pub headline: String,
    /// The rule that makes it so.
    pub why: &'static str,
    pub fix: &'static str,
}

pub(crate) fn explain(mistake: Mistake) -> Explanation {
    let not_asked = |noun: &str, asked: u32| {
        format!("a {noun} is used that the devComm lacks; it has {}", count(asked as usize, noun))
    };
    let (headline, why, fix) = match mistake {
        Mistake::ReadBeforeArrival { after } => {
            let (why, fix) = explain_early_read(after);
            ("bytes are read that a put may not have written yet".into(), why, fix)
        }
        Mistake::ReadBeforeGetLanded => (
            "bytes are read that a get may not have written yet".into(),
            "A get has landed only after a flush of its context that began after it.",
            "Flush the get's context between the get and the read.",
        ),
        Mistake::GetBeforeStore => (
            "a get reads bytes that its peer may not have written yet".into(),
            "Nothing has told the getter that the peer is done writing.",
            "Have the peer signal after its last write, or meet it in a barrier, before the get.",
        ),
        Mistake::SourceReused => (
            "bytes are written that a request may still be reading".into(),
            "The NIC may read a source at any time until the request is complete. Neither the end of \
             a kernel nor a signal that has arrived completes it.",
            "Before the write, flush the request's context or wait for its counter. For a get, wait \
             until its rank says that it has flushed.",
        ),
        Mistake::OverwritesRead => (
            "a request writes bytes that may still be being read".into(),
            "Nothing has told the sender that the reader is done with the earlier data.",
            "Have the reader signal after its last read, and wait for that before the request; or \
             use another buffer.",
        ),
        Mistake::UnorderedWrites => (
            "two writes to the same bytes may land in either order".into(),
            "Puts are not ordered among themselves, even on one context, nor against a peer's stores.",
            "Give each writer bytes of its own, or start the second only when a signal or a barrier \
             says that the first has landed.",
        ),
        Mistake::PastWindow { window_bytes } => (
            format!("a request goes past the end of a window of {window_bytes} bytes"),
            "A window ends at the size that it was registered with, though its allocation may go on.",
            "Mend the offset or the size, or register a larger window.",
        ),
        Mistake::SignalNotAsked { asked } => (
            not_asked("signal", asked),
            "Signals are numbered from 0. Past those that were asked for lie the barriers' and the \
             next context's.",
            "Mend the index, or raise ginSignalCount.",
        ),
        Mistake::CounterNotAsked { asked } => (
            not_asked("counter", asked),
            "Counters are numbered from 0. Past those that were asked for lie the next context's.",
            "Mend the index, or raise ginCounterCount.",
        ),
        Mistake::ContextNotAsked { asked } => (
            not_asked("context", asked),
            "Contexts are numbered from 0, and the number that is asked for is only a hint.",
            "Take the index modulo the devComm's ginContextCount.",
        ),
        Mistake::SignalWithoutStrictOrdering => (
            "a VA signal lies in a window without strict ordering".into(),
            "In any other window the signal may be seen before the data that it announces.",
            "Register the signal's window with NCCL_WIN_STRICT_ORDERING.",
        ),
        Mistake::ResetRaces => (
            "a reset races with an update".into(),
            "An update that comes just before the reset is lost.",
            "Keep all updates away from the reset with barriers; or never reset, and wait for a \
             count that grows.",
        ),
        Mistake::IncAndAddMixed => (
            "one signal is raised by both Inc and Add".into(),
            "The two may not be mixed without a reset between them.",
            "Use Add with a value of 1 in place of Inc, or two signals.",
        ),
        Mistake::Deadlock => (
            "no rank can go on".into(),
            "Everything that was sent has been delivered, and the waits are still not met.",
            "Compare each wait with what has come: its count, its signal and its context. Every rank \
             of a barrier must enter it.",
        ),
    };
    Explanation { headline, why, fix }
}

/// Why what the reader has seen is not enough, and the fix.
fn explain_early_read(after: Assurance) -> (&'static str, &'static str) {
    match after {
        Assurance::Nothing => (
            "The reader has seen no signal that covers the put. A flush by the sender, or the end of \
             its kernel, says nothing of arrival.",
            "Before the read, wait until the put's own signal has come, or a later strong one on its \
             context. Check the count that is waited for.",
        ),
        Assurance::WeakSignal => (
            "The reader has seen only a weak signal, which covers no put but the one that carries it.",
            "Make that signal strong, or give each put a signal and wait for all of them.",
        ),
        Assurance::SignalOnOtherContext => (
            "The reader has seen only a signal on another context, and contexts are not ordered.",
            "Signal on the put's own context. Give a barrier ncclGinAllContexts.",
        ),
        Assurance::BarrierWithoutFence => (
            "The barrier before the read does not fence this put.",
            "Give the barrier ncclGinFenceLevel::Put, and the put's context or ncclGinAllContexts.",
        ),
        Assurance::OtherPut => (
            "The reader has seen only a word of another put, and puts may arrive in any order.",
            "Announce the data with a strong signal; a VA signal can take the word's place.",
        ),
    }
}

pub(crate) fn name(object: Object) -> String {
    match object {
        Object::Window { rank, window, offset, bytes } => {
            let bytes = count(bytes as usize, "byte");
            format!("{bytes} at offset {offset} of window {window} on rank {rank}")
        }
        Object::Signal { rank, context, signal } => {
            format!("signal {signal} of context {context} on rank {rank}")
        }
        Object::Counter { rank, context, counter } => {
            format!("counter {counter} of context {context} on rank {rank}")
        }
        Object::Context { rank, context } => format!("context {context} on rank {rank}"),
        Object::Queue { context, peer, .. } => {
            format!("its requests to rank {peer} on context {context}")
        }
    }
}

/// Such as `rank 0 puts to rank 1 on context 0`.
pub(crate) fn deed(Side { rank, action, .. }: &Side, object: Option<Object>) -> String {
    let deed = match action {
        // That load is the library's, at the start of any call.
        Action::Load if matches!(object, Some(Object::Context { .. })) => "uses it".into(),
        Action::Load => "reads".into(),
        Action::Store => "writes".into(),
        Action::Reset => "resets it".into(),
        Action::Put { peer, context } => format!("puts to rank {peer} on context {context}"),
        Action::Get { peer, context } => format!("gets from rank {peer} on context {context}"),
        Action::Signal { peer, context } => format!("signals rank {peer} on context {context}"),
        Action::Wait { on, value, arrivals, awaited, is_barrier } => {
            let barrier = if *is_barrier { " in a barrier" } else { "" };
            let value = value.map_or(String::new(), |value| format!(", which is {value}"));
            let goal = awaited.map_or(String::new(), goal);
            format!("waits{barrier} for {}{value}{}{goal}", name(*on), senders(arrivals))
        }
        Action::HostWait { call } => format!("waits in {call}"),
        Action::Ended => "has ended".into(),
    };
    format!("rank {rank} {deed}")
}

fn goal(Awaited { least, most }: Awaited) -> String {
    match most {
        Some(most) if most == least => format!(" and must reach {least}"),
        Some(most) => format!(" and must reach a value from {least} to {most}"),
        None => format!(" and must reach {least} or more"),
    }
}

fn senders(arrivals: &[Arrivals]) -> String {
    let each = arrivals.iter().map(|it| format!("{} from rank {}", it.count, it.from));
    let each: Vec<_> = each.collect();
    if each.is_empty() { String::new() } else { format!(" ({})", each.join(", ")) }
}
