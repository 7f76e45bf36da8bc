//! The software adapter's entry under `/sys`, as programs see it under `exec`.

use crate::job::Job;

const ENTRY: &str = "/sys/class/infiniband/mlx5_soft";
const DEVICE: &str = "/sys/devices/virtual/mlx5_soft/0000:00:00.0";

/// What `script` prints, in which `$E` is the entry.
fn shell(flags: &str, script: &str) -> String {
    let job = Job::new(1, "").script("user", script).env("E", ENTRY).env("LC_ALL", "C");
    let (status, stdout, stderr) = job.alone(&format!(r#""$0" exec {flags} ./user"#));
    assert_eq!((status, stderr.as_str()), (0, ""), "{stdout}");
    stdout
}

#[test]
fn ordinary_tools_read_it() {
    let said = shell(
        "",
        r#"ls /sys/class/infiniband; echo $E/ports/*/s*ate; readlink $E/device; realpath $E/ports/../device/vendor
        ls -l $E | grep -c -e '^l.* device -> ' -e '^d.* ports$' -e '^-r--r--r--.* node_guid$'
        cat $E/ports/1/state $E/ports/1/link_layer $E/device/numa_node
        test -e $E/ports/2 || test -e $E/node_type/ || echo absent
        (echo 1 >$E/node_desc) 2>/dev/null || echo read-only"#,
    );
    let expected = format!(
        "mlx5_soft\n{ENTRY}/ports/1/state\n{DEVICE}\n{DEVICE}/vendor\n3\n4: ACTIVE\nInfiniBand\n-1\nabsent\nread-only\n"
    );
    assert_eq!(said, expected);
}

#[test]
fn a_roce_port_has_each_gid_in_both_versions() {
    let said = shell(
        "--link roce",
        r#"P=$E/ports/1; cat $P/link_layer $P/gid_attrs/types/* $P/gid_attrs/ndevs/3; cut -c1-34 $P/gids/[134]"#,
    );
    let expected = "Ethernet\nIB/RoCE v1\nRoCE v2\nIB/RoCE v1\nRoCE v2\nlo\n\
        fe80:0000:0000:0000:0000:00ff:fe00\n\
        0000:0000:0000:0000:0000:ffff:c612\n\
        0000:0000:0000:0000:0000:0000:0000\n";
    assert_eq!(said, expected);
}

#[test]
fn a_library_sees_what_the_verbs_say_and_mpi_sees_nothing() {
    let source = include_str!("sysfs_user.c");
    let linking = ["-O2", "-D_FORTIFY_SOURCE=2", "./libmpi.so", "-libverbs", "-Wl,-rpath,$ORIGIN"];
    let job = Job::new(1, "")
        .compiled("libmpi.so", source, &["-shared", "-fPIC", "-DMPI"])
        .compiled("user", source, &linking);
    let (status, stdout, stderr) = job.alone(r#""$0" exec --link roce --mtu 1024 ./user"#);
    let expected = format!("{DEVICE}\nMTU 1024\nRoCE v2\n");
    assert_eq!((status, stdout, stderr), (0, expected, String::new()));
}
