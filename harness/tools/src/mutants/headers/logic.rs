//! Finding the places in a header at which its logic can be broken. This goes by the text alone, so a
//! few of the mutants do not compile.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::mutants::headers::sites::{Mutation, Search, Site, sites};

static CONDITION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(?:if|while)\s*\(").unwrap());
/// The start of a statement, and a function's name up to its parenthesis.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:[;{})]|\belse)\s+((?:\w+(?:::|\.|->))*(\w+)(?:<[^;(){}]*>)?\()").unwrap()
});
const NOT_FUNCTIONS: [&str; 5] = ["if", "for", "while", "switch", "return"];
/// The first group of each is what is replaced. The spaces tell a comparison from a template's brackets.
static OFF_BY_ONE: LazyLock<[(Regex, &str); 6]> = LazyLock::new(|| {
    [
        (r" (<) ", "<="),
        (r" (<=) ", "<"),
        (r" (>) ", ">="),
        (r" (>=) ", ">"),
        (r"[\w)\]] [+-] (1)[uUlL]*\b[^.]", "0"),
        (r"[\w)]\[(\s*[^\[\]\s][^\[\]]*)\]", "($1) + 1"),
    ]
    .map(|(pattern, replacement)| (Regex::new(pattern).unwrap(), replacement))
});

/// What lies between the parenthesis that ends at `start` and its partner.
fn enclosed(code: &str, start: usize) -> Option<Range<usize>> {
    let mut depth = 1;
    let length = code[start..].bytes().position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    })?;
    Some(start..start + length)
}

/// In the order of the file. They leave out what [`sites`] breaks.
pub fn logic_sites(file: &Path, text: &str) -> Vec<Site> {
    let mut search = Search::new(file, text);
    let code = search.code.clone();
    for condition in CONDITION.find_iter(&code).filter_map(|it| enclosed(&code, it.end())) {
        search.add(Mutation::NegateCondition, condition, "!($1)");
    }
    for groups in CALL.captures_iter(&code).filter(|it| !NOT_FUNCTIONS.contains(&&it[2])) {
        let Some(head) = groups.get(1) else { continue };
        let end = enclosed(&code, head.end()).map(|arguments| arguments.end + 1);
        if let Some(end) = end.filter(|&end| code[end..].starts_with(';')) {
            search.add(Mutation::DropCall, head.start()..end, "(void)0");
        }
    }
    for (pattern, replacement) in OFF_BY_ONE.iter() {
        for found in pattern.captures_iter(&code).filter_map(|groups| groups.get(1)) {
            search.add(Mutation::OffByOne, found.range(), replacement);
        }
    }
    let (mut found, of_order) = (search.sites(), sites(file, text));
    found.retain(|site| of_order.iter().all(|other| other.edit.bytes != site.edit.bytes));
    found
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use gin_kernels::SOURCES;

    use super::*;

    #[test]
    fn each_kind_is_found_in_code_and_nowhere_else() {
        let text = "#if A < 2\n\
            template <bool B> void f(vector<int> v) {\n\
              if constexpr (B) coop.sync();\n\
              if (g(a) < n) ring::post<B>(q[i], h(n - 1));\n\
              asm volatile(\"st [%0], a < b;\"); // if (c) k();\n\
              Queue queue(x + 10);\n\
              x =\n  load(y);\n\
              return (x);\n\
            }\n";
        let described =
            |it: &Site| format!("{} {} > {}", it.line, it.original, it.edit.replacement);
        assert_eq!(
            Vec::from_iter(logic_sites(Path::new("gin.h"), text).iter().map(described)),
            [
                "4 g(a) < n > !(g(a) < n)",
                "4 < > <=",
                "4 ring::post<B>(q[i], h(n - 1)) > (void)0",
                "4 i > (i) + 1",
                "4 1 > 0",
            ]
        );
    }

    /// Every site of one kind is broken at once, which takes one run of the compiler.
    #[test]
    fn the_references_headers_compile_with_each_kind_of_mutant() {
        let cpu = concat!(env!("CARGO_MANIFEST_DIR"), "/../../kernels/cpu/threads.h");
        for mutation in [Mutation::NegateCondition, Mutation::OffByOne, Mutation::DropCall] {
            let (folder, mut broken) = (tempfile::tempdir().unwrap(), 0);
            let threads = fs::read_to_string(cpu).unwrap();
            for (path, text) in SOURCES.iter().copied().chain([("cpu/threads.h", &*threads)]) {
                let (mut text, mut untouched) = (text.to_owned(), text.len());
                let is_broken = ["reference/gin.h", "reference/ring.h", "reference/barrier.h"];
                let found = logic_sites(Path::new(path), &text).into_iter().rev();
                // Nothing can be added to an index that is an `enum class`, so a run drops those.
                let found = found.filter(|it| !it.original.starts_with("Operand::"));
                for Site { edit, .. } in found.filter(|it| it.mutation == mutation) {
                    if is_broken.contains(&path) && edit.bytes.end <= untouched {
                        (untouched, broken) = (edit.bytes.start, broken + 1);
                        text.replace_range(edit.bytes, &edit.replacement);
                    }
                }
                let path = folder.path().join(path);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
            assert!(broken >= 10, "{mutation}: {broken}");
            let flags = "-std=c++17 -fsyntax-only -w -Ireference -x c++ interpreter/whole.cu";
            let run = Command::new("c++").args(flags.split(' ')).current_dir(&folder).output();
            let run = run.unwrap();
            assert!(run.status.success(), "{mutation}: {}", String::from_utf8_lossy(&run.stderr));
        }
    }
}
