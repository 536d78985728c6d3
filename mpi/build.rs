//! Generates the constants and exports of the ABI that the package being built is named for.

use std::path::PathBuf;
use std::{env, fs, io};

use ripstop_mpi_api::{Abi, rust};

fn main() -> io::Result<()> {
    let abi = if env!("CARGO_PKG_NAME").ends_with("standard") { Abi::Standard } else { Abi::Mpich };
    // The tables are compiled into this script, so a change to them runs it again.
    println!("cargo::rerun-if-changed=Cargo.toml");
    println!("cargo::rustc-check-cfg=cfg(mpich)");
    if abi == Abi::Mpich {
        println!("cargo::rustc-cfg=mpich");
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    fs::write(folder.join("constants.rs"), rust::constants(abi))?;
    for (kind, handles) in rust::handles(abi) {
        fs::write(folder.join(format!("{kind}.rs")), handles)?;
    }
    fs::write(folder.join("exports.rs"), rust::exports(abi))
}
