//! From an instruction to the program's own line.
//!
//! `-lineinfo` gives a cubin DWARF's table of lines and nothing else. Inlining is told by an opcode of
//! NVIDIA's: it names an earlier row as the call at which the rows from here on were inlined.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, EndianSlice, LineInstruction, LineProgramHeader,
    LineRow, Reader, Relocate, RelocateReader,
};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget};
use regex::Regex;
use serde::{Deserialize, Serialize};

/// Its first operand counts a sequence's rows from 1, and is 0 for code that was not inlined.
const INLINED_AT: gimli::DwLne = gimli::DwLne(0x90);

/// The headers of NCCL, CUDA and C++. The program may have been built on another machine, so they are
/// known by their names.
static OF_LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    let folders =
        r"nccl_device|cccl|cooperative_groups|include/(crt|cub|thrust|c\+\+|cuda/(std|__\w+))";
    let files = r"nccl\w*|cooperative_groups|sm_\d+_\w+|(cuda|device|vector)_\w+";
    Regex::new(&format!(r"(^|/)(({folders})/|include/+(({files})\.h(pp)?|cuda/\w+)$)"))
        .expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: u32,
}

struct Row {
    address: u64,
    file: u64,
    line: u32,
    inlined_at: usize,
}

/// By its offset in the table, what an address there stands for: an offset in the cubin.
#[derive(Debug)]
struct Relocations(HashMap<usize, u64>);

impl Relocate for &Relocations {
    fn relocate_address(&self, offset: usize, _: u64) -> gimli::Result<u64> {
        // Code that was left out has none, and lies past all that is there.
        Ok(self.0.get(&offset).copied().unwrap_or(1 << 48))
    }

    fn relocate_offset(&self, _: usize, value: usize) -> gimli::Result<usize> {
        Ok(value)
    }
}

/// For the instruction at offset `at` of the cubin, innermost first. Where every line is a library's,
/// it gives the outermost. A table that is missing or damaged gives none.
pub fn own_lines(cubin: &[u8], at: u64) -> Vec<Line> {
    let mut lines = all_lines(cubin, at).unwrap_or_default();
    let outermost = lines.pop();
    lines.retain(|line| !OF_LIBRARY.is_match(&line.file));
    lines.extend(outermost);
    lines
}

fn all_lines(cubin: &[u8], at: u64) -> Result<Vec<Line>> {
    let file = ElfFile64::<LittleEndian>::parse(cubin)?;
    let section = file.section_by_name(".debug_line").context("it has no lines")?;
    let relocated = section.relocations().filter_map(|(offset, relocation)| {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
        let symbol = file.symbol_by_index(symbol).ok()?;
        let (text, _) = file.section_by_index(symbol.section_index()?).ok()?.file_range()?;
        Some((
            offset as usize,
            text.checked_add(symbol.address())?.checked_add_signed(relocation.addend())?,
        ))
    });
    let relocations = Relocations(relocated.collect());
    let bytes = EndianSlice::new(section.data()?, gimli::LittleEndian);
    let table = DebugLine::from(RelocateReader::new(bytes, &relocations));
    // Separately compiled files have a program each.
    let mut offset = 0;
    while offset < bytes.len() {
        let mut program = table.program(DebugLineOffset(offset), 8, None, None)?;
        let header = program.header().clone();
        offset += usize::from(header.format().initial_length_size()) + header.unit_length();
        let (mut instructions, mut state) = (header.instructions(), LineRow::new(&header));
        let (mut rows, mut inlined_at) = (Vec::new(), 0);
        while let Some(instruction) = instructions.next_instruction(&header)? {
            if let LineInstruction::UnknownExtended(INLINED_AT, operands) = &instruction {
                inlined_at = operands.clone().read_uleb128()? as usize;
            }
            if !state.execute(instruction, &mut program)? {
                continue;
            }
            let (address, file) = (state.address(), state.file_index());
            if rows.last().is_some_and(|last: &Row| (last.address..address).contains(&at)) {
                return chain(&header, &rows);
            }
            let line = state.line().map_or(0, |line| line.get() as u32);
            rows.push(Row { address, file, line, inlined_at });
            if state.end_sequence() {
                (rows, inlined_at) = (Vec::new(), 0);
            }
            state.reset(&header);
        }
    }
    Ok(Vec::new())
}

/// The last row's line, and those at which it was inlined.
fn chain<R: Reader>(header: &LineProgramHeader<R>, mut rows: &[Row]) -> Result<Vec<Line>> {
    let text = |value| match value {
        AttributeValue::<R>::String(text) => Ok(text.to_string_lossy()?.into_owned()),
        _ => anyhow::bail!("a file's name is not in the table"),
    };
    let mut lines = Vec::new();
    while let Some((row, earlier)) = rows.split_last() {
        let file = header.file(row.file).context("a row has no file")?;
        let folder = file.directory(header).map(text).transpose()?.unwrap_or_default();
        let path = std::path::Path::new(&folder).join(text(file.path_name())?);
        lines.push(Line { file: path.display().to_string(), line: row.line });
        rows = earlier.get(..row.inlined_at).context("a row is inlined at a later one")?;
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_headers_of_nccl_and_cuda_are_told_from_a_programs_own() {
        let libraries = [
            "/opt/nccl/include/nccl_device/impl/../gin/gin_device_common.h",
            "/usr/include/nccl_device.h",
            "/usr/local/cuda/bin/../targets/x86_64-linux/include/sm_32_intrinsics.hpp",
            "/venv/nvidia/cu13/bin/..//include/device_atomic_functions.hpp",
            "/usr/local/cuda/include/cccl/cuda/std/__atomic/types/base.h",
            "/usr/local/cuda-12.8/include/cuda/__ptx/instructions/cp_async_bulk.h",
            "/usr/local/cuda-12.8/include/cuda/atomic",
            "/usr/local/cuda/include/cuda_pipeline_helpers.h",
            "/usr/local/cuda/include/cooperative_groups/details/async.h",
        ];
        let own = [
            "/home/me/nccl-tests/src/alltoall.cu",
            "/home/me/cuda/ring.cu",
            "/home/me/include/cuda/ring.cuh",
            "/home/me/device_ring.h",
            "/home/me/nccl/examples/06_device_api/main.cu",
            "/venv/deep_ep/include/deep_ep/common/comm.cuh",
        ];
        assert_eq!(libraries.map(|file| OF_LIBRARY.is_match(file)), [true; 9]);
        assert_eq!(own.map(|file| OF_LIBRARY.is_match(file)), [false; 6]);
    }
}
