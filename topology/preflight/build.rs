//! Links with hwloc as its bindings will, and says what to install if that fails.

use std::env;
use std::path::Path;
use std::process::Command;

/// Set where the host's libraries are not the ones that count: for documentation, or another target.
const ELSEWHERE: [&str; 3] = ["DOCS_RS", "PKG_CONFIG_ALLOW_CROSS", "PKG_CONFIG_SYSROOT_DIR"];

fn main() {
    for name in ELSEWHERE.iter().chain(&["PKG_CONFIG", "PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR"]) {
        println!("cargo::rerun-if-env-changed={name}");
    }
    if ELSEWHERE.iter().any(|name| env::var_os(name).is_some()) {
        return;
    }
    if let Err(cause) = link_with_hwloc() {
        println!("cargo::error=ripstop needs hwloc 2.1 or later, but {cause}");
        println!(
            "cargo::error=on Debian or Ubuntu: apt install libhwloc-dev libudev-dev pkg-config"
        );
        println!("cargo::error=on Fedora or RHEL: dnf install hwloc-devel systemd-devel pkgconf");
    }
}

fn link_with_hwloc() -> Result<(), String> {
    let pkg_config = env::var_os("PKG_CONFIG").unwrap_or("pkg-config".into());
    let flags = output(Command::new(pkg_config).args(["--static", "--libs", "hwloc >= 2.1"]))?;
    let probe = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join("probe.so");
    let mut linker = Command::new("cc");
    linker.args(["-shared", "-xc", "/dev/null", "-o"]).arg(probe).args(flags.split_whitespace());
    output(&mut linker).map(drop)
}

/// What `command` prints, or the first line of its complaint.
fn output(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let ended = command.output().map_err(|error| format!("{program} cannot be run: {error}"))?;
    if !ended.status.success() {
        let complaint = String::from_utf8_lossy(&ended.stderr);
        return Err(format!("{program} says: {}", complaint.lines().next().unwrap_or_default()));
    }
    Ok(String::from_utf8_lossy(&ended.stdout).into_owned())
}
