//! The contract as a model. It follows a program and writes this rank's script, in which data is
//! checked at the first moment that it must be there, and a source is overwritten at the first
//! moment that it may be.

use std::collections::BTreeMap;

use gin_api::{
    BarrierKind, Case, Cell, Entry, Fence, Resources, Result, Script, Span, Strength, Test,
    counter, signal,
};
use gin_worker::Generated;

use crate::fuzz::program::{Fenced, FuzzProgram, Notify, Op};

const SHARED: Cell = signal(0);
/// The bytes after each transfer, which show an overrun and keep alignments odd.
const GAP: u64 = 3;

/// A request, and what is still to be learnt about it.
struct Sent {
    is_get: bool,
    rank: usize,
    peer: usize,
    context: usize,
    src: Span,
    dst: Span,
    unchecked: bool,
    source_held: bool,
    unawaited_signal: Option<Strength>,
    unawaited_counter: bool,
}

struct Model {
    me: usize,
    script: Script,
    /// A request's index, plus 1, is also the id of its signal and its counter.
    sent: Vec<Sent>,
    /// What this rank's shared cell of each context will reach.
    shared_sums: BTreeMap<usize, u64>,
    src: Span,
    dst: Span,
    used_bytes: u64,
    /// Whether a signal with no prefix is strong.
    default_is_strong: bool,
    barrier: BarrierKind,
}

impl Generated for FuzzProgram {
    const TOOL: &str = "fuzz";

    fn into_case(self) -> Case {
        let case = Case::new("fuzz::program", "A fuzz program.").ranks(self.ranks).about_own_rank();
        let case = self.ops.iter().flat_map(Op::needs).copied().fold(case, Case::needs);
        case.run(move |t| run(&self, t))
    }
}

fn run(program: &FuzzProgram, t: &mut Test) -> Result<()> {
    let (src, dst) =
        t.src_and_dst(program.ops.iter().map(|op| op.bytes() + GAP).sum::<u64>() + GAP)?;
    let cells = 2 * program.ops.len() as i32 + 2;
    let wanted = Resources {
        signals: cells,
        counters: cells,
        ..Resources::contexts(program.contexts as i32)
    };
    let (wanted, barrier) = t.with_barriers_of_all(1, wanted);
    let gin = t.dev_comm(wanted)?;
    let mut model = Model {
        me: t.rank(),
        script: t.script(gin),
        sent: Vec::new(),
        shared_sums: BTreeMap::new(),
        src,
        dst,
        used_bytes: 0,
        default_is_strong: t.support().strong_signals,
        barrier,
    };
    program.ops.iter().for_each(|op| model.step(*op, gin.contexts));
    model.wind_up();
    t.run(model.script)
}

impl Model {
    /// The script, if `rank` is this one.
    fn at(&mut self, rank: usize, context: usize) -> Option<&mut Script> {
        (rank == self.me).then(|| self.script.context(context))
    }

    fn step(&mut self, op: Op, contexts: usize) {
        match op {
            Op::Put { rank, peer, context, bytes, signal, counter } => {
                self.send((rank, peer, context % contexts), Some(bytes), signal, counter)
            }
            Op::Signal { rank, peer, context, signal } => {
                self.send((rank, peer, context % contexts), None, signal, false)
            }
            Op::Get { rank, peer, context, bytes } => {
                self.get((rank, peer, context % contexts), bytes)
            }
            Op::Flush { rank, context } => self.flush(rank, context % contexts),
            Op::WaitSignal { rank } => {
                let latest = self
                    .sent
                    .iter()
                    .rposition(|sent| sent.peer == rank && sent.unawaited_signal.is_some());
                latest.into_iter().for_each(|index| self.wait_signal(index));
            }
            Op::WaitCounter { rank } => {
                let latest =
                    self.sent.iter().rposition(|sent| sent.rank == rank && sent.unawaited_counter);
                latest.into_iter().for_each(|index| self.wait_counter(index));
            }
            Op::Barrier { context, fence } => self.barrier(context % contexts, fence),
        }
    }

    fn new_request(&mut self, (rank, peer, context): (usize, usize, usize), bytes: u64) -> Sent {
        let [src, dst] = [self.src, self.dst].map(|window| window.at(self.used_bytes, bytes));
        self.used_bytes += if bytes > 0 { bytes + GAP } else { 0 };
        let live = bytes > 0;
        Sent {
            is_get: false,
            rank,
            peer,
            context,
            src,
            dst,
            unchecked: live,
            source_held: live,
            unawaited_signal: None,
            unawaited_counter: false,
        }
    }

