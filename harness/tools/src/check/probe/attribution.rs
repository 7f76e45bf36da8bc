//! Which of the program's calls an instruction of NCCL's belongs to.
//!
//! The table of lines is often wrong about that. PTX names the place at which a line was inlined only
//! by its file, line and column, and the assembler takes the last such place that it has read. But every
//! GIN call passes through the same lines of `ncclGinCall`, and the calls' blocks come in any order. So
//! one put's code may be given to a later put, or to a wait.
//!
//! Two things stay right: the name of the function that a row is in, and the order of the machine code.
//!
//! - Beneath `ncclGinCall`, the names say which operation this is. A way back through the code leads over
//!   the switch among the backends, to where the call works out its arguments. That is close enough to
//!   the program's line to be attributed well. It is believed if the table contradicts itself, or gives
//!   that call none of this code.
//! - A barrier's signals or its waits may all be given to another. The copies are then shared out in order.

use std::collections::{BTreeSet, HashMap};

use super::instruction::Image;
use super::table::{Row, Sequence};

const HEADERS: &str = "nccl_device";
const DISPATCH: &str = "ncclGinCall";
const SWITCH: &str = "ncclGinCallImpl";
const OPERATION: &str = "ncclGinApi_";
const BARRIER: &str = "Barrier";

/// The program's own frames, innermost first, each as a file's number and a line.
pub type Call = Vec<(usize, u32)>;

pub struct Attribution<'a> {
    pub image: Image<'a>,
    pub sequence: &'a Sequence<'a>,
    /// By a file's number.
    pub is_of_library: Vec<bool>,
}

/// `Put` for a function whose name holds `14ncclGinApi_Put`.
fn operation(function: &str) -> Option<&str> {
    let start = function.find(OPERATION)?;
    let length: usize = function.get(start.checked_sub(2)?..start)?.parse().ok()?;
    function.get(start + OPERATION.len()..start + length)
}

impl<'a> Attribution<'a> {
    pub fn call_of(&self, at: usize) -> Call {
        let mended = self.by_arguments(at).or_else(|| self.among_barriers(at));
        mended.unwrap_or_else(|| self.as_told(at))
    }

    fn is_library(&self, row: &Row) -> bool {
        self.is_of_library.get(row.file).is_some_and(|&it| it)
    }

    fn library_frames(&self, at: usize) -> impl Iterator<Item = &'a Row<'a>> {
        self.sequence.frames(at).filter(|row| row.inlined_at.is_some() && self.is_library(row))
    }

    /// The outermost frame counts whatever its file.
    fn as_told(&self, at: usize) -> Call {
        let frames = self.sequence.frames(at).enumerate();
        let own = frames.filter(|(_, row)| row.inlined_at.is_none() || !self.is_library(row));
        own.map(|(depth, row)| match depth > 0 && self.is_library(row) {
            // The assembler may leave a call in the file of what it inlines there.
            true => (self.sequence.rows[0].file, row.line),
            false => (row.file, row.line),
        })
        .collect()
    }

    fn instructions(&self) -> impl Iterator<Item = usize> {
        let ends = [self.sequence.rows.first(), self.sequence.rows.last()];
        let [start, end] = ends.map(|row| row.map_or(0, |row| row.address));
        (start..end.min(self.image.cubin.len())).step_by(Image::INSTRUCTION_BYTES)
    }

    /// The instructions that come from the same lines of NCCL as that one, in whichever call. Only frames
    /// beneath a function with `limit` in its name count. CUDA's do not, as they vary with a memory order.
    fn copies_of(&self, at: usize, limit: &str) -> impl Iterator<Item = usize> {
        let is_nccl =
            |row: &&Row| self.sequence.files.get(row.file).is_some_and(|it| it.contains(HEADERS));
        let lines = move |at| {
            let beneath =
                self.library_frames(at).take_while(move |row| !row.function.contains(limit));
            beneath.filter(is_nccl).map(|row| (row.file, row.line))
        };
        let is_copy = move |&other: &usize| {
            self.image.opcode(other) == self.image.opcode(at) && lines(other).eq(lines(at))
        };
        self.instructions().filter(is_copy)
    }

