//! The job of a program that no launcher started.

use std::collections::HashSet;
use std::sync::Mutex;

use super::{Joined, Launcher, Seat, lock, print_here};
use crate::Error;

pub(super) fn join() -> Joined {
    (Seat { rank: 0, size: 1, app_number: 0, survives: false }, Box::<Alone>::default())
}

#[derive(Default)]
struct Alone {
    reported: Mutex<HashSet<String>>,
}

impl Launcher for Alone {
    fn name(&self) -> &'static str {
        "none"
    }

    fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        Ok(vec![mine.to_vec()])
    }

    fn barrier(&self, _idle: &mut dyn FnMut()) -> Result<(), Error> {
        Ok(())
    }

    fn leave(&self) {}

    fn abort(&self, _status: u8, message: &str) {
        print_here(message);
    }

    fn report(&self, key: &str, text: &str) {
        if lock(&self.reported).insert(key.into()) {
            print_here(text);
        }
    }
}
