//! Which lines of the headers a kernel's code came from.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gin_device::EDITED_HEADERS;
use regex::Regex;

use crate::mutants::headers::sites::Site;

static FILE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\.file\s+(\d+)\s+"([^"]*)""#).unwrap());
/// An instruction's own place, or that of a call which it was inlined into.
static PLACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)").unwrap());

pub struct Reach(HashSet<(PathBuf, usize)>);

impl Reach {
    pub fn of(ptx: &str) -> Self {
        let header = |groups: regex::Captures| {
            let (_, within) = groups[2].rsplit_once(&format!("{EDITED_HEADERS}/"))?;
            Some((groups[1].to_owned(), without_detours(Path::new(within))))
        };
        let files: HashMap<_, _> = FILE.captures_iter(ptx).filter_map(header).collect();
        let place = |groups: regex::Captures| {
            Some((files.get(&groups[1])?.clone(), groups[2].parse().ok()?))
        };
        Self(PLACE.captures_iter(ptx).filter_map(place).collect())
    }

    pub fn includes(&self, site: &Site) -> bool {
        site.statement.clone().any(|line| self.0.contains(&(site.edit.file.clone(), line)))
    }
}

/// Headers include each other by paths such as `impl/../gin/gin.h`.
fn without_detours(path: &Path) -> PathBuf {
    path.iter().fold(PathBuf::new(), |mut direct, part| {
        if part == ".." {
            _ = direct.pop()
        } else {
            direct.push(part)
        }
        direct
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutants::headers::sites::sites;

    #[test]
    fn a_line_is_reached_by_its_own_code_or_by_code_inlined_into_it() {
        let reach = Reach::of(
            ".loc 2 1 3\n.loc 1 4 5, function_name $L__info_string0, inlined_at 2 3 7\n\
             .file 1 \"/cache/.tmp/device/gin.h\"\n.file 2 \"/cache/.tmp/edited/impl/../gin.h\"\n",
        );
        let all = sites(Path::new("gin.h"), &"coop.sync();\n".repeat(4));
        assert_eq!(
            Vec::from_iter(all.iter().map(|site| reach.includes(site))),
            [true, false, true, false]
        );
    }
}
