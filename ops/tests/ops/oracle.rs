//! What `docs/results.md` promises, one element at a time.

use std::cmp::Ordering;

use fastrand::Rng;
use ripstop_ops::{Element, Operator};

use crate::soft_float::{BF16, F16, F32, F64, F128, Format, LONG_DOUBLE, Real};

/// What an element is made of.
#[derive(Clone, Copy)]
pub enum Shape {
    Number(Number),
    Bool,
    Complex(Format),
    Pair(Number, Number),
}

#[derive(Clone, Copy)]
pub enum Number {
    Signed(usize),
    Unsigned(usize),
    Float(Format),
}

use Number::{Float, Signed, Unsigned};

impl Shape {
    pub fn of(element: Element) -> Shape {
        use Element as E;
        match element {
            E::I8 | E::I16 | E::I32 | E::I64 | E::I128 => Shape::Number(Signed(element.bytes())),
            E::U8 | E::U16 | E::U32 | E::U64 => Shape::Number(Unsigned(element.bytes())),
            E::F16 => Shape::Number(Float(F16)),
            E::Bf16 => Shape::Number(Float(BF16)),
            E::F32 => Shape::Number(Float(F32)),
            E::F64 => Shape::Number(Float(F64)),
            E::F128 => Shape::Number(Float(F128)),
            E::LongDouble => Shape::Number(Float(LONG_DOUBLE)),
            E::Complex16 => Shape::Complex(F16),
            E::Complex32 => Shape::Complex(F32),
            E::Complex64 => Shape::Complex(F64),
            E::Complex128 => Shape::Complex(F128),
            E::ComplexLongDouble => Shape::Complex(LONG_DOUBLE),
            E::Bool => Shape::Bool,
            E::F32Int => Shape::Pair(Float(F32), Signed(4)),
            E::F64Int => Shape::Pair(Float(F64), Signed(4)),
            E::I64Int => Shape::Pair(Signed(8), Signed(4)),
            E::I32Int => Shape::Pair(Signed(4), Signed(4)),
            E::I16Int => Shape::Pair(Signed(2), Signed(4)),
            E::LongDoubleInt => Shape::Pair(Float(LONG_DOUBLE), Signed(4)),
            E::F32Pair => Shape::Pair(Float(F32), Float(F32)),
            E::F64Pair => Shape::Pair(Float(F64), Float(F64)),
        }
    }

    /// The operations that the MPI standard allows.
    pub fn operators(self) -> &'static [Operator] {
        use Operator::*;
        match self {
            Shape::Number(Float(_)) => &[Sum, Product, Min, Max],
            Shape::Number(_) => &[Sum, Product, Min, Max, And, Or, Xor, BitAnd, BitOr, BitXor],
            Shape::Bool => &[And, Or, Xor],
            Shape::Complex(_) => &[Sum, Product],
            Shape::Pair(..) => &[MinLoc, MaxLoc],
        }
    }

    /// Two operands of one element each. They often share a field, and their padding is noise.
    pub fn sample(self, rng: &mut Rng) -> [Vec<u8>; 2] {
        let mut operands = [Vec::new(), Vec::new()];
        for field in self.fields() {
            let first = field.sample(rng);
            let second = if rng.u8(..4) == 0 { first } else { field.sample(rng) };
            for (operand, bits) in operands.iter_mut().zip([first, second]) {
                operand.extend(&bits.to_le_bytes()[..field.bytes()]);
                operand.extend((field.bytes()..self.slot()).map(|_| rng.u8(..)));
            }
        }
        operands
    }

    /// The result for whole vectors, with zeros as padding.
    pub fn reduce(self, operator: Operator, a: &[u8], b: &[u8]) -> Vec<u8> {
        let fields = self.fields();
        let read = |element: &[u8]| -> Vec<u128> {
            let slots = element.chunks(self.slot()).zip(&fields);
            slots.map(|(slot, field)| from_le_bytes(&slot[..field.bytes()])).collect()
        };
        let stride = fields.len() * self.slot();
        let mut out = Vec::new();
        for (a, b) in a.chunks(stride).zip(b.chunks(stride)) {
            for (bits, field) in self.combine(operator, &read(a), &read(b)).iter().zip(&fields) {
                out.extend(&bits.to_le_bytes()[..field.bytes()]);
                out.resize(out.len().next_multiple_of(self.slot()), 0);
            }
        }
        out
    }

    fn combine(self, operator: Operator, a: &[u128], b: &[u128]) -> Vec<u128> {
        match self {
            Shape::Complex(format) if operator == Operator::Product => {
                let [a, b, c, d] = [a[0], a[1], b[0], b[1]].map(|bits| format.decode(bits));
                let times = |x: &Real, y| working(format).round(&x.multiply(y));
                let real = times(&a, &c).add(&times(&b, &d).negate());
                vec![finish(format, &real), finish(format, &times(&a, &d).add(&times(&b, &c)))]
            }
            Shape::Pair(value, index) => {
                let extreme =
                    if operator == Operator::MinLoc { Operator::Min } else { Operator::Max };
                let winner = match value.preference(extreme, a[0], b[0]) {
                    Ordering::Less => index.combine(Operator::Min, a[1], a[1]),
                    Ordering::Greater => index.combine(Operator::Min, b[1], b[1]),
                    Ordering::Equal => index.combine(Operator::Min, a[1], b[1]),
                };
                vec![value.combine(extreme, a[0], b[0]), winner]
            }
            _ => (0..a.len()).map(|i| self.fields()[i].combine(operator, a[i], b[i])).collect(),
        }
    }

    fn fields(self) -> Vec<Number> {
        match self {
            Shape::Number(number) => vec![number],
            Shape::Bool => vec![Unsigned(1)],
            Shape::Complex(format) => vec![Float(format); 2],
            Shape::Pair(value, index) => vec![value, index],
        }
    }

    /// C pads both fields of these structs to the size of the larger.
    fn slot(self) -> usize {
        self.fields().iter().map(|field| field.bytes()).max().unwrap()
    }
}

