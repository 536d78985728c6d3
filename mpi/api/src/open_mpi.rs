//! The objects whose addresses are the predefined handles of Open MPI's ABI.
//!
//! Inside the library a predefined handle is its place in one list, which holds each kind's
//! objects together and in the order of their numbers in Fortran.

use std::ops::Range;

use crate::function::HANDLES;
use crate::{Abi, Constant, Value};

/// The list. Fortran's numbers have gaps, and so does this.
pub(crate) struct Objects(Vec<Place>);

struct Place {
    kind: &'static str,
    index: u8,
    symbol: Option<&'static str>,
}

impl Objects {
    pub(crate) fn new() -> Self {
        let constants = crate::constants(Abi::OpenMpi);
        // An address that is no object's is looked up as the first place.
        let mut places = vec![Place { kind: "", index: 0, symbol: None }];
        for kind in HANDLES.split(' ') {
            let object = |constant: &Constant| match constant.value {
                Value::Object { symbol, index } if constant.handle_kind() == Some(kind) => {
                    Some((index, symbol))
                }
                _ => None,
            };
            let objects: Vec<_> = constants.iter().filter_map(object).collect();
            let last = objects.iter().map(|it| it.0).max().expect("each kind has a null handle");
            for index in 0..=last {
                let symbol = objects.iter().find(|it| it.0 == index).map(|it| it.1);
                places.push(Place { kind, index, symbol });
            }
        }
        assert!(places.len() <= 256, "a place must fit in a byte");
        Self(places)
    }

    /// The places of one kind's objects.
    pub(crate) fn places(&self, kind: &str) -> Range<usize> {
        let first = self.0.iter().take_while(|it| it.kind != kind).count();
        first..first + self.0.iter().filter(|it| it.kind == kind).count()
    }

    /// Their definitions, and the list, for `mpi/src/abi/addresses.rs`.
    pub(crate) fn source(&self) -> String {
        let [mut assembly, mut names, mut words]: [String; 3] = Default::default();
        for (place, &Place { kind, symbol, .. }) in self.0.iter().enumerate() {
            let Some(symbol) = symbol else {
                words += &format!("    Word::made_of({place}),\n");
                continue;
            };
            assembly += &format!("    \".comm {symbol}, {}, 64\",\n", size(kind));
            names += &format!("    static {symbol}: u8;\n");
            words += &format!("    Word(&raw const {symbol}),\n");
        }
        let (len, indices) = (self.0.len(), self.0.iter().map(|it| it.index).collect::<Vec<_>>());
        format!(
            "std::arch::global_asm!(\n{assembly});\nunsafe extern \"C\" {{\n{names}}}\n\
             static ADDRESSES: [Word; {len}] = [\n{words}];\n\
             static IN_FORTRAN: [u8; {len}] = {indices:?};\n"
        )
    }
}

/// An executable holds copies of the objects that it names, and the loader checks their sizes.
fn size(kind: &str) -> usize {
    match kind {
        "Op" => 2048,
        "File" => 1536,
        "Errhandler" => 1024,
        "Comm" | "Datatype" | "Session" | "Win" => 512,
        _ => 256,
    }
}
