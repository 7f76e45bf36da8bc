//! The known defects as `gin-tests defects` prints them.

use anyhow::{Result, ensure};

use super::{Defect, KnownDefects, Version};
use crate::words::{count, one_line};

impl KnownDefects {
    /// Those of `target` in `release`, worst first and limitations last. `None` stands for any.
    pub fn listing(&self, target: Option<&str>, release: Option<&Version>) -> Result<String> {
        let targets = match (target, release) {
            (None, Some(release)) => Some(self.targets_with(release)?),
            _ => target.map(|target| vec![target]),
        };
        let release = release.map(Version::to_string);
        let is_in = |defect: &&Defect| {
            targets.as_ref().is_none_or(|all| all.iter().any(|it| defect.covers_target(it)))
                && release.as_ref().is_none_or(|it| defect.covers_version(it))
        };
        let mut defects: Vec<_> = self.0.iter().filter(is_in).collect();
        defects.sort_by_key(|it| (it.is_limitation(), it.severity().is_none(), it.severity()));
        let scope: Vec<_> = target.into_iter().chain(release.as_deref()).collect();
        let scope =
            if scope.is_empty() { String::new() } else { format!(" in {}", scope.join(" ")) };
        let entries: String = defects.iter().map(|defect| entry(defect)).collect();
        let limitations = defects.iter().filter(|it| it.is_limitation()).count();
        let mut total = count(defects.len() - limitations, "known defect");
        total.extend(
            (limitations > 0).then(|| format!(" and {}", count(limitations, "limitation"))),
        );
        Ok(format!("{entries}{total}{scope}\n"))
    }

    /// The targets of which `release` may be one. An entry for every release of NVSHMEM is not about
    /// NCCL's 2.30.7.
    fn targets_with(&self, release: &Version) -> Result<Vec<&str>> {
        let alike = self.0.iter().filter(|defect| defect.is_numbered_like(release));
        let targets =
            Vec::from_iter(alike.filter_map(|it| Some(it.target.as_ref()?.get_ref().as_str())));
        ensure!(
            !targets.is_empty(),
            "no listed release is numbered like {release}; name its library with --target"
        );
        Ok(targets)
    }
}

fn entry(defect: &Defect) -> String {
    let severity = defect.severity().map_or("unrated".into(), |it| it.to_string());
    let grade = if defect.is_limitation() { "limitation" } else { &severity };
    let cases: Vec<_> = defect.cases.get_ref().iter().map(|id| id.get_ref().as_str()).collect();
    let evidence = if defect.was_seen() { "" } else { "; read in the source, and not yet seen" };
    let notes = [
        ("promise", defect.promise.as_deref()),
        ("no defect", defect.limitation.as_deref()),
        ("workaround", defect.workaround()),
    ];
    let line =
        |(name, text): (_, Option<&str>)| Some(format!("  {name}: {}\n", one_line(text?.trim())));
    format!(
        "{grade}: {}\n  where: {}{evidence}\n  cases: {}\n{}\n",
        one_line(defect.reason.get_ref()),
        defect.scope(),
        cases.join(", "),
        String::from_iter(notes.into_iter().filter_map(line))
    )
}
