//! The rows of the table in `functions/`.

use crate::table::{Abi, rows};

/// The names of the handles' types, without `MPI_`.
pub(crate) const HANDLES: &str =
    "Comm Datatype Errhandler File Group Info Message Op Request Session Win";

/// A function of the interface, or the type of a callback.
#[derive(Clone, Debug)]
pub struct Function {
    /// Such as `MPI_Allreduce`.
    pub name: &'static str,
    /// The title of its section of the table.
    pub section: &'static str,
    /// Those of all its forms; [`Function::parameters_in`] gives those of one.
    pub parameters: Vec<Parameter>,
    /// Whether `...` follows the parameters.
    pub variadic: bool,
    /// What it returns, unless that is an error code.
    pub result: Option<Kind>,
    /// The call that does its work, unless it is unsupported.
    pub implementation: Option<&'static str>,
    flags: Vec<&'static str>,
}

/// Which of a function's two widths of count is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The one that every function has.
    Plain,
    /// The one whose name ends in `_c`.
    Large,
}

/// A parameter of a [`Function`].
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in the standard.
    pub name: &'static str,
    /// What it, or each of its items, is.
    pub kind: Kind,
    /// Whether the call reads or writes it.
    pub direction: Direction,
    /// How many items it has, if it is an array or a string that is written.
    pub length: Option<Length>,
    /// The second dimension of an array of arrays.
    pub columns: Option<usize>,
    modifiers: Vec<&'static str>,
}

/// What a parameter or a result is; `functions/core.txt` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Number(Number),
    /// A number whose type depends on the [`Form`], and which the plain form may lack.
    Count {
        plain: Option<Number>,
        large: Number,
    },
    Logical,
    Index,
    Weight,
    Buffer,
    Address,
    State,
    State32,
    String,
    Strings,
    StringLists,
    /// A handle, by its type's name without `MPI_`.
    Handle(&'static str),
    Status,
    F08Status,
    Callback(&'static str),
    /// Any other type, as C spells it.
    Opaque(&'static str),
    Void,
}

/// C's `int`, `MPI_Aint`, `MPI_Count`, `MPI_Offset`, `MPI_Fint` and `double`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Number {
    Int,
    Aint,
    Count,
    Offset,
    Fint,
    Double,
}

/// Whether a call reads or writes a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Direction {
    In,
    Out,
    InOut,
}

