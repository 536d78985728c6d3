//! The list of functions that ends `docs/mpi.md`.

use crate::{Abi, Function};

const MARK: &str =
    "<!-- The rest is generated: cargo run -p ripstop-mpi-api manual docs/mpi.md -->\n";

/// `page` with an up-to-date list in place of the one that it has.
pub fn with_list(page: &str) -> String {
    let prose = page.split(MARK).next().unwrap_or_default();
    let (offered, refused): (Vec<_>, Vec<_>) =
        crate::functions(Abi::Mpich).into_iter().partition(|it| it.implementation.is_some());
    format!(
        "{prose}{MARK}\n### Offered\n\n{}\n### Not offered\n\n{}",
        table(&offered),
        table(&refused)
    )
}

fn table(functions: &[Function]) -> String {
    let mut text = String::from("| Area | Functions |\n|---|---|\n");
    for section in functions.chunk_by(|a, b| a.section == b.section) {
        let names: Vec<_> = section.iter().map(|it| format!("`{}`", it.name)).collect();
        text += &format!("| {} | {} |\n", section[0].section, names.join(", "));
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_what_the_table_offers() {
        let page = include_str!("../../../docs/mpi.md");
        let advice = "run: cargo run -p ripstop-mpi-api manual docs/mpi.md";
        assert!(super::with_list(page) == page, "docs/mpi.md is out of date; {advice}");
    }
}
