//! Generates the constants and exports of the ABI that the package being built is named for.

use std::path::PathBuf;
use std::{env, fs, io};

use ripstop_mpi_api::{Abi, rust};

fn main() -> io::Result<()> {
    let abi = match env!("CARGO_PKG_NAME") {
        "ripstop-mpi-standard" => Abi::Standard,
        "ripstop-mpi-open-mpi" => Abi::OpenMpi,
        _ => Abi::Mpich,
    };
    // The tables are compiled into this script, so a change to them runs it again.
    println!("cargo::rerun-if-changed=Cargo.toml");
    println!("cargo::rustc-check-cfg=cfg({})", Abi::ALL.map(Abi::flag).join(", "));
    println!("cargo::rustc-cfg={}", abi.flag());
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    if abi == Abi::OpenMpi {
        fs::write(folder.join("objects.rs"), rust::open_mpi_objects())?;
    }
    fs::write(folder.join("constants.rs"), rust::constants(abi))?;
    for (kind, handles) in rust::handles(abi) {
        fs::write(folder.join(format!("{kind}.rs")), handles)?;
    }
    fs::write(folder.join("exports.rs"), rust::exports(abi))
}
