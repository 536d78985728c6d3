//! The job of a program that no launcher started.

use std::collections::HashSet;
use std::sync::Mutex;

use super::client::{Client, Identity, Joined, lock, print_here};
use crate::error::Error;

pub(super) fn join() -> Joined {
    (Identity { rank: 0, size: 1, app_number: 0, survives: false }, Box::<Singleton>::default())
}

#[derive(Default)]
struct Singleton {
    reported: Mutex<HashSet<String>>,
}

impl Client for Singleton {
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
