//! Instruction sets: which one this CPU has, and the little that each must spell out by hand.

#[cfg(target_arch = "aarch64")]
mod arm;
mod portable;
mod simd;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::fmt;
use std::str::FromStr;

pub(crate) use portable::Portable;
pub(crate) use simd::{LINE, Routine, Simd, fence};

/// An instruction set that the kernels are compiled for. All give the same results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// Only what every CPU of the architecture has.
    Portable,
    /// Arm's Advanced SIMD.
    Neon,
    /// AVX2 with FMA and F16C: Haswell, Zen and later.
    Avx2,
    /// AVX-512 F, BW, DQ and VL: Skylake servers, Zen 4 and later.
    Avx512,
}

impl Isa {
    /// Every instruction set, the best last.
    pub const ALL: [Isa; 4] = [Isa::Portable, Isa::Neon, Isa::Avx2, Isa::Avx512];

    /// The best that this CPU has.
    pub fn best() -> Isa {
        Isa::ALL.into_iter().rfind(|isa| isa.is_available()).unwrap_or(Isa::Portable)
    }

    /// Whether this CPU can run it.
    pub fn is_available(self) -> bool {
        self.select(Nothing).is_ok()
    }

    /// The name that `Display` writes and `FromStr` reads.
    pub const fn name(self) -> &'static str {
        match self {
            Isa::Portable => "portable",
            Isa::Neon => "neon",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
        }
    }

    /// The one way from a name to code, so that no code is reached on a CPU that cannot run it.
    pub(crate) fn select<V: Variants>(self, variants: V) -> Result<V::Chosen, Error> {
        match self {
            Isa::Portable => Ok(variants.choose::<Portable>()),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => Ok(variants.choose::<arm::Neon>()),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 if x86::has_avx2() => Ok(variants.choose::<x86::Avx2>()),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 if x86::has_avx512() => Ok(variants.choose::<x86::Avx512>()),
            _ => Err(Error::UnavailableIsa(self)),
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Isa {
    type Err = Error;

    /// Ignores case, hyphens and surrounding space, so that `AVX-512` is understood.
    fn from_str(text: &str) -> Result<Isa, Error> {
        let name = text.trim().replace('-', "");
        let found = Isa::ALL.into_iter().find(|isa| isa.name().eq_ignore_ascii_case(&name));
        found.ok_or_else(|| Error::UnknownIsa(text.to_owned()))
    }
}

/// Why an instruction set cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No instruction set has this name.
    #[error("unknown instruction set `{0}`; choose from {all}", all = list(|_| true))]
    UnknownIsa(String),
    /// This CPU lacks the instruction set.
    #[error("this CPU lacks {0}; choose from {available}", available = list(Isa::is_available))]
    UnavailableIsa(Isa),
}

/// The names of the instruction sets that pass `filter`, for error messages.
fn list(filter: fn(Isa) -> bool) -> String {
    Isa::ALL.into_iter().filter(|&isa| filter(isa)).map(Isa::name).collect::<Vec<_>>().join(", ")
}

/// Something that is compiled once for each instruction set.
pub(crate) trait Variants {
    type Chosen;

    /// Called only with an instruction set that this CPU has.
    fn choose<S: Simd>(self) -> Self::Chosen;
}

struct Nothing;

impl Variants for Nothing {
    type Chosen = ();

    fn choose<S: Simd>(self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_people_type_them() {
        for isa in Isa::ALL {
            assert_eq!(isa.to_string().parse(), Ok(isa));
        }
        assert_eq!(" AVX-512\n".parse(), Ok(Isa::Avx512));
        assert_eq!(
            "sse".parse::<Isa>().unwrap_err().to_string(),
            "unknown instruction set `sse`; choose from portable, neon, avx2, avx512"
        );
    }
}
