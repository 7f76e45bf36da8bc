//! A finding in the program's own terms, and as reports have it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use gin_api::Kind;
use gin_preload::check::event::Site;
use gin_report::words::one_line;
use serde_json::{Value, json};

use crate::check::finding::{self, Action, Finding, Mistake, Object, Side};
use crate::check::probe::{Line, Location};
use crate::check::words::{Explanation, deed, explain, name};

/// No more of a source file is read to quote a line, and no more of the line is quoted.
const MOST_SOURCE_BYTES: u64 = 16 << 20;
const MOST_QUOTED: usize = 160;

pub(crate) struct Located {
    finding: Finding,
    /// That of each side, if a kernel is its doer.
    locations: Vec<Option<Location>>,
}

/// What tells one place from another. The compiler makes many instructions of one line.
#[derive(PartialEq)]
enum Identity<'a> {
    Lines(Vec<(&'a Path, u64)>),
    Instruction(Option<Site>),
}

impl Located {
    pub fn new(finding: Finding, mut locate: impl FnMut(Site) -> Location) -> Self {
        let locations = finding.sides.iter().map(|side| side.site.map(&mut locate)).collect();
        Self { finding, locations }
    }

    /// Adds it to `all`, or to the count of the same mistake at the same lines.
    pub fn merge_into(self, all: &mut Vec<Self>) {
        let is_same = |other: &Self| {
            other.finding.mistake.kind() == self.finding.mistake.kind()
                && other.identities() == self.identities()
        };
        match all.iter_mut().find(|other| is_same(other)) {
            Some(same) => {
                same.finding.times = same.finding.times.saturating_add(self.finding.times)
            }
            None => all.push(self),
        }
    }

    fn sides(&self) -> impl Iterator<Item = (&Side, Option<&Location>)> {
        self.finding.sides.iter().zip(self.locations.iter().map(Option::as_ref))
    }

    fn identities(&self) -> Vec<Identity<'_>> {
        let each = self.sides().map(|(side, location)| match location {
            Some(Location { lines, .. }) if !lines.is_empty() => {
                Identity::Lines(lines.iter().map(|it| (path_of(it), it.line.into())).collect())
            }
            _ => Identity::Instruction(side.site),
        });
        each.collect()
    }

    pub fn lacks_lines(&self) -> bool {
        self.locations.iter().flatten().any(|location| location.lines.is_empty())
    }

    pub fn to_report(&self) -> gin_api::Finding {
        let Finding { mistake, sides, times, .. } = &self.finding;
        let rank = sides.first().map_or(0, |side| side.rank);
        let mut found = gin_api::Finding::new(rank as usize, kind_of(*mistake), self.message());
        for (prefix, location) in ["", "other_"].into_iter().zip(&self.locations) {
            let line = location.as_ref().and_then(|it| it.lines.first());
            let file = line.and_then(|it| path_of(it).file_name()).map(|it| it.to_string_lossy());
            found = found
                .with(&format!("{prefix}kernel"), location.as_ref().map(|it| &*it.kernel))
                .with(&format!("{prefix}file"), file)
                .with(&format!("{prefix}line"), line.map(|it| it.line));
        }
        let awaited = sides.iter().find_map(|side| match side.action {
            Action::Wait { on, .. } => Some(on),
            _ => None,
        });
        found = match self.finding.object.or(awaited) {
            Some(Object::Window { window, offset, bytes, .. }) => {
                found.with("window", window).with("offset", offset).with("bytes", bytes)
            }
            Some(Object::Signal { context, signal, .. }) => {
                found.with("context", context).with("signal", signal)
            }
            Some(Object::Counter { context, counter, .. }) => {
                found.with("context", context).with("counter", counter)
            }
            Some(Object::Context { context, .. } | Object::Queue { context, .. }) => {
                found.with("context", context)
            }
            None => found,
        };
        let sides: Vec<_> = self.sides().map(|(side, at)| side_as_json(side, at)).collect();
        let fix = explain(*mistake).fix;
        found.with("sides", sides).with("times", *times).with("fix", fix)
    }

    fn message(&self) -> String {
        let Finding { mistake, object, times, .. } = &self.finding;
        let Explanation { headline, why, fix } = explain(*mistake);
        let mut lines = vec![headline];
        let again =
            if *times > 1 { format!(", the first of {times} times") } else { String::new() };
        lines.extend(object.map(|object| format!("where: {}{again}", name(object))));
        lines.extend(self.deeds());
        lines.extend([format!("why: {why}"), format!("fix: {fix}")]);
        lines.join("\n  ")
    }

    /// What each side does and where, in lines of text.
    pub fn deeds(&self) -> Vec<String> {
        let (Finding { mistake, object, .. }, mut lines) = (&self.finding, Vec::new());
        for (index, (side, location)) in self.sides().enumerate() {
            let is_reader = index == 0 && mistake.kind() == finding::Kind::ReadTooEarly;
            let reads_source = is_reader && matches!(side.action, Action::Put { .. });
            lines.push(deed(side, *object) + if reads_source { ", from those bytes" } else { "" });
            match location {
                Some(location) => lines.extend(place(location).iter().map(|it| format!("  {it}"))),
                None if matches!(side.action, Action::Load | Action::Store) => {
                    lines.push("  on the host".into())
                }
                None => {}
            }
        }
        lines
    }
}

