//! The C source of the routines that Fortran calls.
//!
//! Each converts its arguments and makes one call of the C function: `MPI_X`, or `PMPI_X` in its
//! twin. Whatever else it needs goes through `PMPI` names, so a profiler counts the call once.

use super::{Binding, Routine};
use crate::function::callback_name;
use crate::header::c_type;
use crate::{Direction, Function, Kind, Length, Parameter};

pub(super) fn source() -> String {
    let twins = |function: Function| ["", "P"].map(|prefix| definitions(&function, prefix));
    let text: String = super::functions().flat_map(twins).collect();
    format!("#include <stdlib.h>\n\n#include \"binding.h\"\n{text}")
}

/// The routines of a function in both bindings. Those that come out the same are one.
fn definitions(function: &Function, prefix: &str) -> String {
    let routines = [Binding::Integers, Binding::F08].map(|it| Routine::all(function, it));
    let (mut text, mut symbol, mut previous) = (String::new(), String::new(), None);
    for routine in routines.concat() {
        let name = format!("{prefix}{}", routine.specific_name());
        let shim = Shim::new(routine);
        let code = shim.code(&format!("{prefix}{}", function.name_in(routine.form)));
        if previous.as_ref() != Some(&code) {
            symbol = format!("fortran_{name}");
            let result = function.result.map_or("void".into(), |kind| c_type(kind, routine.form));
            text += &format!("\nROUTINE {result} {symbol}{code}");
            previous = Some(code);
        }
        text += &exports(routine, &symbol, &name);
    }
    text
}

fn exports(routine: Routine, symbol: &str, name: &str) -> String {
    let exact = |name: &str| format!("EXPORT({symbol}, \"{name}\");\n");
    let mangled = |name: &str| {
        let (lower, upper) = (name.to_lowercase(), name.to_uppercase());
        format!("EXPORT_MANGLED({symbol}, \"{lower}\", \"{upper}\");\n")
    };
    match routine.binding {
        Binding::F08 if routine.takes_descriptors() => exact(name),
        Binding::F08 => mangled(name) + &exact(name),
        Binding::Integers => {
            let mut text = mangled(name) + &exact(&format!("{name}_f"));
            if routine.has("baseptr") {
                text += &mangled(&format!("{name}_cptr"));
            }
            // Where mpi_f08 has no routine of this name, it stands for this one.
            if Routine::all(routine.function, Binding::F08).iter().all(|it| it.takes_descriptors())
            {
                text += &exact(&format!("{name}_f08"));
            }
            text
        }
    }
}

/// The pieces of one routine.
struct Shim<'a> {
    routine: Routine<'a>,
    parameters: Vec<String>,
    /// The lengths of strings, which compilers pass after all other parameters.
    lengths: Vec<String>,
    before: Vec<String>,
    arguments: Vec<String>,
    /// What follows a call that succeeded.
    on_success: Vec<String>,
    after: Vec<String>,
}

impl<'a> Shim<'a> {
    fn new(routine: Routine<'a>) -> Self {
        let [parameters, lengths, before, arguments, on_success, after] = Default::default();
        let mut shim = Shim { routine, parameters, lengths, before, arguments, on_success, after };
        for parameter in routine.function.parameters_in(routine.form) {
            if parameter.has_modifier("c_only") {
                shim.arguments.push("0".into());
                continue;
            }
            shim.parameters.push(format!("{} *{}", shim.pointee(parameter), parameter.name));
            let argument = shim.argument(parameter);
            shim.arguments.push(argument);
        }
        shim.follow_requests();
        shim
    }

    /// Its parameter list and body, around a call of `callee`.
    fn code(mut self, callee: &str) -> String {
        let call = format!("{callee}({})", self.arguments.join(", "));
        let mut lines = self.before;
        if self.routine.has_ierror() {
            self.parameters.push("int *ierror".into());
            lines.push(format!("int code = {call};"));
            lines.extend(self.on_success.iter().map(|it| format!("if (code == MPI_SUCCESS) {it}")));
            lines.extend(self.after);
            lines.push("if (ierror) *ierror = code;".into());
        } else if self.routine.function.result.is_some() {
            lines.push(format!("return {call};"));
        } else {
            lines.push(format!("{call};"));
        }
        let list = [self.parameters, self.lengths].concat().join(", ");
        let list = if list.is_empty() { "void" } else { &list };
        format!("({list}) {{\n    {}\n}}\n", lines.join("\n    "))
    }

