//! The choices that a provider is free to make.

/// Seeded choices, by SplitMix64.
pub struct Random(u64);

impl Random {
    pub fn new() -> Self {
        let seed = std::env::var("RIPSTOP_TEST_SEED").ok();
        Self(seed.map_or(0, |seed| seed.parse().expect("RIPSTOP_TEST_SEED is a number")))
    }

    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.word() % bound as u64) as usize
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }
}
