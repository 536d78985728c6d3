//! A job with no launcher, whose ranks meet in a store that the program supplies.
//!
//! The store may still hold the keys of an attempt that failed. So each rank makes up a nonce, and
//! believes only an answer from rank 0 that repeats it. That answer has rank 0's own nonce, which
//! begins every later key.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::kvs::{Fence, Kvs};
use crate::error::{Attempt, Error};
use crate::linux;
use crate::rank::client::Identity;
use crate::wording::list_ranks;

/// What [`Job::launcher`](crate::Job::launcher) says of such a job.
pub(super) const NAME: &str = "a store";

/// Begins every key. It has the version of the values.
const PREFIX: &str = "ripstop-1";

/// A table of keys and values that all ranks of a job can reach, such as a shared folder, Redis or
/// PyTorch's store.
///
/// Keys are short, and hold only letters, digits and `-`. Values hold the job's secrets, so others
/// must not be able to read them. Jobs that start at the same time each need a table of their own.
pub trait Store: Sync {
    /// Gives `key` a value, in place of any that it had. Nobody may ever get just a part of it.
    fn set(&self, key: &str, value: &[u8]) -> io::Result<()>;

    /// The value of `key`, if it has one. It does not wait for one.
    fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>>;
}

type Nonce = [u8; 16];

/// Rank 0's answer to another rank's nonce.
#[derive(Serialize, Deserialize)]
struct Welcome {
    guest: Nonce,
    session: Nonce,
    size: usize,
}

/// One attempt's part of a store.
pub(super) struct Session<'a> {
    store: &'a dyn Store,
    me: Identity,
    began: Instant,
    timeout: Duration,
    /// Rank 0's nonce.
    nonce: Nonce,
    /// Relaxed: one thread makes all the fences.
    fences: AtomicUsize,
}

impl<'a> Session<'a> {
    /// All ranks call it. It and all later waits together last at most `timeout`.
    pub(super) fn open(
        store: &'a dyn Store,
        me: Identity,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let nonce = linux::random_bytes().to("make up a nonce")?;
        let mut this = Self { store, me, began: Instant::now(), timeout, nonce, fences: 0.into() };
        if me.rank == 0 { this.welcome_all() } else { this.introduce() }.map(|()| this)
    }

    fn welcome_all(&self) -> Result<(), Error> {
        let mut welcomed = vec![None; self.me.size];
        self.wait_for(1..self.me.size, |rank| {
            if let Some(guest) = self.read::<Nonce>(&format!("hello-{rank}"))?
                && welcomed[rank].replace(guest) != Some(guest)
            {
                let welcome = Welcome { guest, session: self.nonce, size: self.me.size };
                self.write(&format!("welcome-{rank}"), &welcome)?;
            }
            self.has_reached(rank, "here")
        })
    }

    fn introduce(&mut self) -> Result<(), Error> {
        let (Identity { rank, size, .. }, mut answer) = (self.me, None);
        self.write(&format!("hello-{rank}"), &self.nonce)?;
        self.wait_for(0..1, |_| {
            answer = self.read::<Welcome>(&format!("welcome-{rank}"))?;
            Ok(answer.as_ref().is_some_and(|it| it.guest == self.nonce))
        })?;
        let Welcome { session, size: theirs, .. } = answer.expect("the wait has ended with it");
        if theirs != size {
            return Err(Error::Request(format!(
                "rank 0 takes the job to have {theirs} ranks, and rank {rank} takes it to have {size}"
            )));
        }
        self.nonce = session;
        self.put("here", &[])
    }

