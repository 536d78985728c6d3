//! The C source of the routines that Fortran calls.
//!
//! Each converts its arguments and makes one call of the C function: `MPI_X`, or `PMPI_X` in its
//! twin. Whatever else it needs goes through `PMPI` names, so a profiler counts the call once.
//! In Open MPI's ABI the routine calls `PMPI_X` too: profilers there wrap Fortran's names as well.

use super::{Binding, Routine, names};
use crate::function::callback_name;
use crate::header::c_type;
use crate::{Abi, Direction, Function, Kind, Length, Parameter};

pub(super) fn source(abi: Abi) -> String {
    let twins = |function: Function| match abi {
        Abi::OpenMpi => definitions(&function, abi, "P"),
        _ => definitions(&function, abi, "") + &definitions(&function, abi, "P"),
    };
    let text: String = super::functions(abi).map(twins).collect();
    format!("#include <stdlib.h>\n\n#include \"binding.h\"\n{text}")
}

/// The routines of a function in both bindings. Those that come out the same are one.
fn definitions(function: &Function, abi: Abi, prefix: &str) -> String {
    let routines = [Binding::Integers, Binding::F08].map(|it| Routine::all(function, it, abi));
    let (mut text, mut symbol, mut previous) = (String::new(), String::new(), None);
    for routine in routines.concat() {
        let name = format!("{prefix}{}", routine.specific_name());
        let shim = Shim::new(routine);
        let adapter = routine.takes_descriptors().then(|| shim.adapter(&name));
        let code = shim.code(&callee(routine, prefix));
        if previous.as_ref() != Some(&code) {
            symbol = format!("fortran_{name}");
            let result = function.result.map_or("void".into(), |kind| c_type(kind, routine.form));
            text += &format!("\nROUTINE {result} {symbol}{code}");
            previous = Some(code);
        }
        text += &names::exports(routine, &symbol, prefix);
        text.extend(adapter);
    }
    text
}

/// The C function. Where the languages' handles differ, callbacks that take one need an adapter.
fn callee(routine: Routine, prefix: &str) -> String {
    let first = routine.parameters().next().filter(|_| routine.abi == Abi::OpenMpi);
    match first.map(|it| it.kind) {
        Some(Kind::Callback(name))
            if name == "MPI_User_function" || name.contains("errhandler") =>
        {
            format!("create_with_{name}")
        }
        _ => format!("{prefix}{}", routine.function.name_in(routine.form)),
    }
}

