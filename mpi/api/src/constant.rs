//! The rows of `constants.txt`.

use crate::function::Kind;
use crate::table::{Abi, rows};

/// A named constant of the interface.
#[derive(Clone, Debug)]
pub struct Constant {
    /// Such as `MPI_COMM_WORLD`.
    pub name: &'static str,
    /// The title of its section of the table.
    pub section: &'static str,
    /// Its type in C, without spaces.
    pub c_type: &'static str,
    /// Its value in the ABI that was asked for.
    pub value: Value,
    /// What an error class means; empty for other constants.
    pub meaning: String,
}

/// What a constant's name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// An integer, a handle or a sentinel address.
    Number(i64),
    /// The address of this exported function.
    Function(&'static str),
    /// An exported variable of the constant's own name.
    Variable,
    /// A handle of Open MPI's.
    Object {
        /// The exported object whose address it is in C.
        symbol: &'static str,
        /// What it is in Fortran.
        index: u8,
    },
}

impl Constant {
    /// The name of its type without `MPI_`, if it is a handle.
    pub(crate) fn handle_kind(&self) -> Option<&'static str> {
        self.c_type.strip_prefix("MPI_").filter(|name| Kind::handle(name).is_some())
    }

    /// The integer that Fortran has for it, if it is one. Handles are 32 bits, whatever the sign.
    pub(crate) fn in_fortran(&self) -> Option<i32> {
        match self.value {
            Value::Number(value) => Some(value as i32),
            Value::Object { index, .. } => Some(index.into()),
            Value::Function(_) | Value::Variable => None,
        }
    }
}

/// The constants that `abi` has, in the table's order.
pub fn constants(abi: Abi) -> Vec<Constant> {
    let parse = |(section, row): (&'static str, &'static str)| {
        let words: Vec<_> = row.split_whitespace().collect();
        let [name, c_type, mpich, standard, open_mpi, meaning @ ..] = &words[..] else {
            panic!("constants.txt: too few columns in: {row}");
        };
        let value =
            parse_value([mpich, standard, open_mpi][abi as usize].trim_matches(['(', ')']))?;
        Some(Constant { name, section, c_type, value, meaning: meaning.join(" ") })
    };
    rows(include_str!("../constants.txt")).filter_map(parse).collect()
}

fn parse_value(text: &'static str) -> Option<Value> {
    if let Some((symbol, index)) = text.split_once('=') {
        let index = index.parse().unwrap_or_else(|_| panic!("constants.txt: bad index in {text}"));
        return Some(Value::Object { symbol, index });
    }
    let number = match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    match text {
        "-" => None,
        "extern" => Some(Value::Variable),
        _ => Some(number.map_or(Value::Function(text), Value::Number)),
    }
}
