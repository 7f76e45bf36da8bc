//! A step of a script, and the optional things that can be said about it.

use std::time::Duration;

use gin_kernels::abi::{
    Cell, CellKind, Coop, Fence, Form, PointerKind, Sharing, Step, Strength, Team,
};

use crate::expect::Expect;
use crate::target::peer_number;
use crate::{Data, Span};

/// About 20 ms at a GPU's clock rate, and on the CPU.
const SHORT_CYCLES: u64 = 20_000_000;
/// Hours, so that the case's own deadline comes first.
const LONG_CYCLES: u64 = 1 << 46;

/// A method of [`Entry`].
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Modifier {
    Signal,
    Add,
    Strength,
    Counter,
    WeakCounter,
    UnlessRaised,
    By,
    Form(Form),
    OptFlags,
    InTime,
    TimesOut,
    Sharing,
    Team,
    Peer,
    FromMany,
    Split,
    Times,
    Bits,
    Fence,
    AllContexts,
    Index,
    Through,
    About,
    Arguments,
    Gives,
    Leaving,
    CountedAs,
    EitherWay,
    ElseMeans,
}

pub struct Entry {
    pub(crate) step: Step,
    pub(crate) expect: Expect,
    /// What a fill writes.
    pub(crate) writes: Option<Data>,
    pub(crate) must_time_out: bool,
    /// The value of the step's cell after the launch, unless a later step says otherwise.
    pub(crate) leaves: Option<u64>,
    pub(crate) meaning: Option<String>,
    /// The names under which a right and a wrong result are counted.
    pub(crate) outcomes: Option<[&'static str; 2]>,
    /// A wrong result is only counted.
    pub(crate) optional: bool,
    /// What the case has said about the step.
    pub(crate) modifiers: Vec<Modifier>,
}

impl Entry {
    pub(crate) fn new(step: Step) -> Self {
        Self {
            step,
            expect: Expect::Nothing,
            writes: None,
            must_time_out: false,
            leaves: None,
            meaning: None,
            outcomes: None,
            optional: false,
            modifiers: Vec::new(),
        }
    }

    pub(crate) fn with(&mut self, change: impl FnOnce(&mut Step)) -> &mut Self {
        change(&mut self.step);
        self
    }

    pub(crate) fn given(&mut self, modifier: Modifier) -> &mut Self {
        self.modifiers.push(modifier);
        self
    }

    pub(crate) fn expecting(&mut self, expect: Expect) -> &mut Self {
        self.expect = expect;
        self
    }

    pub(crate) fn lasting(&mut self, duration: Duration) -> &mut Self {
        self.with(|step| step.duration = duration.as_nanos() as u64)
    }

    /// Attaches an Inc of the peer's `cell`.
    pub fn signal(&mut self, cell: Cell) -> &mut Self {
        self.given(Modifier::Signal).with(|step| step.cell = cell)
    }

    /// Makes the signal an Add.
    pub fn add(&mut self, value: u64) -> &mut Self {
        self.given(Modifier::Add).with(|step| (step.add, step.value) = (true, value))
    }

    pub fn strength(&mut self, strength: Strength) -> &mut Self {
        self.given(Modifier::Strength).with(|step| step.strength = strength)
    }

    pub fn counter(&mut self, cell: Cell) -> &mut Self {
        self.given(Modifier::Counter).with(|step| step.counter = cell)
    }

    /// Ends a poll once `cell` is not 0, which is the outcome that the poll is there to rule out.
    pub fn unless_raised(&mut self, cell: Cell) -> &mut Self {
        self.given(Modifier::UnlessRaised).with(|step| step.counter = cell)
    }

    /// `ncclGin_WeakCounterInc`, on a put with no signal.
    pub fn weak_counter(&mut self, cell: Cell) -> &mut Self {
        self.given(Modifier::WeakCounter)
            .with(|step| (step.counter, step.weakCounter) = (cell, true))
    }

    pub fn by(&mut self, coop: Coop) -> &mut Self {
        self.given(Modifier::By).with(|step| step.coop = coop)
    }

    pub fn form(&mut self, form: Form) -> &mut Self {
        self.given(Modifier::Form(form)).with(|step| step.form = form)
    }

    pub fn sharing(&mut self, sharing: Sharing) -> &mut Self {
        self.given(Modifier::Sharing).with(|step| step.sharing = sharing)
    }

    pub fn opt_flags(&mut self, flags: u32) -> &mut Self {
        self.given(Modifier::OptFlags)
            .with(|step| (step.form, step.optFlags) = (Form::AllArguments, flags))
    }

    /// The peer is a rank of `team`, not of the world.
    pub fn team(&mut self, team: Team) -> &mut Self {
        self.given(Modifier::Team).with(|step| step.team = team)
    }

