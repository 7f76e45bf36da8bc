//! The places in a header that can be broken, and finding those that order memory or threads.

use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::LazyLock;

use gin_device::Edit;
use regex::{Captures, Regex};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mutation {
    DropSync,
    DropFence,
    RelaxOrder,
    NarrowOffset,
    /// A flush leaves out the request that makes a get's bytes visible.
    DropConsistency,
    /// The GPU writes its requests and the doorbell record, and does not ring.
    DropDoorbell,
    NegateCondition,
    OffByOne,
    DropCall,
}

impl Mutation {
    pub fn is_of_logic(self) -> bool {
        matches!(self, Self::NegateCondition | Self::OffByOne | Self::DropCall)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub mutation: Mutation,
    pub edit: Edit,
    pub line: usize,
    /// In bytes, from 1.
    pub column: usize,
    /// The lines to which the compiler may ascribe its code.
    pub statement: RangeInclusive<usize>,
    /// The text that the edit replaces.
    pub original: String,
}

/// The first group of each is what is replaced, and `$1` in the replacement stands for that. An earlier
/// pattern's match hides a later one's.
static PATTERNS: LazyLock<[(Mutation, Regex, &str); 7]> = LazyLock::new(|| {
    use Mutation::*;
    let (nothing, relaxed) = ("(void)0", "cuda::memory_order_relaxed");
    [
        (DropSync, r"((?:\w+->)?\bcoop\.sync\(\)|__sync(?:threads|warp)\([^;]*\));", nothing),
        (DropFence, r"((?:\w+::)*\w*(?:thread_fence|threadfence|fence_release|fence_acquire)\w*(?:<\w+>)?\([^;]*\));", nothing),
        (RelaxOrder, r"((?:\w+::)*(?:(?:acquire|release)OrderOf\(\w+\)|memory_order_(?:acquire|release|acq_rel|seq_cst)))", relaxed),
        (RelaxOrder, r"\.load\((ord|order)\)", relaxed),
        (NarrowOffset, r"\)\) \+ (\w*[oO]ffset)\b", "uint32_t($1)"),
        (DropConsistency, r"if \((lastIssuedGet > lastVisibleGet)\)", "false"),
        (DropDoorbell, r"(\w+_write_db<\w+>\([^;]*\));", nothing),
    ]
    .map(|(mutation, pattern, replacement)| (mutation, Regex::new(pattern).unwrap(), replacement))
});
/// Comments, strings, the preprocessor's lines and assertions.
static NO_CODE: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"//.*",
        r"(?s:/\*.*?\*/)",
        r#""(?:\\.|[^"\\\n])*""#,
        r"(?m:^[ \t]*#(?:.*\\\n)*.*)",
        r"\b(?:static_)?assert\([^;]*\)",
    ];
    Regex::new(&kinds.join("|")).unwrap()
});

/// A header, and the sites that have been found in it.
pub struct Search<'a> {
    file: &'a Path,
    text: &'a str,
    /// The text, with spaces in place of all that is not code.
    pub code: String,
    sites: Vec<Site>,
}

impl<'a> Search<'a> {
    pub fn new(file: &'a Path, text: &'a str) -> Self {
        let blank = |found: &Captures| -> String {
            found[0].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect()
        };
        Self { file, text, code: NO_CODE.replace_all(text, blank).into(), sites: Vec::new() }
    }

    /// Notes a site, in whose `replacement` `$1` stands for what it replaces.
    pub fn add(&mut self, mutation: Mutation, bytes: Range<usize>, replacement: &str) {
        use Mutation::*;
        let (code, original, Range { start, end }) = (&self.code, &self.text[bytes.clone()], bytes);
        let line_of = |at: usize| code[..at].matches('\n').count() + 1;
        let (first, last) = match mutation {
            DropSync | DropFence | DropDoorbell | DropCall | NegateCondition => (start, end),
            _ => {
                let after_previous = code[..start].rfind(';').map_or(0, |at| at + 1);
                let first = code.len() - code[after_previous..].trim_start().len();
                (first, code[end..].find(';').map_or(end, |at| end + at))
            }
        };
        let replacement = replacement.replace("$1", original);
        self.sites.push(Site {
            mutation,
            edit: Edit {
                file: self.file.into(),
                bytes: start..end,
                replacement,
                ..Edit::default()
            },
            line: line_of(start),
            column: start + 1 - code[..start].rfind('\n').map_or(0, |at| at + 1),
            statement: line_of(first)..=line_of(last),
            original: original.split_whitespace().collect::<Vec<_>>().join(" "),
        });
    }

    /// In the order of the file.
    pub fn sites(mut self) -> Vec<Site> {
        self.sites.sort_by_key(|site| site.edit.bytes.start);
        self.sites
    }
}

/// The places that order memory or threads.
pub fn sites(file: &Path, text: &str) -> Vec<Site> {
    let mut search = Search::new(file, text);
    let code = search.code.clone();
    for (mutation, pattern, replacement) in PATTERNS.iter() {
        for found in pattern.captures_iter(&code).filter_map(|groups| groups.get(1)) {
            if !search.sites.iter().any(|site| site.edit.bytes.contains(&found.start())) {
                search.add(*mutation, found.range(), replacement);
            }
        }
    }
    search.sites()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doorbell_and_a_consistency_step_are_found_where_they_are_used() {
        let text = "void common_write_db(uint64_t* db) { *db = 1; }\n\
            common_write_db<scope>(\n  load(&qp->db), value);\n\
            if (lastIssuedGet > lastVisibleGet) {\n  post();\n}\n";
        let found = sites(Path::new("qp.cuh"), text);
        let found: Vec<_> = found.iter().map(|it| (it.mutation, it.statement.clone())).collect();
        assert_eq!(found, [(Mutation::DropDoorbell, 2..=3), (Mutation::DropConsistency, 4..=5)]);
    }

    #[test]
    fn each_kind_is_found_once_and_comments_are_left_alone() {
        let text = "// é coop.sync();\n\
            this->coop.sync(); /* memory_order_acquire\n */\n\
            cuda::atomic_thread_fence(a::releaseOrderOf(order));\n\
            post(\n  base(f(w)) + dstOffset,\n  cell.load(ord), cuda::memory_order_relaxed);\n\
            session.sync(coop, cuda::memory_order_acq_rel);\n";
        let described: Vec<_> = sites(Path::new("gin.h"), text)
            .iter()
            .map(|it| {
                assert_eq!(text[it.edit.bytes.clone()], it.original);
                format!("{} {:?} {} > {}", it.line, it.statement, it.original, it.edit.replacement)
            })
            .collect();
        assert_eq!(
            described,
            [
                "2 2..=2 this->coop.sync() > (void)0",
                "4 4..=4 cuda::atomic_thread_fence(a::releaseOrderOf(order)) > (void)0",
                "6 5..=7 dstOffset > uint32_t(dstOffset)",
                "7 5..=7 ord > cuda::memory_order_relaxed",
                "8 8..=8 cuda::memory_order_acq_rel > cuda::memory_order_relaxed",
            ]
        );
    }
}
