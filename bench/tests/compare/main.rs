//! `ripstop bench compare`, on good files and on bad ones.

use std::fs;

use clap::Parser;
use ripstop_bench::Compare;

/// Written by the first release. Every later one must open it, so it is never regenerated.
const VERSION_1: &str = include_str!("samples/version-1.json");

/// Invented figures, in the form that OSU's benchmarks print.
const OSU: &str = "\
[node1:4021] a launcher's warning

# OSU MPI Allreduce Latency Test v7.4
# Datatype: MPI_INT.
# Size       Avg Latency(us)
4                       0.50
8                       1.00
16                     12.25
";

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    compare: Compare,
}

/// What is printed and what is drawn, for files that hold `contents`.
fn compare(contents: &[impl AsRef<[u8]>], flags: &[&str]) -> Result<(String, String), String> {
    let folder = tempfile::tempdir().unwrap();
    let plot = folder.path().join("plot.svg");
    let mut words = vec!["compare".into(), "--plot".into(), plot.clone()];
    for (name, content) in ["a.txt", "b.txt"].iter().zip(contents) {
        words.push(folder.path().join(name));
        fs::write(folder.path().join(name), content).unwrap();
    }
    words.extend(flags.iter().map(Into::into));
    let mut out = Vec::new();
    Line::parse_from(words).compare.run(&mut out).map_err(|error| error.to_string())?;
    Ok((String::from_utf8(out).unwrap(), fs::read_to_string(plot).unwrap()))
}

fn csv(contents: &[impl AsRef<[u8]>]) -> Result<String, String> {
    compare(contents, &["--format", "csv"]).map(|(printed, _)| printed)
}

#[test]
fn a_file_of_version_1_opens() {
    let json: serde_json::Value = serde_json::from_str(VERSION_1).unwrap();
    let rows = json["rows"].as_array().unwrap().iter();
    let rows: String =
        rows.map(|row| format!("{},{}\n", row["bytes"], row["average_us"])).collect();
    assert_eq!(csv(&[VERSION_1]).unwrap(), format!("bytes,sample\n{rows}"));
}

#[test]
fn speed_ups_are_over_the_first_run_at_the_sizes_that_both_have() {
    let faster = "# Size  Latency (us)\n4  0.25\n8  0.125\n32  3.0\n";
    let expected = "bytes,a,b,b speed-up\n4,0.5,0.25,2.0\n8,1.0,0.125,8.0\n16,12.25,,\n32,,3.0,\n";
    assert_eq!(csv(&[OSU, faster]).unwrap(), expected);
    let (table, _) = compare(&[OSU, faster], &[]).unwrap();
    assert!(
        table.lines().last().unwrap().split_whitespace().eq(["#", "Geomean", "4.000"]),
        "{table}"
    );

    let rates =
        ["# Size  Bandwidth (MB/s)\n1  2.00\n", "# Size  MB/s  Messages/s\n1  6.00  6000000.00\n"];
    assert!(csv(&rates).unwrap().ends_with("1,2.0,6.0,3.0\n"));
    assert!(csv(&[OSU, rates[0]]).unwrap_err().contains("cannot be compared"));
    assert_eq!(csv(&["# Avg Latency(us)\n   1.50\n"]).unwrap(), "bytes,a\n0,1.5\n");
}

#[test]
fn a_run_that_failed_its_check_is_marked() {
    let osu = "# Size  Avg Latency(us)  Validation\n4  0.50  Fail\n";
    let ours = VERSION_1.replacen("\"correct\": true", "\"correct\": false", 1);
    assert_eq!(compare(&[osu, &ours], &[]).unwrap().0.matches("WRONG RESULTS").count(), 2);
    assert!(!compare(&[OSU, VERSION_1], &[]).unwrap().0.contains("WRONG"));
}

#[test]
fn files_saved_by_other_tools_read_the_same() {
    for clean in [OSU, VERSION_1] {
        let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts =
            [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n\r\n"), clean.trim().into()];
        for variant in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(csv(&[variant]).unwrap(), csv(&[clean]).unwrap());
        }
    }
}

#[test]
fn bad_files_are_named_with_the_cause() {
    let cut = |text: &str, bytes: usize| text[..text.len() - bytes].to_owned();
    for (content, cause) in [
        (String::new(), "is empty"),
        (" \n".into(), "is empty"),
        (cut(VERSION_1, 100), "truncated"),
        (cut(OSU, 2), "line 8 is truncated"),
        (cut(OSU, 10), "line 8 is truncated"),
        ("# OSU MPI Latency Test\n# Si".into(), "truncated"),
        ("# Size  Latency (us)\n".into(), "truncated"),
        (r#"{"name": "left-pad", "version": 1}"#.into(), "not a result file"),
        ("\u{7f}ELF\0\0".into(), "neither"),
        (VERSION_1.replace("\"version\": 1", "\"version\": 2"), "use a newer ripstop"),
        (VERSION_1.replace("average_us", "mean"), "missing field `average_us`"),
        (OSU.repeat(2), "second table"),
        (OSU.replace("16 ", "8 "), "size 8 comes twice"),
        (OSU.replace("0.50", "0,50"), "line 6"),
        (OSU.replace("0.50", "-0.50"), "impossible"),
        (OSU.replace("0.50", "nan"), "impossible"),
        (" ".repeat(17 << 20), "too large"),
    ] {
        let message = csv(&[content]).unwrap_err();
        assert!(message.contains("a.txt: ") && message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn labels_stay_text() {
    let flags = ["--label", "=1+1", "--label", "<b>R&D,\u{1b}\"x\"", "--format", "csv"];
    let (printed, plot) = compare(&[OSU, VERSION_1], &flags).unwrap();
    assert!(printed.starts_with("bytes,'=1+1,\"<b>R&D, \"\"x\"\"\","), "{printed}");
    assert!(plot.contains("&lt;b&gt;R&amp;D, ") && plot.contains("=1+1"), "{plot}");
    assert!(!plot.contains("<b>") && !plot.contains('\u{1b}'));
}
