//! MPI's portable `external32` format: big-endian, IEEE, and the same sizes on every machine.

use std::ops::Range;

use ripstop_ops::Element;

use super::basic::real_part;
use super::signature::members;
use super::{Constructor, Datatype, DatatypeError, Origin};

impl Datatype {
    /// Bytes of one item in `external32`.
    pub fn external_size(&self) -> usize {
        match self.is_basic() {
            true => self.scalars().map(|scalar| scalar.external_bytes).sum(),
            false => self.parts().map(|(count, item)| count * item.external_size()).sum(),
        }
    }

    /// The type as it lies in a file in `external32`: made by the same calls, of numbers that have
    /// the format's sizes and no alignment.
    pub fn external(&self) -> Result<Datatype, DatatypeError> {
        match &self.0.origin {
            Origin::Derived { constructor, .. } => {
                Self::new(constructor.of_others(Self::external)?)
            }
            _ if self.size() == 0 => Ok(self.clone()),
            _ => {
                let (count, item) = (self.external_size(), Self::bytes("MPI_BYTE"));
                Self::new(Constructor::Contiguous { count, item })
            }
        }
    }

    /// Writes `count` items in `external32`. An integer too wide for the format loses its top.
    ///
    /// # Safety
    /// The data of the items at `base` must be readable, as for [`pack`](Self::pack).
    ///
    /// # Panics
    /// If `external` is too short for them.
    pub unsafe fn pack_external(&self, base: *const u8, count: usize, external: &mut [u8]) {
        // SAFETY: the caller's promise is the same.
        let (packed, _) = unsafe { self.pack_external_from(base, count, 0, external) };
        assert!(packed == count * self.size(), "there is no room for every item");
    }

    /// Reads `count` items from `external32`.
    ///
    /// # Safety
    /// The data of the items at `base` must be writable, as for [`unpack`](Self::unpack).
    ///
    /// # Panics
    /// If `external` holds too few of them.
    pub unsafe fn unpack_external(&self, base: *mut u8, count: usize, external: &[u8]) {
        // SAFETY: the caller's promise is the same.
        let (unpacked, _) = unsafe { self.unpack_external_from(base, count, 0, external) };
        assert!(unpacked == count * self.size(), "there is no data for every item");
    }

    /// Writes as many whole numbers of `count` items as fit, from the one at `offset` of their packed
    /// stream on. Gives how many bytes those are in the stream, and in `external`.
    ///
    /// # Safety
    /// As for [`pack_external`](Self::pack_external).
    pub unsafe fn pack_external_from(
        &self,
        base: *const u8,
        count: usize,
        offset: usize,
        external: &mut [u8],
    ) -> (usize, usize) {
        self.convert(count, offset, external.len(), |scalar, at, place| {
            let mut native = [0; 16];
            // SAFETY: the scalar is part of those items, and fits `native`.
            unsafe { self.pack(base, at, native.as_mut_ptr(), scalar.element.bytes()) };
            scalar.encode(native, &mut external[place]);
        })
    }

    /// The reverse of [`pack_external_from`](Self::pack_external_from).
    ///
    /// # Safety
    /// As for [`unpack_external`](Self::unpack_external).
    pub unsafe fn unpack_external_from(
        &self,
        base: *mut u8,
        count: usize,
        offset: usize,
        external: &[u8],
    ) -> (usize, usize) {
        self.convert(count, offset, external.len(), |scalar, at, place| {
            let native = scalar.decode(&external[place]);
            // SAFETY: the scalar is part of those items, and fits `native`.
            unsafe { self.unpack(base, at, native.as_ptr(), scalar.element.bytes()) };
        })
    }

    /// Gives `each` the numbers from `offset` on that fit `room`, with their offsets in the packed
    /// stream and their places in that room.
    fn convert(
        &self,
        count: usize,
        offset: usize,
        room: usize,
        mut each: impl FnMut(Scalar, usize, Range<usize>),
    ) -> (usize, usize) {
        let (mut native, mut external) = (0, 0);
        self.for_each_scalar(count, &mut { offset }, &mut |scalar| {
            let end = Some(external + scalar.external_bytes).filter(|&end| end <= room)?;
            each(scalar, offset + native, external..end);
            (native, external) = (native + scalar.element.bytes(), end);
            Some(())
        });
        (native, external)
    }

    /// Visits the numbers after the first `skip` bytes, until `visit` gives `None`.
    fn for_each_scalar(
        &self,
        items: usize,
        skip: &mut usize,
        visit: &mut impl FnMut(Scalar) -> Option<()>,
    ) -> Option<()> {
        let skipped = skip.checked_div(self.size()).unwrap_or(items).min(items);
        *skip -= skipped * self.size();
        if !self.is_basic() {
            return (skipped..items).try_for_each(|_| {
                self.parts().try_for_each(|(count, item)| item.for_each_scalar(count, skip, visit))
            });
        }
        let scalars: Vec<Scalar> = self.scalars().collect();
        for &scalar in (skipped..items).flat_map(|_| &scalars) {
            match skip.checked_sub(scalar.element.bytes()) {
                Some(left) => *skip = left,
                None => visit(scalar)?,
            }
        }
        Some(())
    }

