//! How a broken rule is reported.

/// Stops the process unless `holds`, naming the rule that was broken.
macro_rules! rule {
    ($number:literal, $holds:expr, $($message:tt)+) => {
        if !$holds {
            $crate::rule::broken($number, format_args!($($message)+))
        }
    };
}
pub(crate) use rule;

pub fn broken(rule: u32, message: std::fmt::Arguments<'_>) -> ! {
    use std::io::Write;
    // Not `eprintln!`, which a test harness would capture and lose.
    let _ = writeln!(std::io::stderr(), "libfabric double: rule {rule}: {message}");
    std::process::abort()
}