fn kind_of(mistake: Mistake) -> Kind {
    match mistake.kind() {
        finding::Kind::ReadTooEarly => Kind::ReadTooEarly,
        finding::Kind::SourceReused => Kind::SourceReused,
        finding::Kind::Overwritten => Kind::Overwritten,
        finding::Kind::OutOfBounds => Kind::OutOfBounds,
        finding::Kind::Misuse => Kind::Misuse,
        finding::Kind::Deadlock => Kind::Deadlock,
    }
}

fn side_as_json(side: &Side, location: Option<&Location>) -> Value {
    let mut value = json!(side.action);
    value["rank"] = json!(side.rank);
    if let Some(Location { kernel, offset, lines }) = location {
        (value["kernel"], value["instruction"]) = (json!(kernel), json!(offset));
        let as_json = |it: &Line| json!({ "file": path_of(it).to_string_lossy(), "line": it.line });
        if let Some((first, callers)) = lines.split_first() {
            let first = as_json(first);
            (value["file"], value["line"]) = (first["file"].clone(), first["line"].clone());
            value["inlined_at"] = callers.iter().map(as_json).collect();
        }
    }
    value
}

fn path_of(line: &Line) -> &Path {
    Path::new(&line.file)
}

/// The line with its text, and then each that it was inlined at.
fn place(Location { kernel, offset, lines }: &Location) -> Vec<String> {
    let kernel = one_line(kernel);
    let Some((first, callers)) = lines.split_first() else {
        return vec![format!("at {kernel}+{offset:#x}")];
    };
    let here = std::env::current_dir().unwrap_or_default();
    let shown = |it: &Line| {
        let path = path_of(it).strip_prefix(&here).unwrap_or(path_of(it));
        format!("{}:{}", one_line(&path.to_string_lossy()), it.line)
    };
    let mut text = vec![format!("at {}, in {kernel}", shown(first))];
    text.extend(quote(first).map(|source| format!("  | {source}")));
    text.extend(callers.iter().map(|caller| format!("called from {}", shown(caller))));
    text
}

/// `None` if the source is not at hand.
fn quote(line: &Line) -> Option<String> {
    let file = File::open(Some(path_of(line)).filter(|path| path.is_file())?).ok()?;
    let index = (line.line as usize).checked_sub(1)?;
    let text = BufReader::new(file.take(MOST_SOURCE_BYTES)).split(b'\n').nth(index)?.ok()?;
    Some(one_line(String::from_utf8_lossy(&text).trim()).chars().take(MOST_QUOTED).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::finding::{Arrivals, Assurance, Awaited};

    fn side(rank: u32, offset: u32, action: Action) -> Side {
        Side { rank, site: Some(Site { function: 1, offset }), action }
    }

    /// Each line of `file` has 16 bytes of instructions.
    fn located(finding: Finding, file: Option<&Path>) -> Located {
        Located::new(finding, |Site { offset, .. }| {
            let line = |file: &Path| Line { file: file.display().to_string(), line: offset / 16 };
            Location { kernel: "exchange".into(), offset, lines: Vec::from_iter(file.map(line)) }
        })
    }

    fn early_read(load: u32) -> Finding {
        Finding {
            mistake: Mistake::ReadBeforeArrival { after: Assurance::WeakSignal },
            object: Some(Object::Window { rank: 1, window: 2, offset: 64, bytes: 4 }),
            sides: vec![
                side(1, load, Action::Load),
                side(0, 16, Action::Put { peer: 1, context: 3 }),
            ],
            times: 2,
        }
    }

    #[test]
    fn both_sides_are_named_and_quoted_once_for_each_pair_of_lines() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a.cu");
        std::fs::write(&file, "  put();\n  load(\x1b);\n  loadAgain();\n").unwrap();
        let mut all = Vec::new();
        for load in [32, 40, 48] {
            located(early_read(load), Some(&file)).merge_into(&mut all);
        }
        assert_eq!(all.len(), 2);
        let found = all[0].to_report();
        let expected = format!(
            "where: 4 bytes at offset 64 of window 2 on rank 1, the first of 4 times
  rank 1 reads
    at {0}:2, in exchange
      | load(\\u{{1b}});
  rank 0 puts to rank 1 on context 3
    at {0}:1, in exchange
      | put();
  why: The reader has seen only a weak signal",
            file.display()
        );
        assert!(found.message.contains(&expected), "{}", found.message);
        assert_eq!((found.kind, found.rank), (Kind::ReadTooEarly, 1));
        let fields = ["file", "line", "other_line", "window", "offset"].map(|it| &found.fields[it]);
        assert_eq!(json!(fields), json!(["a.cu", 2, 1, 2, 64]));
    }

    #[test]
    fn with_no_lines_a_deadlock_names_the_kernel_and_what_has_come() {
        let wait = Action::Wait {
            on: Object::Signal { rank: 0, context: 1, signal: 5 },
            value: Some(2),
            arrivals: vec![Arrivals { from: 1, count: 2 }],
            awaited: Some(Awaited { least: 3, most: Some(3) }),
            is_barrier: false,
        };
        let sides = vec![side(0, 0x1a0, wait), Side { rank: 1, site: None, action: Action::Ended }];
        let deadlock = Finding { mistake: Mistake::Deadlock, object: None, sides, times: 1 };
        let deadlock = located(deadlock, None);
        let found = deadlock.to_report();
        let expected =
            "rank 0 waits for signal 5 of context 1 on rank 0, which is 2 (2 from rank 1) and must reach 3
    at exchange+0x1a0
  rank 1 has ended";
        assert!(found.message.contains(expected) && deadlock.lacks_lines(), "{}", found.message);
        assert_eq!(found.fields["signal"], 5);
    }
}
