//! What programs take from MPICH's and Open MPI's own modules, besides routines.
//!
//! A compiler gives a module's types and constants link names, for polymorphism and for passing by
//! address. Modules with the same names and contents get the same ones.

use crate::function::HANDLES;
use crate::{Abi, Constant};

/// Stand-ins for the modules of the library whose ABI this is.
pub(super) fn modules(abi: Abi) -> String {
    let module = |name: &str, body: &str| {
        format!("module {name}\n  use, intrinsic :: iso_c_binding\n{body}end module\n")
    };
    let (types, constants) = (types(abi), constants(abi));
    if abi == Abi::Mpich {
        module("mpi_constants", &types)
            + &module("mpi_f08_types", &types)
            + &module("mpi_f08_compile_constants", &format!("  use mpi_f08_types\n{constants}"))
    } else {
        // Version 5 moved the types to the first.
        module("mpi_types", &types) + &module("mpi_f08_types", &(types + &constants))
    }
}

fn types(abi: Abi) -> String {
    let status_size = crate::constants(abi).into_iter().find(|it| it.name == "MPI_F_STATUS_SIZE");
    let status_size = status_size.and_then(|it| it.in_fortran()).expect("it is in the table");
    let declare = |name: &str, fields: &str| {
        format!("  type, bind(C) :: MPI_{name}\n    integer(c_int) :: {fields}\n  end type\n")
    };
    let handles: String = HANDLES.split(' ').map(|name| declare(name, "MPI_VAL")).collect();
    handles + &declare("Status", &format!("fields({status_size})"))
}

/// The name, type and value of each handle.
fn handles(abi: Abi) -> impl Iterator<Item = (&'static str, &'static str, i32)> {
    let handle = |it: Constant| Some((it.name, it.handle_kind()?, it.in_fortran()?));
    crate::constants(abi).into_iter().filter_map(handle).filter(|it| it.0.starts_with("MPI_"))
}

fn constants(abi: Abi) -> String {
    let declare = |(name, kind, value)| {
        format!("  type(MPI_{kind}), parameter :: {name} = MPI_{kind}({value})\n")
    };
    handles(abi).map(declare).collect()
}

/// In Open MPI 4.1, the handles of `mpi_f08` are variables with C's names.
pub(super) fn open_mpi_handles() -> String {
    let define = |(name, _, value): (&str, _, _)| {
        let name = name.trim_end_matches("_T").to_lowercase();
        format!("VISIBLE const int ompi_f08_{name} = {value};\n")
    };
    handles(Abi::OpenMpi).map(define).collect()
}