    /// The numbers that make up a basic type.
    fn scalars(&self) -> impl Iterator<Item = Scalar> {
        // The format fixes these C types at less than their size here; their elements do not tell
        // them from others.
        let widest = match self.name() {
            "MPI_LONG" | "MPI_UNSIGNED_LONG" | "MPI_LONG_INT" => 4,
            "MPI_WCHAR" => 2,
            _ => usize::MAX,
        };
        let signed = matches!(self.name(), "MPI_LONG" | "MPI_LONG_INT");
        self.element().into_iter().flat_map(members).flat_map(move |member| {
            let element = real_part(member);
            let scalar = Scalar { element, external_bytes: element.bytes().min(widest), signed };
            std::iter::repeat_n(scalar, member.bytes() / element.bytes())
        })
    }
}

#[derive(Clone, Copy)]
struct Scalar {
    element: Element,
    external_bytes: usize,
    /// Whether widening it extends its sign.
    signed: bool,
}

impl Scalar {
    fn encode(self, native: [u8; 16], external: &mut [u8]) {
        let bits = u128::from_le_bytes(native);
        let bits = if self.is_x87() { x87_to_binary128(bits) } else { bits };
        external.copy_from_slice(&bits.to_be_bytes()[16 - self.external_bytes..]);
    }

    fn decode(self, external: &[u8]) -> [u8; 16] {
        let mut bytes = [if self.signed && external[0] >= 0x80 { 0xff } else { 0 }; 16];
        bytes[16 - external.len()..].copy_from_slice(external);
        let bits = u128::from_be_bytes(bytes);
        let bits = if self.is_x87() { binary128_to_x87(bits) } else { bits };
        bits.to_le_bytes()
    }

    fn is_x87(self) -> bool {
        cfg!(target_arch = "x86_64") && self.element == Element::LongDouble
    }
}

// Both formats have a sign and the same 15-bit exponent. x87 then stores the integer bit and 63
// bits of fraction.
const X87_FRACTION_BITS: u32 = 63;
const EXTRA_FRACTION_BITS: u32 = 112 - X87_FRACTION_BITS;
const X87_FRACTION: u128 = (1 << X87_FRACTION_BITS) - 1;
const EXPONENT: u128 = 0x7fff;

fn x87_to_binary128(bits: u128) -> u128 {
    (bits >> 64 & 0xffff) << 112 | (bits & X87_FRACTION) << EXTRA_FRACTION_BITS
}

fn binary128_to_x87(bits: u128) -> u128 {
    let is_nan = bits << 1 > EXPONENT << 113;
    let kept = if is_nan {
        bits >> EXTRA_FRACTION_BITS | 1 << (X87_FRACTION_BITS - 1)
    } else {
        // To nearest, ties to even; a carry out of the fraction raises the exponent, as it should.
        (bits + (1 << (EXTRA_FRACTION_BITS - 1)) - 1 + (bits >> EXTRA_FRACTION_BITS & 1))
            >> EXTRA_FRACTION_BITS
    };
    let sign_and_exponent = kept >> X87_FRACTION_BITS;
    let integer_bit = u128::from(sign_and_exponent & EXPONENT != 0);
    sign_and_exponent << 64 | integer_bit << X87_FRACTION_BITS | kept & X87_FRACTION
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(datatype: &Datatype, packed: &[u8]) -> Vec<u8> {
        let count = packed.len() / datatype.size();
        let mut external = vec![0; count * datatype.external_size()];
        let mut back = vec![0xaa; packed.len()];
        // SAFETY: the types of these tests have no gaps, so both buffers hold `count` items.
        unsafe {
            datatype.pack_external(packed.as_ptr(), count, &mut external);
            datatype.unpack_external(back.as_mut_ptr(), count, &external);
        }
        assert_eq!(back, packed);
        external
    }

    #[test]
    fn each_half_of_a_complex_number_is_big_endian() {
        let external = round_trip(
            &Datatype::basic(Element::Complex32, "complex"),
            bytemuck::bytes_of(&[1f32, -2.0]),
        );
        assert_eq!(external, [0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0]);
    }

    #[test]
    fn a_long_takes_four_bytes_and_keeps_its_sign() {
        let external = round_trip(
            &Datatype::basic(Element::I64, "MPI_LONG"),
            bytemuck::bytes_of(&[-2i64, 258]),
        );
        assert_eq!(external, [0xff, 0xff, 0xff, 0xfe, 0, 0, 1, 2]);
    }

    #[test]
    fn x87_converts_exactly_and_rounds_to_even() {
        let (x87, quad) = (0xbfff_c000_0000_0000_0000, 0xbfff_8000 << 96); // -1.5
        assert_eq!((x87_to_binary128(x87), binary128_to_x87(quad)), (quad, x87));
        let half = 1 << (EXTRA_FRACTION_BITS - 1);
        assert_eq!(
            [half, half + 1, 3 * half].map(|extra| binary128_to_x87(quad + extra) - x87),
            [0, 1, 2]
        );
        assert_eq!(
            binary128_to_x87((0x4000 << 112) - 1),
            0x4000_8000_0000_0000_0000,
            "just below 2 becomes 2"
        );
        assert_eq!(
            binary128_to_x87(EXPONENT << 112 | 1),
            0x7fff_c000_0000_0000_0000,
            "a NaN stays one"
        );
    }
}
