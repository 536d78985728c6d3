//! The Rust that `mpi/src` includes: an ABI's constants, and its exported functions.

use crate::function::{HANDLES, callback_name};
use crate::open_mpi::Objects;
use crate::{Abi, Direction, Form, Function, Kind, Length, Number, Parameter, Value};

/// The constants of `abi` that are not handles, and the list of its error classes.
pub fn constants(abi: Abi) -> String {
    let mut text = String::new();
    let mut classes = String::new();
    for constant in crate::constants(abi) {
        let (name, Value::Number(value)) = (constant.name, constant.value) else { continue };
        text += &match constant.c_type {
            "int" => format!("pub const {name}: c_int = {value};\n"),
            _ if constant.handle_kind().is_some() => continue,
            _ => format!("pub const {name}: usize = {value}_isize as usize;\n"),
        };
        if !constant.meaning.is_empty() {
            classes += &format!("    ({name}, {name:?}, {:?}),\n", constant.meaning);
        }
    }
    format!("{text}pub const ERROR_CLASSES: &[(c_int, &str, &str)] = &[\n{classes}];\n")
}

/// Each kind of handle, such as `Comm`, with the predefined handles of that kind.
pub fn handles(abi: Abi) -> impl Iterator<Item = (&'static str, String)> {
    let (constants, objects) = (crate::constants(abi), Objects::new());
    HANDLES.split(' ').map(move |kind| {
        let rust_type = value_type(Kind::Handle(kind), Form::Plain);
        let places = if abi == Abi::OpenMpi { objects.places(kind) } else { 0..0 };
        let mut text = String::new();
        for constant in constants.iter().filter(|it| it.handle_kind() == Some(kind)) {
            let (name, Some(number)) = (constant.name, constant.in_fortran()) else { continue };
            let bits = number as u32 + places.start as u32;
            let value = match abi {
                Abi::OpenMpi => format!("Handle::from_bits({bits})"),
                _ => format!("Handle::new({bits})"),
            };
            text += &format!("#[allow(dead_code)]\npub const {name}: {rust_type} = {value};\n");
            if name.ends_with("_NULL") {
                text += &format!(
                    "impl crate::handle::Named for {} {{\n    const NULL_BITS: u32 = {bits};\n    \
                     const NUMBERED: std::ops::Range<u32> = {places:?};\n}}\n",
                    if kind == "Datatype" { "Type" } else { kind }
                );
            }
        }
        (kind, text)
    })
}

/// The objects that Open MPI's predefined handles point to.
pub fn open_mpi_objects() -> String {
    Objects::new().source()
}

/// The types of the functions that programs pass.
fn callbacks(abi: Abi) -> String {
    let mut text = String::new();
    for callback in crate::callbacks(abi) {
        for &form in callback.forms() {
            let mut list = signature(&callback, form);
            list += if callback.variadic { ", ..." } else { "" };
            let (name, result) = (callback.name_in(form), result(&callback));
            text += &format!("type {name} = unsafe extern \"C-unwind\" fn({list}) -> {result};\n");
        }
    }
    text
}

/// Every function of `abi` under its `PMPI_` name, with its `MPI_` name as a weak alias.
pub fn exports(abi: Abi) -> String {
    let mut text = callbacks(abi);
    let mut aliases = String::new();
    for function in crate::functions(abi) {
        for &form in function.forms() {
            let name = function.name_in(form);
            // An error handler may throw. Functions that call none also contain no panics.
            let reports = function.result.is_none() || function.implementation.is_none();
            let convention = if reports { "C-unwind" } else { "C" };
            text += &format!(
                "#[unsafe(no_mangle)]\nunsafe extern {convention:?} fn P{name}({}) -> {} {{\n    {}\n}}\n",
                signature(&function, form),
                result(&function),
                body(&function, form),
            );
            let older = function.older_name(abi).filter(|_| form == Form::Plain);
            for alias in
                older.into_iter().flat_map(|it| [format!("P{it}"), it]).chain([name.clone()])
            {
                aliases += &format!("    \".weak {alias}\", \".set {alias}, P{name}\",\n");
            }
        }
    }
    format!("{text}std::arch::global_asm!(\n{aliases});\n")
}

fn signature(function: &Function, form: Form) -> String {
    let declare = |it: &Parameter| format!("r#{}: {}", it.name, passed_type(it, form));
    function.parameters_in(form).map(declare).collect::<Vec<_>>().join(", ")
}

fn result(function: &Function) -> String {
    function.result.map_or("c_int".into(), |kind| value_type(kind, Form::Plain))
}

fn body(function: &Function, form: Form) -> String {
    let context = format!("{:?}, {}", function.name_in(form), owner(function));
    let clear = clear_handles(function, form);
    let Some(implementation) = function.implementation else {
        return match function.result {
            None => format!("{clear}entry::refuse({context})"),
            Some(_) => format!("entry::refuse({context}); std::mem::zeroed()"),
        };
    };
    let mut call = call(function, form, implementation);
    if !clear.is_empty() {
        call = format!("entry::or_clear(|| {call}, move || {{ {clear}}})");
    }
    if function.result.is_some() {
        call
    } else if function.has_flag("anytime") {
        format!("entry::anytime({context}, &|| {call})")
    } else if function.has_flag("fast") {
        format!("entry::inlined({context}, || {call})")
    } else {
        format!("entry::shared({context}, &|| {call})")
    }
}

/// Statements that make the handles null which a failed call was to give.
fn clear_handles(function: &Function, form: Form) -> String {
    let clear = |it: &Parameter| match it.kind {
        Kind::Handle(kind) if it.direction == Direction::Out && it.length.is_none() => {
            Some(format!("argument::store(r#{}, MPI_{}_NULL); ", it.name, kind.to_uppercase()))
        }
        _ => None,
    };
    function.parameters_in(form).filter_map(clear).collect()
}