impl Number {
    fn bytes(self) -> usize {
        match self {
            Signed(bytes) | Unsigned(bytes) => bytes,
            Float(format) => format.bytes(),
        }
    }

    fn sample(self, rng: &mut Rng) -> u128 {
        let bits = 8 * self.bytes() as u32;
        match (self, rng.u8(..6)) {
            (Float(format), _) => format.sample(rng),
            (_, 0) => 0,
            (_, 1) => 1 << rng.u32(..bits),
            (_, 2) => rng.choice([1, u128::MAX, 1 << (bits - 1), (1 << (bits - 1)) - 1]).unwrap(),
            _ => rng.u128(..),
        }
    }

    fn combine(self, operator: Operator, a: u128, b: u128) -> u128 {
        let chosen = || if self.preference(operator, a, b).is_le() { a } else { b };
        if let Float(format) = self {
            let exact = match operator {
                Operator::Sum => format.decode(a).add(&format.decode(b)),
                Operator::Product => format.decode(a).multiply(&format.decode(b)),
                _ => format.decode(chosen()),
            };
            return finish(format, &exact);
        }
        match operator {
            Operator::Sum => a.wrapping_add(b),
            Operator::Product => a.wrapping_mul(b),
            Operator::And => (a != 0 && b != 0).into(),
            Operator::Or => (a != 0 || b != 0).into(),
            Operator::Xor => ((a != 0) != (b != 0)).into(),
            Operator::BitAnd => a & b,
            Operator::BitOr => a | b,
            Operator::BitXor => a ^ b,
            _ => chosen(),
        }
    }

    /// `Less` if `extreme`, which is min or max, picks `a`; `Equal` for a tie.
    fn preference(self, extreme: Operator, a: u128, b: u128) -> Ordering {
        let ascending = match self {
            Unsigned(_) => a.cmp(&b),
            Signed(bytes) => {
                ((a << (128 - 8 * bytes)) as i128).cmp(&((b << (128 - 8 * bytes)) as i128))
            }
            Float(format) => {
                let (a, b) = (format.decode(a), format.decode(b));
                let Some(order) = a.compare(&b) else { return b.is_nan().cmp(&a.is_nan()) };
                order
            }
        };
        if extreme == Operator::Min { ascending } else { ascending.reverse() }
    }
}

/// The format that arithmetic is done in.
fn working(format: Format) -> Format {
    if format.bytes() == 2 { F32 } else { format }
}

fn finish(format: Format, exact: &Real) -> u128 {
    format.encode(&working(format).round(exact))
}

fn from_le_bytes(bytes: &[u8]) -> u128 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte))
}
