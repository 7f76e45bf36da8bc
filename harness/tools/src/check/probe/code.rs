//! The machine code of a program's kernels.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use cpp_demangle::{DemangleOptions, Symbol};
use gin_preload::check::event::Site;
use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use serde::{Deserialize, Serialize};

use super::instruction::Image;
use super::lines::{self, Line};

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

    /// The image that holds the site, and the site's offset in it.
    fn find(&self, site: Site) -> Option<(Image<'_>, usize)> {
        let function = self.functions.get(&site.function)?;
        let (text, architecture) = function.text.clone()?;
        let image = Image { cubin: self.images.get(&function.image)?, architecture };
        Some((image, text.into_iter().nth(site.offset as usize)?))
    }

    /// Whether it is known to be a load that is neither volatile nor atomic, and so can be no poll.
    pub fn is_plain_load(&self, site: Site) -> bool {
        self.find(site).is_some_and(|(image, at)| image.is_plain_load(at))
    }

    pub fn locate(&self, site: Site) -> Location {
        let name = self.functions.get(&site.function).map(|function| demangled(&function.name));
        let lines = self.find(site).map(|(image, at)| lines::own_lines(image, at));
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
