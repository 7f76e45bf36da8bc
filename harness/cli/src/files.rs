//! Which files a command reads and writes, and whether any two of them are one.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gin_report::store::{draft_path, events_path, is_standard_output};
use gin_tools::fuzz::FuzzProgram;

use crate::args::{Args, Command};

/// How many symbolic links Linux follows.
const MOST_LINKS: usize = 40;

/// What an output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// The report of the cases, which has its events beside it.
    Report,
    ToolReport,
    Junit,
    GtestXml,
    GtestJson,
    Html,
    Log,
    Trace,
    Plot,
    FuzzProgram,
    ReproProgram,
    /// The folder of a matrix.
    Grid,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub content: Content,
    pub path: PathBuf,
    /// The flag that moves it.
    flag: &'static str,
    /// Whether the user has left its path to us.
    pub is_default: bool,
}

struct Input {
    /// What the user knows it as.
    name: &'static str,
    path: PathBuf,
}

const RERUN: &str = "--rerun-failed";

pub struct Files {
    inputs: Vec<Input>,
    outputs: Vec<Output>,
}

/// What a path leads to, whichever way it is spelt.
#[derive(PartialEq, Eq)]
enum Place {
    StandardOutput,
    File {
        device: u64,
        inode: u64,
    },
    /// A file that does not exist yet.
    Vacant(PathBuf),
}

impl Place {
    /// `None` for `/dev/null`, which anything may share.
    fn of(path: &Path) -> Option<Self> {
        if is_standard_output(path) {
            return Some(Self::StandardOutput);
        }
        let path = resolve(path, MOST_LINKS);
        (path != Path::new("/dev/null")).then(|| match path.metadata() {
            Ok(file) => Self::File { device: file.dev(), inode: file.ino() },
            Err(_) => Self::Vacant(path),
        })
    }
}

/// As `canonicalize`, for a path whose end may not exist yet.
fn resolve(path: &Path, links_left: usize) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let Some(folder) = path.parent().map(|folder| resolve(folder, links_left)) else { return path };
    match (path.read_link(), path.file_name()) {
        (Ok(target), _) if links_left > 0 => resolve(&folder.join(target), links_left - 1),
        (_, Some(name)) => folder.join(name),
        // It ends in `..`.
        (_, None) => folder.parent().unwrap_or(&folder).into(),
    }
}

impl Output {
    /// Every file that writing it touches.
    fn footprint(&self) -> Vec<PathBuf> {
        if self.content == Content::Grid {
            return gin_tools::matrix::files_in(&self.path).collect();
        }
        let mut paths = vec![self.path.clone()];
        if !is_standard_output(&self.path) && (self.path.is_file() || !self.path.exists()) {
            // What goes beside a symbolic link goes beside its target.
            let real = if self.path.is_symlink() {
                resolve(&self.path, MOST_LINKS)
            } else {
                self.path.clone()
            };
            paths.extend((self.content == Content::Report).then(|| events_path(&real)));
            paths.push(draft_path(&real));
        }
        paths
    }

    /// The first of its files that is among `paths`.
    fn overlap(&self, paths: &[PathBuf]) -> Option<PathBuf> {
        let places: Vec<_> = paths.iter().filter_map(|path| Place::of(path)).collect();
        self.footprint().into_iter().find(|it| Place::of(it).is_some_and(|it| places.contains(&it)))
    }

    fn title(&self) -> String {
        if self.is_default { format!("the default of {}", self.flag) } else { self.flag.into() }
    }

    /// A program of `repro` or `fuzz` is often all that there is of a failure, so only its own kind may
    /// replace a file. Nothing replaces an executable, which `--json ./program` takes for its path.
    fn would_replace_stranger(&self) -> bool {
        let is_taken = self.path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
            && !is_standard_output(&self.path);
        is_taken
            && match self.content {
                Content::ReproProgram => !gin_tools::repro::is_program(&self.path),
                Content::FuzzProgram => FuzzProgram::read(&self.path).is_err(),
                _ => is_executable(&self.path),
            }
    }
}

fn is_executable(path: &Path) -> bool {
    let mut start = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start == *b"\x7fELF" || start.starts_with(b"#!"))
}

/// Where `bench` draws its results by default, if its report goes to `report`.
pub fn plot_beside(report: &Path) -> Option<PathBuf> {
    report.extension().is_some_and(|it| it == "json").then(|| report.with_extension("svg"))
}

impl Files {
    /// `unknown` are the words of the command line that were not understood.
    pub fn of(args: &Args, unknown: &[OsString]) -> Self {
        let mut files = Self { inputs: Vec::new(), outputs: Vec::new() };
        files.read("the command line", unknown.iter().filter(|word| Path::new(word).is_file()));
        files.read("--expect", &args.flags.cases.expect);
        files.read("--lib", &args.flags.system.library.lib);
        for target in args.flags.targets {
            files.read("the library's configuration", target.configuration(None).files);
        }
        files.read("the executable", std::env::current_exe());
        files.add_those_of(args);
        if args.lists() {
            files.outputs.retain(|output| output.content == Content::Log);
        }
        files
    }

