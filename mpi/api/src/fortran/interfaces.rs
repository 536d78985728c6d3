//! The types and the interface blocks of the modules.

use super::{Binding, Routine};
use crate::function::{HANDLES, callback_name};
use crate::{Abi, Direction, Form, Function, Kind, Length, Number, Parameter};

/// The module with the handles' types and their comparisons.
pub(super) fn shared_types() -> String {
    let (mut types, mut comparisons) = (String::new(), String::new());
    for handle in HANDLES.split(' ') {
        types += &format!("  type, bind(C) :: MPI_{handle}\n    integer :: MPI_VAL\n  end type\n");
        for (operator, verb) in [("==", "equals"), ("/=", "differs")] {
            let name = format!("{handle}_{verb}");
            types += &format!("  private :: {name}\n");
            types += &block(
                &format!("interface operator({operator})"),
                &format!("    module procedure {name}\n"),
            );
            comparisons += &format!(
                "  elemental logical function {name}(a, b)\n    \
                 type(MPI_{handle}), intent(in) :: a, b\n    \
                 {name} = a%MPI_VAL {operator} b%MPI_VAL\n  end function\n"
            );
        }
    }
    include_str!("../../fortran/mpi_types.f90.in")
        .replace("@HANDLES@\n", &types)
        .replace("@COMPARISONS@\n", &comparisons)
}

/// The abstract interfaces of the callbacks that routines take, which only `mpi_f08` has.
pub(super) fn callbacks(binding: Binding) -> String {
    if binding == Binding::Integers {
        return String::new();
    }
    let taken: Vec<_> = super::functions(Abi::Mpich)
        .filter(|function| !function.has_flag("no_f08"))
        .flat_map(|function| function.parameters)
        .map(|parameter| parameter.kind)
        .collect();
    let mut text = String::new();
    for function in &crate::callbacks(Abi::Mpich) {
        if taken.contains(&Kind::Callback(function.name)) {
            text.extend(Routine::all(function, binding, Abi::Mpich).into_iter().map(callback));
        }
    }
    block("abstract interface", &text)
}

fn callback(routine: Routine) -> String {
    // With no intents, as in the standard: a program's subroutine has to match them.
    let declare = |it: &Parameter| match it.kind {
        Kind::Address => format!("type(c_ptr), value :: {}", it.name),
        kind => format!("{} :: {}", fortran_type(routine, kind), it.name),
    };
    let mut lines: Vec<_> = routine.parameters().map(declare).collect();
    lines.extend(routine.has_ierror().then(|| "integer :: ierror".into()));
    body(routine, &routine.function.name_in(routine.form), &lines)
}

/// The interfaces of all routines and of their `PMPI` twins.
pub(super) fn routines(binding: Binding) -> String {
    let twins = |function: Function| ["", "P"].map(|prefix| blocks(&function, binding, prefix));
    super::functions(Abi::Mpich).flat_map(twins).collect()
}

fn blocks(function: &Function, binding: Binding, prefix: &str) -> String {
    let generic = |name: &str, bodies: &str| block(&format!("interface {prefix}{name}"), bodies);
    let specific = |routine: Routine| {
        body(routine, &format!("{prefix}{}", routine.specific_name()), &declarations(routine))
    };
    match Routine::all(function, binding, Abi::Mpich)[..] {
        [] => String::new(),
        [routine] if binding == Binding::Integers && routine.has("baseptr") => {
            let mut lines = declarations(routine);
            for line in lines.iter_mut().filter(|line| line.ends_with(" baseptr")) {
                *line = "type(c_ptr) :: baseptr".into();
            }
            let with_pointer = body(routine, &format!("{prefix}{}_cptr", function.name), &lines);
            generic(function.name, &(specific(routine) + &with_pointer))
        }
        [routine] if binding == Binding::Integers => block("interface", &specific(routine)),
        // A generic name cannot tell procedures apart by their callbacks.
        [plain, large] if plain.parameters().any(|it| matches!(it.kind, Kind::Callback(_))) => {
            generic(function.name, &specific(plain))
                + &generic(&function.name_in(Form::Large), &specific(large))
        }
        ref forms => {
            generic(function.name, &forms.iter().copied().map(specific).collect::<String>())
        }
    }
}

fn block(opening: &str, bodies: &str) -> String {
    format!("  {opening}\n{bodies}  end interface\n\n")
}

fn body(routine: Routine, name: &str, declarations: &[String]) -> String {
    let mut names: Vec<_> = routine.parameters().map(|it| it.name).collect();
    names.extend(routine.has_ierror().then_some("ierror"));
    let rows: Vec<_> = names.chunks(3).map(|row| row.join(", ")).collect();
    let result = routine.function.result.filter(|&kind| kind != Kind::Void);
    let procedure = if result.is_some() { "function" } else { "subroutine" };

    let mut text = format!("    {procedure} {name}({})", rows.join(", &\n        "));
    if routine.takes_descriptors() {
        text += &format!(" &\n        bind(C, name='{name}')");
    }
    text += "\n      import\n";
    text.extend(declarations.iter().map(|line| format!("      {line}\n")));
    text.extend(result.map(|kind| format!("      {} :: {name}\n", fortran_type(routine, kind))));
    text + &format!("    end {procedure}\n")
}

