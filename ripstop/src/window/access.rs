//! Puts, gets and updates: checked at the origin, and then done or sent.

use std::ops::Range;
use std::sync::Arc;

use ripstop_fabric::Fabric;
use ripstop_fabric::locks::Sharing;

use super::handle::{Epoch, Grant, Member, Window};
use super::memory::{Near, hull};
use super::outbound::Outbound;
use super::update::{Change, Site, Update};
use super::wait::Goal;
use super::wire::{Command, Place};
use crate::buffer::{Buffer, Stream};
use crate::datatype::Datatype;
use crate::error::ensure;
use crate::operation::operator_name;
use crate::progress::Progress;
use crate::request::Pending;
use crate::{Error, ErrorKind, Result};

/// The longest element that can be compared and swapped.
const LONGEST_SWAP: usize = 32;

/// Some data in a member's part of a window.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// The member.
    pub rank: usize,
    /// Where the first item is, in that member's unit. In a dynamic window it is an address.
    pub displacement: isize,
    /// How many items.
    pub count: usize,
    /// The layout of one item.
    pub datatype: &'a Datatype,
}

/// The arguments of an atomic operation.
#[derive(Clone, Copy)]
pub(crate) struct Transaction<'a> {
    pub(crate) update: Update,
    pub(crate) operand: Buffer<'a>,
    /// For what the target held before.
    pub(crate) result: Option<Buffer<'a>>,
}

/// Where a target lies that may be accessed.
struct Located<'a> {
    near: Option<&'a Near>,
    offset: isize,
    hull: Range<usize>,
}

