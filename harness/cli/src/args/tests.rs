use std::time::Duration;

use gin_provider::NicKind;

use super::*;

fn read(line: &str, environment: &[(&str, &str)]) -> Reading {
    let environment = environment.iter().map(|&(name, value)| (name.into(), value.into()));
    Args::read(
        crate::TARGETS,
        line.split_whitespace().map(Into::into).collect(),
        &environment.collect(),
    )
}

fn understood(line: &str) -> Args {
    match read(line, &[]) {
        Reading::Understood(args) => args,
        Reading::Mistaken { message, .. } => panic!("{line}: {message}"),
        Reading::Help(_) => panic!("{line} asks for help"),
    }
}

fn mistake(line: &str) -> String {
    let Reading::Mistaken { message, .. } = read(line, &[]) else { panic!("{line} is accepted") };
    message
}

#[test]
fn values_are_taken_as_users_type_them() {
    let choices =
        understood("--target NCCL --backend GDAKI --nic Soft-IB --fault FLIP-BIT").flags.choices();
    assert_eq!(choices.target.unwrap().name(), "nccl");
    assert_eq!((choices.backend.as_deref(), choices.nic), (Some("gdaki"), Some(NicKind::SoftIb)));
    assert_eq!(choices.fault, Some(gin_api::Fault::FlipBit));
    for (time, seconds) in [("5m", 300.0), ("90s", 90.0), ("0.5", 0.5), ("1h30m", 5400.0)] {
        let timeout = understood(&format!("--timeout {time}")).flags.workers.timeout;
        assert_eq!(timeout, Some(Duration::from_secs_f64(seconds)));
    }
    for release in
        ["2.30.7", "v2.30.7", "2.30.7-1", "v2.30.7-1", "2.30.7+cuda13.0", "2.30.7-1+cuda13.0"]
    {
        let Command::Defects(it) = understood(&format!("defects {release}")).command else {
            panic!()
        };
        assert_eq!(it.release.unwrap().to_string(), "2.30.7");
    }
    assert!(mistake("defects 2.29-2.30").contains("not a version"));
    let compile = understood("compile --arch 9.0 put:: --skip put::offsets --exact");
    assert_eq!(compile.flags.selection().skips, ["put::offsets"]);
    assert!(matches!(compile.command, Command::Compile(it) if it.arch == "sm_90"));
}

#[test]
fn common_mistakes_get_their_remedy() {
    assert!(mistake("-np 2 put::").ends_with("mpirun -np 2 gin-tests"));
    assert!(mistake("bench -np 2").ends_with("mpirun -np 2 gin-tests bench"));
    assert!(!mistake("-v").contains("-- -v"));
    for filter in ["put::offsets", "@core"] {
        assert!(mistake(&format!("--json {filter}")).contains("that is a filter"));
        understood(&format!("{filter} --json"));
        understood(&format!("--json {filter}.json"));
    }
}

#[test]
fn help_is_a_subcommand_too() {
    for (line, usage) in [("help", "mpirun -np 2 gin-tests"), ("help bench", "gin-tests bench")] {
        assert!(
            matches!(read(line, &[]), Reading::Help(it) if it.contains(&format!("Usage: {usage}")))
        );
    }
}

#[test]
fn a_subcommands_flags_may_precede_it() {
    let args = understood("--lib a --ignored put:: matrix --lib b get:: --output doctor");
    assert_eq!(args.flags.system.library.lib, ["a", "b"].map(std::path::PathBuf::from));
    let selection = args.flags.selection();
    assert_eq!(
        (selection.filters, selection.only_opt_in),
        (vec!["put::".into(), "get::".into()], true)
    );
    assert!(matches!(understood("--skip bench").command, Command::Run(_)));
    assert!(
        matches!(understood("--chaos exec -- ./bench --strict").command, Command::Exec(it) if it.program.command.len() == 2)
    );
}

#[test]
fn a_flag_that_a_subcommand_does_not_use_is_refused() {
    for (command, flag) in [
        ("doctor", "--trace t"),
        ("bench", "--strict"),
        ("mutants", "--require put"),
        ("fuzz", "--repeat 2"),
        ("matrix", "--json r"),
        ("compare", "--target nccl"),
        ("defects", "--nic soft"),
        ("exec", "--strict"),
        ("check", "--chaos"),
        ("repro", "--chaos"),
        ("compile", "--timeout 1"),
        ("completions", "--lib x"),
    ] {
        for line in [format!("{command} {flag}"), format!("{flag} {command}")] {
            let name = flag.split(' ').next().unwrap();
            assert!(mistake(&line).contains(&format!("{command} does not take {name};")), "{line}");
        }
    }
    assert!(mistake("matrix --from a --seed 1").contains("cannot be used with"));
}

#[test]
fn a_mistake_leaves_the_outputs_known() {
    let line = "put:: --timeout x --junit j.xml --expct=a.toml --gtest_output=yaml --json r.json";
    let Reading::Mistaken { rest: Some(rest), dropped, .. } = read(line, &[]) else { panic!() };
    assert_eq!(rest.flags.report.json, Some("r.json".into()));
    assert!(matches!(rest.command, Command::Run(it) if it.junit == Some("j.xml".into())));
    assert_eq!(dropped, ["--timeout", "x", "a.toml", "yaml"]);
}

#[test]
fn only_a_variable_that_no_flag_overrides_is_inherited() {
    let environment = [("GTEST_FILTER", "heap.*"), ("GTEST_REPEAT", "3"), ("GTEST_BRIEF", "")];
    let Reading::Understood(args) = read("--gtest_repeat=2", &environment) else { panic!() };
    assert_eq!(args.inherited, [("GTEST_FILTER".into(), "heap.*".into())].into());
    assert_eq!(args.flags.selection().gtest_filter.as_deref(), Some("heap.*"));
    assert_eq!(args.flags.options(2).repeat, 2);
    assert!(
        matches!(read("matrix", &environment), Reading::Understood(it) if it.inherited.is_empty())
    );
}
