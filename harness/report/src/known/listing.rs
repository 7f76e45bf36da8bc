//! The known defects as `gin-tests defects` prints them.

use super::{Defect, KnownDefects, Version};
use crate::words::{count, one_line};

impl KnownDefects {
    /// Those of `target` in `release`, worst first. `None` stands for any.
    pub fn listing(&self, target: Option<&str>, release: Option<&Version>) -> String {
        let release = release.map(Version::to_string);
        let is_in = |defect: &&Defect| {
            target.is_none_or(|it| defect.covers_target(it))
                && release.as_ref().is_none_or(|it| defect.covers_version(it))
        };
        let mut defects: Vec<_> = self.0.iter().filter(is_in).collect();
        defects.sort_by_key(|it| (it.severity().is_none(), it.severity()));
        let scope: Vec<_> = target.into_iter().chain(release.as_deref()).collect();
        let scope =
            if scope.is_empty() { String::new() } else { format!(" in {}", scope.join(" ")) };
        let entries: String = defects.iter().map(|defect| entry(defect)).collect();
        format!("{entries}{}{scope}\n", count(defects.len(), "known defect"))
    }
}

fn entry(defect: &Defect) -> String {
    let severity = defect.severity().map_or("unrated".into(), |it| it.to_string());
    let cases: Vec<_> = defect.cases.get_ref().iter().map(|id| id.get_ref().as_str()).collect();
    let evidence = if defect.was_seen() { "" } else { "; read in the source, and not yet seen" };
    let workaround = defect.workaround().map(|it| format!("  workaround: {}\n", one_line(it)));
    format!(
        "{severity}: {}\n  where: {}{evidence}\n  cases: {}\n{}\n",
        one_line(defect.reason.get_ref()),
        defect.scope(),
        cases.join(", "),
        workaround.unwrap_or_default()
    )
}
