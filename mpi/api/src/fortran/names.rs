//! The link names of the routines.

use super::{Binding, Routine};
use crate::Abi;

/// Exports the C function `symbol` under each name that `routine` has with this prefix.
pub(super) fn exports(routine: Routine, symbol: &str, prefix: &str) -> String {
    let names = match routine.abi {
        Abi::OpenMpi => open_mpi(routine),
        _ => mpich(routine, &format!("{prefix}{}", routine.specific_name())),
    };
    names.iter().map(|name| export(symbol, name)).collect()
}

pub(super) fn export(symbol: &str, name: &str) -> String {
    format!("EXPORT({symbol}, \"{name}\");\n")
}

/// The name that a specific procedure has in MPICH's `mpi_f08`, as gfortran compiles it.
pub(super) fn in_mpich_module(name: &str) -> String {
    name.replacen("PMPI_", "PMPIR_", 1).to_lowercase() + "_"
}

fn mpich(routine: Routine, name: &str) -> Vec<String> {
    let mut names = Vec::new();
    match routine.binding {
        Binding::F08 if routine.takes_descriptors() => names.push(name.into()),
        Binding::F08 => {
            names.extend(mangled(name).chain([name.into()]));
            names.extend(name.starts_with("PMPI_").then(|| in_mpich_module(name)));
        }
        Binding::Integers => {
            names.extend(mangled(name).chain([format!("{name}_f")]));
            if routine.has("baseptr") {
                names.extend(mangled(&format!("{name}_cptr")));
            }
            // Where mpi_f08 has no routine of this name, it stands for this one.
            let in_f08 = Routine::all(routine.function, Binding::F08, routine.abi);
            if in_f08.iter().all(|it| it.takes_descriptors()) {
                names.push(format!("{name}_f08"));
            }
        }
    }
    names
}

/// Here a routine is its own `PMPI` twin.
fn open_mpi(routine: Routine) -> Vec<String> {
    let function = routine.function;
    let with_pointer = routine.has("baseptr").then(|| format!("{}_cptr", function.name));
    let bases = [Some(function.name.into()), function.older_name(routine.abi), with_pointer];
    let mut names = Vec::new();
    for base in bases.into_iter().flatten() {
        if routine.binding == Binding::Integers {
            names.push(format!("o{}_f", base.to_lowercase()));
        }
        for name in [format!("P{base}"), base] {
            match routine.binding {
                Binding::F08 => names.push(format!("{}_f08_", name.to_lowercase())),
                Binding::Integers => {
                    names
                        .extend(mangled(&name).chain([format!("{name}_f"), format!("{name}_f08")]));
                }
            }
        }
    }
    names
}

/// All that compilers make of a Fortran name.
fn mangled(name: &str) -> impl Iterator<Item = String> + use<> {
    let lower = name.to_lowercase();
    [name.to_uppercase(), format!("{lower}_"), format!("{lower}__"), lower].into_iter()
}