    fn by_arguments(&self, at: usize) -> Option<Call> {
        let frames = Vec::from_iter(self.library_frames(at));
        let depth = frames.iter().position(|row| row.function.contains(DISPATCH))?;
        // From the backend's own function on. That may use other operations.
        let mut named =
            frames[depth.saturating_sub(1)..].iter().filter_map(|it| operation(it.function));
        let own = named.next()?;
        let is_consistent = named.all(|other| other == own);

        let told = self.as_told(at);
        let mut found = None;
        let mut has_passed_switch = false;
        for earlier in self.way_back(at) {
            let innermost = self.sequence.frames(earlier).next()?;
            has_passed_switch |=
                self.image.branch_target(earlier).is_some() && innermost.function.contains(SWITCH);
            if self.prepares(earlier, own) {
                let call = self.as_told(earlier);
                // Until the switch, it may be the next call's that was moved up.
                if has_passed_switch || is_consistent && call == told {
                    found = Some(call);
                    break;
                }
                found.get_or_insert(call);
            }
        }
        let has_own =
            |call: &Call| self.copies_of(at, DISPATCH).any(|copy| self.as_told(copy) == *call);
        found.filter(|call| !is_consistent || !has_own(call))
    }

    /// Instructions that may run before that one, the last first.
    fn way_back(&self, at: usize) -> impl Iterator<Item = usize> {
        let branches =
            self.instructions().filter_map(|at| Some((self.image.branch_target(at)?, at)));
        let (branches, start) =
            (HashMap::<_, _>::from_iter(branches), self.sequence.rows[0].address);
        let before = move |at: &usize| {
            let previous = at.checked_sub(Image::INSTRUCTION_BYTES).filter(|&it| it >= start);
            branches.get(at).copied().or(previous)
        };
        std::iter::successors(Some(at), before).skip(1)
    }

    /// Whether it is in a method of `ncclGin` that leads to `operation`, and above the dispatch.
    fn prepares(&self, at: usize, operation: &str) -> bool {
        let mangled = |method: &str| format!("E{}{method}", method.len());
        let mut method = operation.to_owned();
        method.get_mut(..1).map(str::make_ascii_lowercase);
        // A signal is a put of nothing.
        let methods = [Some(mangled(&method)), (operation == "Put").then(|| mangled("signal"))];
        let is_method = |row: &Row| methods.iter().flatten().any(|it| row.function.contains(it));
        self.library_frames(at).any(is_method)
            && !self.library_frames(at).any(|row| row.function.contains(DISPATCH))
    }

    fn among_barriers(&self, at: usize) -> Option<Call> {
        let function =
            self.library_frames(at).last().filter(|it| it.function.contains(BARRIER))?.function;
        // Every barrier signals and waits, but one may rightly have no flush.
        if self.library_frames(at).any(|row| operation(row.function) == Some("Flush")) {
            return None;
        }
        let is_of_barrier =
            |&at: &usize| self.library_frames(at).last().is_some_and(|it| it.function == function);
        // They sort in the order of the source.
        let outermost_first = |at| Call::from_iter(self.as_told(at).into_iter().rev());
        let told = outermost_first(at);
        let (copies, of_others): (Vec<_>, Vec<_>) =
            (self.copies_of(at, BARRIER).filter(is_of_barrier))
                .partition(|&copy| outermost_first(copy) == told);
        let mut calls =
            BTreeSet::from_iter(self.instructions().filter(is_of_barrier).map(outermost_first));
        of_others.into_iter().for_each(|copy| _ = calls.remove(&outermost_first(copy)));
        let each = copies.len().is_multiple_of(calls.len()).then(|| copies.len() / calls.len())?;
        let call = calls.into_iter().nth(copies.iter().position(|&copy| copy == at)? / each)?;
        Some(call.into_iter().rev().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Frames of the library, outermost first, each as a line and its function.
    type Frames = &'static [(u32, &'static str)];
    const PUT: (u32, &str) = (1, "_ZN7ncclGinILj1EE3putEv");
    const FLUSH: (u32, &str) = (2, "_ZN7ncclGinILj1EE5flushEv");
    const SWITCH_OF_PUT: (u32, &str) = (3, "_Z15ncclGinCallImplI14ncclGinApi_PutEv");
    const SWITCH_OF_FLUSH: (u32, &str) = (3, "_Z15ncclGinCallImplI16ncclGinApi_FlushEv");
    const POST: (u32, &str) = (4, "_ZN14ncclGinApi_PutILi2EE4callEv");
    const SYNC: &str = "_ZN21ncclGinBarrierSession4syncEv";

