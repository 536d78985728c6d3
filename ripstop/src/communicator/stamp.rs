//! The one word in which a call's signature travels with every message and slot.
//!
//! | Bits | What they hold |
//! |---|---|
//! | 20-63 | A hash of the call's number, and of all that decides which bytes go where |
//! | 16-19 | The predefined operation, from 1 |
//! | 8-15 | The representation that this operation works on |
//! | 0-7 | The representation of what is sent, where 0 matches any |

use std::sync::OnceLock;

use ripstop_ops::{Element, Operator};

use super::signature::{Combine, Kind, Mode, Signature, Size};
use crate::{Error, ErrorKind};

const HASH: u64 = !0 << 20;

/// What is done about ranks that differ only below the hash, if that is not to be an error.
static TOLERATE: OnceLock<Box<dyn Fn(Difference) + Send + Sync>> = OnceLock::new();

/// A call's number in sequence on its communicator, and its stamp.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(crate) number: u64,
    pub(crate) stamp: Stamp,
}

#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub(crate) word: u64,
    expects: u8,
    kind: Kind,
    mode: Mode,
}

/// The part of a stamp that does not depend on the call's number.
#[derive(Clone, Copy)]
pub(crate) struct Digest {
    hash: u64,
    /// With no hash in its word.
    stamp: Stamp,
}

/// A call in which two ranks move the same bytes, but mean different things by them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Difference {
    pub(crate) kind: Kind,
    pub(crate) mode: Mode,
    pub(crate) mine: Meaning,
    pub(crate) theirs: Meaning,
}

/// What a rank takes a call's bytes to be, as far as its stamp says.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Meaning {
    pub(crate) operator: Option<Operator>,
    pub(crate) element: Option<Element>,
}

impl Signature {
    pub(crate) fn digest(&self, reproducible: bool) -> Digest {
        let Self { kind, mode, sends, expects, .. } = *self;
        let (form, size) = match self.size {
            Size::Bytes(bytes) => (0, bytes as u64),
            Size::Listed(hash) => (1, hash),
            Size::Pairwise => (2, 0),
        };
        // Vectors are cut between elements, so the hash has their width.
        let (class, width, details) = match self.combine {
            Combine::Nothing => (0, 0, 0),
            Combine::User { commutative } => (1 + u8::from(commutative), 0, 0),
            Combine::Predefined(operator, elements) => {
                let is_on_pairs = matches!(operator, Operator::MinLoc | Operator::MaxLoc);
                let details = (1 + operator as u64) << 16 | u64::from(elements) << 8;
                (3 + u8::from(is_on_pairs), WIDTHS[usize::from(elements)], details)
            }
        };
        let flags = mode as u8 | form << 2 | u8::from(reproducible) << 4;
        let call = u32::from_le_bytes([kind as u8, flags, class, width]);
        let call = u64::from(call) << 32 | u64::from(self.root.unwrap_or(u32::MAX));
        // Odd multipliers, so that a change in any one field changes the sum; the mask keeps the
        // high bits, which all of a field's bits reach.
        let hash = (call.wrapping_mul(0x9e37_79b9_7f4a_7c15))
            .wrapping_add(size.wrapping_mul(0xc2b2_ae3d_27d4_eb4f));
        Digest { hash, stamp: Stamp { word: details | u64::from(sends), expects, kind, mode } }
    }
}

impl Ticket {
    /// The same ticket, for data of no particular type.
    pub(crate) fn untyped(self) -> Self {
        let stamp = Stamp { word: Stamp::untyped(self.stamp.word), expects: 0, ..self.stamp };
        Self { stamp, ..self }
    }
}

impl Digest {
    #[inline]
    pub(crate) fn ticket(&self, number: u64) -> Ticket {
        let hash = self.hash.wrapping_add(number.wrapping_mul(0x1656_67b1_9e37_79f9));
        Ticket { number, stamp: Stamp { word: hash & HASH | self.stamp.word, ..self.stamp } }
    }
}

/// The bytes of an element, by its representation. Plain bytes have none, and nor have mixed pairs.
const WIDTHS: [u8; 256] = {
    let (mut widths, mut index) = ([1; 256], 0);
    while index < Element::ALL.len() {
        widths[index + 1] = Element::ALL[index].bytes() as u8;
        index += 1;
    }
    widths
};

const _: () = assert!(Operator::ALL.len() < 16);

impl Stamp {
    /// From now on, a [`Difference`] is only reported. All ranks must do this, or none.
    pub(crate) fn tolerate(report: impl Fn(Difference) + Send + Sync + 'static) {
        TOLERATE.get_or_init(|| Box::new(report));
    }

    pub(crate) fn is_tolerant() -> bool {
        TOLERATE.get().is_some()
    }

    /// The bits of the word in which no two ranks of one group may differ.
    pub(crate) fn agreed_bits() -> u64 {
        if Self::is_tolerant() { HASH } else { !0xff }
    }

    #[inline]
    pub(crate) fn mode(self) -> Mode {
        self.mode
    }

    /// Whether data stamped `theirs` belongs to the same call.
    #[inline]
    pub(crate) fn accepts(self, theirs: u64) -> bool {
        let Self { word, expects, kind, mode } = self;
        let sent = theirs as u8;
        (theirs ^ word) >> 8 == 0 && (sent == expects || sent == 0 || expects == 0)
            || is_tolerated(kind, mode, word >> 8 << 8 | u64::from(expects), theirs)
    }

    /// Whether two words differ in no more than could be tolerated.
    pub(crate) fn move_alike(one: u64, other: u64) -> bool {
        (one ^ other) & HASH == 0
    }

    /// The same word, for data that matches any type.
    #[inline]
    pub(crate) fn untyped(word: u64) -> u64 {
        word >> 8 << 8
    }

    /// What it means that a stamp was not accepted.
    #[cold]
    pub(crate) fn mismatch() -> Error {
        Error::new(ErrorKind::Mismatch, "data has arrived from another call, or of another type")
    }
}

#[cold]
fn is_tolerated(kind: Kind, mode: Mode, mine: u64, theirs: u64) -> bool {
    let Some(report) = TOLERATE.get().filter(|_| Stamp::move_alike(mine, theirs)) else {
        return false;
    };
    report(Difference { kind, mode, mine: Meaning::of(mine), theirs: Meaning::of(theirs) });
    true
}

impl Meaning {
    fn of(word: u64) -> Self {
        let [sent, reduced, operator, ..] = (word & !HASH).to_le_bytes().map(usize::from);
        let element = if operator == 0 { sent } else { reduced };
        Self {
            operator: Operator::ALL.get(operator.wrapping_sub(1)).copied(),
            element: Element::ALL.get(element.wrapping_sub(1)).copied(),
        }
    }
}
