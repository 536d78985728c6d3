//! This process's address space, as `proc_pid_maps(5)` lists it.

use std::ops::Range;
use std::path::PathBuf;

use crate::linux::read_lossy;

/// A stretch of this process's addresses that the kernel treats alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Its addresses.
    pub range: Range<usize>,
    /// Whether no other process sees what is written there.
    pub is_private: bool,
    /// The file behind it, if any. One that has been deleted, or is only in memory, counts too.
    pub file: Option<PathBuf>,
}

/// This process's mappings in ascending order, or none if `/proc` cannot be read.
pub fn mappings() -> Vec<Mapping> {
    read_lossy("/proc/self/maps").unwrap_or_default().lines().filter_map(parse).collect()
}

fn parse(line: &str) -> Option<Mapping> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let [start, end] = [start, end].map(|bound| usize::from_str_radix(bound, 16).ok());
    let (permissions, inode) = (fields.next()?, fields.nth(2)?);
    let name = fields.next().unwrap_or_default().trim_start();
    // The first System V segment has the number 0 in place of an inode.
    let file = (inode != "0" || name.starts_with('/')).then(|| name.into());
    Some(Mapping { range: start?..end?, is_private: permissions.ends_with('p'), file })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_its_range_its_sharing_and_its_whole_file_name() {
        let file = parse("1000-3000 r--s 00000000 fe:01 77         /opt/my lib/a-b.so").unwrap();
        let expected = Some("/opt/my lib/a-b.so".into());
        assert_eq!(file, Mapping { range: 0x1000..0x3000, is_private: false, file: expected });
        for line in ["a0-b0 rw-p 00000000 00:00 0 ", "a0-b0 rw-p 00000000 00:00 0      [heap]"] {
            assert_eq!(
                parse(line),
                Some(Mapping { range: 0xa0..0xb0, is_private: true, file: None })
            );
        }
    }

    #[test]
    fn this_code_lies_in_this_executable() {
        let here = (mappings as *const ()).addr();
        let holder = mappings().into_iter().find(|mapping| mapping.range.contains(&here));
        assert_eq!(holder.unwrap().file, std::env::current_exe().ok());
    }
}
