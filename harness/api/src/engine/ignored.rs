//! Refusing a modifier that its step would ignore, since the case would then test less than it says.
//! The rules follow what each step reads in `kernels/interpreter`.

use anyhow::{Result, bail};
use gin_kernels::abi::{
    BarrierKind, CellKind, Code, Coop, Fence, Form, Query as Question, Sharing, Step, Strength,
    TimedLoop as Loop,
};

use crate::Entry;
use crate::expect::Expect;
use crate::modifiers::Modifier;

const SENDS: &[Code] = &[Code::Put, Code::PutValue, Code::Signal];
const CELL_WAITS: &[Code] = &[Code::Wait, Code::MeetShadow, Code::FollowShadow];
const COMPLETIONS: &[Code] = &[Code::Flush, Code::FlushAsync, Code::WaitRequest];
const ON_RECORDS: &[Code] = &[Code::Allocate, Code::Free];

impl Entry {
    pub(crate) fn check_modifiers(&self) -> Result<()> {
        if let Some(&modifier) = self.modifiers.iter().find(|&&modifier| !self.heeds(modifier)) {
            let (name, code) = (<&str>::from(modifier), self.step.code);
            bail!("the case is at fault: `{name}` has no effect on this {code:?} step");
        }
        Ok(())
    }

    /// A modifier that only restates the default is harmless anywhere.
    fn heeds(&self, modifier: Modifier) -> bool {
        use Code::*;
        let step = &self.step;
        // A timed loop of barriers makes the same call as the step alone.
        let is_barrier = step.code == TimedLoop && step.loopKind == Loop::Barrier;
        let code = if is_barrier { Barrier } else { step.code };
        let is = |codes: &[Code]| codes.contains(&code);
        let loops = |kinds: &[Loop]| code == TimedLoop && kinds.contains(&step.loopKind);
        let asks = |queries: &[Question]| code == Query && queries.contains(&step.query);
        let barrier = |kinds: &[BarrierKind]| code == Barrier && kinds.contains(&step.barrier);

        let on_node = barrier(&[BarrierKind::Lsa, BarrierKind::OwnLsa]);
        let has_cell = step.cell.kind != CellKind::None;
        let transfers = is(SENDS) || code == Get;
        let has_peer = transfers || is(&[FlushAsync, Store, TimedLoop]);
        let waits = is(CELL_WAITS) || is(&[Poll, Flush, WaitRequest, Barrier]);
        let has_coop = transfers || is(CELL_WAITS) || is(COMPLETIONS) || code == Barrier;
        match modifier {
            Modifier::Signal => {
                is(SENDS) || loops(&[Loop::Ping, Loop::Pong, Loop::Stream, Loop::Alltoall])
            }
            Modifier::Add => is(SENDS) && has_cell,
            Modifier::Strength => step.strength == Strength::Default || is(SENDS) && has_cell,
            Modifier::Counter => is(&[Put, Poll]) || loops(&[Loop::Counter]),
            Modifier::WeakCounter => code == Put,
            Modifier::UnlessRaised => code == Poll,
            Modifier::By => match step.coop {
                Coop::Thread => !is(&[Fill, Verify, Store]),
                Coop::Warp => has_coop || code == Allocate,
                Coop::Block => has_coop || is(&[Fill, Verify, Store]),
            },
            // A later modifier may have replaced the form.
            Modifier::Form(form) => {
                form == Form::Plain || form == step.form && has_form(code, step)
            }
            Modifier::OptFlags => {
                let takes_flags = step.optFlags == 0 || !is(&[Flush, WaitRequest]);
                step.form == Form::AllArguments && has_form(code, step) && takes_flags
            }
            Modifier::InTime | Modifier::TimesOut => {
                step.form == Form::Timed && has_form(code, step)
                    || step.form == Form::Split && on_node
            }
            Modifier::Sharing => {
                let over_gin = code == Barrier && !on_node && !step.allContexts;
                let on_context = transfers || has_cell || is(COMPLETIONS) || code == TimedLoop;
                step.sharing == Sharing::Gpu || on_context || over_gin
            }
            Modifier::Team => {
                use Question::*;
                let in_query = asks(&[TeamSize, TeamRank, TeamStride, RankToWorld, Pointer]);
                step.team == crate::Team::World || has_peer || in_query
            }
            Modifier::Peer => {
                use Question::*;
                let in_query = asks(&[RankToWorld, Pointer, ReadBuffer]);
                has_peer || waits || in_query
            }
            Modifier::FromMany => waits,
            Modifier::Split | Modifier::Times => {
                let repeats = transfers || is(ON_RECORDS) || loops(&[Loop::Stream]);
                // Only single threads are counted off as lanes.
                let alone = step.coop == Coop::Thread && !is(&[Fill, Verify, Store]);
                let lanes = is(ON_RECORDS) || alone && (repeats || code != TimedLoop);
                (step.repeats <= 1 || repeats) && (step.lanes <= 1 || lanes)
            }
            Modifier::Bits => step.bits == 0 || is(CELL_WAITS) || is(&[Poll, Read]),
            Modifier::Fence => {
                let is_fenced = code == Barrier && !on_node && step.form != Form::DefaultFence;
                step.fence == Fence::None || is_fenced
            }
            Modifier::AllContexts => {
                barrier(&[BarrierKind::Rail, BarrierKind::World, BarrierKind::OwnWorld])
            }
            Modifier::Index => {
                is(&[Barrier, FlushAsync, WaitRequest])
                    || asks(&[Question::WriteBuffer, Question::ReadBuffer])
            }
            Modifier::Through => code == Store || asks(&[Question::Pointer]),
            Modifier::About => {
                use Question::*;
                asks(&[Pointer, SymPtrForward, SymPtrBackward, SymPtrDistance, SymPtrEqual])
            }
            Modifier::Arguments => {
                use Question::*;
                asks(&[SymPtrForward, SymPtrBackward, WriteBuffer])
            }
            Modifier::Gives => {
                let on_heap = is(&[Allocate, Free, CountSmall, CountLarge, Trim]);
                let gives = on_heap || is(CELL_WAITS) || is(&[Read, ReadShadow, Query, Verify]);
                gives && matches!(self.expect, Expect::Value(_))
            }
            Modifier::Leaving => has_cell,
            Modifier::CountedAs | Modifier::EitherWay | Modifier::ElseMeans => {
                let has_result = !matches!(self.expect, Expect::Nothing);
                has_result || self.is_timed() || step.form == Form::AllArguments
            }
        }
    }
}