/// The object whose error handler hears of the function's errors.
fn owner(function: &Function) -> String {
    let owns = |it: &&Parameter| {
        matches!(it.kind, Kind::Handle("Comm" | "Session" | "Win" | "File"))
            && it.direction != Direction::Out
    };
    match function.parameters.iter().find(owns) {
        _ if matches!(function.name, "MPI_File_open" | "MPI_File_delete") => {
            "MPI_FILE_NULL.into()".into()
        }
        Some(it) if it.is_by_address() => format!("Owner::at(r#{}.as_ref())", it.name),
        Some(it) => format!("r#{}.into()", it.name),
        None if function.name.starts_with("MPI_T_") => "Owner::Tool".into(),
        None => "Owner::Process".into(),
    }
}

/// The implementation's call, with `..` and the names of parameters replaced by arguments.
fn call(function: &Function, form: Form, implementation: &str) -> String {
    let (path, list) = implementation.split_once('(').unwrap_or((implementation, "..)"));
    let words: Vec<_> = list.split_inclusive(['(', ')', ',', ' ']).collect();
    let bare = |word: &str| word.trim_end_matches(['(', ')', ',', ' ']).to_owned();
    let is_mentioned = |name: &str| words.iter().any(|word| bare(word) == name);
    let is_length = |name| {
        let measured = |it: &Parameter| it.length == Some(Length::Parameter(name));
        function.parameters.iter().any(measured)
    };
    let rest = function
        .parameters
        .iter()
        .filter(|it| !is_mentioned(it.name) && !is_length(it.name) && !it.has_modifier("c_only"));
    let rest: Vec<_> = rest.map(|it| argument(it, form)).collect();

    let mut text = format!("calls::{path}(");
    for word in &words {
        let name = bare(word);
        match function.parameters.iter().find(|it| it.name == name) {
            Some(parameter) => text += &argument(parameter, form),
            None if name == ".." => text += &rest.join(", "),
            None if name == "FORM" => text += &format!("Form::{form:?}"),
            None => text += &name,
        }
        text += &word[name.len()..];
    }
    text
}

/// The expression that turns what C passed into what the implementation takes.
fn argument(parameter: &Parameter, form: Form) -> String {
    let Parameter { name, kind, .. } = *parameter;
    let may_be_ignored = kind == Kind::Status && parameter.direction == Direction::Out;
    let slice = |length: &str, length_name| {
        let function = if may_be_ignored { "statuses" } else { "slice" };
        format!("argument::{function}(r#{name}, {name:?}, {length} as i64, {length_name:?})?")
    };
    let value = match (kind, parameter.length) {
        (Kind::Weight, _) | (_, Some(Length::Implied(_))) => {
            format!("argument::Array::new(r#{name}, {name:?})")
        }
        (_, Some(Length::Parameter(length))) => slice(&format!("r#{length}"), length),
        (_, Some(Length::Constant(length))) => slice(length, length),
        (Kind::Buffer, _) => format!("r#{name}"),
        (Kind::String, _) if name == "filename" => format!("argument::path(r#{name})?"),
        (Kind::String, _) => format!("&argument::string(r#{name}, {name:?})?"),
        _ if may_be_ignored => format!("argument::status(r#{name})?"),
        _ if parameter.has_modifier("optional") => format!("r#{name}.as_ref()"),
        _ if parameter.is_by_address() => format!("argument::one(r#{name}, {name:?})?"),
        (Kind::Handle("File"), _) => format!("r#{name}.narrowed()"),
        (Kind::Logical, _) => format!("r#{name} != 0"),
        (Kind::Count { .. }, _) => format!("r#{name} as i64"),
        _ => format!("r#{name}"),
    };
    match form {
        _ if !parameter.is_large_only() => value,
        Form::Plain => "None".into(),
        Form::Large => format!("Some({value})"),
    }
}

/// The type of a parameter as C passes it.
fn passed_type(parameter: &Parameter, form: Form) -> String {
    let mut item = value_type(parameter.kind, form);
    if let Some(columns) = parameter.columns {
        item = format!("[{item}; {columns}]");
    }
    let written = parameter.direction != Direction::In || parameter.has_modifier("ref");
    match parameter.kind {
        Kind::Buffer if written || parameter.has_modifier("mut") => "*mut u8".into(),
        Kind::Buffer => "*const u8".into(),
        // A status has its cells inside.
        Kind::Status | Kind::F08Status => "*const Status".into(),
        _ if written => format!("*const Cell<{item}>"),
        _ if parameter.length.is_some() || parameter.kind == Kind::String => {
            format!("*const {item}")
        }
        _ => item,
    }
}

fn value_type(kind: Kind, form: Form) -> String {
    match (kind.number_in(form), kind) {
        (Some(Number::Int | Number::Fint), _) => "c_int".into(),
        (Some(Number::Aint), _) => "isize".into(),
        (Some(Number::Count | Number::Offset), _) => "i64".into(),
        (Some(Number::Double), _) => "f64".into(),
        (_, Kind::String) => "u8".into(),
        (_, Kind::Handle("Datatype")) => "Handle<Type>".into(),
        (_, Kind::Handle("File")) => "Handle<File, crate::abi::FileWord>".into(),
        (_, Kind::Handle(name)) => format!("Handle<{name}>"),
        (_, Kind::Callback(name)) => format!("Option<{}>", callback_name(name, form)),
        (_, Kind::Opaque("MPI_T_cb_safety" | "MPI_T_source_order")) => "c_int".into(),
        (_, Kind::Void) => "()".into(),
        _ => "*mut c_void".into(),
    }
}
