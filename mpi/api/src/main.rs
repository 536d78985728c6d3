//! Writes the files that follow from the API table.

use std::path::Path;
use std::{env, fs, io};

use ripstop_mpi_api::{Abi, fortran, header::header, manual};

fn main() -> io::Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["headers", folder] => {
            fs::write(Path::new(folder).join("mpi.h"), header(Abi::Mpich))?;
            fs::write(Path::new(folder).join("mpi_abi.h"), header(Abi::Standard))
        }
        ["fortran", folder] => write_all(folder, &fortran::files()),
        ["open-mpi", folder] => {
            write_all(folder, &[("mpi.h", header(Abi::OpenMpi))])?;
            write_all(folder, &fortran::open_mpi_files())
        }
        ["manual", page] => fs::write(page, manual::with_list(&fs::read_to_string(page)?)),
        _ => Err(io::Error::other(
            "usage: mpi-generate headers FOLDER | fortran FOLDER | open-mpi FOLDER | manual PAGE",
        )),
    }
}

fn write_all(folder: &str, files: &[(&str, String)]) -> io::Result<()> {
    files.iter().try_for_each(|(name, text)| fs::write(Path::new(folder).join(name), text))
}