/// Whether the call that `code` names has the step's overload.
fn has_form(code: Code, step: &Step) -> bool {
    use Code::*;
    match step.form {
        Form::Plain => true,
        Form::Typed => matches!(code, Put | PutValue),
        Form::AllArguments => {
            let loops_get = code == TimedLoop && step.loopKind == Loop::Get;
            SENDS.contains(&code) || COMPLETIONS.contains(&code) || code == Get || loops_get
        }
        Form::Timed => matches!(code, Wait | Flush | WaitRequest | Barrier),
        Form::DefaultFence | Form::Function | Form::Split => code == Barrier,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{counter, signal};

    type Modify = fn(&mut Entry) -> &mut Entry;

    fn objection(code: Code, modify: Modify) -> Option<String> {
        let mut entry = Entry::new(Step { code, barrier: BarrierKind::Rail, ..Step::default() });
        modify(&mut entry).check_modifiers().err().map(|error| error.to_string())
    }

    #[test]
    fn a_modifier_is_an_error_on_a_step_that_would_ignore_it() {
        let table: [(&str, Modify, Code, Code); 8] = [
            ("signal", |it| it.signal(signal(1)), Code::Put, Code::Get),
            ("counter", |it| it.counter(counter(1)), Code::Put, Code::PutValue),
            ("counter", |it| it.counter(counter(1)), Code::Put, Code::Get),
            ("bits", |it| it.bits(8), Code::Wait, Code::Put),
            ("fence", |it| it.fence(Fence::Put), Code::Barrier, Code::Flush),
            ("in_time", |it| it.in_time(), Code::Flush, Code::Put),
            ("form", |it| it.form(Form::Typed), Code::Put, Code::Get),
            ("times", |it| it.times(1, 2), Code::Signal, Code::Wait),
        ];
        for (name, modify, heeding, ignoring) in table {
            assert_eq!(objection(heeding, modify), None);
            let error = objection(ignoring, modify).unwrap();
            assert!(error.contains(&format!("`{name}` has no effect on this {ignoring:?}")));
        }
    }

    #[test]
    fn an_addend_needs_a_signal() {
        assert!(objection(Code::Put, |it| it.add(2)).is_some());
        assert_eq!(objection(Code::Put, |it| it.add(2).signal(signal(1))), None);
    }
}