    /// The peer of a query, or the rank that a wait depends on if that is not the previous one.
    pub fn peer(&mut self, peer: usize) -> &mut Self {
        self.given(Modifier::Peer).with(|step| step.peer = peer_number(peer))
    }

    /// The wait depends on several ranks.
    pub fn from_many(&mut self) -> &mut Self {
        self.given(Modifier::FromMany).with(|step| step.peer = -1)
    }

    /// Splits the step into equal consecutive calls: `repeats` by each of `lanes` threads at once.
    pub fn split(&mut self, lanes: u32, repeats: u32) -> &mut Self {
        self.with(|step| step.bytes /= u64::from(lanes) * u64::from(repeats));
        self.given(Modifier::Split).repeated(lanes, repeats)
    }

    /// Makes the call `repeats` times by each of `lanes` threads, each time on the next bytes.
    pub fn times(&mut self, lanes: u32, repeats: u32) -> &mut Self {
        self.given(Modifier::Times).repeated(lanes, repeats)
    }

    fn repeated(&mut self, lanes: u32, repeats: u32) -> &mut Self {
        self.with(|step| (step.lanes, step.repeats, step.stride) = (lanes, repeats, step.bytes))
    }

    pub fn bits(&mut self, bits: u32) -> &mut Self {
        self.given(Modifier::Bits).with(|step| step.bits = bits)
    }

    pub fn fence(&mut self, fence: Fence) -> &mut Self {
        self.given(Modifier::Fence).with(|step| step.fence = fence)
    }

    pub fn all_contexts(&mut self) -> &mut Self {
        self.given(Modifier::AllContexts).with(|step| step.allContexts = true)
    }

    /// Which barrier of its kind, or which word of the resource buffer.
    pub fn index(&mut self, index: usize) -> &mut Self {
        self.given(Modifier::Index).with(|step| step.index = index.try_into().unwrap_or(u32::MAX))
    }

    pub fn through(&mut self, pointer: PointerKind) -> &mut Self {
        self.given(Modifier::Through).with(|step| step.pointer = pointer)
    }

    /// The two pointers that a query is about.
    pub fn about(&mut self, first: Span, second: Span) -> &mut Self {
        self.given(Modifier::About)
            .with(|step| (step.dst, step.src) = (first.place(), second.place()))
    }

    /// A query's count or value, and the alignment that it asks about.
    pub fn arguments(&mut self, value: u64, alignment: u64) -> &mut Self {
        self.given(Modifier::Arguments).with(|step| (step.value, step.stride) = (value, alignment))
    }

    fn timed(&mut self, cycles: u64) -> &mut Self {
        self.with(|step| {
            step.duration = cycles;
            if step.form != Form::Split {
                step.form = Form::Timed;
            }
            if step.bits == 0 {
                step.bits = if step.cell.kind == CellKind::Counter { 56 } else { 64 };
            }
        })
    }

    /// Uses the timed overload, which must succeed.
    pub fn in_time(&mut self) -> &mut Self {
        self.given(Modifier::InTime).timed(LONG_CYCLES)
    }

    /// Uses the timed overload, which must report its timeout.
    pub fn times_out(&mut self) -> &mut Self {
        (self.must_time_out, self.leaves) = (true, None);
        self.given(Modifier::TimesOut).expecting(Expect::Nothing).timed(SHORT_CYCLES)
    }

    /// Makes the time limit 0. It follows [`Entry::in_time`] or [`Entry::times_out`].
    pub fn at_once(&mut self) -> &mut Self {
        assert!(self.step.form == Form::Timed, "only a timed overload has a time limit");
        self.with(|step| step.duration = 0)
    }

    pub fn gives(&mut self, value: u64) -> &mut Self {
        self.given(Modifier::Gives).expecting(Expect::Value(value))
    }

    /// The value of the step's cell after the launch.
    pub fn leaving(&mut self, value: u64) -> &mut Self {
        self.leaves = Some(value);
        self.given(Modifier::Leaving)
    }

    /// Counts how often this step's check holds and how often it does not, for the report.
    pub fn counted_as(&mut self, holds: &'static str, fails: &'static str) -> &mut Self {
        self.outcomes = Some([holds, fails]);
        self.given(Modifier::CountedAs)
    }

    /// The contract allows this step's check to go either way.
    pub fn either_way(&mut self) -> &mut Self {
        self.optional = true;
        self.given(Modifier::EitherWay)
    }

    /// What it would mean if this step's check failed.
    pub fn else_means(&mut self, meaning: impl Into<String>) -> &mut Self {
        self.meaning = Some(meaning.into());
        self.given(Modifier::ElseMeans)
    }
}
