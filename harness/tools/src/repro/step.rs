//! One block's steps as straight-line CUDA.

use anyhow::{Context, Result, bail};
use gin_api::engine::transcript::{Call, Expect};
use gin_api::name_of_cell;
use gin_kernels::abi::{Cell, CellKind, Code, Coop, Form, PointerKind, Sharing, Step};
use gin_worker::rehearsal::FIRST_OWN_CELL;
use itertools::Itertools;

use crate::repro::barrier::barrier;
use crate::repro::names::{Names, quoted};
use crate::repro::text::nested;
use crate::repro::transfer::transfer;

const FIRST_THREAD: &str = "threadIdx.x == 0";
const ACQUIRE: &str = "cuda::memory_order_acquire";
const DESCRIPTOR: &str = "ncclGin_DescriptorSmem{&lent.descriptor}";

/// Statements, and the condition on the threads that run them. An empty one means the whole block.
type Part = (String, Vec<String>);

/// The threads meet between steps, unless one thread alone carries out both. They also meet at the end,
/// since a call that wrongly waits for other threads would return once those had left.
pub fn block(calls: &[Call], names: Names) -> Result<Vec<String>> {
    let parts =
        calls.iter().map(|call| parts(call, names)).flatten_ok().collect::<Result<Vec<_>>>()?;
    let join = |mut first: Part, second: Part| {
        if first.0 != FIRST_THREAD || second.0 != FIRST_THREAD {
            return Err((first, second));
        }
        first.1.extend(second.1);
        Ok(first)
    };
    let guarded = |(threads, lines): Part| {
        if threads.is_empty() { lines } else { nested(&format!("if ({threads})"), lines) }
    };
    let then_meet = |lines: Vec<String>| lines.into_iter().chain(["__syncthreads();".into()]);
    Ok(parts.into_iter().coalesce(join).map(guarded).flat_map(then_meet).collect())
}

/// The variable, or the expression, for the step's context.
pub fn context(step: &Step) -> String {
    match step.sharing {
        Sharing::Gpu => format!("gin{}", step.context),
        Sharing::Block => format!("ncclGin(comm, {}, NCCL_GIN_RESOURCE_SHARING_CTA)", step.context),
        Sharing::Thread => {
            format!("ncclGin(comm, {}, NCCL_GIN_RESOURCE_SHARING_THREAD)", step.context)
        }
    }
}

fn parts(call: &Call, names: Names) -> Result<Vec<Part>> {
    let step = &call.step;
    let shares_work = matches!(step.code, Code::Fill | Code::Verify | Code::Store | Code::ResetAll)
        || step.code == Code::Audit && step.value > 1;
    let (threads, coop) = match (step.coop, step.lanes) {
        _ if shares_work => (String::new(), "ncclCoopCta"),
        (Coop::Block, _) => (String::new(), "ncclCoopCta"),
        (Coop::Warp, _) => ("threadIdx.x < 32".into(), "ncclCoopWarp"),
        (Coop::Thread, 1) => (FIRST_THREAD.into(), "ncclCoopThread"),
        (Coop::Thread, lanes) => (format!("threadIdx.x < {lanes}"), "ncclCoopThread"),
    };
    let mut lines = Vec::from_iter(
        call.meaning.iter().map(|it| format!("// A wrong result here means: {it}.")),
    );
    lines.extend(Statements { call, names, gin: context(step), coop }.of_step()?);
    let alone = |line: String| (FIRST_THREAD.to_owned(), vec![line]);
    let is_timed = lines.iter().any(|line| line.contains("noteResult("));
    let mut parts = vec![(threads, lines)];
    if step.form == Form::AllArguments {
        parts.insert(0, alone("lent.clear();".into()));
        parts.push(alone(
            "expectEqual(\"what was written beside the descriptor\", lent.stray(), 0);".into(),
        ));
    }
    if is_timed {
        parts.insert(0, alone("timedOut = 0;".into()));
        parts.push(alone(format!(
            "expectEqual(\"whether the call timed out\", timedOut, {});",
            u8::from(call.must_time_out)
        )));
    }
    Ok(parts)
}

struct Statements<'a> {
    call: &'a Call,
    names: Names<'a>,
    gin: String,
    /// Its type.
    coop: &'static str,
}