    /// Polls until each of `ranks` has been `heard` from.
    fn wait_for(
        &self,
        ranks: impl Iterator<Item = usize>,
        mut heard: impl FnMut(usize) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let (mut missing, since) = (Vec::from_iter(ranks), Instant::now());
        loop {
            for rank in std::mem::take(&mut missing) {
                missing.extend((!heard(rank)?).then_some(rank));
            }
            if missing.is_empty() {
                return Ok(());
            }
            if self.began.elapsed() >= self.timeout {
                let (missing, timeout) = (list_ranks(&missing), self.timeout);
                return Err(Error::Request(format!(
                    "rank {} has waited {timeout:?} for {missing} to join the job",
                    self.me.rank
                )));
            }
            // All ranks ask one server, so the longer they have waited, the less often.
            let pause = since.elapsed() / 8;
            thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(250)));
        }
    }

    fn key_of(&self, rank: usize, key: &str) -> String {
        format!("{}-{key}-{rank}", hex::encode(self.nonce))
    }

    fn has_reached(&self, rank: usize, key: &str) -> Result<bool, Error> {
        Ok(self.read::<Vec<u8>>(&self.key_of(rank, key))?.is_some())
    }

    fn write(&self, key: &str, value: &impl Serialize) -> Result<(), Error> {
        let value = postcard::to_stdvec(value).expect("it is plain data");
        self.store.set(&format!("{PREFIX}-{key}"), &value).to("write to the job's store")
    }

    /// A value that makes no sense is taken for an old one, which its owner will replace.
    fn read<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        let value = self.store.get(&format!("{PREFIX}-{key}")).to("read from the job's store")?;
        Ok(value.and_then(|value| postcard::from_bytes(&value).ok()))
    }
}

impl Kvs for Session<'_> {
    fn name(&self) -> &'static str {
        NAME
    }

    fn local_ranks(&self) -> Option<Vec<usize>> {
        None
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.write(&self.key_of(self.me.rank, key), &value)
    }

    fn fence(&self, _: Fence, _: &mut dyn FnMut()) -> Result<(), Error> {
        let key = format!("fence{}", self.fences.fetch_add(1, Relaxed));
        if self.me.rank == 0 {
            self.wait_for(1..self.me.size, |rank| self.has_reached(rank, &key))?;
            self.put(&key, &[])
        } else {
            self.put(&key, &[])?;
            self.wait_for(0..1, |rank| self.has_reached(rank, &key))
        }
    }

    fn get(&self, rank: usize, key: &str) -> Result<Vec<u8>, Error> {
        let mut value = None;
        self.wait_for(rank..rank + 1, |rank| {
            value = self.read(&self.key_of(rank, key))?;
            Ok(value.is_some())
        })?;
        Ok(value.unwrap_or_default())
    }

    fn finalize(&self) {}

    fn abort(&self, _status: u8) {}
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::sync::Mutex;

    use super::*;

    #[derive(Default)]
    struct Table(Mutex<HashMap<String, Vec<u8>>>);

    impl Store for Table {
        fn set(&self, key: &str, value: &[u8]) -> io::Result<()> {
            self.0.lock().unwrap().insert(key.into(), value.into());
            Ok(())
        }

        fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
            Ok(self.0.lock().unwrap().get(key).cloned())
        }
    }

    fn open(table: &Table, rank: usize, size: usize, millis: u64) -> Result<Session<'_>, Error> {
        Session::open(table, Identity::new(rank, size, 0).unwrap(), Duration::from_millis(millis))
    }

    #[test]
    fn no_attempt_reads_what_an_earlier_one_left_whoever_is_late() {
        let table = &Table::default();
        for late in 0..3 {
            let attempt = move |rank| {
                thread::sleep(Duration::from_millis(if rank == late { 30 } else { 0 }));
                let session = open(table, rank, 3, 60_000).unwrap();
                session.put("card", &[late as u8, rank as u8]).unwrap();
                session.fence(Fence::Collecting, &mut || ()).unwrap();
                for other in 0..3 {
                    assert_eq!(session.get(other, "card").unwrap(), [late as u8, other as u8]);
                }
            };
            thread::scope(|ranks| (0..3).for_each(|rank| _ = ranks.spawn(move || attempt(rank))));
        }
    }

    #[test]
    fn missing_ranks_and_other_sizes_are_named() {
        let table = &Table::default();
        let refusal =
            |rank, size, millis| open(table, rank, size, millis).err().unwrap().to_string();
        assert_eq!(refusal(0, 4, 5), "rank 0 has waited 5ms for ranks 1-3 to join the job");
        assert_eq!(refusal(2, 4, 5), "rank 2 has waited 5ms for rank 0 to join the job");
        thread::scope(|ranks| {
            let guest = ranks.spawn(|| refusal(1, 3, 60_000));
            while !guest.is_finished() {
                refusal(0, 2, 20);
            }
            let expected = "rank 0 takes the job to have 2 ranks, and rank 1 takes it to have 3";
            assert_eq!(guest.join().unwrap(), expected);
        });
    }
}
