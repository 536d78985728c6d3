//! A strict stand-in for libfabric's efa and verbs providers. `README.md` lists its rules.

mod calls;
mod endpoint;
mod info;
mod memory;
mod objects;
mod queue;
#[path = "../../src/network/sys.rs"]
mod sys;
#[cfg(test)]
mod tests;
mod wire;

/// Stops the process unless `holds`, naming the rule that was broken.
macro_rules! rule {
    ($number:literal, $holds:expr, $($message:tt)+) => {
        if !$holds {
            $crate::broken($number, format_args!($($message)+))
        }
    };
}
use rule;

fn broken(rule: u32, message: std::fmt::Arguments<'_>) -> ! {
    use std::io::Write;
    // Not `eprintln!`, which a test harness would capture and lose.
    let _ = writeln!(std::io::stderr(), "libfabric double: rule {rule}: {message}");
    std::process::abort()
}

const INJECT_BYTES: usize = 64;
const MESSAGE_BYTES: usize = 128 << 10;
/// Of sends, and of receives.
const QUEUE_DEPTH: usize = 64;

/// The provider being imitated.
#[derive(Clone, Copy, PartialEq)]
enum Profile {
    Efa,
    Verbs,
}

impl Profile {
    fn name_bytes(self) -> usize {
        match self {
            Self::Efa => 32,
            Self::Verbs => 16,
        }
    }
}

/// Seeded choices, by SplitMix64.
struct Dice(u64);

impl Dice {
    fn new() -> Self {
        let seed = std::env::var("RIPSTOP_TEST_SEED").ok();
        Self(seed.map_or(0, |seed| seed.parse().expect("RIPSTOP_TEST_SEED is a number")))
    }

    fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.roll() % bound as u64) as usize
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }
}