impl Statements<'_> {
    fn of_step(&self) -> Result<Vec<String>> {
        let (Self { call, names, gin, coop }, step) = (self, &self.call.step);
        let Step { value, bytes, index, duration, .. } = *step;
        let (cell, waiting) = (names.cell(step.cell)?, "waiting();".to_owned());
        let shadow = format!("*{gin}.getSignalShadowPtr({cell})");
        Ok(match step.code {
            Code::Put | Code::PutValue | Code::Signal | Code::Get => transfer(step, *names, gin, coop)?,
            Code::Flush => {
                let optional = [format!(", {ACQUIRE}, {DESCRIPTOR}"), format!(", {ACQUIRE}, ncclGin_None{{}}")];
                vec![waiting, self.in_form(&format!("{gin}.flush({coop}()"), optional)]
            }
            Code::FlushAsync => {
                let start = format!("{gin}.flushAsync({}, &requests[{index}], {coop}()", names.peer(step));
                vec![self.in_form(&start, [format!(", {}, {DESCRIPTOR}", step.optFlags), String::new()])]
            }
            Code::WaitRequest => {
                let optional = [format!(", {DESCRIPTOR}, {ACQUIRE}"), format!(", ncclGin_None{{}}, {ACQUIRE}")];
                vec![waiting, self.in_form(&format!("{gin}.wait(requests[{index}], {coop}()"), optional)]
            }
            Code::Wait => {
                let start = format!("{gin}.wait{}({coop}(), {cell}, {value}u{}", kind(step.cell), self.bits());
                [waiting, self.in_form(&start, [String::new(), String::new()])].into_iter().chain(self.check(&self.read(step.cell)?)).collect()
            }
            Code::MeetShadow => {
                let wait = format!("{gin}.waitSignalMeetShadow({coop}(), {cell}{});", self.bits());
                [waiting, wait].into_iter().chain(self.check(&self.read(step.cell)?)).collect()
            }
            Code::FollowShadow => self.follow(&cell),
            Code::Poll => {
                let unless = (step.counter.kind != CellKind::None).then(|| self.read(step.counter)).transpose()?;
                let unless = unless.map_or(String::new(), |raised| format!(" && {raised} == 0"));
                let head = format!("for (const uint64_t end = nanoseconds() + {duration};");
                vec![head, format!("     {} < {value}{unless} && nanoseconds() < end;) {{}}", self.read(step.cell)?)]
            }
            Code::Read => self.check(&self.read(step.cell)?).into_iter().collect(),
            Code::Reset => vec![format!("{gin}.reset{}({cell});", kind(step.cell))],
            Code::Audit if value == 1 => vec![format!("expectEqual({}, {}, 0);", quoted(&self.subject()), self.read(step.cell)?)],
            Code::Audit => {
                let scale = if step.stride == 1 { String::new() } else { format!(" * {}", step.stride) };
                let read = format!("{gin}.read{}({cell} + i{scale})", kind(step.cell));
                let what = quoted(&format!("one of {value} cells from {} on", self.subject()));
                vec![format!("for (uint32_t i = threadIdx.x; i < {value}; i += blockDim.x)"), format!("  expectEqual({what}, {read}, 0);")]
            }
            Code::ResetAll => ["Signal", "Counter"]
                .map(|kind| format!("for (int i = threadIdx.x; i < comm.gin{kind}Count; i += blockDim.x) {gin}.reset{kind}(i);"))
                .into(),
            Code::RaiseShadow => vec![format!("{gin}.increaseSignalShadow({cell}, {value}u);")],
            Code::WriteShadow => vec![format!("{shadow} = {value}u;")],
            Code::ReadShadow => self.check(&shadow).into_iter().collect(),
            Code::Barrier => [waiting].into_iter().chain(barrier(step, gin, coop)).collect(),
            Code::Fill => {
                let data = names.data(call.writes.as_ref().context("a fill has no data")?, 0)?;
                vec![format!("fill({coop}(), {}, {bytes}, {data});", names.place(step.dst)?)]
            }
            Code::Verify => match &call.expect {
                Expect::Bytes(_, data) if !call.optional => {
                    vec![format!("expectBytes({coop}(), {}, {bytes}, {});", names.place(step.dst)?, names.data(data, 0)?)]
                }
                _ => vec!["// The data may or may not have come by now.".into()],
            },
            Code::Store => vec![format!("store({}, ncclGetLocalPointer({}), {bytes});", self.peer_pointer()?, names.place(step.src)?)],
            Code::Delay => vec![format!("for (const uint64_t end = nanoseconds() + {duration}; nanoseconds() < end;) {{}}")],
            Code::Query => bail!("it asks about teams, pointers or buffers"),
            _ => bail!("it tests the suite's own device code"),
        })
    }

    /// Completes a call with the optional arguments of its form: all of them, or those before a limit.
    fn in_form(&self, start: &str, [all, before_limit]: [String; 2]) -> String {
        match self.call.step.form {
            Form::AllArguments => format!("{start}{all});"),
            Form::Timed => {
                format!("noteResult({start}{before_limit}, {}));", self.call.step.duration)
            }
            _ => format!("{start});"),
        }
    }

    fn bits(&self) -> String {
        match self.call.step.bits {
            0 => String::new(),
            bits => format!(", {bits}, {ACQUIRE}"),
        }
    }

    fn read(&self, cell: Cell) -> Result<String> {
        Ok(format!("{}.read{}({}{})", self.gin, kind(cell), self.names.cell(cell)?, self.bits()))
    }

    fn subject(&self) -> String {
        let Step { cell: Cell { kind, index, .. }, context, code, .. } = self.call.step;
        let listed =
            index.checked_sub(FIRST_OWN_CELL.into()).filter(|_| kind != CellKind::VaSignal);
        let shadow = if code == Code::ReadShadow { "the shadow of " } else { "" };
        let prefix = if listed.is_some() { "listed " } else { "" };
        format!("{shadow}{prefix}{}", name_of_cell(kind, listed.unwrap_or(index), context))
    }

    /// Of a coop, the last thread checks, since a wait may hold back only the first.
    fn by_last_thread(&self) -> String {
        let coop = self.coop;
        match self.call.step.coop {
            Coop::Thread => String::new(),
            _ => format!("if ({coop}().thread_rank() == {coop}().size() - 1) "),
        }
    }

    fn check(&self, seen: &str) -> Option<String> {
        let (who, subject) = (self.by_last_thread(), self.subject());
        let bits = Some(self.call.step.bits).filter(|&bits| bits > 0).unwrap_or(64);
        match self.call.expect {
            _ if self.call.optional => None,
            Expect::Value(value) => {
                Some(format!("{who}expectEqual({}, {seen}, {value}u);", quoted(&subject)))
            }
            Expect::Reached(least) => Some(format!(
                "{who}expectReached({}, {seen}, {least}u, {bits});",
                quoted(&format!("{subject}, after the wait,"))
            )),
            _ => None,
        }
    }

    fn follow(&self, cell: &str) -> Vec<String> {
        let (Self { gin, coop, .. }, Step { value, bits, .. }) = (self, self.call.step);
        let width = if bits == 0 { "uint64_t" } else { "uint32_t" };
        let mut lines = vec![
            format!("{width} before, delta;"),
            "waiting();".into(),
            format!(
                "{gin}.waitSignalFollowShadow({coop}(), {cell}, {width}({value}), &before, &delta{});",
                self.bits()
            ),
        ];
        if let Expect::Followed { before, delta } = self.call.expect {
            let check = |(name, value)| {
                format!("{}expectEqual(\"`{name}`\", {name}, {value}u);", self.by_last_thread())
            };
            lines.extend([("before", before), ("delta", delta)].map(check));
        }
        nested("", lines)
    }

    fn peer_pointer(&self) -> Result<String> {
        let step = &self.call.step;
        let (place, peer) = (self.names.place(step.dst)?, self.names.peer(step));
        let [in_lsa, in_world] =
            ["Lsa", "World"].map(|team| format!("ncclTeamRankTo{team}(comm, {peer})"));
        Ok(match step.pointer {
            PointerKind::Lsa => format!("ncclGetLsaPointer({place}, {in_lsa})"),
            PointerKind::World => format!("ncclGetPeerPointer({place}, {in_world})"),
            PointerKind::InTeam => format!("ncclGetPeerPointer({place}, {peer})"),
            PointerKind::SymLsa => format!("ncclSymPtr<char>({place}).lsaPtr({in_lsa})"),
            PointerKind::SymWorld => format!("ncclSymPtr<char>({place}).peerPtr({in_world})"),
            PointerKind::SymInTeam => format!("ncclSymPtr<char>({place}).peerPtr({peer})"),
        })
    }
}

/// As the names of calls have it.
fn kind(cell: Cell) -> &'static str {
    if cell.kind == CellKind::Counter { "Counter" } else { "Signal" }
}
