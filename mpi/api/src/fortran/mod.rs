//! `mpif.h`, the modules `mpi` and `mpi_f08`, and the routines of `libmpifort` behind all three;
//! and the same routines for programs that were built with MPICH's or Open MPI's own modules.
//!
//! The routines are C, and convert their arguments with the functions in `mpi/fortran`.

mod constants;
mod foreign;
mod interfaces;
mod names;
mod routines;

use crate::{Abi, Form, Function, Kind, Number, Parameter};

/// The name and text of each file of `libmpifort` and its modules.
pub fn files() -> [(&'static str, String); 6] {
    let include_file = include_str!("../../fortran/mpif.h.in")
        .replace("@CONSTANTS@\n", &constants::declarations(Binding::Integers));
    [
        ("mpif.h", include_file),
        ("mpi_types.f90", interfaces::shared_types()),
        ("mpi.f90", module("mpi", Binding::Integers)),
        ("mpi_f08.f90", module("mpi_f08", Binding::F08)),
        ("foreign_modules.f90", foreign::modules(Abi::Mpich)),
        ("routines.c", routines::source(Abi::Mpich)),
    ]
}

/// The name and text of each file of `libmpi_mpifh`.
pub fn open_mpi_files() -> [(&'static str, String); 2] {
    [
        ("foreign_modules.f90", foreign::modules(Abi::OpenMpi)),
        ("routines.c", routines::source(Abi::OpenMpi) + &foreign::open_mpi_handles()),
    ]
}

fn module(name: &str, binding: Binding) -> String {
    let declarations = constants::declarations(binding)
        + &interfaces::callbacks(binding)
        + &interfaces::routines(binding);
    include_str!("../../fortran/module.f90.in")
        .replace("@NAME@", name)
        .replace("@DECLARATIONS@\n", &declarations)
}

/// One of the two ways in which Fortran calls MPI.
#[derive(Clone, Copy, PartialEq)]
enum Binding {
    /// That of `mpif.h` and `use mpi`: handles are integers, and buffers are addresses.
    Integers,
    /// That of `use mpi_f08`: handles have types, and buffers have descriptors, except in Open MPI's.
    F08,
}

/// One form of a function, in one binding.
#[derive(Clone, Copy)]
struct Routine<'a> {
    function: &'a Function,
    form: Form,
    binding: Binding,
    abi: Abi,
}

fn functions(abi: Abi) -> impl Iterator<Item = Function> {
    crate::functions(abi).into_iter().filter(|function| !function.has_flag("c_only"))
}

impl<'a> Routine<'a> {
    /// The forms of `function` that `binding` has.
    fn all(function: &'a Function, binding: Binding, abi: Abi) -> Vec<Self> {
        // Addresses and counts are of one kind, so a form that differs only in those is no other.
        let differs = |it: &Parameter| match it.kind {
            Kind::Count { plain, .. } => plain != Some(Number::Aint),
            kind => matches!(kind, Kind::Callback(_)),
        };
        let exists = |form: &Form| match (binding, form) {
            (Binding::Integers, _) => *form == Form::Plain,
            (Binding::F08, _) if function.has_flag("no_f08") => false,
            (Binding::F08, Form::Plain) => true,
            (Binding::F08, Form::Large) => {
                abi == Abi::Mpich && function.parameters.iter().any(differs)
            }
        };
        let forms = function.forms().iter().copied().filter(exists);
        forms.map(|form| Routine { function, form, binding, abi }).collect()
    }

    /// Its parameters, without `ierror`.
    fn parameters(self) -> impl Iterator<Item = &'a Parameter> {
        self.function.parameters_in(self.form).filter(|it| !it.has_modifier("c_only"))
    }

    fn has(self, name: &str) -> bool {
        self.parameters().any(|it| it.name == name)
    }

    fn has_ierror(self) -> bool {
        self.function.result.is_none() && !self.function.variadic
    }

    /// Whether it is `BIND(C)`, and so gets descriptors for its buffers and strings.
    fn takes_descriptors(self) -> bool {
        (self.binding, self.abi) == (Binding::F08, Abi::Mpich)
            && self.parameters().any(|it| it.kind == Kind::Buffer)
    }

    /// The standard's name for the specific procedure.
    fn specific_name(self) -> String {
        let suffix = match self.binding {
            Binding::Integers => "",
            Binding::F08 if self.takes_descriptors() => "_f08ts",
            Binding::F08 => "_f08",
        };
        self.function.name_in(self.form) + suffix
    }

    /// The integer or real that Fortran passes for a value of `kind`, if it passes one.
    fn number(self, kind: Kind) -> Option<Number> {
        match kind {
            _ if self.is_narrowed(kind) => Some(Number::Int),
            Kind::State => Some(Number::Aint),
            Kind::State32 => Some(Number::Int),
            _ => kind.number_in(self.form),
        }
    }

    /// Whether C has an address where Fortran has a default integer, as it had in MPI-1.
    fn is_narrowed(self, kind: Kind) -> bool {
        kind == Kind::Number(Number::Aint) && self.function.has_flag("no_f08")
    }
}
