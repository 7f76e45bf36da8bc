//! Progress in libtest's three formats.
//!
//! libtest-mimic's own printer gives every test a verdict and takes the result from those alone. So
//! it cannot show a run that stops early, or one that fails with no failed test.

use std::fs::File;
use std::io::{self, Write};
use std::time::Instant;

use anstream::{AutoStream, ColorChoice};
use anstyle::AnsiColor;
use libtest_mimic::{Arguments, ColorSetting, FormatSetting};
use serde::Serialize;

/// Each text is printable already.
pub enum TestResult {
    Passed,
    /// With the reason, on one line.
    Ignored(String),
    /// With the details.
    Failed(String),
    /// The run ended first. With what is known.
    Unfinished(String),
}

pub struct Printer {
    out: Box<dyn Write>,
    format: FormatSetting,
    name_width: usize,
    start: Instant,
    running: Option<String>,
    passed: usize,
    failed: usize,
    ignored: usize,
    /// The name and details of each test that failed or did not finish.
    failures: Vec<(String, String)>,
}

fn coloured(color: AnsiColor, text: &str) -> String {
    let style = color.on_default();
    format!("{style}{text}{style:#}")
}

impl Printer {
    pub fn new(arguments: &Arguments, names: &[String]) -> io::Result<Self> {
        let color = match arguments.color {
            Some(ColorSetting::Always) => ColorChoice::Always,
            Some(ColorSetting::Never) => ColorChoice::Never,
            _ => ColorChoice::Auto,
        };
        let out: Box<dyn Write> = match &arguments.logfile {
            Some(path) => Box::new(AutoStream::new(File::create(path)?, color)),
            None => Box::new(AutoStream::new(io::stdout(), color)),
        };
        let format = arguments.quiet.then_some(FormatSetting::Terse).or(arguments.format);
        let mut printer = Self {
            out,
            format: format.unwrap_or(FormatSetting::Pretty),
            name_width: names.iter().map(String::len).max().unwrap_or(0),
            start: Instant::now(),
            running: None,
            passed: 0,
            failed: 0,
            ignored: 0,
            failures: Vec::new(),
        };
        let tests = names.len();
        printer.print(&match printer.format {
            FormatSetting::Json => {
                Record::Suite(SuiteEvent::Started { test_count: tests }).line()?
            }
            _ => format!("\nrunning {}\n", crate::words::count(tests, "test")),
        })?;
        Ok(printer)
    }

    /// A reader that has seen enough must not end the run.
    fn print(&mut self, text: &str) -> io::Result<()> {
        match self.out.write_all(text.as_bytes()).and_then(|()| self.out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            printed => printed,
        }
    }

    pub fn begin_test(&mut self, name: &str) -> io::Result<()> {
        self.running = Some(name.into());
        let width = self.name_width;
        self.print(&match self.format {
            FormatSetting::Pretty => format!("test {name:width$} ... "),
            FormatSetting::Terse => String::new(),
            FormatSetting::Json => Record::Test { name, event: "started", stdout: None }.line()?,
        })
    }

    /// Ends the test that is running, if one is.
    pub fn end_test(&mut self, outcome: TestResult) -> io::Result<()> {
        let Some(name) = self.running.take() else { return Ok(()) };
        let (color, word, mark, event) = match &outcome {
            TestResult::Passed => (AnsiColor::Green, "ok".into(), ".", "ok"),
            TestResult::Ignored(why) => {
                (AnsiColor::Yellow, format!("ignored ({why})"), "i", "ignored")
            }
            TestResult::Failed(_) => (AnsiColor::Red, "FAILED".into(), "F", "failed"),
            TestResult::Unfinished(_) => (AnsiColor::Red, "UNFINISHED".into(), "U", "failed"),
        };
        self.passed += usize::from(matches!(outcome, TestResult::Passed));
        self.ignored += usize::from(matches!(outcome, TestResult::Ignored(_)));
        self.failed += usize::from(matches!(outcome, TestResult::Failed(_)));
        let mut stdout = None;
        if let TestResult::Failed(details) | TestResult::Unfinished(details) = outcome {
            stdout = Some(format!("Error: \"{details}\"\n"));
            self.failures.push((name.clone(), details));
        }
        self.print(&match self.format {
            FormatSetting::Pretty => coloured(color, &word) + "\n",
            FormatSetting::Terse => coloured(color, mark),
            FormatSetting::Json => Record::Test { name: &name, event, stdout }.line()?,
        })
    }

    /// Takes back the pass of a test that a soak has run again, and prints its new outcome.
    pub fn revise_test(&mut self, name: &str, outcome: TestResult) -> io::Result<()> {
        self.passed = self.passed.saturating_sub(1);
        self.begin_test(name).and_then(|()| self.end_test(outcome))
    }

    /// Prints the failures and the result.
    pub fn close(mut self, has_passed: bool) -> io::Result<()> {
        let Self { passed, failed, ignored, .. } = self;
        let seconds = self.start.elapsed().as_secs_f64();
        if self.format == FormatSetting::Json {
            let totals = Totals {
                passed,
                failed,
                ignored,
                measured: 0,
                filtered_out: 0,
                exec_time: seconds,
            };
            let event =
                if has_passed { SuiteEvent::Ok(totals) } else { SuiteEvent::Failed(totals) };
            return self.print(&Record::Suite(event).line()?);
        }
        let mut text = String::new();
        if !self.failures.is_empty() {
            text += "\nfailures:\n\n";
            text.extend(
                self.failures.iter().map(|(name, it)| format!("---- {name} ----\n{it}\n\n")),
            );
            text += "\nfailures:\n";
            text.extend(self.failures.iter().map(|(name, _)| format!("    {name}\n")));
        }
        let result = if has_passed {
            coloured(AnsiColor::Green, "ok")
        } else {
            coloured(AnsiColor::Red, "FAILED")
        };
        self.print(&format!(
            "{text}\ntest result: {result}. {passed} passed; {failed} failed; {ignored} ignored; \
             0 measured; 0 filtered out; finished in {seconds:.2}s\n\n"
        ))
    }
}

/// A line of the JSON format.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Record<'a> {
    Suite(SuiteEvent),
    Test {
        name: &'a str,
        event: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        stdout: Option<String>,
    },
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum SuiteEvent {
    Started { test_count: usize },
    Ok(Totals),
    Failed(Totals),
}

#[derive(Serialize)]
struct Totals {
    passed: usize,
    failed: usize,
    ignored: usize,
    measured: usize,
    filtered_out: usize,
    exec_time: f64,
}

impl Record<'_> {
    fn line(&self) -> io::Result<String> {
        Ok(serde_json::to_string(self)? + "\n")
    }
}
