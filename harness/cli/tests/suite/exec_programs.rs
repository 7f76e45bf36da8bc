//! `gin-tests exec`, with programs that know nothing of it.

use crate::job::{Job, launcher};

#[test]
fn a_program_sees_its_virtual_node_through_the_host_name_and_mpi() {
    for (ranks, flags, lines) in [
        (2, "", [(0, 0, "0 of 1", 0), (1, 1, "0 of 1", 1)]),
        (4, "--nic soft-ib --node-size 2", [(1, 0, "1 of 2", 1), (2, 1, "0 of 2", 5)]),
    ] {
        let job = Job::new(ranks, &format!("exec {flags} -- ./user")).with_nccl(23207);
        let job = job.file("user.c", include_str!("place_user.c"));
        let mut compiler = job.command(&launcher().replace("mpirun", "mpicc"));
        assert!(compiler.args(["user.c", "-o", "user"]).status().unwrap().success());
        let stdout = job.exits(0).read("stdout");
        for (rank, node, place, sum) in lines {
            let names = vec![format!("gin-tests-node-{node}"); 3].join(" ");
            let line = format!("rank {rank}: {names}, {place}, whose ranks sum to {sum}\n");
            assert!(stdout.contains(&line), "no {line} in {stdout}");
        }
    }
}

#[test]
fn the_program_may_be_the_launcher() {
    let place = "echo $(uname -n) $RANK/$WORLD_SIZE $LOCAL_RANK >place.$RANK";
    let job = Job::new(1, "").script("user", place);
    let (status, _, stderr) =
        job.alone(&format!(r#""$0" exec --nic soft-ib {} -np 2 ./user"#, launcher()));
    assert_eq!(status, 0, "{stderr}");
    let places = ["place.0", "place.1"].map(|file| job.read(file));
    assert_eq!(places, ["gin-tests-node-0 0/2 0\n", "gin-tests-node-1 1/2 0\n"]);
}

#[test]
fn the_launchers_and_pytorchs_variables_describe_the_virtual_node() {
    let script = r#"local=${OMPI_COMM_WORLD_LOCAL_RANK:-$MPI_LOCALRANKID}
        size=${OMPI_COMM_WORLD_LOCAL_SIZE:-$MPI_LOCALNRANKS}
        echo "$local/$size $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $WORLD_SIZE" >place.$RANK
        echo "$MASTER_ADDR:$MASTER_PORT" >master.$RANK"#;
    let job = || Job::new(4, "exec --node-size 2 ./user").with_nccl(23207).script("user", script);
    let ended = job().exits(0);
    let places = [0, 1, 2, 3].map(|rank| ended.read(&format!("place.{rank}")));
    assert_eq!(places, ["0/2 0/2 0 4\n", "1/2 1/2 0 4\n", "0/2 0/2 1 4\n", "1/2 1/2 1 4\n"]);
    let master = ended.read("master.0");
    assert!(master.trim().parse::<std::net::SocketAddr>().unwrap().ip().is_loopback());
    assert_eq!(ended.read("master.3"), master);
    assert_eq!(job().env("MASTER_PORT", "4242").exits(0).read("master.1"), "127.0.0.1:4242\n");
}

/// The program brings an NCCL of its own, of release 2.28.9, and prints the release that it got.
fn with_own_nccl(source: &str, flags: &[&str]) -> Job {
    let own = "#include <unistd.h>\nint ncclGetVersion(int* code) { char host[99]; *code = 22809; \
        return gethostname(host, 99) + gethostname(host, 99); }";
    let source = format!(
        "#include <dlfcn.h>\n#include <stdio.h>\n#include <unistd.h>\nint ncclGetVersion(int*);\n\
         int main(void) {{ int code; char host[99]; {source}; gethostname(host, 99); \
         printf(\"%d\", code); }}"
    );
    Job::new(1, "exec ./user")
        .with_nccl(23207)
        .compiled("own/libnccl.so.2", own, &["-shared", "-fPIC", "-Wl,-soname,libnccl.so.2"])
        .compiled("user", &source, flags)
}

#[test]
fn the_named_nccl_comes_before_the_programs_own_search_path() {
    let as_pytorch = r#"dlopen("own/libnccl.so.2", RTLD_NOW | RTLD_GLOBAL); ncclGetVersion(&code)"#;
    let flags = ["own/libnccl.so.2", "-ldl", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/own"];
    let job = with_own_nccl(as_pytorch, &flags).exits(0);
    assert_eq!([job.read("stdout"), job.read("stderr")], ["23207", ""]);
}

#[test]
fn a_program_that_runs_another_nccl_than_the_named_one_fails() {
    let opens = r#"((int (*)(int*))dlsym(dlopen("own/libnccl.so.2", 2), "ncclGetVersion"))(&code)"#;
    let job = with_own_nccl(opens, &["-ldl"]).exits(1);
    assert_eq!(job.read("stdout"), "22809");
    job.complains(&["has loaded", "own/libnccl.so.2, but", "nccl/lib/libnccl.so.2;", "--lib"]);
}

#[test]
fn a_timeout_ends_the_program_and_all_that_it_started() {
    let script = "setsid sleep 100 & echo $! >orphan; (sleep 100 & echo $! >deep; wait) & wait";
    let job =
        Job::new(1, "exec --nic soft-ib --timeout 1 ./user").script("user", script).exits(124);
    for file in ["orphan", "deep"] {
        let pid: u32 = job.read(file).trim().parse().unwrap();
        assert!(!std::fs::exists(format!("/proc/{pid}")).unwrap(), "{file}");
    }
    assert!(
        job.read("stderr").starts_with("rank 0: timed out after 1 s; the soft NIC was given no")
    );
    Job::new(1, "exec --nic soft-ib --timeout 60 ./user").script("user", "exit 7").exits(7);
}

#[test]
fn the_preloaded_libraries_bring_no_mpi_and_no_cxx_runtime() {
    let maps = Job::new(1, "exec --nic soft-ib cat /proc/self/maps").exits(0).read("stdout");
    assert!(maps.contains("gin-tests-node") && maps.contains("gin-tests-verbs"), "{maps}");
    assert!(!maps.contains("libstdc++") && !maps.contains("libmpi"), "{maps}");
}

/// GDAKI's set-up throws and catches.
#[test]
fn a_program_can_still_catch_cxx_exceptions() {
    let source = "int main() { try { throw 7; } catch (int status) { return status; } }";
    let job = Job::new(1, "exec --nic soft-ib ./user").file("user.cc", source);
    assert!(job.command("c++").args(["user.cc", "-o", "user"]).status().unwrap().success());
    job.exits(7);
}