    fn pointee(&self, parameter: &Parameter) -> String {
        let form = self.routine.form;
        match (parameter.kind, self.routine.number(parameter.kind)) {
            (_, Some(number)) => c_type(Kind::Number(number), form),
            (Kind::Buffer | Kind::String, _) if self.routine.takes_descriptors() => {
                "CFI_cdesc_t".into()
            }
            (Kind::Buffer | Kind::Address, _) => "void".into(),
            (Kind::String | Kind::Strings | Kind::StringLists, _) => "char".into(),
            (Kind::Handle("File"), _) => "MPI_Fint".into(),
            (Kind::Callback(_), _) => "subroutine".into(),
            (kind, _) => c_type(kind, form),
        }
    }

    /// What C gets for `parameter`.
    fn argument(&mut self, parameter: &Parameter) -> String {
        let Parameter { name, kind, .. } = *parameter;
        match kind {
            Kind::Buffer => self.buffer(parameter),
            Kind::String => self.string(parameter),
            Kind::State | Kind::State32 => self.state(parameter),
            Kind::Handle("File") => self.file(parameter),
            Kind::Index => self.index(parameter),
            Kind::Status => format!("c_status({name})"),
            Kind::Weight => format!("c_integers({name})"),
            Kind::Callback(callback) if callback.contains("Grequest") => format!("grequest_{name}"),
            Kind::Callback(callback) => {
                let callback = callback_name(callback, self.routine.form);
                format!("({callback} *)(void (*)(void)){name}")
            }
            // Only the spawning functions take these, and they fail without looking.
            Kind::Strings | Kind::StringLists => {
                self.before.push(format!("(void){name};"));
                "NULL".into()
            }
            _ if self.routine.is_narrowed(kind) => self.narrowed(parameter),
            _ => self.by_name(parameter),
        }
    }

    /// The same for a number, handle or address, of which a few have rules of their own.
    fn by_name(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        match name {
            "count" | "datatype" if self.is_one_message() => format!("section_0.{name}"),
            "array_of_errcodes" => format!("c_integers({name})"),
            // Programs pass the buffer itself here, which has to stay as it is.
            "buffer_addr" if self.routine.binding == Binding::Integers => {
                self.before.push(format!("(void){name};"));
                "&(void *){NULL}".into()
            }
            // C's lengths count the terminator, except that 0 asks for no string in both languages.
            "buflen" | "pset_len" => {
                self.before.push(format!("bool wanted = *{name} > 0;"));
                self.before.push(format!("int {name}_in_c = *{name} + wanted;"));
                self.on_success.push(format!("{}*{name} = {name}_in_c - 1;", self.if_found()));
                format!("&{name}_in_c")
            }
            _ if name.ends_with("keyval") && !parameter.is_by_address() => {
                format!("c_keyval(*{name})")
            }
            _ if parameter.columns.is_some() => format!("(void *){name}"),
            _ if parameter.length.is_some() || parameter.is_by_address() => name.into(),
            _ => format!("*{name}"),
        }
    }

    fn buffer(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        let is_lasting = parameter.has_modifier("async");
        if !self.routine.takes_descriptors() {
            return format!("c_buffer({name})");
        }
        if is_lasting && !self.routine.has("request") {
            return format!("c_buffer({name}->base_addr)");
        }
        let section = format!("section_{}", self.arguments.len());
        let access = if parameter.direction == Direction::In { "READ" } else { "WRITTEN" };
        self.before.push(if self.is_one_message() {
            format!("struct section {section} = open_message({name}, {access}, *count, *datatype);")
        } else {
            format!("struct section {section} = open_section({name}, {access});")
        });
        let request = if is_lasting { "code == MPI_SUCCESS ? *request : " } else { "" };
        self.after.push(format!("close_section(&{section}, {request}MPI_REQUEST_NULL);"));
        format!("{section}.address")
    }

    /// Whether it has a descriptor for a buffer whose count and datatype describe nothing else.
    fn is_one_message(&self) -> bool {
        let names: Vec<_> = self.routine.parameters().map(|it| it.name).collect();
        self.routine.takes_descriptors()
            && matches!(names[..], ["buf" | "buffer", "count", "datatype", ..])
    }

