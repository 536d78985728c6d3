//! Sizes and labels as text.

/// Such as "64 KiB", if that is exact.
pub(crate) fn size(bytes: usize) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    let fits = |&(unit, _): &(usize, _)| bytes > 0 && bytes.is_multiple_of(unit);
    let (unit, name) = units.into_iter().find(fits).unwrap_or((1, "B"));
    format!("{} {name}", bytes / unit)
}

/// `text` without what would break a line, steer a terminal or be illegal in XML.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|it: char| it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}'), " ")
}

/// `text` as a cell that no spreadsheet takes for a formula.
pub(crate) fn csv_text(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}