    /// For each instruction: the program's line in the table, the frames, and how many a branch skips.
    fn lines_of(code: &[(u32, Frames, Option<u128>)]) -> Vec<u32> {
        let (mut rows, mut cubin) = (Vec::new(), Vec::new());
        for &(line, frames, skipped) in code {
            let address = cubin.len();
            rows.push(Row { address, file: 0, line, inlined_at: None, function: "" });
            for &(line, function) in frames {
                rows.push(Row {
                    address,
                    file: 1,
                    line,
                    inlined_at: Some(rows.len() - 1),
                    function,
                });
            }
            cubin.extend(skipped.map_or(0, |skipped| 0x947 | (4 * skipped) << 16).to_le_bytes());
        }
        rows.push(Row { address: cubin.len(), file: 0, line: 0, inlined_at: None, function: "" });
        let attribution = Attribution {
            image: Image { cubin: &cubin, architecture: 90 },
            sequence: &Sequence { rows, files: vec![String::new(), HEADERS.into()] },
            is_of_library: vec![false, true],
        };
        attribution.instructions().map(|at| attribution.call_of(at)[0].1).collect()
    }

    #[test]
    fn a_put_that_was_given_to_a_flush_goes_to_the_call_that_branches_to_it() {
        let lines = lines_of(&[
            (10, &[PUT], None),
            (10, &[PUT, SWITCH_OF_PUT], Some(2)),
            (11, &[PUT], None),
            (11, &[PUT, SWITCH_OF_PUT, POST], None),
            (12, &[FLUSH, SWITCH_OF_FLUSH, POST], None),
        ]);
        assert_eq!(lines[3..], [11, 10]);
    }

    #[test]
    fn a_put_that_was_given_to_a_barrier_goes_back_too() {
        let lines = lines_of(&[(10, &[PUT], None), (12, &[(5, SYNC), SWITCH_OF_PUT, POST], None)]);
        assert_eq!(lines, [10, 10]);
    }

    #[test]
    fn a_put_that_was_given_to_another_goes_only_to_a_call_that_has_none() {
        let twice = |first_post| {
            lines_of(&[
                (10, &[PUT], None),
                (10, &[PUT, SWITCH_OF_PUT], Some(0)),
                // The second call's arguments have been moved up.
                (11, &[PUT], None),
                (first_post, &[PUT, SWITCH_OF_PUT, POST], None),
                (11, &[PUT], None),
                (11, &[PUT, SWITCH_OF_PUT], Some(0)),
                (11, &[PUT, SWITCH_OF_PUT, POST], None),
            ])
        };
        for first_post in [10, 12] {
            assert_eq!(twice(first_post), [10, 10, 11, 10, 11, 11, 11]);
        }
    }

    #[test]
    fn a_barrier_that_has_lost_its_wait_gets_the_first_copy() {
        const ENTRY: Frames = &[(5, SYNC)];
        const WAIT: Frames = &[(6, SYNC), (7, "_Z4waitv")];
        let mut code = vec![(10, ENTRY, Some(0)), (20, WAIT, None), (20, WAIT, None)];
        assert_eq!(lines_of(&code), [10, 10, 20]);
        code.push((10, WAIT, None));
        assert_eq!(lines_of(&code), [10, 20, 20, 10]);
    }
}
