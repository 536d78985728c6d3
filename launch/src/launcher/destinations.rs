//! The files into which a job's output goes, and which writer's goes into which.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};

use super::lines::{Lines, Prefix, Writer};
use crate::error::{Attempt, Error};
use crate::request::{HostRanks, Output, PatternValues};
use crate::wire::Stream;

/// The most files that are kept open. A job may have two for each rank.
const OPEN_FILES: usize = 128;

pub(super) struct Destinations {
    /// The launcher's own streams come first.
    all: Vec<(Target, Lines)>,
    /// The index of its standard error.
    stderr: usize,
    /// The index of the file of each rank's stream that has one.
    files: HashMap<(usize, Stream), usize>,
    copies: bool,
    only_rank: Option<usize>,
    /// The indexes of those that hold something back.
    unsettled: BTreeSet<usize>,
    open: HashMap<usize, File>,
}

enum Target {
    Own(BorrowedFd<'static>),
    File(PathBuf),
}

impl Destinations {
    /// Makes the files, so that a mistake in their names shows before any rank runs.
    pub(super) fn create(output: &Output, map: &[HostRanks]) -> Result<Self, Error> {
        let values = Arc::new(pattern_values(map));
        let prefix = output.prefix.clone().map(|pattern| -> Prefix {
            let values = Arc::clone(&values);
            Arc::new(move |rank| pattern.expand(rank, &values))
        });
        let lines = || Lines::new(prefix.clone());

        // Where both streams are one file, their lines must not cut into each other either.
        let identity = |file| rustix::fs::fstat(file).ok().map(|stat| (stat.st_dev, stat.st_ino));
        let mut all = vec![(Target::Own(stdout()), lines())];
        if identity(stdout()) != identity(stderr()) {
            all.push((Target::Own(stderr()), lines()));
        }
        let stderr = all.len() - 1;

        let (mut files, mut indexes) = (HashMap::new(), HashMap::new());
        let stderr_file = output.stderr_file.as_ref().filter(|_| !output.merges);
        for (stream, pattern) in
            [(Stream::Out, output.stdout_file.as_ref()), (Stream::Err, stderr_file)]
        {
            let Some(pattern) = pattern else { continue };
            for rank in 0..values.host_of.len() {
                let path = PathBuf::from(pattern.expand(rank, &values));
                let index = *indexes.entry(path.clone()).or_insert(all.len());
                if index == all.len() {
                    create_file(&path).to(format!("make the output file {}", path.display()))?;
                    all.push((Target::File(path), lines()));
                }
                files.insert((rank, stream), index);
            }
        }
        let (copies, only_rank, (unsettled, open)) =
            (output.copies, output.only_rank, Default::default());
        Ok(Self { all, stderr, files, copies, only_rank, unsettled, open })
    }

    /// Takes what `writer` wrote. Nothing at all means that it has closed its stream.
    pub(super) fn push(&mut self, writer: Writer, bytes: &[u8]) {
        let indexes = match writer {
            Writer::Rank(rank, stream) => {
                let file = self.files.get(&(rank, stream)).copied();
                let is_printed = (self.copies || file.is_none())
                    && self.only_rank.is_none_or(|only| only == rank);
                [file, is_printed.then_some(if stream == Stream::Out { 0 } else { self.stderr })]
            }
            Writer::Shell(_) | Writer::Launcher => [None, Some(self.stderr)],
        };
        for index in indexes.into_iter().flatten() {
            self.all[index].1.push(writer, bytes, Instant::now());
            self.unsettled.insert(index);
        }
    }

    /// When [`Self::write`] will next have something to do.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.unsettled.iter().filter_map(|&index| self.all[index].1.deadline()).min()
    }

    /// Writes what has waited long enough, or everything if it `is_last`. One file's failure does
    /// not hold up the others.
    pub(super) fn write(&mut self, is_last: bool) -> Result<(), Errno> {
        let mut result = Ok(());
        let indexes = if is_last {
            (0..self.all.len()).collect()
        } else {
            std::mem::take(&mut self.unsettled)
        };
        for index in indexes {
            let lines = &mut self.all[index].1;
            if is_last {
                lines.finish()
            } else {
                lines.advance(Instant::now())
            }
            if lines.deadline().is_some() {
                self.unsettled.insert(index);
            }
            let ready = std::mem::take(&mut lines.ready);
            if !ready.is_empty() {
                result =
                    result.and(self.descriptor(index).and_then(|file| write_all(file, &ready)));
            }
        }
        result
    }

    fn descriptor(&mut self, index: usize) -> Result<BorrowedFd<'_>, Errno> {
        let path = match &self.all[index].0 {
            Target::Own(descriptor) => return Ok(*descriptor),
            Target::File(path) => path,
        };
        if !self.open.contains_key(&index) {
            if self.open.len() == OPEN_FILES {
                self.open.clear();
            }
            let file = File::options().append(true).open(path);
            self.open
                .insert(index, file.map_err(|it| Errno::from_io_error(&it).unwrap_or(Errno::IO))?);
        }
        Ok(self.open[&index].as_fd())
    }
}

fn pattern_values(map: &[HostRanks]) -> PatternValues {
    let mut host_of = vec![0; map.iter().map(|entry| entry.ranks.len()).sum()];
    for (host, entry) in map.iter().enumerate() {
        entry.ranks.iter().for_each(|&(rank, _)| host_of[rank] = host);
    }
    let host_names = map.iter().map(|entry| entry.host.clone()).collect();
    PatternValues { host_names, host_of, start: Instant::now() }
}

fn create_file(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create(path)
}

fn write_all(file: BorrowedFd<'_>, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(file, bytes) {
            Ok(len) => bytes = &bytes[len..],
            // Whoever shares the file may have made it non-blocking.
            Err(Errno::AGAIN | Errno::INTR) => {
                _ = poll(&mut [PollFd::new(&file, PollFlags::OUT)], None)
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
