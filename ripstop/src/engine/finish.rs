//! Leaving the job.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Engine;
use crate::watch::{Need, Stage};
use crate::{Error, ErrorKind, Result};

impl Engine {
    /// Waits until all that this rank sent has left it and every rank has got this far, then tells
    /// the launcher that exiting is no longer a fault. Communicators go on working.
    ///
    /// It fails if the ranks differed in a collective, and no earlier call here has said so.
    pub fn finish(&self) -> Result<()> {
        self.flush()?;
        let progress = self.wait_for_all_to_finish()?;
        let (audit, inspections) = (self.audit(), self.conclude_inspections());
        self.lock().watch.stage = Stage::Left;
        self.job.leave();
        progress.and(audit).and(inspections)
    }

    /// Waits until all that this rank sent has left it.
    pub fn flush(&self) -> Result<()> {
        self.wait(|| Need::Nothing, |state| state.fabric.is_flushed().then_some(()))
    }

    /// Every rank's value, by way of the launcher; `None` if the job has survived a rank's death.
    pub(crate) fn share<T: Serialize + DeserializeOwned>(
        &self,
        mine: &T,
    ) -> Result<Option<Vec<T>>> {
        let mine = postcard::to_stdvec(mine).expect("plain data always serialises");
        let all = match self.job().allgather(&mine) {
            Err(_) if self.job().survives() => return Ok(None),
            all => all?,
        };
        let all = all.iter().map(|bytes| postcard::from_bytes(bytes)).collect::<Result<_, _>>();
        all.map(Some).map_err(|cause| {
            Error::new(ErrorKind::Job, format_args!("a rank's last report is unreadable: {cause}"))
        })
    }
}
