//! Every relative link in the project's Markdown leads to a file, and to a heading if it names one.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::job::project_file;

/// Builds and runs leave Markdown of their own in `target` and `results`.
fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || ["target", "results"].contains(&name.as_str()) {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            pages.extend(pages_under(&entry.path()));
        } else if name.ends_with(".md") {
            pages.push(entry.path());
        }
    }
    pages
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let mut times_seen = HashMap::new();
    let anchor = |heading: &str| {
        let mut name = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        name.retain(|it| it.is_alphanumeric() || "-_".contains(it));
        match *times_seen.entry(name.clone()).and_modify(|times| *times += 1).or_insert(0) {
            0 => name,
            times => format!("{name}-{times}"),
        }
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let file = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    file.exists() && (anchor.is_empty() || anchors(&file).iter().any(|it| it == anchor))
}

fn broken_links(page: &Path) -> Vec<String> {
    let inline_or_defined = Regex::new(r"(?m)(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)").unwrap();
    let text = prose(page);
    let links = inline_or_defined.captures_iter(&text).map(|found| found[1].to_owned());
    links.filter(|link| !link.contains("://") && !leads_somewhere(page, link)).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let pages = pages_under(&project_file(""));
    assert!(pages.contains(&project_file("docs/terms.md")), "{pages:?}");
    let checked = pages.iter().map(|page| (page, broken_links(page)));
    let broken: Vec<_> = checked.filter(|(_, links)| !links.is_empty()).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_file_or_heading_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("a.md");
    let text = "# RCCL's `gin.h`\n# Twice\n# Twice\n```\n# Comment [a](in-code.md)\n```\n\
        [a](#rccls-ginh) [a](a.md#twice-1) [a](https://example.com/b.md)\n\
        [a](b.md) [a](#comment) [a](a.md#twice-2)\n[name]: c.md\n";
    fs::write(&page, text).unwrap();
    assert_eq!(broken_links(&page), ["b.md", "#comment", "a.md#twice-2", "c.md"]);
}
