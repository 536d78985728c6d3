//! The job of a program that no launcher started.

use std::collections::HashSet;
use std::sync::Mutex;

use super::client::{Client, Identity, Joined, lock, print_here};
use super::progenitor;
use crate::error::Error;
use crate::wire::{Answer, Request};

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

    fn leave(&self) {
        progenitor::await_family();
    }

    fn abort(&self, _status: u8, message: &str) {
        progenitor::end_family();
        print_here(message);
    }

    fn ask(&self, request: Request) -> Option<Answer> {
        Some(progenitor::family().answer(request))
    }

    fn report(&self, key: &str, text: &str) {
        if lock(&self.reported).insert(key.into()) {
            print_here(text);
        }
    }
}
