//! Partitioned messages.

use crate::Result;
use crate::buffer::Buffer;
use crate::engine::Communicator;
use crate::error::ensure;
use crate::message::{Partitions, ReceiveBuffer, SendBuffer};
use crate::observer::Subject;
use crate::request::Request;

/// A partitioned send matches only a partitioned receive, once, in the order in which each side has
/// prepared them. Their buffers have one length, which they may cut differently. A rank of `None` is
/// nobody.
///
/// Whoever [starts](Request::start) the request lends each partition: a send's from when it is
/// [made ready](Partitions::mark_ready), and a receive's until it [has arrived](Partitions::has_arrived).
impl Communicator {
    /// Prepares a send of `buffer`, in so many equal partitions.
    pub fn prepare_partitioned_send(
        &self,
        buffer: Buffer<'_>,
        partitions: usize,
        to: Option<usize>,
        tag: u32,
    ) -> Result<(Request, Partitions)> {
        check_division(buffer, partitions)?;
        // SAFETY: only partitions that have been lent are read.
        let data = unsafe { SendBuffer::new(buffer) };
        let partitions = Partitions::of_send(self.inner.clone(), data, partitions, (to, tag))?;
        self.request_for(partitions, || Subject::partitioned_send(&self.inner, buffer, to))
    }

    /// Prepares a receive into `buffer`, in so many equal partitions.
    pub fn prepare_partitioned_receive(
        &self,
        buffer: Buffer<'_>,
        partitions: usize,
        from: Option<usize>,
        tag: u32,
    ) -> Result<(Request, Partitions)> {
        check_division(buffer, partitions)?;
        // SAFETY: both are used only while the request is active, and whoever starts it lends them.
        let (into, subject) = unsafe {
            let subject = || Ok(Subject::partitioned_receive(&self.inner, buffer, from));
            (ReceiveBuffer::new(buffer), subject)
        };
        let partitions = Partitions::of_receive(self.inner.clone(), into, partitions, (from, tag))?;
        self.request_for(partitions, subject)
    }

    fn request_for(
        &self,
        partitions: Partitions,
        subject: impl FnOnce() -> Result<Subject>,
    ) -> Result<(Request, Partitions)> {
        let shared = partitions.clone();
        Ok((self.engine().persistent(subject, move || shared.start())?, partitions))
    }
}

fn check_division(Buffer { count, .. }: Buffer<'_>, partitions: usize) -> Result<()> {
    ensure!(
        count.is_multiple_of(partitions),
        Count,
        "{count} items do not make {partitions} equal partitions"
    );
    Ok(())
}
