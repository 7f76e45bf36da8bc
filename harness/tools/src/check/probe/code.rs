//! The machine code of a program's kernels.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use cpp_demangle::{DemangleOptions, Symbol};
use gin_preload::check::event::Site;
use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use serde::{Deserialize, Serialize};

use super::lines::{self, Line};

/// The low 9 bits of `LD` and `LDG`. From Volta on, an instruction has 128.
const LOADS: [u128; 2] = [0x180, 0x181];
/// Four bits from this one on say which threads a load is coherent with.
const ORDER_AT: u32 = 77;
/// Their values for a weak load and for one through the read-only cache, from Ampere on.
const PLAIN_ORDERS: [u128; 2] = [0, 4];
/// Before that, the upper two say which of those it is, and the lower two are a scope.
const EARLIER_PLAIN_ORDERS: Range<u128> = 0..8;
const AMPERE: u32 = 80;

/// Where an instruction came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    /// Its name without the parameters. It is that of a device function that the compiler has kept apart.
    pub kernel: String,
    /// In that function's machine code.
    pub offset: u32,
    /// The program's own line, and then each at which that was inlined. None without `-lineinfo`.
    pub lines: Vec<Line>,
}

#[derive(Default)]
pub struct Code {
    images: HashMap<u64, Vec<u8>>,
    functions: BTreeMap<u64, Function>,
}

struct Function {
    image: u64,
    name: String,
    /// Where in the image its code lies, and for which architecture, unless that cannot be read.
    text: Option<(Range<usize>, u32)>,
}

impl Code {
    pub fn add_image(&mut self, hash: u64, cubin: Vec<u8>) {
        self.images.entry(hash).or_insert(cubin);
    }

    /// Gives its name in a [`Site`].
    pub fn add_function(&mut self, image: u64, name: String) -> u64 {
        let mut hasher = DefaultHasher::new();
        (image, &name).hash(&mut hasher);
        self.functions.entry(hasher.finish()).or_insert_with(|| {
            let text = self.images.get(&image).and_then(|cubin| text_of(cubin, &name));
            Function { image, name, text }
        });
        hasher.finish()
    }

    /// The image that holds the site, the site's offset in it, and its architecture.
    fn find(&self, site: Site) -> Option<(&[u8], usize, u32)> {
        let function = self.functions.get(&site.function)?;
        let (text, architecture) = function.text.as_ref()?;
        let at = text.clone().nth(site.offset as usize)?;
        Some((self.images.get(&function.image)?, at, *architecture))
    }

    /// Whether it is known to be a load that is neither volatile nor atomic, and so can be no poll.
    pub fn is_plain_load(&self, site: Site) -> bool {
        let Some((image, at, architecture)) = self.find(site) else { return false };
        let Some(bytes) = image.get(at..).and_then(<[u8]>::first_chunk) else { return false };
        let instruction = u128::from_le_bytes(*bytes);
        let order = instruction >> ORDER_AT & 0xf;
        LOADS.contains(&(instruction & 0x1ff))
            && match architecture {
                AMPERE.. => PLAIN_ORDERS.contains(&order),
                _ => EARLIER_PLAIN_ORDERS.contains(&order),
            }
    }

    pub fn locate(&self, site: Site) -> Location {
        let name = self.functions.get(&site.function).map(|function| demangled(&function.name));
        let lines = self.find(site).map(|(image, at, _)| lines::own_lines(image, at as u64));
        Location {
            kernel: name.unwrap_or_else(|| "an unknown function".into()),
            offset: site.offset,
            lines: lines.unwrap_or_default(),
        }
    }
}

fn text_of(cubin: &[u8], name: &str) -> Option<(Range<usize>, u32)> {
    let file = ElfFile64::<LittleEndian>::parse(cubin).ok()?;
    let section = file.section_by_index(file.symbol_by_name(name)?.section_index()?).ok()?;
    let (start, bytes) = section.file_range()?;
    // The architecture's byte has moved with version 8 of the format.
    let header = file.elf_header();
    let flags =
        header.e_flags(LittleEndian) >> if header.e_ident().abi_version < 8 { 0 } else { 8 };
    Some((start as usize..start.checked_add(bytes)? as usize, flags & 0xff))
}

fn demangled(name: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    // The compiler numbers its copies of a function after a dollar.
    let name = name.split('$').next().unwrap_or(name);
    // A C name such as `f` would otherwise be taken for a type.
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle(&options).ok()).unwrap_or_else(|| name.into())
}
