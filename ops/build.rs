//! Compiles the kernels for the floating-point types that stable Rust lacks.

fn main() {
    const SOURCE: &str = "src/arithmetic/wide.c";
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new().file(SOURCE).flag("-ffp-contract=off").compile("ripstop_wide");
}
