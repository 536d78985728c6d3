//! Programs that were linked to another MPI library. Each library here only says which it is.

use crate::support::{Outcome, run};

/// Installs ripstop beside one library, and links `./program` to another called `soname`.
fn with_program_linked_to(soname: &str, command: &str) -> Outcome {
    let setup = format!(
        r#"set -e
        library() {{ echo "const char *which(void) {{ return \"$1\"; }}" | cc -xc - -shared -fPIC -Wl,-soname,$2 -o $3/$2; }}
        mkdir -p prefix/bin prefix/lib other
        cp $(which ripstop) prefix/bin
        library ours libmpi.so.12 prefix/lib
        ln -s libmpi.so.12 prefix/lib/libmpich.so.12
        $ROOT/launch/audit/build prefix/lib
        library theirs {soname} other
        echo 'int puts(const char *); const char *which(void); int main(void) {{ return puts(which()) < 0; }}' |
            cc -xc - -xnone other/{soname} -Wl,--disable-new-dtags,-rpath,$PWD/other -o program"#
    );
    run(&format!("{setup}\n{command}"), "")
}

#[test]
fn the_launcher_s_library_wins_over_a_run_path_and_behind_a_script() {
    for soname in ["libmpi.so.12", "libmpich.so.12"] {
        let command =
            "mv prefix 'a b'; 'a b'/bin/ripstop run -n 1 ./program : -n 1 sh -c ./program";
        with_program_linked_to(soname, command).prints(&["ours"; 2]);
    }
}

#[test]
fn it_wins_over_a_library_that_python_opens_by_its_path() {
    let command = r#"ln -s libmpi.so.12 other/libmpi.so
        prefix/bin/ripstop run -n 1 python3 -c 'from ctypes import *
for name in "libmpi.so", "libmpi.so.12": print(CFUNCTYPE(c_char_p)(("which", CDLL("other/" + name)))())'"#;
    with_program_linked_to("libmpi.so.12", command).prints(&["b'ours'"; 2]);
}

#[test]
fn it_is_not_forced_on_a_process_that_asks_for_another_or_none() {
    let command =
        "prefix/bin/ripstop run -n 1 ./program : -n 1 sh -c 'grep -c libmpi /proc/self/maps; :'";
    with_program_linked_to("libmpi_abi.so.1", command).has_lines(&["theirs", "0"]);
}

#[test]
fn a_profiler_that_is_linked_in_still_comes_first() {
    let command = "library tool libtool.so other
        echo 'int puts(const char *); const char *which(void); int main(void) { puts(which()); }' |
            cc -xc - -xnone -Wl,--no-as-needed other/libtool.so other/libmpi.so.12 -Wl,-rpath,$PWD/other
        prefix/bin/ripstop run -n 1 ./a.out";
    with_program_linked_to("libmpi.so.12", command).prints(&["tool"]);
}

#[test]
#[ignore = "needs Valgrind"]
fn valgrind_finds_no_fault_in_the_exchange() {
    with_program_linked_to("libmpi.so.12", "prefix/bin/ripstop run -n 1 valgrind -q ./program")
        .prints(&["ours"]);
}

#[test]
fn a_job_may_keep_its_own_libraries_even_inside_another() {
    let command =
        "prefix/bin/ripstop run -n 1 prefix/bin/ripstop run --own-libraries -n 1 ./program";
    with_program_linked_to("libmpi.so.12", command).prints(&["theirs"]);
}

#[test]
fn a_library_that_cannot_be_replaced_is_named_once() {
    with_program_linked_to("libmpi.so.40", "prefix/bin/ripstop run -n 3 sh -c ./program")
        .fails(0, "loads Open MPI (libmpi.so.40)");
    let command =
        "echo 'void PMPI_Init(void) {} int main(void) {}' | cc -xc -; ripstop run -n 3 ./a.out";
    run(command, "").fails(0, "./a.out has another MPI library linked into it");
}

#[test]
fn preloading_wins_over_a_run_path() {
    for soname in ["libmpi.so.12", "libmpich.so.12"] {
        let command = "./program; prefix/bin/ripstop run --preload -n 2 ./program";
        with_program_linked_to(soname, command).prints(&["theirs", "ours", "ours"]);
    }
}

#[test]
fn a_tool_that_the_user_preloads_comes_first() {
    let command = "library tool tool.so other
        prefix/bin/ripstop run --preload -x LD_PRELOAD=$PWD/other/tool.so -n 1 ./program";
    with_program_linked_to("libmpi.so.12", command).prints(&["tool"]);
}

#[test]
fn preloading_stands_in_for_a_library_that_is_gone() {
    let command = "rm -r other; prefix/bin/ripstop run --preload -n 1 ./program";
    with_program_linked_to("libmpich.so.12", command).prints(&["ours"]);
}

#[test]
fn ranks_that_all_ran_on_their_own_draw_advice() {
    with_program_linked_to("libmpi.so.12", "ripstop run -n 2 ./program").fails(0, "use --preload");
}

#[test]
fn a_program_for_open_mpi_gets_the_library_of_that_abi() {
    let command = "mkdir prefix/lib/ripstop-open-mpi
        library open libmpi.so.40 prefix/lib/ripstop-open-mpi
        prefix/bin/ripstop run -n 1 ./program : -n 1 sh -c ./program
        prefix/bin/ripstop run --preload -n 1 ./program";
    with_program_linked_to("libmpi.so.40", command).prints(&["open"; 3]);
}

#[test]
fn it_is_not_run_by_an_installation_without_that() {
    let outcome =
        with_program_linked_to("libmpi.so.40", "prefix/bin/ripstop run --preload -n 2 ./program");
    outcome.fails(126, "has no library to take its place");
    assert!(outcome.lines.is_empty());
}

#[test]
fn a_missing_installation_is_named() {
    let command = "rm -r prefix/lib; prefix/bin/ripstop run --preload -n 2 ./program";
    with_program_linked_to("libmpi.so.12", command).fails(1, "it has no libmpi.so.12");
}
