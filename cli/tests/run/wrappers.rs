//! The compiler wrappers, with `echo` for a compiler and `P` for the installation's folder.

use crate::support::{Outcome, run};

const LINK: &str = "-LP/lib -Wl,-rpath,P/lib -Wl,--enable-new-dtags";

fn wrap(command: &str) -> Outcome {
    let install = "mkdir bin; for name in mpicc mpicxx mpifort; do cp $ROOT/mpi/install/wrapper bin/$name; done";
    run(
        &format!(
            "set -o pipefail; {install}; PATH=$PWD/bin:$PATH; {command} | sed \"s|$(pwd -P)|P|g\""
        ),
        "",
    )
}

#[test]
fn each_library_s_queries_are_answered() {
    for (command, expected) in [
        ("mpicc -show", format!("cc -IP/include {LINK} -lmpi")),
        ("mpicc -compile-info", "cc -IP/include".into()),
        ("mpicc -show-compile-info", "-IP/include".into()),
        ("mpicxx -show-link-info", format!("{LINK} -lmpi")),
        ("mpifort --showme:link", format!("{LINK} -lmpifort -lmpi")),
        ("mpicc --showme:incdirs", "P/include".into()),
        ("mpicc -showme:libdirs", "P/lib".into()),
        ("mpifort --showme:libs", "mpifort mpi".into()),
        ("mpifort --showme:command", "gfortran".into()),
        ("mpicc --showme:help | grep -c -e -norpath", "1".into()),
    ] {
        wrap(command).prints(&[expected]);
    }
}

#[test]
fn each_library_s_options_and_variables_shape_the_command() {
    for (command, expected) in [
        ("OMPI_CC=echo OMPI_CFLAGS='-a -b' mpicc -c x.c", "-IP/include -a -b -c x.c"),
        (
            "I_MPI_CXX=echo OMPI_LIBS=-lm mpicxx -norpath -mt_mpi x.o",
            "-IP/include x.o -LP/lib -lmpi -lm",
        ),
        (
            "mpifort -f90=echo -norpath -profile=tool x.o",
            "-IP/include x.o -LP/lib -ltool -lmpifort -lmpi",
        ),
        ("mpicc -cc=echo -norpath -mpi-abi x.c", "-IP/include -DMPI_ABI x.c -LP/lib -lmpi_abi"),
        ("OMPI_FC=false MPICH_FC=echo mpifort -nativelinking x.o", "-IP/include x.o"),
        ("mpicc -cc=true -echo -c x.c 2>&1", "true -IP/include -c x.c"),
    ] {
        wrap(command).prints(&[expected]);
    }
}

#[test]
fn the_rest_get_a_notice_or_advice() {
    wrap("mpicc -cc=true -link_mpi=dbg x.c").fails(0, "ignoring -link_mpi=dbg");
    wrap("mpicc -static_mpi x.c").fails(2, "ripstop's library is shared");
    wrap("mpifort -ilp64 x.f").fails(2, "for large counts");
    wrap("mpicc --showme:flags").fails(2, "see --showme:help");
    wrap("MPICH_CC=mpicc mpicc x.c").fails(2, "which is this wrapper itself");
}