    fn send(
        &mut self,
        route: (usize, usize, usize),
        bytes: Option<u64>,
        notify: Notify,
        counted: bool,
    ) {
        let (id, mut sent) =
            (self.sent.len() as u64 + 1, self.new_request(route, bytes.unwrap_or(0)));
        sent.unawaited_counter = counted;
        sent.unawaited_signal = match notify {
            Notify::None | Notify::Shared => None,
            Notify::Default => Some(Strength::Default),
            Notify::Strong => Some(Strength::Strong),
            Notify::Weak => Some(Strength::Weak),
        };
        if notify == Notify::Shared && sent.peer == self.me {
            *self.shared_sums.entry(sent.context).or_default() += id;
        }
        if let Some(k) =
            self.at(sent.rank, sent.context).filter(|_| bytes.is_some() || notify != Notify::None)
        {
            let entry: &mut Entry = if bytes.is_some() {
                k.put(sent.peer, sent.dst, sent.src)
            } else {
                k.signal(sent.peer, SHARED)
            };
            if let Some(strength) = sent.unawaited_signal {
                entry.signal(signal(id)).strength(strength);
            } else if notify == Notify::Shared {
                entry.signal(SHARED).add(id);
            }
            if counted {
                entry.counter(counter(id));
            }
        }
        self.sent.push(sent);
    }

    fn get(&mut self, route: (usize, usize, usize), bytes: u64) {
        let sent = Sent { is_get: true, source_held: false, ..self.new_request(route, bytes) };
        self.at(sent.rank, sent.context).map(|k| k.get(sent.peer, sent.dst, sent.src));
        self.sent.push(sent);
    }

    /// Checks the data of each unchecked request for which `covered` holds, given its index.
    fn check(&mut self, covered: impl Fn(usize, &Sent) -> bool) {
        for (index, sent) in self.sent.iter_mut().enumerate() {
            if sent.unchecked && covered(index, sent) {
                sent.unchecked = false;
                let (reader, author) =
                    if sent.is_get { (sent.rank, sent.peer) } else { (sent.peer, sent.rank) };
                if reader == self.me {
                    self.script.expect(sent.dst, sent.src.of(author));
                }
            }
        }
    }

    fn overwrite_sources(&mut self, freed: impl Fn(usize, &Sent) -> bool) {
        for (index, sent) in self.sent.iter_mut().enumerate() {
            if freed(index, sent) && std::mem::take(&mut sent.source_held) && sent.rank == self.me {
                self.script.fill(sent.src, 1);
            }
        }
    }

    /// Rule 5.
    fn flush(&mut self, rank: usize, context: usize) {
        self.at(rank, context).map(Script::flush);
        self.overwrite_sources(|_, sent| (sent.rank, sent.context) == (rank, context));
        self.check(|_, sent| sent.is_get && (sent.rank, sent.context) == (rank, context));
    }

    /// Rule 5.
    fn wait_counter(&mut self, index: usize) {
        let Sent { rank, context, .. } = self.sent[index];
        self.sent[index].unawaited_counter = false;
        self.at(rank, context).map(|k| k.wait(counter(index as u64 + 1), 1));
        self.overwrite_sources(|other, _| other == index);
    }

    /// Rules 2 and 3.
    fn wait_signal(&mut self, index: usize) {
        let Sent { rank, peer, context, .. } = self.sent[index];
        let strong = match self.sent[index].unawaited_signal.take() {
            Some(Strength::Default) => self.default_is_strong,
            strength => strength == Some(Strength::Strong),
        };
        self.at(peer, context).map(|k| k.wait(signal(index as u64 + 1), 1).peer(rank));
        let same_route = |sent: &Sent| {
            !sent.is_get && (sent.rank, sent.peer, sent.context) == (rank, peer, context)
        };
        self.check(|other, sent| other == index || strong && other < index && same_route(sent));
    }

    /// Rule 9.
    fn barrier(&mut self, context: usize, fenced: Fenced) {
        let (fence, puts, gets) = match fenced {
            Fenced::None => (Fence::None, false, false),
            Fenced::Put => (Fence::Put, true, false),
            Fenced::Get => (Fence::Get, false, true),
            Fenced::Both => (Fence::PutAndGet, true, true),
        };
        self.script.context(context).barrier(self.barrier).fence(fence);
        self.check(|_, sent| sent.context == context && if sent.is_get { gets } else { puts });
    }

    /// Completes whatever the program left open, so that nothing is in flight afterwards.
    fn wind_up(&mut self) {
        for index in 0..self.sent.len() {
            let Sent { rank, peer, context, is_get, unchecked, source_held, .. } = self.sent[index];
            if source_held || is_get && unchecked {
                self.flush(rank, context);
            }
            if self.sent[index].unawaited_counter {
                self.wait_counter(index);
            }
            if self.sent[index].unawaited_signal.is_some() {
                self.wait_signal(index);
            }
            let Sent { src, dst, unchecked, .. } = self.sent[index];
            if unchecked && self.default_is_strong {
                self.send((rank, peer, context), None, Notify::Default, false);
                self.wait_signal(self.sent.len() - 1);
            } else if unchecked && peer == self.me {
                self.script.expect_eventually(dst, src.of(rank));
            }
        }
        for (context, sum) in std::mem::take(&mut self.shared_sums) {
            self.script.context(context).wait(SHARED, sum).from_many();
        }
    }
}
