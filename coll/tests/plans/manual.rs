//! The manual's table of allreduce algorithms is made from the heads of their files.

use std::{env, fs};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/algorithms/allreduce");
const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/internals/algorithms.md");
const HEADING: &str = "| Name | File | Suits | Preconditions | Cost |\n|---|---|---|---|---|\n";

/// Brings the table up to date, and fails if it was not, so that the change gets committed.
#[test]
fn lists_every_allreduce_algorithm() {
    let mut files: Vec<_> = fs::read_dir(SOURCES)
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    files.retain(|file| file.ends_with(".rs") && file != "mod.rs");
    files.sort();
    let rows: String = files.iter().map(|file| row(file)).collect();

    let manual = fs::read_to_string(MANUAL).unwrap();
    let (before, table) = manual.split_once(HEADING).expect("the manual has the table");
    let (_, after) = table.split_once("\n\n").unwrap();
    let current = format!("{before}{HEADING}{rows}\n{after}");
    if current != manual {
        fs::write(MANUAL, current).unwrap();
        panic!("the table in docs/internals/algorithms.md was out of date, and has been rewritten");
    }
}

fn row(file: &str) -> String {
    let source = fs::read_to_string(format!("{SOURCES}/{file}")).unwrap();
    let head: Vec<_> =
        source.lines().map_while(|line| line.strip_prefix("//!")).map(str::trim).collect();
    let head = head.join(" ");
    let [suits, preconditions, cost] = ["Suits", "Preconditions", "Cost"].map(|label| {
        let Some((_, text)) = head.split_once(&format!("- **{label}:** ")) else {
            panic!("the head of {file} needs a line `//! - **{label}:** ...`");
        };
        text.split(" - **").next().unwrap().trim_end_matches('.')
    });
    let name = source.split("Algorithm::new(").nth(1).and_then(|rest| rest.split('"').nth(1));
    format!("| `{}` | `{file}` | {suits} | {preconditions} | {cost} |\n", name.unwrap())
}