    fn string(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        let (text, length) = if self.routine.takes_descriptors() {
            (format!("{name}->base_addr"), format!("{name}->elem_len"))
        } else {
            self.lengths.push(format!("size_t {name}_length"));
            (name.into(), format!("{name}_length"))
        };
        let value = match (parameter.direction, name) {
            (Direction::In, "key" | "value") => format!("c_info_string({text}, {length})"),
            (Direction::In, _) => format!("c_string({text}, {length})"),
            _ => {
                let may_decline = self.routine.has("buflen") || self.routine.has("pset_len");
                let (found, wanted) =
                    (self.if_found(), if may_decline { "if (wanted) " } else { "" });
                self.on_success
                    .push(format!("{found}{wanted}store_string({text}, {length}, {name}_in_c);"));
                format!("string_room({length})")
            }
        };
        self.before.push(format!("TEMPORARY char *{name}_in_c = {value};"));
        format!("{name}_in_c")
    }

    fn if_found(&self) -> &'static str {
        if self.routine.has("flag") { "if (*flag) " } else { "" }
    }

    /// An attribute or extra state. The library is told afterwards that it is Fortran's.
    fn state(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        let names: Vec<_> = self.routine.parameters().map(|it| it.name).collect();
        let holder = names[0].trim_start_matches("data");
        match (self.routine.function.implementation.unwrap_or_default(), &names[..]) {
            ("attributes::create_key", [_, _, key, _]) => {
                self.on_success
                    .push(format!("code = PMPIX_Fortran_mark_keyval(*{key}, sizeof *{name});"));
            }
            ("attributes::set", [owner, key, _]) => self.on_success.push(format!(
                "code = PMPIX_Fortran_{holder}_mark_attr(*{owner}, *{key}, sizeof *{name});"
            )),
            ("attributes::get", [owner, key, ..]) => {
                self.before.push("MPI_Aint value;".into());
                self.on_success.push(format!(
                    "if (*flag) code = PMPIX_Fortran_{holder}_get_attr(*{owner}, c_keyval(*{key}), &value);"
                ));
                self.on_success.push(format!("if (*flag) *{name} = value;"));
                return "&(void *){NULL}".into();
            }
            (_, ["query_fn", ..]) => {
                let state = format!("grequest_state(query_fn, free_fn, cancel_fn, {name})");
                self.before.push(format!("void *state = {state};"));
                self.after.push("if (code != MPI_SUCCESS) free(state);".into());
                return "state".into();
            }
            _ => {}
        }
        if parameter.is_by_address() { name.into() } else { format!("(void *)(MPI_Aint)*{name}") }
    }

    fn file(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        let value = match parameter.direction {
            Direction::In => return format!("PMPI_File_f2c(*{name})"),
            Direction::Out => "MPI_FILE_NULL".into(),
            Direction::InOut => format!("PMPI_File_f2c(*{name})"),
        };
        self.before.push(format!("MPI_File {name}_in_c = {value};"));
        self.after.push(format!("*{name} = PMPI_File_c2f({name}_in_c);"));
        format!("&{name}_in_c")
    }

    fn index(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        // A request that failed has an index too, so the result decides nothing.
        let (marker, count) = match parameter.length {
            Some(_) => ("outcount", "*outcount"),
            None => (name, "1"),
        };
        self.before.push(format!("*{marker} = MPI_UNDEFINED;"));
        self.after.push(format!("count_from_one({name}, {count});"));
        name.into()
    }

    fn narrowed(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        if let Some(Length::Parameter(count)) = parameter.length {
            self.before
                .push(format!("TEMPORARY MPI_Aint *{name}_in_c = c_addresses({name}, *{count});"));
            format!("{name}_in_c")
        } else if parameter.is_by_address() {
            self.before.push(format!("MPI_Aint {name}_in_c;"));
            self.on_success.push(format!("*{name} = (int){name}_in_c;"));
            format!("&{name}_in_c")
        } else {
            format!("*{name}")
        }
    }

    /// Keeps the copies of strided buffers in step with the requests that the routine is given.
    fn follow_requests(&mut self) {
        let is_given =
            |it: &&Parameter| it.kind == Kind::Handle("Request") && it.direction != Direction::Out;
        let Some(requests) = self.routine.parameters().find(is_given) else { return };
        let count = match requests.length {
            Some(Length::Parameter(count)) => format!("*{count}"),
            _ => "1".into(),
        };
        let claim = format!("claim_copies({}, {count})", requests.name);
        match self.routine.function.implementation.unwrap_or_default() {
            "requests::start" | "requests::start_all" => {
                self.before.push(format!("refill_copies({claim});"));
            }
            "requests::free" => self.before.push(format!("discard_copies({claim});")),
            call if call.starts_with("completion::") => {
                self.before.push(format!("struct copy *claimed = {claim};"));
                self.after.push("settle_copies(claimed);".into());
            }
            _ => {}
        }
    }
}
