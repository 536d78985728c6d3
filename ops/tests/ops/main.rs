//! Every kernel and exact sum against oracles, on each instruction set that this CPU has.

mod exact;
mod guarded;
mod kernels;
mod oracle;
mod policy;
mod soft_float;

use std::io::Write;

use proptest::test_runner::{Config, RngSeed};
use ripstop_ops::{Error, ExactSum, Isa, Kernels, Machine};

fn available() -> impl Iterator<Item = Isa> {
    Isa::ALL.into_iter().filter(|isa| isa.is_available())
}

fn machine() -> Machine {
    Machine { l1: 32 << 10, l2: 512 << 10, last_level_share: 2 << 20, cpus: Vec::new() }
}

fn all_kernels() -> Vec<Kernels> {
    available().map(|isa| Kernels::new(isa, machine()).unwrap()).collect()
}

/// The same cases on every run and architecture.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[test]
fn absent_instruction_sets_are_refused_and_reported_as_skipped() {
    for isa in Isa::ALL.into_iter().filter(|isa| !isa.is_available()) {
        assert_eq!(Kernels::new(isa, machine()).unwrap_err(), Error::UnavailableIsa(isa));
        assert_eq!(ExactSum::with_isa(isa).unwrap_err(), Error::UnavailableIsa(isa));
        let is_native = (isa == Isa::Neon) == cfg!(target_arch = "aarch64");
        if is_native && std::env::var_os("RIPSTOP_TEST_BEST_ISA").is_none() {
            // Unlike `eprintln!`, this gets past the harness's capture.
            let line = format!("SKIPPED: the {isa} kernels, which this CPU lacks\n");
            std::io::stderr().write_all(line.as_bytes()).unwrap();
        }
    }
}

/// An emulated run names the instruction set that it is meant to reach.
#[test]
fn the_best_instruction_set_is_chosen() {
    let expected = match std::env::var("RIPSTOP_TEST_BEST_ISA") {
        Ok(name) => name.parse().ok(),
        Err(_) => available().last(),
    };
    assert_eq!(Some(Isa::best()), expected);
}
