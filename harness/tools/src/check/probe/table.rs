//! A cubin's table of lines.
//!
//! `-lineinfo` gives DWARF's table and nothing else. Inlining is told by an opcode of NVIDIA's: it names
//! an earlier row as the call at which the rows from here on were inlined, and the function they are in.

use std::collections::HashMap;
use std::ffi::CStr;
use std::path::Path;

use anyhow::{Context, Result, bail};
use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, EndianSlice, LineInstruction, LineProgramHeader,
    LineRow, Reader, Relocate, RelocateReader,
};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget};

/// Its first operand counts a sequence's rows from 1, and is 0 for code that was not inlined. Its
/// second is an offset among the table's strings.
const INLINED_AT: gimli::DwLne = gimli::DwLne(0x90);

/// The rows of one function's code.
pub struct Sequence<'a> {
    /// Their addresses ascend, and the last only marks the end.
    pub rows: Vec<Row<'a>>,
    pub files: Vec<String>,
}

pub struct Row<'a> {
    /// An offset in the cubin.
    pub address: usize,
    pub file: usize,
    pub line: u32,
    /// An earlier row.
    pub inlined_at: Option<usize>,
    /// The mangled name of the function that was inlined, or nothing.
    pub function: &'a str,
}

impl<'a> Sequence<'a> {
    /// The row of the instruction at `address`, and then each at which that was inlined.
    pub fn frames(&self, address: usize) -> impl Iterator<Item = &Row<'a>> {
        let last = self.rows.partition_point(|row| row.address <= address).checked_sub(1);
        std::iter::successors(last, |&row| self.rows[row].inlined_at).map(|row| &self.rows[row])
    }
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

/// The one that holds the instruction at offset `at` of the cubin.
pub fn sequence_at(cubin: &[u8], at: usize) -> Result<Sequence<'_>> {
    let file = ElfFile64::<LittleEndian>::parse(cubin)?;
    let section = file.section_by_name(".debug_line").context("it has no lines")?;
    let strings = file.section_by_name(".debug_str").map_or(Ok(&[][..]), |it| it.data())?;
    let relocated = section.relocations().filter_map(|(offset, relocation)| {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
        let symbol = file.symbol_by_index(symbol).ok()?;
        let (text, _) = file.section_by_index(symbol.section_index()?).ok()?.file_range()?;
        let address = text.checked_add(symbol.address())?;
        Some((offset as usize, address.checked_add_signed(relocation.addend())?))
    });
    let relocations = Relocations(relocated.collect());
    let bytes = EndianSlice::new(section.data()?, gimli::LittleEndian);
    let table = DebugLine::from(RelocateReader::new(bytes, &relocations));
    // Separately compiled files have a program each.
    let mut end = 0;
    while end < bytes.len() {
        let mut program = table.program(DebugLineOffset(end), 8, None, None)?;
        let header = program.header().clone();
        end += usize::from(header.format().initial_length_size()) + header.unit_length();
        let (mut instructions, mut state) = (header.instructions(), LineRow::new(&header));
        let (mut rows, mut inlined_at, mut name) = (Vec::<(Row, _)>::new(), None, None);
        while let Some(instruction) = instructions.next_instruction(&header)? {
            if let LineInstruction::UnknownExtended(INLINED_AT, operands) = &instruction {
                let mut operands = operands.clone();
                let row = (operands.read_uleb128()? as usize).checked_sub(1);
                inlined_at = row.filter(|&row| row < rows.len());
                name = inlined_at.and(Some(operands.read_uleb128()? as usize));
            }
            if !state.execute(instruction, &mut program)? {
                continue;
            }
            let (address, file) = (state.address() as usize, state.file_index() as usize);
            let line = state.line().map_or(0, |line| line.get() as u32);
            rows.push((Row { address, file, line, inlined_at, function: "" }, name));
            if state.end_sequence() {
                if (rows[0].0.address..address).contains(&at) {
                    return Ok(Sequence { rows: named(rows, strings), files: files(&header)? });
                }
                (rows, inlined_at, name) = (Vec::new(), None, None);
            }
            state.reset(&header);
        }
    }
    bail!("the instruction has no line")
}

/// Each row comes with the offset of its function's name among its own file's strings. The linker joins
/// those, and does not say where they begin: it is where every offset meets the start of a string.
fn named<'a>(rows: Vec<(Row<'a>, Option<usize>)>, strings: &'a [u8]) -> Vec<Row<'a>> {
    let is_start = |at: usize| at == 0 || at < strings.len() && strings[at - 1] == 0;
    let offsets = || rows.iter().filter_map(|(_, offset)| *offset);
    let fits = |&base: &usize| offsets().all(|offset| is_start(base.saturating_add(offset)));
    let own = (0..strings.len()).filter(|&base| is_start(base)).find(fits).map(|at| &strings[at..]);
    let name =
        |offset: Option<usize>| CStr::from_bytes_until_nul(&own?[offset?..]).ok()?.to_str().ok();
    let with_name = |(row, offset)| Row { function: name(offset).unwrap_or_default(), ..row };
    rows.into_iter().map(with_name).collect()
}

/// By their numbers in the rows. There may be none with the number 0.
fn files<R: Reader>(header: &LineProgramHeader<R>) -> Result<Vec<String>> {
    let text = |value| match value {
        AttributeValue::<R>::String(text) => Ok(text.to_string_lossy()?.into_owned()),
        _ => bail!("a file's name is not in the table"),
    };
    let path = |number| {
        let Some(file) = header.file(number) else { return Ok(String::new()) };
        let folder = file.directory(header).map(text).transpose()?.unwrap_or_default();
        Ok(Path::new(&folder).join(text(file.path_name())?).display().to_string())
    };
    (0..=header.file_names().len() as u64).map(path).collect()
}
