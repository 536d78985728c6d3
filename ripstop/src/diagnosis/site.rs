//! Where in the user's program the present call into ripstop was made.

use std::backtrace::Backtrace;

use super::python;

/// One frame of a backtrace. `file` ends with the line number.
#[derive(Clone, Copy)]
struct Frame<'a> {
    function: &'a str,
    file: Option<&'a str>,
}

/// Such as "in MPI_Recv at solver.c:41", as far as symbols and debug information allow.
/// It reads them from disk, so it is only for a message that is about to be printed.
pub(super) fn of_caller() -> Option<String> {
    // The standard library gives its frames only as text.
    describe(&format!("{:#}", Backtrace::force_capture()), python::current_line)
}

fn describe(backtrace: &str, in_python: fn() -> Option<String>) -> Option<String> {
    let frames = parse(backtrace);
    let entry = frames.iter().position(|frame| frame.mpi_name().is_some());
    let caller = match entry {
        // Fortran's and the profiling interface's wrappers come between.
        Some(entry) => frames[entry..].iter().find(|it| it.mpi_name().is_none() && !it.is_ours()),
        None => frames.iter().find(|frame| !frame.is_ours()),
    };
    let call =
        entry.and_then(|entry| frames[entry].mpi_name()).map(|name| format!("in MPI_{name}"));
    // Compiled code with lines of its own comes before the script that called it, unless it is
    // Cython's or the interpreter's.
    let is_binding = |it: &Frame| ["ripstop_python", "pyo3"].contains(&it.crate_name());
    let has_own_line = !frames.iter().take_while(|it| it.is_ours()).any(is_binding)
        && caller.is_some_and(|it| it.file.is_some() && !it.function.starts_with("__pyx"));
    let in_script = (!has_own_line).then(in_python).flatten().map(|line| format!("at {line}"));
    let in_code = caller.and_then(|Frame { function, file }| match file {
        _ if ["start_thread", "__libc_start_call_main", "<unknown>"].contains(function) => None,
        Some(file) => Some(format!("at {file}")),
        None => Some(format!("below {}", function.split("::h").next()?)),
    });
    [call, in_script.or(in_code)]
        .into_iter()
        .flatten()
        .reduce(|call, place| format!("{call} {place}"))
}

/// Reads lines like `4: 0x55d0 - main` or, for a function in line, `solve`; and after each, if it
/// is known, `at /src/a.c:41:5`.
fn parse(backtrace: &str) -> Vec<Frame<'_>> {
    let mut frames = Vec::<Frame>::new();
    for line in backtrace.lines().map(str::trim) {
        match (line.strip_prefix("at "), frames.last_mut()) {
            (Some(file), Some(frame)) => frame.file = Some(without_column(file)),
            _ => {
                let function = line.split_once(" - ").map_or(line, |(_, function)| function);
                frames.push(Frame { function, file: None });
            }
        }
    }
    frames
}

fn without_column(place: &str) -> &str {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    match place.rsplit_once(':') {
        Some((rest, _)) if rest.rsplit(':').next().is_some_and(is_number) => rest,
        _ => place,
    }
}

impl Frame<'_> {
    /// "Recv", if this is `MPI_Recv` or one of its twins.
    fn mpi_name(&self) -> Option<&str> {
        let name = self.function.strip_prefix(['P', 'p']).unwrap_or(self.function);
        let in_fortran = name.strip_prefix("mpi_").filter(|_| self.file.is_none());
        name.strip_prefix("MPI_").or(in_fortran)
    }

    /// Empty if it has none. The name may be followed by a hash, as in `std[e282]::rt`.
    fn crate_name(&self) -> &str {
        self.function.trim_start_matches('<').split_once([':', '[']).map_or("", |(name, _)| name)
    }

    /// Whether it belongs to ripstop or to Rust's standard library.
    fn is_ours(&self) -> bool {
        const CRATES: [&str; 8] = [
            "ripstop",
            "ripstop_launch",
            "ripstop_mpi",
            "ripstop_python",
            "pyo3",
            "std",
            "core",
            "alloc",
        ];
        // A function in line has no crate in its name. What precedes these folders depends on who
        // built the toolchain.
        const SOURCES: [&str; 6] = [
            "library/std/src/",
            "library/core/src/",
            "library/alloc/src/",
            "ripstop/src/",
            "launch/src/rank/",
            concat!("ripstop-", env!("CARGO_PKG_VERSION"), "/src/"),
        ];
        CRATES.contains(&self.crate_name())
            || self.function.trim_start_matches('<').starts_with("__rust")
            || self.file.is_some_and(|file| SOURCES.iter().any(|folder| file.contains(folder)))
    }
}

#[cfg(test)]
mod tests {
    use super::describe;

    #[test]
    fn a_thread_of_ripstops_own_is_nowhere_in_the_program() {
        let backtrace = "0: 0x10 - <std[e28293b1aa0f68bd]::backtrace::Backtrace>::create
                         1: 0x20 - ripstop::typed::driver::Driver::run::h0123
                         2: 0x30 - start_thread";
        assert_eq!(describe(backtrace, || None), None);
    }

    #[test]
    fn an_interpreter_with_debug_information_does_not_hide_the_script() {
        let backtrace = "0: 0x10 - ripstop_python::request::Request::wait::h0123
                         1: 0x20 - _PyEval_EvalFrameDefault
                                at /build/Python/ceval.c:5253:17";
        let site = describe(backtrace, || Some("train.py:7".into()));
        assert_eq!(site.as_deref(), Some("at train.py:7"));
    }

    #[test]
    fn the_standard_library_is_skipped_whoever_built_it() {
        for root in ["/rustc/4a4ef493e/", "/usr/src/rustc-1.96.0/", "/build/rustc-1.96.0-src/", ""]
        {
            let backtrace = format!(
                "0: 0x10 - trace
                     at {root}library/std/src/../../backtrace/src/backtrace/libunwind.rs:117:9
                 1: 0x20 - of_caller
                     at ripstop/src/diagnosis/site.rs:16:31
                 2: 0x30 - call_once
                     at {root}library/core/src/ops/function.rs:250:5
                 3: 0x40 - solve
                     at /home/ann/rustc/solver/src/main.rs:41:5"
            );
            let site = describe(&backtrace, || None);
            assert_eq!(site.as_deref(), Some("at /home/ann/rustc/solver/src/main.rs:41"), "{root}");
        }
    }
}
