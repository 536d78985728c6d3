//! `mpi.h`, `mpi_abi.h`, and the header with which the companions of `libmpi.so.40` are built.

use crate::function::callback_name;
use crate::{Abi, Constant, Direction, Form, Function, Kind, Number, Parameter, Value};

/// The C header of `abi`.
pub fn header(abi: Abi) -> String {
    let template = match abi {
        Abi::Mpich => include_str!("../mpi.h.in"),
        Abi::Standard => include_str!("../mpi_abi.h.in"),
        Abi::OpenMpi => include_str!("../open_mpi.h.in"),
    };
    let mut text = String::from("/* Callbacks */\n");
    for callback in crate::callbacks(abi) {
        for &form in callback.forms() {
            let name = format!("({})", callback.name_in(form));
            text += &format!("typedef {}\n", declaration(&callback, form, &name));
        }
    }
    for section in crate::constants(abi).chunk_by(|a, b| a.section == b.section) {
        text += &format!("\n/* {} */\n", section[0].section);
        text.extend(section.iter().map(definition));
    }
    for section in crate::functions(abi).chunk_by(|a, b| a.section == b.section) {
        text += &format!("\n/* {} */\n", section[0].section);
        text.extend(section.iter().map(prototypes));
    }
    template.replace("@VERSION@", env!("CARGO_PKG_VERSION")).replace("@DECLARATIONS@\n", &text)
}

fn definition(constant: &Constant) -> String {
    let Constant { name, c_type, .. } = *constant;
    match constant.value {
        // Bare, so that the preprocessor can compare it.
        Value::Number(value @ 0..) if c_type == "int" => format!("#define {name} {value}\n"),
        Value::Number(value) if c_type == "int" => format!("#define {name} ({value})\n"),
        Value::Number(value @ 0x20..) => format!("#define {name} (({c_type}){value:#x})\n"),
        Value::Number(value) => format!("#define {name} (({c_type}){value})\n"),
        Value::Function(function) => format!("#define {name} (({c_type}){function})\n"),
        Value::Object { symbol, .. } => {
            format!("extern char {symbol}[];\n#define {name} (({c_type}){symbol})\n")
        }
        Value::Variable if name.starts_with("MPI_F") => format!("extern {c_type} {name};\n"),
        Value::Variable => format!("extern {c_type} const {name};\n"),
    }
}

fn prototypes(function: &Function) -> String {
    let twins = |&form: &Form| {
        let name = function.name_in(form);
        [format!("P{name}"), name].map(|name| declaration(function, form, &name) + "\n")
    };
    function.forms().iter().flat_map(twins).collect()
}

fn declaration(function: &Function, form: Form, name: &str) -> String {
    let mut list: Vec<_> = function.parameters_in(form).map(|it| parameter(it, form)).collect();
    if function.variadic {
        list.push("...".into());
    } else if list.is_empty() {
        list.push("void".into());
    }
    let result = function.result.map_or("int".into(), |kind| c_type(kind, form));
    format!("{result} {name}({});", list.join(", "))
}

fn parameter(parameter: &Parameter, form: Form) -> String {
    let Parameter { name, kind, .. } = *parameter;
    let read_only = parameter.direction == Direction::In && !parameter.has_modifier("mut");
    let qualifier = if read_only { "const " } else { "" };
    let c_type = c_type(kind, form);
    let columns = parameter.columns.map_or(String::new(), |columns| format!("[{columns}]"));
    match kind {
        Kind::Buffer | Kind::String => format!("{qualifier}{c_type}{name}"),
        Kind::Strings | Kind::StringLists => format!("{c_type}{name}[]"),
        // Results are stored through these too, yet the standard declares them as plain pointers.
        Kind::Address | Kind::State | Kind::State32 => format!("{c_type}{name}"),
        // Not as arrays, or compilers warn that the sentinels point to too little.
        Kind::Status | Kind::F08Status | Kind::Weight => format!("{qualifier}{c_type} *{name}"),
        _ if parameter.length.is_some() => format!("{qualifier}{c_type} {name}[]{columns}"),
        _ if parameter.is_by_address() => format!("{c_type} *{name}"),
        _ => format!("{c_type} {name}"),
    }
}

pub(crate) fn c_type(kind: Kind, form: Form) -> String {
    match (kind.number_in(form), kind) {
        (Some(Number::Int), _) => "int".into(),
        (Some(Number::Double), _) => "double".into(),
        (Some(number), _) => format!("MPI_{number:?}"),
        (_, Kind::String | Kind::Strings) => "char *".into(),
        (_, Kind::StringLists) => "char **".into(),
        (_, Kind::Handle(name)) => format!("MPI_{name}"),
        (_, Kind::Status) => "MPI_Status".into(),
        (_, Kind::F08Status) => "MPI_F08_status".into(),
        (_, Kind::Callback(name)) => callback_name(name, form) + " *",
        (_, Kind::Opaque(name)) => name.into(),
        (_, Kind::Void) => "void".into(),
        _ => "void *".into(),
    }
}
