//! The CPU bandwidth limit of cgroups v1 and v2, which containers use in place of a binding.

use std::fs;
use std::path::{Path, PathBuf};

use crate::linux;

/// The tightest limit on this process, in CPUs.
pub(crate) fn cpu_quota() -> Option<f64> {
    tightest(&linux::cgroups().ok()?, &linux::mounts().ok()?)
}

/// A limit on any visible ancestor binds too: batch systems set it on the job, not the task.
fn tightest(cgroups: &str, mounts: &str) -> Option<f64> {
    let limits = mounts.lines().filter_map(Hierarchy::parse).flat_map(|hierarchy| {
        let own = hierarchy.own_group(cgroups).into_iter().flat_map(Path::ancestors);
        own.filter_map(move |group| hierarchy.limit(group))
    });
    limits.min_by(f64::total_cmp)
}

/// A mounted tree of cgroups that may control CPU time.
struct Hierarchy {
    version: Version,
    /// The group that appears at the mount point.
    root: PathBuf,
    mount_point: PathBuf,
}

#[derive(Clone, Copy)]
enum Version {
    One,
    Two,
}

impl Hierarchy {
    fn parse(mount: &str) -> Option<Hierarchy> {
        let (place, filesystem) = mount.split_once(" - ")?;
        let version = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => Version::Two,
            ["cgroup", _, options] if lists_cpu(options) => Version::One,
            _ => return None,
        };
        let mut paths = place.split(' ').skip(3).map(unescape);
        Some(Hierarchy { version, root: paths.next()?, mount_point: paths.next()? })
    }

    /// This process's group, relative to the mount point.
    fn own_group<'a>(&self, cgroups: &'a str) -> Option<&'a Path> {
        cgroups.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            let ours = match self.version {
                Version::One => lists_cpu(controllers),
                Version::Two => controllers.is_empty(),
            };
            Path::new(group).strip_prefix(&self.root).ok().filter(|_| ours)
        })
    }

    /// No limit is written `max` in v2 and `-1` in v1; neither parses.
    fn limit(&self, group: &Path) -> Option<f64> {
        let read = |file| fs::read_to_string(self.mount_point.join(group).join(file)).ok();
        let text = match self.version {
            Version::One => read("cpu.cfs_quota_us")? + " " + &read("cpu.cfs_period_us")?,
            Version::Two => read("cpu.max")?,
        };
        let mut microseconds = text.split_whitespace().map(|field| field.parse::<u64>().ok());
        let (quota, period) = (microseconds.next()??, microseconds.next()??);
        Some(quota as f64 / period as f64)
    }
}

fn lists_cpu(controllers: &str) -> bool {
    controllers.split(',').any(|controller| controller == "cpu")
}

/// systemd puts backslashes in group names, and the mount table writes them in octal.
fn unescape(path: &str) -> PathBuf {
    path.replace("\\040", " ").replace("\\134", "\\").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The quota of a member of `cgroups`, when `root` of a `filesystem` holding `files` is mounted.
    fn quota(filesystem: &str, root: &str, cgroups: &str, files: &[(&str, &str)]) -> Option<f64> {
        let folder = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let point = folder.path().to_str().unwrap().replace(' ', "\\040");
        tightest(cgroups, &format!("37 36 0:33 {root} {point} rw shared:4 - {filesystem}\n"))
    }

    #[test]
    fn version_two_takes_the_tightest_ancestor() {
        let files = [
            ("job/cpu.max", "150000 100000\n"),
            ("job/step/cpu.max", "400000 100000\n"),
            ("job/step/task/cpu.max", "max 100000\n"),
            ("other/cpu.max", "1000 100000\n"),
        ];
        assert_eq!(quota("cgroup2 cgroup2 rw", "/", "0::/job/step/task\n", &files), Some(1.5));
        assert_eq!(quota("cgroup2 cgroup2 rw", "/", "0::/\n", &files), None);
    }

    #[test]
    fn version_one_finds_a_container_at_the_mount_point() {
        let cgroups = "3:cpuset:/elsewhere\n2:cpu,cpuacct:/docker/abc\n0::/\n";
        let limited = |filesystem, microseconds| {
            let files = [("cpu.cfs_quota_us", microseconds), ("cpu.cfs_period_us", "100000\n")];
            quota(filesystem, "/docker/abc", cgroups, &files)
        };
        assert_eq!(limited("cgroup cgroup rw,cpu,cpuacct", "50000\n"), Some(0.5));
        assert_eq!(limited("cgroup cgroup rw,cpu,cpuacct", "-1\n"), None);
        assert_eq!(limited("cgroup cgroup rw,cpuset", "50000\n"), None);
    }
}
