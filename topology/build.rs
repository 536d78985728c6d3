//! Exists to wait for `ripstop-preflight`, which says why.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