/// What converts handles of a kind, such as `PMPI_Comm_f2c`.
fn conversion(kind: &str, direction: &str) -> String {
    format!("PMPI_{}_{direction}", if kind == "Datatype" { "Type" } else { kind })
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

    /// The routine `name` as MPICH's `mpi_f08` has it: not `BIND(C)`, so with gfortran's descriptors.
    fn adapter(&self, name: &str) -> String {
        let (mut list, mut lengths, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        for (parameter, declared) in self.routine.parameters().zip(&self.parameters) {
            let name = parameter.name;
            let (declared, argument) = match parameter.kind {
                Kind::Buffer => (format!("void *{name}"), format!("DESCRIBED_ARRAY({name})")),
                Kind::String => {
                    lengths.push(format!("size_t {name}_length"));
                    (format!("char *{name}"), format!("DESCRIBED_STRING({name}, {name}_length)"))
                }
                _ => (declared.clone(), name.into()),
            };
            list.push(declared);
            arguments.push(argument);
        }
        let list = [list, vec!["int *ierror".into()], lengths].concat().join(", ");
        let (symbol, arguments) = (format!("gfortran_{name}"), arguments.join(", "));
        format!("ROUTINE void {symbol}({list}) {{\n    fortran_{name}({arguments}, ierror);\n}}\n")
            + &names::export(&symbol, &names::in_mpich_module(name))
    }

    /// Whether C's handles of this kind are other than Fortran's integers.
    fn converts(&self, kind: &str) -> bool {
        kind == "File" || self.routine.abi == Abi::OpenMpi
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
            (Kind::Handle(_), _) => "MPI_Fint".into(),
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
            Kind::Handle(handle) if self.converts(handle) => match parameter.length {
                Some(length) => self.handles(parameter, handle, length),
                None => self.handle(parameter, handle),
            },
            Kind::Index => self.index(parameter),
            Kind::Status => format!("c_status({name})"),
            Kind::Weight => format!("c_integers({name})"),
            Kind::Callback(callback) if callback.contains("Grequest") => format!("grequest_{name}"),
            Kind::Callback(callback) => {
                let callback = callback_name(callback, self.routine.form);
                format!("({callback} *)(void (*)(void)){name}")
            }
            Kind::Strings | Kind::StringLists => self.strings(parameter),
            _ if self.routine.is_narrowed(kind) => self.narrowed(parameter),
            _ => self.by_name(parameter),
        }
    }

    /// The same for a number, handle or address, of which a few have rules of their own.
    fn by_name(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        match self.message_with(name) {
            Some([buffer, count, _]) if count == name => return format!("{buffer}_section.count"),
            Some([buffer, ..]) => return format!("{buffer}_section.datatype"),
            None => {}
        }
        match name {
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
        let (call, message) = (self.routine.function.name, self.message_with(name));
        let has_request = is_lasting && self.routine.has("request");
        if matches!(call, "MPI_Win_create" | "MPI_Win_attach") || self.routine.has("partitions") {
            return format!("whole_array({name}, {call:?})");
        } else if is_lasting && !has_request && message.is_none() {
            return format!("c_buffer({name}->base_addr)");
        }
        let section = format!("{name}_section");
        let access = if parameter.direction == Direction::In { "READ" } else { "WRITTEN" };
        let opening = match message {
            // Nothing tells this library when a one-sided operation ends, so it gets no copy.
            Some([_, count, datatype]) if self.routine.has("win") => {
                format!("open_in_place({name}, *{count}, *{datatype}, {call:?})")
            }
            Some([_, count, datatype]) => {
                format!("open_message({name}, {access}, *{count}, *{datatype})")
            }
            None => format!("open_section({name}, {access})"),
        };
        self.before.push(format!("struct section {section} = {opening};"));
        let request = if has_request { "code == MPI_SUCCESS ? *request : " } else { "" };
        self.after.push(format!("close_section(&{section}, {request}MPI_REQUEST_NULL);"));
        format!("{section}.address")
    }

    /// A buffer with a descriptor, and the count and datatype that describe nothing else, if `name`
    /// is one of these.
    fn message_with(&self, name: &str) -> Option<[&'static str; 3]> {
        let names: Vec<_> = self.routine.parameters().map(|it| it.name).collect();
        let is_message = |names: &[&str; 3]| {
            matches!(
                names,
                ["buf" | "buffer", "count", "datatype"]
                    | ["origin_addr", "origin_count", _]
                    | ["result_addr", "result_count", _]
            )
        };
        let mut messages = names.array_windows().copied().filter(is_message);
        messages.find(|it| it.contains(&name)).filter(|_| self.routine.takes_descriptors())
    }

    /// Commands or arguments, which only the root of a spawn reads.
    fn strings(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        self.lengths.push(format!("{} {name}_length", self.length_type()));
        let (pointers, list) = match (parameter.kind, name) {
            (Kind::StringLists, _) => {
                ("***", format!("c_argument_lists({name}, {name}_length, *count)"))
            }
            (_, "argv") => ("**", format!("c_arguments({name}, {name}_length)")),
            _ => ("**", format!("c_strings({name}, {name}_length, *count)")),
        };
        self.before.push(format!(
            "TEMPORARY char {pointers}{name}_in_c = is_root(*root, *comm) ? {list} : NULL;"
        ));
        format!("{name}_in_c")
    }

    /// Open MPI's own callers pass a string's length as an int, and compilers as at least that.
    fn length_type(&self) -> &'static str {
        if self.routine.abi == Abi::OpenMpi { "int" } else { "size_t" }
    }

    fn string(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        let (text, length) = if self.routine.takes_descriptors() {
            (format!("{name}->base_addr"), format!("{name}->elem_len"))
        } else {
            self.lengths.push(format!("{} {name}_length", self.length_type()));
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
        let owner = self.arguments.first().cloned().unwrap_or_default();
        match (self.routine.function.implementation.unwrap_or_default(), &names[..]) {
            ("attributes::create_key", [_, _, key, _]) => {
                self.on_success
                    .push(format!("code = PMPIX_Fortran_mark_keyval(*{key}, sizeof *{name});"));
            }
            ("attributes::set", [_, key, _]) => self.on_success.push(format!(
                "code = PMPIX_Fortran_{holder}_mark_attr({owner}, *{key}, sizeof *{name});"
            )),
            ("attributes::get", [_, key, ..]) => {
                self.before.push("MPI_Aint value;".into());
                self.on_success.push(format!(
                    "if (*flag) code = PMPIX_Fortran_{holder}_get_attr({owner}, c_keyval(*{key}), &value);"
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

    fn handle(&mut self, parameter: &Parameter, kind: &str) -> String {
        let name = parameter.name;
        let value = format!("{}(*{name})", conversion(kind, "f2c"));
        let value = match parameter.direction {
            Direction::In if !parameter.is_by_address() => return value,
            Direction::In => return format!("&(MPI_{kind}){{{value}}}"),
            Direction::Out => format!("MPI_{}_NULL", kind.to_uppercase()),
            Direction::InOut => value,
        };
        self.before.push(format!("MPI_{kind} {name}_in_c = {value};"));
        self.after.push(format!("*{name} = {}({name}_in_c);", conversion(kind, "c2f")));
        format!("&{name}_in_c")
    }

    fn handles(&mut self, parameter: &Parameter, kind: &str, length: Length) -> String {
        let name = parameter.name;
        let count = match length {
            Length::Implied(rule) => format!("count_of_{rule}(PMPI_Comm_f2c(*comm))"),
            Length::Parameter(count) => format!("*{count}"),
            Length::Constant(count) => count.into(),
        };
        // An array that the call ignores may be anything.
        let count = match name {
            "sendtypes" => format!("c_buffer(sendbuf) == MPI_IN_PLACE ? 0 : {count}"),
            _ if self.routine.has("root") => format!("is_root(*root, *comm) ? {count} : 0"),
            _ => count,
        };
        let each = format!("for (int i = 0; i < {name}_count; i++)");
        self.before.extend([
            format!("int {name}_count = {count};"),
            format!("TEMPORARY MPI_{kind} *{name}_in_c = handle_room({name}_count);"),
            format!("{each} {name}_in_c[i] = {}({name}[i]);", conversion(kind, "f2c")),
        ]);
        if parameter.direction != Direction::In {
            self.after
                .push(format!("{each} {name}[i] = {}({name}_in_c[i]);", conversion(kind, "c2f")));
        }
        format!("{name}_in_c")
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
        let requests = self.routine.parameters().find(is_given);
        let Some(requests) = requests.filter(|_| self.routine.abi == Abi::Mpich) else { return };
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