/// # Safety
/// Each of these is lent its buffers until an epoch's end, a flush or a request says otherwise.
impl Window {
    #[inline(always)]
    pub(crate) unsafe fn put(self: &Arc<Self>, data: Buffer<'_>, target: Target<'_>) -> Result<()> {
        let len = fitting(("the origin", data.bytes()), ("the target", target.bytes()))?;
        let Some(to) = self.locate(&target, len)? else { return Ok(()) };
        // SAFETY: both hold `len` bytes, and the caller lends the data.
        unsafe {
            let Some(near) = to.near else {
                let data = data.stream();
                return self.send((&target, to.offset), len, |it, fabric, place| {
                    it.put(fabric, place, &data)
                });
            };
            copy(target.buffer(near, to.offset), data, len);
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) unsafe fn get(self: &Arc<Self>, into: Buffer<'_>, target: Target<'_>) -> Result<()> {
        let len = fitting(("the target", target.bytes()), ("the origin", into.bytes()))?;
        let Some(from) = self.locate(&target, len)? else { return Ok(()) };
        // SAFETY: both hold `len` bytes, and the caller lends the room.
        unsafe {
            let Some(near) = from.near else {
                let into = into.stream();
                return self.send((&target, from.offset), len, |it, fabric, place| {
                    it.get(fabric, place, &into)
                });
            };
            copy(into, target.buffer(near, from.offset), len);
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) unsafe fn update(
        self: &Arc<Self>,
        Transaction { update, operand, result }: Transaction<'_>,
        target: Target<'_>,
    ) -> Result<()> {
        let whole = ("the target", target.bytes());
        let len = match update {
            Update::Keep => target.bytes(),
            _ => fitting(("the origin", operand.bytes()), whole)?,
        };
        if let Some(result) = result {
            fitting(whole, ("the result", result.bytes()))?;
        }
        let change = match update {
            Update::Replace => Change::Replace,
            Update::Reduce(operator) if len > 0 => {
                let (kernels, element) =
                    (&self.worker().process.kernels, target.datatype.element());
                let element = element.filter(|&it| operand.datatype.element() == Some(it));
                match element.and_then(|it| Some((it, kernels.get(it, operator)?))) {
                    Some((element, kernel)) => Change::Reduce(operator, element, kernel),
                    None => {
                        return Err(undefined(
                            operator_name(operator),
                            operand.datatype,
                            target.datatype,
                        ));
                    }
                }
            }
            Update::Keep | Update::Reduce(_) => Change::Keep,
        };
        // SAFETY: all three hold `len` bytes, and the result the whole target; the caller lends them.
        unsafe {
            if len < target.bytes() && result.is_some() {
                self.read_all(target, result)?;
            }
            self.change((&target, len), change, &operand.stream(), result.map(|it| it.stream()))
        }
    }

    /// Each pointer is to a value like the target.
    pub(crate) unsafe fn compare_and_swap(
        self: &Arc<Self>,
        [new, expected]: [*const u8; 2],
        result: *mut u8,
        target: Target<'_>,
    ) -> Result<()> {
        let len = target.bytes();
        ensure!(
            len <= LONGEST_SWAP && target.datatype.contiguous_offset(target.count) == Some(0),
            Operation,
            "only one run of up to {LONGEST_SWAP} bytes can be compared and swapped"
        );
        let mut values = [0; 2 * LONGEST_SWAP];
        let operand = values.as_mut_ptr();
        // SAFETY: each value has `len` bytes, and the operand is copied before this returns.
        unsafe {
            operand.copy_from_nonoverlapping(new, len);
            operand.add(len).copy_from_nonoverlapping(expected, len);
            let (operand, result) = (Stream::Contiguous(operand), Stream::Contiguous(result));
            self.change((&target, len), Change::CompareAndSwap, &operand, Some(result))
        }
    }

    /// What ends when the operations so far on a target have let go of their buffers.
    pub(crate) fn release(self: &Arc<Self>, target: usize) -> Result<Pending> {
        if self.member(target)?.part.near.is_some() {
            return self.tend(Some(target)).map(|()| Pending::Complete);
        }
        let mark = self.issue(&mut self.worker().lock(), target, |outbound, fabric| {
            outbound.send(fabric);
            outbound.mark_release()
        })?;
        Ok(self.pending(Goal::Commands(target, mark)))
    }

    /// Fetches the end of a target that is longer than its operand, along with the rest.
    #[cold]
    unsafe fn read_all(
        self: &Arc<Self>,
        target: Target<'_>,
        result: Option<Buffer<'_>>,
    ) -> Result<()> {
        let result = result.map(|it| it.stream());
        // SAFETY: the caller lends the result, which holds the whole target.
        unsafe { self.change((&target, target.bytes()), Change::Keep, &Stream::NONE, result) }
    }

    #[inline(always)]
    unsafe fn change(
        self: &Arc<Self>,
        (target, len): (&Target<'_>, usize),
        change: Change,
        operand: &Stream,
        result: Option<Stream>,
    ) -> Result<()> {
        let Some(place) = self.locate(target, len)? else { return Ok(()) };
        // SAFETY: the caller lends both streams, which hold `len` bytes as the target does.
        unsafe {
            let Some(near) = place.near else {
                return self.send_update(
                    (target, place.offset),
                    len,
                    change,
                    operand,
                    result.as_ref(),
                );
            };
            let (data, locks) = (target.buffer(near, place.offset).stream(), &near.locks().ranges);
            let site = Site { data, hull: place.hull, locks };
            change.apply(self.worker(), (&site, 0..len), operand, result.as_ref());
        }
        Ok(())
    }

    /// In pieces, so that the target needs bounded memory, and reduces each while it is in its cache.
    #[inline(never)]
    unsafe fn send_update(
        self: &Arc<Self>,
        to: (&Target<'_>, isize),
        len: usize,
        change: Change,
        operand: &Stream,
        result: Option<&Stream>,
    ) -> Result<()> {
        let mut sent = 0;
        while sent < len {
            self.send(to, len, |outbound, fabric, place| {
                let piece = sent..len.min(sent + outbound.longest_update(result.is_some()));
                sent = piece.end;
                // SAFETY: it is a piece of what the caller lends.
                unsafe { outbound.update(fabric, (place, piece), change, operand, result) }
            })?;
        }
        Ok(())
    }

    /// Has `command` issue one for `len` bytes of a far target, and waits if too many are unanswered.
    #[inline(never)]
    fn send(
        self: &Arc<Self>,
        (&Target { rank, count, datatype, .. }, offset): (&Target<'_>, isize),
        len: usize,
        command: impl FnOnce(&mut Outbound, &mut Fabric, Place),
    ) -> Result<()> {
        let mut progress = self.worker().lock();
        self.lock_on_first_use(&mut progress, rank)?;
        let credit = self.issue(&mut progress, rank, |outbound, fabric| {
            let place = match datatype.contiguous_offset(count) {
                Some(start) => Place { offset: offset + start, len, items: None },
                None => {
                    outbound.describe(datatype);
                    Place { offset, len, items: Some(count) }
                }
            };
            command(outbound, fabric, place);
            outbound.pace(fabric)
        })?;
        drop(progress);
        credit
            .map_or(Ok(()), |mark| self.wait_for("MPI_Put or the like", Goal::Commands(rank, mark)))
    }

    /// `lock_all` leaves far targets until they are used, so that it costs nothing for the others.
    fn lock_on_first_use(&self, progress: &mut Progress, target: usize) -> Result<()> {
        let grant = &self.members[target].grant;
        if self.epoch.get() == Epoch::LockAll && grant.get() == Grant::None {
            self.issue(progress, target, |it, _| it.order(Command::Lock(Sharing::Shared)))?;
            self.state(&progress.held).targets.push(target);
            grant.set(Grant::Shared);
        }
        Ok(())
    }

    /// Checks an access to the first `len` bytes of a target. `None` if that is no bytes.
    #[inline(always)]
    fn locate(&self, target: &Target<'_>, len: usize) -> Result<Option<Located<'_>>> {
        let &Target { rank, displacement, count, datatype } = target;
        let Member { part, grant } = self.member(rank)?;
        match self.epoch.get() {
            Epoch::Fence | Epoch::LockAll | Epoch::AllUnchecked => {}
            Epoch::AfterFence => self.epoch.set(Epoch::Fence),
            _ if grant.get() != Grant::None => {}
            _ => return Err(self.outside_epoch(target)),
        }
        if len == 0 {
            return Ok(None);
        }
        // Not as one option of both, whose copy would stall on the stores that made it.
        let Some(offset) = displacement.checked_mul(part.unit as isize) else {
            return Err(self.outside_part(target));
        };
        let hull = match hull(offset, count, datatype) {
            Some(Range { start, end }) if end <= part.bytes => start..end,
            _ => return Err(self.outside_part(target)),
        };
        if self.is_dynamic && part.near.is_some() {
            self.check_attached(offset, target)?;
        }
        Ok(Some(Located { near: part.near.as_ref(), offset, hull }))
    }

    #[inline(never)]
    fn check_attached(&self, offset: isize, target: &Target<'_>) -> Result<()> {
        let objection = self.with_state(|state, _| {
            let is_refused = state.own.admit(offset, target.count, target.datatype).is_none();
            is_refused.then(|| state.own.objection(target.rank, offset, target.bytes()))
        });
        objection.map_or(Ok(()), |text| Err(self.error(ErrorKind::Range, text)))
    }

    #[cold]
    fn outside_epoch(&self, &Target { rank, displacement, .. }: &Target<'_>) -> Error {
        let why = match self.epoch.get() {
            Epoch::Start => "that rank is not in the group of MPI_Win_start",
            Epoch::Locks => "it has locked only other ranks",
            _ => "no fence, start or lock has begun an epoch",
        };
        let me = self.on.rank();
        let text =
            format!("rank {me} accessed displacement {displacement} of rank {rank}, but {why}");
        self.error(ErrorKind::Epoch, text)
    }

    #[cold]
    fn outside_part(&self, &Target { rank, displacement, count, datatype }: &Target<'_>) -> Error {
        let (me, part) = (self.on.rank(), self.members[rank].part);
        let last = (count as i128 - 1) * datatype.extent() as i128;
        let first = displacement as i128 * part.unit as i128 + datatype.true_lower_bound() as i128;
        let (start, end) =
            (first + last.min(0), first + last.max(0) + datatype.true_extent() as i128);
        let has = match self.is_dynamic {
            true => "which are not addresses".into(),
            false => format!("whose part has {} bytes in units of {}", part.bytes, part.unit),
        };
        let text = format!(
            "rank {me} accessed bytes {start} to {} (displacement {displacement}) of rank {rank}, {has}",
            end - 1
        );
        self.error(ErrorKind::Range, text)
    }
}

impl<'a> Target<'a> {
    #[inline]
    fn bytes(&self) -> usize {
        self.count * self.datatype.size()
    }

    #[inline]
    fn buffer(&self, near: &Near, offset: isize) -> Buffer<'a> {
        Buffer { address: near.at(offset), count: self.count, datatype: self.datatype }
    }
}

/// # Safety
/// Both hold `len` bytes. Only contiguous ones may overlap.
#[inline(always)]
unsafe fn copy(to: Buffer<'_>, from: Buffer<'_>, len: usize) {
    // SAFETY: as the caller says.
    unsafe {
        match (to.contiguous(), from.contiguous()) {
            (Some(to), Some(from)) => to.copy_from(from, len),
            (Some(to), None) => from.datatype.pack(from.address, 0, to, len),
            (None, Some(from)) => to.datatype.unpack(to.address, 0, from, len),
            (None, None) => to.stream().copy_from(0, &from.stream(), 0, len),
        }
    }
}

/// The length of some data, which must fit where it goes.
#[inline]
fn fitting((from, len): (&str, usize), (to, room): (&str, usize)) -> Result<usize> {
    ensure!(len <= room, Truncated, "{from} has {len} bytes, but {to} has room for only {room}");
    Ok(len)
}

#[cold]
fn undefined(operator: &str, origin: &Datatype, target: &Datatype) -> Error {
    let name = |it: &Datatype| match it.element() {
        _ if it.is_basic() => it.name().into(),
        Some(element) => format!("{} of {element}", it.name()),
        None => format!("{} of several elements", it.name()),
    };
    let text = match origin.element() == target.element() {
        true => format!("{operator} is not defined for {}", name(target)),
        false => format!("{operator} cannot combine {} with {}", name(origin), name(target)),
    };
    Error::new(ErrorKind::Operation, text)
}
