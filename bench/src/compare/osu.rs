//! The tables that OSU's benchmarks print, and so those that `ripstop bench` prints too.
//!
//! A `#` line names the columns, and each later line that starts with a number is a size. Other
//! lines are what launchers and job scripts print in between.

use super::saved::Saved;
use crate::report::Quantity;

pub(super) fn parse(text: &str, name: &str) -> Result<Saved, String> {
    let mut lines = (1..).zip(text.split_terminator('\n').flat_map(|it| it.trim().split('\r')));
    let mut title = "OSU benchmark";
    let columns = loop {
        let Some((_, line)) = lines.next() else {
            return Err(if text.contains("# OSU") || text.contains("# ripstop") {
                "it has no columns of latency or bandwidth: it is truncated, or of another kind"
            } else {
                "it is neither a result file of `ripstop bench -o` nor a table from OSU's benchmarks"
            }
            .into());
        };
        let Some(comment) = line.strip_prefix('#').map(str::trim) else { continue };
        if comment.starts_with("OSU") || comment.starts_with("ripstop ") {
            title = comment;
        } else if let Some(columns) = Columns::named(comment) {
            break columns;
        }
    };

    let mut saved = Saved::new(name, title, columns.quantity);
    let mut first_shape = None;
    for (number, line) in lines {
        let fields: Vec<_> = line.split_whitespace().collect();
        if line.strip_prefix('#').and_then(Columns::named).is_some() {
            return Err(format!("line {number} starts a second table; keep one run in each file"));
        }
        if fields.first().is_none_or(|first| first.parse::<f64>().is_err()) {
            continue;
        }
        let Some((bytes, figure)) = columns.read(&fields) else {
            return Err(format!(
                "line {number} is truncated, or is not a size and a figure: {line:?}"
            ));
        };
        // A file that was cut within a number still ends in a number, but a shorter one.
        let decimals = fields[fields.len() - 1].split_once('.').map_or(0, |(_, it)| it.len());
        let shape = (fields.len(), if text.ends_with(line) { decimals } else { usize::MAX });
        if shape < *first_shape.get_or_insert((fields.len(), decimals)) {
            return Err(format!("line {number} is truncated: {line:?}"));
        }
        saved.add(bytes, figure).map_err(|cause| format!("line {number}: {cause}"))?;
        saved.wrong |= fields.contains(&"Fail");
    }
    Ok(saved)
}

struct Columns {
    /// A barrier's table has no sizes.
    has_sizes: bool,
    quantity: Quantity,
}

impl Columns {
    fn named(heading: &str) -> Option<Self> {
        let heading = heading.to_lowercase().replace(char::is_whitespace, "");
        let figures = heading.strip_prefix("size");
        let starts = |name: &&str| figures.unwrap_or(&heading).starts_with(name);
        let quantity = if ["avglatency(us)", "latency(us)", "overall(us)"].iter().any(starts) {
            Quantity::Latency
        } else if ["bandwidth(mb/s)", "bi-bandwidth(mb/s)", "mb/s"].iter().any(starts) {
            Quantity::Bandwidth
        } else {
            return None;
        };
        Some(Self { has_sizes: figures.is_some(), quantity })
    }

    fn read(&self, fields: &[&str]) -> Option<(usize, f64)> {
        let bytes = if self.has_sizes { fields[0].parse().ok()? } else { 0 };
        Some((bytes, fields.get(usize::from(self.has_sizes))?.parse().ok()?))
    }
}
