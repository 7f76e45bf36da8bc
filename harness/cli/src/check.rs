//! One rank's part in `check`, which needs no MPI.

use std::process::ExitCode;

use anyhow::{Context, Result};
use gin_provider::launcher::Launcher;
use gin_report::ending::Ending;
use gin_report::secrets;
use gin_tools::check::{self, CheckOptions, Gathering};
use gin_tools::exec::ExecOptions;

use crate::outputs::Outputs;
use crate::request::Request;
use crate::work::Work;

/// The first rank's, which does the work for all.
pub fn lead(request: &Request, program: ExecOptions) -> ExitCode {
    let prepared = request.prepare();
    let mut outputs = request.claim_outputs(prepared.as_ref().ok(), program.ranks.unwrap_or(1));
    let mut gathering = Gathering::default();
    let result = gathering.gather(&program).and_then(|()| match prepared {
        Ok(work) => run(&work, program, &gathering, &mut outputs),
        Err(ending) => Ok(*ending),
    });
    let exit = outputs.close(result, &[]);
    gathering.dismiss(exit);
    exit.code().into()
}

fn run(
    work: &Work,
    program: ExecOptions,
    gathering: &Gathering,
    outputs: &mut Outputs,
) -> Result<Ending> {
    outputs.check()?;
    let reporter = outputs.reporter.as_mut().context("check has no report")?;
    let rerun = &mut reporter.console.rerun;
    let own = std::env::args_os().next().unwrap_or_default();
    rerun.launch = format!("{} check", shell_words::quote(&own.to_string_lossy()));
    if program.ranks.is_some() || Launcher::detect().is_some() {
        rerun.launch += &format!(" -np {}", gathering.count());
    }
    if program.node_size > 1 {
        rerun.launch += &format!(" --node-size {}", program.node_size);
    }
    let words = program.command.iter().map(|word| word.to_string_lossy());
    rerun.program = Some(secrets::hide(&shell_words::join(words)));
    let options =
        CheckOptions { program, repeat: work.args.flags.cases.repeat, known: &work.known };
    check::run(&work.choices(), &options, gathering, reporter)
}