/// How many items an array has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// As many as this other parameter says.
    Parameter(&'static str),
    /// As many as this constant says.
    Constant(&'static str),
    /// It depends on objects: `ranks`, `peers`, `sources`, `destinations`, or empty for another rule.
    Implied(&'static str),
}

/// The functions that `abi` has, in the table's order.
pub fn functions(abi: Abi) -> Vec<Function> {
    table(abi, |row| (!row.starts_with("callback ")).then_some(row))
}

/// The callback types that `abi` has.
pub fn callbacks(abi: Abi) -> Vec<Function> {
    table(abi, |row| row.strip_prefix("callback "))
}

const TABLE: &str = concat!(
    include_str!("../functions/core.txt"),
    include_str!("../functions/partitioned.txt"),
    include_str!("../functions/windows.txt"),
    include_str!("../functions/files.txt"),
    include_str!("../functions/processes.txt"),
    include_str!("../functions/tools.txt"),
    include_str!("../functions/bindings.txt"),
    include_str!("../functions/open_mpi.txt"),
    include_str!("../functions/callbacks.txt"),
);

fn table(abi: Abi, select: fn(&'static str) -> Option<&'static str>) -> Vec<Function> {
    rows(TABLE)
        .filter_map(|(section, row)| Some((section, select(row)?)))
        .map(|(section, row)| {
            Function::parse(section, row).unwrap_or_else(|| panic!("bad row in functions/: {row}"))
        })
        .filter(|function| function.is_in(abi))
        .collect()
}

impl Function {
    /// Whether its row has this flag.
    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    fn is_in(&self, abi: Abi) -> bool {
        self.has_flag(abi.flag()) || !Abi::ALL.iter().any(|it| self.has_flag(it.flag()))
    }

    /// The other name that it has in `abi`. Open MPI 4.1 had persistent collectives as extensions.
    pub(crate) fn older_name(&self, abi: Abi) -> Option<String> {
        let has = |name| self.parameters.iter().any(|it| it.name == name);
        let is_collective = has("comm") && has("info") && !has("tag");
        (abi == Abi::OpenMpi && is_collective && self.name.ends_with("_init"))
            .then(|| self.name.replacen("MPI_", "MPIX_", 1))
    }

    /// Its plain form, and its large-count one if any parameter differs in that.
    pub fn forms(&self) -> &'static [Form] {
        let differs = |parameter: &Parameter| match parameter.kind {
            Kind::Callback(name) => has_large_form(name),
            kind => matches!(kind, Kind::Count { .. }),
        };
        if self.parameters.iter().any(differs) {
            &[Form::Plain, Form::Large]
        } else {
            &[Form::Plain]
        }
    }

    /// Its name in C.
    pub fn name_in(&self, form: Form) -> String {
        suffixed(self.name, form)
    }

    /// The parameters that this form has.
    pub fn parameters_in(&self, form: Form) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(move |it| form == Form::Large || !it.is_large_only())
    }

    fn parse(section: &'static str, row: &'static str) -> Option<Function> {
        let (signature, implementation) = match row.split_once(" = ") {
            Some((signature, implementation)) => (signature, Some(implementation)),
            None => (row, None),
        };
        let (name, rest) = signature.split_once('(')?;
        let (list, rest) = rest.rsplit_once(')')?;
        let mut flags: Vec<_> = rest.split_whitespace().collect();
        let mut result = None;
        if flags.first() == Some(&"->") {
            result = Some(Kind::parse(flags.get(1)?)?);
            flags.drain(..2);
        }
        let known = ["anytime", "fast", "c_only", "no_f08", "mpich", "open_mpi"];
        flags.iter().all(|flag| known.contains(flag)).then_some(())?;
        let parameters = list.split(", ").filter(|text| !["", "..."].contains(text));
        let parameters = parameters.map(Parameter::parse).collect::<Option<_>>()?;
        let variadic = list.ends_with("...");
        Some(Function { name, section, parameters, variadic, result, implementation, flags })
    }
}

impl Parameter {
    /// Whether its row gives it this modifier.
    pub fn has_modifier(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    /// Whether only the large-count form has it.
    pub fn is_large_only(&self) -> bool {
        matches!(self.kind, Kind::Count { plain: None, .. })
    }

    /// Whether C passes the address of one value of its kind.
    pub(crate) fn is_by_address(&self) -> bool {
        self.direction != Direction::In
            || self.has_modifier("ref")
            || matches!(self.kind, Kind::Status | Kind::F08Status)
    }

    fn parse(text: &'static str) -> Option<Parameter> {
        let (name, mut rest) = text.split_once(": ")?;
        let mut modifiers = Vec::new();
        while let Some((
            word @ ("out" | "inout" | "ref" | "mut" | "async" | "optional" | "c_only"),
            after,
        )) = rest.split_once(' ')
        {
            modifiers.push(word);
            rest = after;
        }
        let direction = match modifiers.iter().find(|word| word.ends_with("out")) {
            Some(&"out") => Direction::Out,
            Some(_) => Direction::InOut,
            None => Direction::In,
        };
        let mut pieces = rest.split('[').map(|piece| piece.trim_end_matches(']'));
        let kind = Kind::parse(pieces.next()?)?;
        let length = pieces.next().map(|rule| match rule.strip_prefix('*') {
            Some(implied) => Length::Implied(implied),
            None if rule.starts_with("MPI_") => Length::Constant(rule),
            None => Length::Parameter(rule),
        });
        let columns = pieces.next().map(str::parse).transpose().ok()?;
        Some(Parameter { name, kind, direction, length, columns, modifiers })
    }
}

impl Kind {
    /// The C number that holds a value of this kind in `form`, if one does.
    pub fn number_in(self, form: Form) -> Option<Number> {
        match self {
            Kind::Number(number) => Some(number),
            Kind::Count { plain, .. } if form == Form::Plain => plain,
            Kind::Count { large, .. } => Some(large),
            Kind::Logical | Kind::Index | Kind::Weight => Some(Number::Int),
            _ => None,
        }
    }

    fn parse(text: &'static str) -> Option<Kind> {
        let inside = |prefix| text.strip_prefix(prefix)?.strip_suffix(')');
        if let Some(kind) = inside("fn(").map(Kind::Callback).or(inside("c(").map(Kind::Opaque)) {
            return Some(kind);
        }
        if let Some((plain, large)) = text.split_once('/') {
            let plain = if plain == "-" { None } else { Some(Number::parse(plain)?) };
            return Some(Kind::Count { plain, large: Number::parse(large)? });
        }
        Some(match text {
            "logical" => Kind::Logical,
            "index" => Kind::Index,
            "weight" => Kind::Weight,
            "buffer" => Kind::Buffer,
            "address" => Kind::Address,
            "state" => Kind::State,
            "state32" => Kind::State32,
            "string" => Kind::String,
            "strings" => Kind::Strings,
            "string_lists" => Kind::StringLists,
            "Status" => Kind::Status,
            "F08_status" => Kind::F08Status,
            "void" => Kind::Void,
            _ => Kind::handle(text).or(Number::parse(text).map(Kind::Number))?,
        })
    }

    pub(crate) fn handle(name: &'static str) -> Option<Kind> {
        HANDLES.split(' ').any(|handle| handle == name).then_some(Kind::Handle(name))
    }
}

impl Number {
    fn parse(text: &str) -> Option<Number> {
        Some(match text {
            "int" => Number::Int,
            "aint" => Number::Aint,
            "count" => Number::Count,
            "offset" => Number::Offset,
            "fint" => Number::Fint,
            "double" => Number::Double,
            _ => return None,
        })
    }
}

/// The name of the callback type that a function takes in `form`.
pub(crate) fn callback_name(name: &str, form: Form) -> String {
    suffixed(name, if has_large_form(name) { form } else { Form::Plain })
}

fn has_large_form(callback: &str) -> bool {
    callbacks(Abi::Mpich).iter().any(|it| it.name == callback && it.forms().len() == 2)
}

fn suffixed(name: &str, form: Form) -> String {
    format!("{name}{}", if form == Form::Large { "_c" } else { "" })
}
