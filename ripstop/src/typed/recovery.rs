//! Carrying on after ranks have died.

use super::Communicator;
use crate::{Group, Result};

/// Under `ripstop run --survive`, a call that needs a dead rank fails with
/// [`RankFailed`](crate::ErrorKind::RankFailed), and these calls mend the job. They work on a
/// communicator in any state.
///
/// ```
/// let world = ripstop::init()?;
/// let mut team = world.duplicate()?;
/// if team.barrier().is_err() {
///     team.revoke()?;
///     team = team.shrink()?;
/// }
/// # Ok::<(), ripstop::Error>(())
/// ```
impl Communicator {
    /// Makes every rank's messages and collectives on it fail, now and later, with
    /// [`Revoked`](crate::ErrorKind::Revoked). One rank's call is enough, and it does not wait.
    pub fn revoke(&self) -> Result<()> {
        self.0.revoke()
    }

    /// Whether this rank has heard that it is [revoked](Self::revoke).
    pub fn is_revoked(&self) -> Result<bool> {
        self.0.is_revoked()
    }

    /// Its ranks that this one knows to be dead, in the order in which it heard.
    pub fn failed(&self) -> Result<Group> {
        self.0.failed()
    }

    /// Acknowledges up to the first `count` of the [`failed`](Self::failed), and gives all that
    /// have been. These no longer fail an [`agree`](Self::agree) or a receive from any rank.
    pub fn acknowledge_failed(&self, count: usize) -> Group {
        self.0.acknowledge_failed(count)
    }

    /// A collective that sets `flags` to their bitwise and over the living; over those of the
    /// remote group, if there is one. Having done so, it fails if it met a death that some rank had
    /// not acknowledged. All ranks get the same flags, and all fail or none does.
    pub fn agree(&self, flags: &mut u32) -> Result<()> {
        self.0.agree(flags)
    }

    /// A collective that gives all the living the same new communicator, of themselves in their
    /// present order. A rank that dies during the call may still be in it.
    pub fn shrink(&self) -> Result<Self> {
        self.0.shrink().map(Self)
    }
}
