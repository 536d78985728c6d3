//! Test data.

/// Well-mixed bits that any rank can work out for any other.
pub(super) fn noise(rank: usize, index: usize, round: u64) -> u64 {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(mix(mix((rank as u64) << 32 | (round + 1)) ^ index as u64))
}
