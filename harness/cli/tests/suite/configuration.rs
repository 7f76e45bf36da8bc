//! The library's configuration files and numbers, which must be read as the library reads them.

use std::ffi::CString;

use gin_api::number_in;

use crate::job::{EXECUTABLE, Job, case};
use crate::pretend_gpu::with_libraries;

/// The suite turns this on for a program, unless the user has set it.
const SWITCH: &str = "NCCL_CUMEM_ENABLE";

fn machine(minor: u32) -> Job {
    let job = with_libraries("", &[("nccl", minor)], "");
    // `exec` preloads it, so it has to be a real library.
    let job = job.compiled("nccl/lib/libnccl.so.2", "int nothing;", &["-shared", "-fPIC"]);
    let home = job.path("home");
    job.env("HOME", home.to_str().unwrap())
}

/// Whether the suite leaves the switch to the user, and its warnings.
fn leaves_switch(job: &Job) -> (bool, String) {
    let output = job.command(EXECUTABLE).args(["exec", "--lib", "nccl", "env"]).output().unwrap();
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    (!String::from_utf8_lossy(&output.stdout).contains(&format!("{SWITCH}=1")), warnings)
}

#[test]
fn a_line_counts_if_it_does_for_the_library_and_else_gets_a_warning() {
    let utf16: Vec<_> =
        "\u{feff}NCCL_CUMEM_ENABLE=0".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut job = machine(32).env("NCCL_CONF_FILE", "site.conf");
    for (text, counts, warning) in [
        (&b"# r\xe9glages\nNCCL_CUMEM_ENABLE=0"[..], true, ""),
        (b"\r\nNCCL_CUMEM_ENABLE=0\r\n", true, ""),
        (b"#NCCL_CUMEM_ENABLE=0\n  # NCCL_CUMEM_ENABLE=0\n", false, ""),
        (b"NCCL_CUMEM_ENABLE=\nNCCL_CUMEM_ENABLE=0\n", false, "line 2: an earlier line sets"),
        (b"\xef\xbb\xbfNCCL_CUMEM_ENABLE=0\n", false, "line 1: it starts with a byte order mark"),
        (
            b"\nexport NCCL_CUMEM_ENABLE=0\n",
            false,
            r#"line 2: it takes "export NCCL_CUMEM_ENABLE""#,
        ),
        (b"NCCL_CUMEM_ENABLE = 0\n", false, "with no spaces"),
        (b"# site\rNCCL_CUMEM_ENABLE=0\r", false, "CR alone"),
        (&utf16, false, "save the file as UTF-8"),
    ] {
        job = job.file("site.conf", text);
        let (left, said) = leaves_switch(&job);
        let shown = text.escape_ascii();
        assert_eq!((left, said.is_empty()), (counts, warning.is_empty()), "{shown}: {said}");
        assert!(said.contains(warning), "{shown}: {said}");
    }
}

#[test]
fn the_users_file_is_the_one_that_the_release_reads() {
    let with_home = |minor| machine(minor).file("home/.nccl.conf", "NCCL_CUMEM_ENABLE=0\n");
    assert!(!leaves_switch(&with_home(29)).0, "2.29 asks the user database, and not $HOME");
    let job = with_home(30).env("NCCL_CONF_FILE", "");
    assert_eq!(leaves_switch(&job), (true, String::new()));
    let (left, said) = leaves_switch(&job.env("NCCL_CONF_FILE", "absent.conf"));
    assert!(!left && said.contains("absent.conf") && said.contains("cannot be read"), "{said}");
}

#[test]
fn the_first_setting_rules_a_run_and_the_environment_comes_before_it() {
    let text = b"# \xe9\nNCCL_CUMEM_ENABLE=0 # off\nNCCL_CUMEM_ENABLE=1\nNCCL_GIN_NCONTEXTS=2\n";
    let job = with_libraries("--lib nccl --exact put::offsets", &[("nccl", 32)], "");
    let job = job.file("site.conf", text).env("NCCL_CONF_FILE", "site.conf");
    let job = job.env("NCCL_GIN_NCONTEXTS", "010").exits(3);
    let report = job.report();
    assert_eq!(report["run"]["gates"], serde_json::json!({ SWITCH: 0, "NCCL_GIN_NCONTEXTS": 8 }));
    assert!(report["run"]["environment"][SWITCH].is_null());
    assert!(case(&report, "put::offsets")["reason"].as_str().unwrap().contains(SWITCH));
    assert_eq!(job.read("stderr").matches("ignores line 3").count(), 1);
}

#[test]
fn numbers_are_what_strtoll_makes_of_them() {
    let parts = [
        "",
        " ",
        "\r",
        "\u{a0}",
        "+",
        "-",
        "0",
        "0x",
        "0X",
        "7",
        "8",
        "f",
        "x",
        "922337203685477580",
    ];
    for text in (0..parts.len().pow(4))
        .map(|n| [0, 1, 2, 3].map(|i| parts[n / parts.len().pow(i) % parts.len()]).concat())
    {
        let (in_c, mut end) = (CString::new(&*text).unwrap(), std::ptr::null_mut());
        // SAFETY: the string is terminated, and `errno` is this thread's.
        let (number, error) = unsafe {
            *libc::__errno_location() = 0;
            (libc::strtoll(in_c.as_ptr(), &mut end, 0), *libc::__errno_location())
        };
        let has_digits = end.cast_const() != in_c.as_ptr();
        assert_eq!(number_in(&text), (has_digits && error == 0).then_some(number), "{text:?}");
    }
}
