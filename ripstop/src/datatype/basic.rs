//! The types that are not derived from others.

use std::fmt;

use ripstop_ops::Element;

use super::layout::Layout;
use super::signature::{Signature, members};
use super::{Datatype, DatatypeError, Origin};

/// A Fortran type chosen by decimal digits of precision and decimal exponent range, as
/// `SELECTED_REAL_KIND` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the fields are described above")]
pub enum FortranKind {
    /// An `INTEGER`.
    Integer { range: usize },
    /// A `REAL`.
    Real { precision: Option<usize>, range: Option<usize> },
    /// A `COMPLEX`.
    Complex { precision: Option<usize>, range: Option<usize> },
}

impl Datatype {
    /// One element. A pair lies in memory as the C struct does, and travels without its padding.
    pub fn basic(element: Element, name: &'static str) -> Datatype {
        Datatype::leaf(layout_of(element), Signature::of_element(element), name, Origin::Named)
    }

    /// One byte of no particular type, which matches anything.
    pub fn bytes(name: &'static str) -> Datatype {
        Datatype::wildcard(Element::U8, name)
    }

    /// Like [`basic`](Self::basic), but it matches anything outside reductions.
    pub fn wildcard(element: Element, name: &'static str) -> Datatype {
        let signature = Signature { representation: 0, ..Signature::of_element(element) };
        Datatype::leaf(layout_of(element), signature, name, Origin::Named)
    }

    /// No data; as a field of a struct type it sets the lower bound, as MPI-1's `MPI_LB` did.
    pub fn lower_bound_marker(name: &'static str) -> Datatype {
        Datatype::leaf(Layout::markers(Some(0), None), Signature::default(), name, Origin::Named)
    }

    /// No data; as a field of a struct type it sets the upper bound, as MPI-1's `MPI_UB` did.
    pub fn upper_bound_marker(name: &'static str) -> Datatype {
        Datatype::leaf(Layout::markers(None, Some(0)), Signature::default(), name, Origin::Named)
    }

    /// The smallest of gfortran's types that has this precision and range.
    pub fn fortran(kind: FortranKind) -> Result<Datatype, DatatypeError> {
        let element = kind.element().ok_or(DatatypeError::NoSuchKind(kind))?;
        Ok(Datatype::leaf(
            layout_of(element),
            Signature::of_element(element),
            element.name(),
            Origin::Fortran(kind),
        ))
    }

    fn leaf(layout: Layout, signature: Signature, name: &'static str, origin: Origin) -> Datatype {
        Datatype::define(layout, signature, name, origin).expect("an element is a few bytes")
    }
}

/// The type of each half of a complex number, or else just the element.
pub(super) fn real_part(element: Element) -> Element {
    match element {
        Element::Complex16 => Element::F16,
        Element::Complex32 => Element::F32,
        Element::Complex64 => Element::F64,
        Element::Complex128 => Element::F128,
        Element::ComplexLongDouble => Element::LongDouble,
        other => other,
    }
}

fn layout_of(element: Element) -> Layout {
    let mut end = 0usize;
    let fields = members(element).map(|member| {
        let alignment = real_part(member).bytes();
        let offset = end.next_multiple_of(alignment);
        end = offset + member.bytes();
        Layout::scalar(member.bytes(), alignment).block(offset as isize, 1, 0)
    });
    Layout::joined(fields).expect("an element is a few bytes")
}

impl FortranKind {
    fn element(self) -> Option<Element> {
        use Element::*;
        const INTEGERS: [(usize, Element); 5] =
            [(2, I8), (4, I16), (9, I32), (18, I64), (38, I128)];
        // Precision, range, and the real and complex types that have them.
        const REALS: &[(usize, usize, Element, Element)] = &[
            (6, 37, F32, Complex32),
            (15, 307, F64, Complex64),
            #[cfg(target_arch = "x86_64")]
            (18, 4931, LongDouble, ComplexLongDouble),
            (33, 4931, F128, Complex128),
        ];
        let real = |precision: Option<usize>, range: Option<usize>| {
            precision.or(range)?;
            REALS.iter().find(|kind| precision <= Some(kind.0) && range <= Some(kind.1))
        };
        match self {
            Self::Integer { range } => {
                INTEGERS.iter().find(|kind| range <= kind.0).map(|kind| kind.1)
            }
            Self::Real { precision, range } => real(precision, range).map(|kind| kind.2),
            Self::Complex { precision, range } => real(precision, range).map(|kind| kind.3),
        }
    }
}

impl fmt::Display for FortranKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show =
            |digits: Option<usize>| digits.map_or("undefined".into(), |digits| digits.to_string());
        match *self {
            Self::Integer { range } => write!(f, "integers of range {range}"),
            Self::Real { precision, range } | Self::Complex { precision, range } => {
                write!(f, "precision {} and range {}", show(precision), show(range))
            }
        }
    }
}
