//! A type's signature: the sequence of its elements, wherever they lie.

use ripstop_ops::Element;

use super::{Datatype, Origin};

/// What is kept of the sequence, so that the common questions need no walk.
#[derive(Clone, Copy, Default)]
pub(super) struct Signature {
    pub element: Option<Element>,
    pub representation: u8,
    /// Elements in one item, a pair counting as two.
    pub elements: usize,
}

impl Signature {
    pub fn of_element(element: Element) -> Signature {
        Signature {
            element: Some(element),
            // A pair of one type matches two of that type.
            representation: unanimous(members(element)).map_or(0, |member| member as u8 + 1),
            elements: members(element).count(),
        }
    }

    pub fn repeated(self, count: usize) -> Signature {
        Signature { elements: count * self.elements, ..self }
    }

    pub fn of_parts<'a>(parts: impl Iterator<Item = (usize, &'a Datatype)>) -> Signature {
        let filled = parts.filter(|(count, item)| *count > 0 && item.size() > 0);
        let repeated = filled.map(|(count, item)| item.0.signature.repeated(count));
        let joined = repeated.reduce(|a, b| Signature {
            element: a.element.filter(|_| a.element == b.element),
            representation: if a.representation == b.representation { a.representation } else { 0 },
            elements: a.elements + b.elements,
        });
        joined.unwrap_or_default()
    }
}

/// The value and the index of a pair, or else just the element.
pub(super) fn members(element: Element) -> impl Iterator<Item = Element> {
    use Element::*;
    let (value, index) = match element {
        F32Int => (F32, Some(I32)),
        F64Int => (F64, Some(I32)),
        I64Int => (I64, Some(I32)),
        I32Int => (I32, Some(I32)),
        I16Int => (I16, Some(I32)),
        LongDoubleInt => (LongDouble, Some(I32)),
        F32Pair => (F32, Some(F32)),
        F64Pair => (F64, Some(F64)),
        other => (other, None),
    };
    [value].into_iter().chain(index)
}

fn unanimous(mut elements: impl Iterator<Item = Element>) -> Option<Element> {
    elements.next().filter(|&first| elements.all(|other| other == first))
}

/// A prefix of a packed stream, measured both ways.
#[derive(Clone, Copy)]
struct Length {
    bytes: usize,
    elements: usize,
}

impl Datatype {
    /// How many basic elements the first `bytes` of the packed stream hold; `None` if they end
    /// inside one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.prefix(bytes, |length| length.bytes).map(|length| length.elements)
    }

    /// How many bytes the first `elements` basic elements of the packed stream take; `None` if
    /// there cannot be so many.
    pub fn bytes_of(&self, elements: usize) -> Option<usize> {
        self.prefix(elements, |length| length.elements).map(|length| length.bytes)
    }

    /// The prefix of whole elements whose `measure` is `wanted`.
    fn prefix(&self, wanted: usize, measure: fn(Length) -> usize) -> Option<Length> {
        let mut taken = Length { bytes: 0, elements: 0 };
        // Takes as many of `count` items as fit, and says whether it took them all.
        let mut take = |count: usize, each: Length| {
            let fitting = (wanted - measure(taken))
                .checked_div(measure(each))
                .map_or(count, |room| room.min(count));
            taken.bytes = taken.bytes.checked_add(fitting.checked_mul(each.bytes)?)?;
            taken.elements += fitting * each.elements;
            Some(fitting == count)
        };
        take(usize::MAX, self.length())?;
        let mut partial = self;
        'descend: while let Origin::Derived { .. } = partial.0.origin {
            for (count, item) in partial.parts() {
                if !take(count, item.length())? {
                    partial = item;
                    continue 'descend;
                }
            }
            break;
        }
        if let Some(value) = partial.element().and_then(|element| members(element).next()) {
            take(1, Length { bytes: value.bytes(), elements: 1 })?;
        }
        (measure(taken) == wanted).then_some(taken)
    }

    fn length(&self) -> Length {
        Length { bytes: self.size(), elements: self.0.signature.elements }
    }

    /// A derived type's data as so many items of each of the types it was made from, leaving out
    /// what is empty.
    pub(super) fn parts(&self) -> impl Iterator<Item = (usize, &Datatype)> {
        let parts = match &self.0.origin {
            Origin::Derived { constructor, .. } => Some(constructor.parts(self.size())),
            _ => None,
        };
        parts.into_iter().flatten().filter(|(count, item)| *count > 0 && item.size() > 0)
    }
}