fn declarations(routine: Routine) -> Vec<String> {
    let mut lines: Vec<_> = routine.parameters().flat_map(|it| declaration(routine, it)).collect();
    lines.extend(routine.has_ierror().then(|| match routine.binding {
        Binding::Integers => "integer :: ierror".into(),
        Binding::F08 => "integer, optional, intent(out) :: ierror".into(),
    }));
    lines
}

fn declaration(routine: Routine, parameter: &Parameter) -> Vec<String> {
    let Parameter { name, kind, .. } = *parameter;
    let (fortran_type, shape) = (fortran_type(routine, kind), shape(routine, parameter));
    match routine.binding {
        Binding::Integers if kind == Kind::Buffer || name == "buffer_addr" => vec![
            format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}"),
            format!("!DEC$ ATTRIBUTES NO_ARG_CHECK :: {name}"),
            format!("!DIR$ IGNORE_TKR {name}"),
            format!("type(*) :: {name}(*)"),
        ],
        Binding::Integers => vec![format!("{fortran_type} :: {name}{shape}")],
        Binding::F08 => {
            let lasting = if parameter.has_modifier("async") { ", asynchronous" } else { "" };
            // Without it a compiler may assume that no address which MPI gives back is this one.
            let is_kept = kind == Kind::Buffer && parameter.has_modifier("async");
            let target = if is_kept { ", target" } else { "" };
            vec![format!(
                "{fortran_type}{}{lasting}{target} :: {name}{shape}",
                intent(routine, parameter)
            )]
        }
    }
}

fn intent(routine: Routine, parameter: &Parameter) -> &'static str {
    // With an intent, a compiler may assume that the routine does not keep the address.
    let is_kept = parameter.has_modifier("async") && !routine.has("request");
    match (parameter.kind, parameter.direction) {
        (Kind::Callback(_), _) => "",
        (Kind::Buffer, _) if is_kept => "",
        (_, Direction::In) => ", intent(in)",
        // These may be sentinels, which no call defines.
        (Kind::Buffer | Kind::Status | Kind::Weight, _) => "",
        _ if parameter.name == "array_of_errcodes" => "",
        (_, Direction::Out) => ", intent(out)",
        (_, Direction::InOut) => ", intent(inout)",
    }
}

fn shape(routine: Routine, parameter: &Parameter) -> String {
    let is_integers = routine.binding == Binding::Integers;
    match (parameter.kind, parameter.length, parameter.columns) {
        (Kind::Buffer, ..) => "(..)".into(),
        (Kind::Strings, ..) => "(*)".into(),
        (Kind::StringLists, ..) => "(count, *)".into(),
        (Kind::Status, None, _) if is_integers => "(MPI_STATUS_SIZE)".into(),
        (Kind::Status, ..) if is_integers => "(MPI_STATUS_SIZE, *)".into(),
        (Kind::String, ..) | (_, None, _) => String::new(),
        (_, Some(Length::Constant("MPI_F_STATUS_SIZE")), _) => "(MPI_STATUS_SIZE)".into(),
        (.., Some(columns)) => format!("({columns}, *)"),
        _ => "(*)".into(),
    }
}

fn fortran_type(routine: Routine, kind: Kind) -> String {
    let is_f08 = routine.binding == Binding::F08;
    match (kind, routine.number(kind)) {
        (Kind::Logical, _) => "logical".into(),
        (Kind::Address, _) if is_f08 => "type(c_ptr)".into(),
        (Kind::Address, _) | (_, Some(Number::Aint)) => "integer(MPI_ADDRESS_KIND)".into(),
        (_, Some(Number::Count)) => "integer(MPI_COUNT_KIND)".into(),
        (_, Some(Number::Offset)) => "integer(MPI_OFFSET_KIND)".into(),
        (_, Some(Number::Double)) => "real(c_double)".into(),
        (Kind::Buffer, _) => "type(*)".into(),
        (Kind::String | Kind::Strings | Kind::StringLists, _) => "character(len=*)".into(),
        (Kind::Handle(name), _) if is_f08 => format!("type(MPI_{name})"),
        (Kind::Status, _) if is_f08 => "type(MPI_Status)".into(),
        (Kind::F08Status, _) => "type(MPI_Status)".into(),
        (Kind::Callback(name), _) if is_f08 => {
            format!("procedure({})", callback_name(name, routine.form))
        }
        (Kind::Callback(_), _) => "external".into(),
        _ => "integer".into(),
    }
}
