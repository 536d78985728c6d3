//! How the ranks of a host come to share one segment.
//!
//! The lowest rank makes it and hands it to the others. Each touches its own bell, and waits
//! at the gate until all have done so.

use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::{Duration, Instant};

use super::bell::Board;
use super::linux::{self, Door};
use super::segment::{Geometry, Segment};
use crate::Error;
use crate::census::Card;

/// How long the ranks of a host wait for each other, when all have already been heard from.
const PATIENCE: Duration = Duration::from_secs(120);

/// What a rank knows when it comes to meet the others on its host.
pub(crate) struct Meeting<'a> {
    /// The job rank and card of each rank on the host, in rank order.
    pub(crate) members: Vec<(usize, &'a Card)>,
    /// This rank's place among them.
    pub(crate) place: usize,
    pub(crate) key: [u8; 16],
    /// The door that this rank's card names.
    pub(crate) door: Option<Door>,
}

impl Meeting<'_> {
    pub(super) fn hold(mut self, geometry: Geometry) -> Result<Segment, Error> {
        let bytes = geometry.segment_bytes();
        let Some(door) = self.door.take().filter(|_| self.members.len() > 1) else {
            let mapping = linux::map_private(bytes).map_err(|cause| failure("map", cause))?;
            return Ok(Segment::new(mapping, geometry));
        };
        let deadline = Instant::now() + PATIENCE;
        let file = if self.place == 0 {
            let file = linux::create(bytes).map_err(|cause| failure("create", cause))?;
            door.hand_out(&file, self.key, self.members.len() - 1, deadline)
                .map_err(|cause| failure("hand out", cause))?;
            file
        } else {
            drop(door);
            linux::fetch(self.members[0].1.door, self.key)
                .map_err(|cause| failure("fetch", cause))?
        };
        let mapping = linux::map(&file, bytes).map_err(|cause| failure("map", cause))?;
        let segment = Segment::new(mapping, geometry);
        // The first touch puts the page on this rank's NUMA node; nobody rings before the gate opens.
        segment.board(self.place).bell()[0].store(0, Relaxed);
        self.pass_gate(&segment, deadline).map_err(|cause| failure("share", cause))?;
        Ok(segment)
    }

    /// Waits for all ranks.
    fn pass_gate(&self, segment: &Segment, deadline: Instant) -> io::Result<()> {
        // SAFETY: the gate is an aligned word of the segment, used only here.
        let gate: &AtomicU32 = unsafe { segment.gate().cast().as_ref() };
        let everyone = self.members.len() as u32;
        // AcqRel: with the load below, orders every rank's first touch before any rank's traffic.
        let mut seen = gate.fetch_add(1, AcqRel) + 1;
        if seen == everyone {
            linux::wake_all(gate)?;
        }
        while seen < everyone {
            if Instant::now() > deadline {
                return Err(io::ErrorKind::TimedOut.into());
            }
            linux::sleep_on(gate, seen);
            seen = gate.load(Acquire);
        }
        Ok(())
    }
}

/// An error that names the limit behind `cause`.
pub(crate) fn failure(verb: &str, cause: io::Error) -> Error {
    let advice = match (cause.raw_os_error(), cause.kind()) {
        (Some(libc::EMFILE), _) => "; raise the open-file limit (`ulimit -n`)",
        (Some(libc::ENOMEM), _) => "; raise the address-space limit (`ulimit -v`)",
        (_, io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock) => {
            "; a rank on this host stopped while the job was starting"
        }
        _ => "",
    };
    Error::SharedMemory(format!("cannot {verb} this host's shared memory: {cause}{advice}"))
}