    fn add_those_of(&mut self, args: &Args) {
        use Content::*;
        let report = &args.flags.report;
        let mut write_report = |content, default: &str| {
            let is_default = report.json.is_none();
            let path = report.json.clone().unwrap_or(format!("results/{default}.json").into());
            self.outputs.push(Output { content, path: path.clone(), flag: "--json", is_default });
            path
        };
        match &args.command {
            Command::Run(run) => {
                write_report(Report, if run.dry_run { "latest-plan" } else { "latest" });
                self.read(RERUN, &run.rerun_failed);
                self.write(Junit, "--junit", &run.junit);
                self.write(Html, "--html", &run.html);
                self.write(Log, "--logfile", &run.logfile);
                if let Some(output) = &run.gtest.gtest_output {
                    let content = if output.is_json { GtestJson } else { GtestXml };
                    self.write(content, "--gtest_output", [&output.path]);
                }
            }
            Command::Bench(bench) => {
                let beside = plot_beside(&write_report(ToolReport, "latest-bench"));
                let is_default = bench.svg.is_none();
                let plot = |path| Output { content: Plot, path, flag: "--svg", is_default };
                self.outputs.extend(bench.svg.clone().or(beside).map(plot));
            }
            Command::Mutants(it) if it.headers => {
                _ = write_report(ToolReport, "latest-header-mutants")
            }
            Command::Mutants(_) => _ = write_report(ToolReport, "latest-mutants"),
            Command::Fuzz(fuzz) => {
                write_report(ToolReport, "latest-fuzz");
                self.read("--replay", &fuzz.replay);
                self.write(FuzzProgram, "--save", &fuzz.save);
            }
            Command::Doctor(_) => self.write(ToolReport, "--json", &report.json),
            Command::Matrix(matrix) => {
                self.read("--from", &matrix.from);
                self.write(Grid, "--output", [&matrix.output]);
            }
            Command::Exec(exec) => self.read("the program", &exec.program.command),
            Command::Check(check) => {
                write_report(Report, "latest-check");
                self.read("the program", &check.program.command);
                self.write(Junit, "--junit", &check.junit);
            }
            Command::Repro(repro) => {
                self.read("repro", Some(&repro.case).filter(|case| Path::new(case).exists()));
                self.write(ReproProgram, "--output", [&repro.output]);
            }
            Command::Compare(_)
            | Command::Defects(_)
            | Command::Compile(_)
            | Command::Completions { .. } => {}
        }
        self.write(Trace, "--trace", &report.trace);
    }

    fn read(&mut self, name: &'static str, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        self.inputs.extend(paths.into_iter().map(|it| Input { name, path: it.as_ref().into() }));
    }

    fn write(
        &mut self,
        content: Content,
        flag: &'static str,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) {
        let output = |path: &Path| Output { content, path: path.into(), flag, is_default: false };
        self.outputs.extend(paths.into_iter().map(|path| output(path.as_ref())));
    }

    /// Why the output at `index` must be left alone, if it must. A report may take the place of the
    /// one that it reruns, but only once the rerun `starts`.
    fn objection_to(&self, index: usize, starts: bool) -> Option<String> {
        let (output, title) = (&self.outputs[index], self.outputs[index].title());
        let may_replace =
            |input: &Input| starts && input.name == RERUN && output.content == Content::Report;
        let of_input = self.inputs.iter().filter(|input| !may_replace(input)).find_map(|input| {
            let path = output.overlap(std::slice::from_ref(&input.path))?;
            Some(format!(
                "{title} would replace {}, which is read for {}",
                path.display(),
                input.name
            ))
        });
        let mut others = self.outputs.iter().enumerate().filter(|(other, _)| *other != index);
        let of_output = others.find_map(|(_, other)| {
            let path = output.overlap(&other.footprint())?;
            Some(format!(
                "two outputs would go to {}: {title} and {}",
                path.display(),
                other.title()
            ))
        });
        let of_stranger = output.would_replace_stranger().then(|| {
            let path = output.path.display();
            format!(
                "{title} would replace {path}, which it did not write; remove that, or name another"
            )
        });
        of_input.or(of_output).or(of_stranger)
    }

    /// Why the command must be refused, if it must.
    pub fn objection(&self) -> Option<String> {
        (0..self.outputs.len()).find_map(|index| self.objection_to(index, true))
    }

    /// The outputs that can be written with no harm to any other file.
    pub fn safe_outputs(&self, starts: bool) -> Vec<Output> {
        let safe = (0..self.outputs.len()).filter(|&it| self.objection_to(it, starts).is_none());
        safe.map(|index| self.outputs[index].clone()).collect()
    }
}
