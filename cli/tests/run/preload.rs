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
        library theirs {soname} other
        echo 'int puts(const char *); const char *which(void); int main(void) {{ return puts(which()) < 0; }}' |
            cc -xc - -xnone other/{soname} -Wl,--disable-new-dtags,-rpath,$PWD/other -o program"#
    );
    run(&format!("{setup}\n{command}"), "")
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
fn a_program_for_open_mpi_is_not_run() {
    let outcome =
        with_program_linked_to("libmpi.so.40", "prefix/bin/ripstop run --preload -n 2 ./program");
    outcome.fails(126, "rebuild it with ripstop's mpicc");
    assert!(outcome.lines.is_empty());
}

#[test]
fn open_mpi_is_also_noticed_behind_a_wrapper() {
    let command = "RIPSTOP_TEST_SCRIPT='join hang' prefix/bin/ripstop run --preload -n 2 env LD_PRELOAD=$PWD/other/libmpi.so.40 $PUPPET";
    with_program_linked_to("libmpi.so.40", command).fails(1, "rebuild it with ripstop's mpicc");
}

#[test]
fn a_missing_installation_is_named() {
    let command = "rm -r prefix/lib; prefix/bin/ripstop run --preload -n 2 ./program";
    with_program_linked_to("libmpi.so.12", command).fails(1, "it has no libmpi.so.12");
}
