//! Jobs that meet in a store, with no launcher.

use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, fs, io, thread};

use ripstop::{Any, ErrorKind, Store, Sum};

use crate::typed::kind;

const PART: &str = "RIPSTOP_TEST_PART";
const FOLDER: &str = "RIPSTOP_TEST_FOLDER";
const SIZE: usize = 5;
const DIED: i32 = 9;

struct Folder(PathBuf);

impl Store for Folder {
    fn set(&self, key: &str, value: &[u8]) -> io::Result<()> {
        let draft = self.0.join(format!("{key}.draft"));
        fs::write(&draft, value).and_then(|()| fs::rename(&draft, self.0.join(key)))
    }

    fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        let path = self.0.join(key);
        path.try_exists()?.then(|| fs::read(path)).transpose()
    }
}

#[test]
fn each_attempt_joins_afresh_and_all_hear_of_a_death() {
    if let Ok(part) = env::var(PART) {
        let [rank, victim] = [0, 1].map(|it| part.split(' ').nth(it).unwrap().parse().unwrap());
        return be_a_rank(&Folder(env::var_os(FOLDER).unwrap().into()), rank, victim);
    }
    let folder = tempfile::tempdir().unwrap();
    // The root of the ranks' tree, one in its middle, and nobody.
    for victim in [0, 1, SIZE] {
        attempt(folder.path(), victim);
    }
}

fn attempt(folder: &Path, victim: usize) {
    let start = |rank| {
        let mut command = Command::new("timeout");
        command.arg("120").arg(env::current_exe().unwrap());
        command.args(["--exact", thread::current().name().unwrap()]);
        command.env(PART, format!("{rank} {victim}")).env(FOLDER, folder);
        command.stdout(Stdio::piped()).spawn().unwrap()
    };
    for (rank, process) in Vec::from_iter((0..SIZE).map(start)).into_iter().enumerate() {
        let output = process.wait_with_output().unwrap();
        let (status, said) = (output.status.code(), String::from_utf8_lossy(&output.stdout));
        assert_eq!(status, Some(if rank == victim { DIED } else { 0 }), "rank {rank}: {said}");
        assert!(rank == victim || said.contains("1 passed"), "rank {rank}: {said}");
    }
}

fn be_a_rank(store: &Folder, rank: usize, victim: usize) {
    let join = |rank| ripstop::join(store, rank, SIZE, Duration::from_secs(100));
    assert_eq!(join(SIZE).unwrap_err().to_string(), "a job of 5 ranks has no rank 5");
    let world = join(rank).unwrap();
    assert_eq!(
        (kind(join(rank)), kind(ripstop::init())),
        (Some(ErrorKind::Job), Some(ErrorKind::Job))
    );
    assert_eq!(world.allreduce_value(rank, Sum).unwrap(), 10);
    if rank == victim {
        (1..SIZE).for_each(|_| _ = world.receive(&mut [0_u8], Any, 0).unwrap());
        process::exit(DIED);
    } else if victim < SIZE {
        world.send(&[0_u8], victim, 0).unwrap();
        let error = world.barrier().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::RankFailed);
        assert!(error.to_string().starts_with(&format!("rank {victim} on ")), "{error}");
        assert_eq!(world.shrink().unwrap().allreduce_value(rank, Sum).unwrap(), 10 - victim);
    }
    world.finish().unwrap();
}
