//! MPI's portable `external32` format: big-endian, IEEE, and the same sizes on every machine.

use ripstop_ops::Element;

use super::Datatype;
use super::basic::real_part;
use super::signature::members;

impl Datatype {
    /// Bytes of one item in `external32`.
    pub fn external_size(&self) -> usize {
        match self.is_basic() {
            true => self.scalars().map(|scalar| scalar.external_bytes).sum(),
            false => self.parts().map(|(count, item)| count * item.external_size()).sum(),
        }
    }

    /// Writes `count` items in `external32`. An integer too wide for the format loses its top.
    ///
    /// # Safety
    /// The data of the items at `base` must be readable, as for [`pack`](Self::pack).
    ///
    /// # Panics
    /// If `external` is too short for them.
    pub unsafe fn pack_external(&self, base: *const u8, count: usize, mut external: &mut [u8]) {
        let mut offset = 0;
        self.for_each_scalar(count, &mut |scalar| {
            let mut native = [0; 16];
            // SAFETY: the scalar is part of those items, and fits `native`.
            unsafe { self.pack(base, offset, native.as_mut_ptr(), scalar.element.bytes()) };
            offset += scalar.element.bytes();
            scalar.encode(
                native,
                external.split_off_mut(..scalar.external_bytes).expect("room for every item"),
            );
        });
    }

    /// Reads `count` items from `external32`.
    ///
    /// # Safety
    /// The data of the items at `base` must be writable, as for [`unpack`](Self::unpack).
    ///
    /// # Panics
    /// If `external` holds too few of them.
    pub unsafe fn unpack_external(&self, base: *mut u8, count: usize, mut external: &[u8]) {
        let mut offset = 0;
        self.for_each_scalar(count, &mut |scalar| {
            let native = scalar
                .decode(external.split_off(..scalar.external_bytes).expect("data for every item"));
            // SAFETY: the scalar is part of those items, and fits `native`.
            unsafe { self.unpack(base, offset, native.as_ptr(), scalar.element.bytes()) };
            offset += scalar.element.bytes();
        });
    }

    fn for_each_scalar(&self, items: usize, visit: &mut impl FnMut(Scalar)) {
        if self.is_basic() {
            let scalars: Vec<Scalar> = self.scalars().collect();
            (0..items).for_each(|_| scalars.iter().copied().for_each(&mut *visit));
        } else {
            (0..items).for_each(|_| {
                self.parts().for_each(|(count, item)| item.for_each_scalar(count, visit))
            });
        }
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
