//! Runs a plan on the fabric.
//!
//! A plan's segments are independent. Several run at once, one on each *lane*, so that one is
//! reduced while the next travels. A lane has its own tag and scratch, and one round in flight.

use std::mem;
use std::sync::Arc;

use ripstop_coll::{Plan, Region, SCRATCH_LIMIT, Space, Step};
use ripstop_fabric::{Context, Envelope, Fabric, Mode, Outcome, Pattern, Span, Transfer};

use super::{Call, Collectives, KeptPlan, Resources};
use crate::buffer::Stream;
use crate::communicator::{Directory, Stamp, Ticket};
use crate::error::ensure;
use crate::operation::Reducer;
use crate::progress::{Advance, Held, Partners, Progress, Report, Task, TaskId};
use crate::{Group, Result};

/// A plan part-way through.
pub(crate) struct Execution {
    kept: Arc<KeptPlan>,
    route: Route,
    data: Data,
    workspace: Workspace,
    resources: &'static Resources,
    /// Keeps the communicator alive, once this is a task.
    pub(super) owner: Option<Arc<Collectives>>,
}

/// How a plan's peers are reached.
pub(super) struct Route {
    pub(super) everyone: Group,
    pub(super) directory: Directory,
    /// This rank's place in `everyone`.
    pub(super) me: usize,
    /// The place in `everyone` of the plan's peer 0. The others follow it, wrapping round.
    pub(super) first: usize,
    pub(super) ticket: Ticket,
}

struct Data {
    input: Stream,
    output: Stream,
    reducer: Option<Reducer>,
    element_bytes: usize,
}

/// The memory that an execution needs, kept for the next one so that it need not allocate.
#[derive(Default)]
struct Workspace {
    lanes: Vec<Lane>,
    /// For all lanes. Only its capacity is used.
    scratch: Vec<CacheLine>,
}

#[derive(Default)]
pub(crate) struct Workspaces(Vec<Workspace>);

#[derive(Default)]
struct Lane {
    phase: Phase,
    segment: usize,
    round: usize,
    /// The round's steps, unless the plan has them at hand.
    derived: Vec<Step>,
    /// Each transfer in flight, with the index of its step.
    transfers: Vec<(Transfer, usize)>,
    /// Its part of the workspace's.
    scratch: Stream,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    Post,
    Await,
    Combine,
    #[default]
    Idle,
}

#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "reached through pointers")] [u8; 64]);

/// The low bits of a tag tell lanes apart.
const LANE_BITS: u32 = 8;

/// Idle workspaces beyond the first are kept only while their scratch is smaller than this.
const KEPT_SCRATCH_BYTES: usize = 64 << 10;

impl Execution {
    /// # Safety
    /// The call's buffers are lent until [`release`](Self::release).
    #[inline(always)]
    pub(super) unsafe fn new(
        call: Call,
        kept: Arc<KeptPlan>,
        route: Route,
        resources: &'static Resources,
        held: &Held,
    ) -> Self {
        let mut workspace = resources.workspaces.borrow_mut(held).0.pop().unwrap_or_default();
        assert!(kept.plan.lanes() <= 1 << LANE_BITS);
        workspace.prepare(&kept.plan);
        let element_bytes = match call.shape {
            ripstop_coll::Collective::ReduceScatter { element_bytes, .. } => element_bytes,
            ripstop_coll::Collective::Reduce { vector, .. }
            | ripstop_coll::Collective::Allreduce { vector }
            | ripstop_coll::Collective::Scan { vector }
            | ripstop_coll::Collective::Exscan { vector } => vector.element_bytes,
            _ => 1,
        };
        let Call { input, output, reducer, .. } = call;
        let data = Data { input, output, reducer, element_bytes };
        Self { kept, route, data, workspace, resources, owner: None }
    }

    pub(super) fn step(&mut self, fabric: &mut Fabric) -> Result<Advance> {
        let (mut moved, mut finished) = (false, true);
        let lanes = self.workspace.lanes.iter_mut().take(self.kept.plan.lanes());
        for (index, lane) in lanes.enumerate() {
            loop {
                match lane.phase {
                    Phase::Post => lane.post(index, &self.kept, &self.route, &self.data, fabric),
                    Phase::Await => {
                        if !lane.collect(&self.kept, &self.route, fabric)? {
                            break;
                        }
                    }
                    Phase::Combine
                        if self.data.needs_user(self.kept.steps(lane.round, &lane.derived)) =>
                    {
                        return Ok(Advance::Work);
                    }
                    Phase::Combine => lane.combine(&self.kept, &self.data)?,
                    Phase::Idle => break,
                }
                moved = true;
            }
            finished &= lane.phase == Phase::Idle;
        }
        Ok(if finished { Advance::Finished } else { Advance::Park { moved } })
    }

    fn transfers(&self) -> impl Iterator<Item = Transfer> {
        self.workspace.lanes.iter().flat_map(|lane| &lane.transfers).map(|&(transfer, _)| transfer)
    }
}

impl Task for Execution {
    fn advance(&mut self, progress: &mut Progress, me: TaskId) -> Result<Advance> {
        let advance = self.step(&mut progress.fabric)?;
        if let Advance::Park { .. } = advance {
            self.transfers().for_each(|transfer| me.wake_on(&mut progress.fabric, transfer));
        }
        Ok(advance)
    }

    fn report(&self, Progress { fabric, .. }: &Progress) -> Report {
        let peers = Vec::from_iter(self.transfers().filter_map(|it| fabric.peer_of(it)));
        let is_idle = |lane: &Lane| matches!(lane.phase, Phase::Await | Phase::Idle);
        let is_blocked = self.workspace.lanes.iter().all(is_idle)
            && self.transfers().all(|transfer| fabric.awaited(transfer).is_some());
        let blocked_by = is_blocked.then(|| Partners { each: peers.clone(), any: peers.clone() });
        Report { position: 0, peers, blocked_by }
    }

    /// Runs the local steps that [`step`](Self::step) stopped before.
    fn work(&mut self) -> Result<()> {
        let ready = self.workspace.lanes.iter_mut().filter(|lane| lane.phase == Phase::Combine);
        ready.into_iter().try_for_each(|lane| lane.combine(&self.kept, &self.data))
    }

    fn release(&mut self, Progress { fabric, held, .. }: &mut Progress) {
        let mut workspaces = self.resources.workspaces.borrow_mut(held);
        let mut workspace = mem::take(&mut self.workspace);
        for lane in &mut workspace.lanes {
            lane.phase = Phase::Idle;
            lane.transfers.drain(..).for_each(|(transfer, _)| fabric.abandon(transfer));
        }
        if workspaces.0.is_empty() || workspace.scratch_bytes() <= KEPT_SCRATCH_BYTES {
            workspaces.0.push(workspace);
        }
    }
}

impl Workspace {
    fn prepare(&mut self, plan: &Plan) {
        let lines = plan.scratch_bytes().div_ceil(size_of::<CacheLine>());
        let lanes = plan.lanes().min(plan.segments());
        if self.lanes.len() < lanes {
            self.lanes.resize_with(lanes, Lane::default);
        }
        let needed = lanes * lines * size_of::<CacheLine>();
        if needed > self.scratch_bytes() {
            // Large scratch is taken whole and touched as needed. Growing it step by step would
            // leave the earlier blocks behind in the heap.
            let bytes =
                if needed > KEPT_SCRATCH_BYTES { needed.max(SCRATCH_LIMIT) } else { needed };
            self.scratch = Vec::with_capacity(bytes / size_of::<CacheLine>());
        }
        for (segment, lane) in self.lanes[..lanes].iter_mut().enumerate() {
            (lane.phase, lane.segment, lane.round) = (Phase::Post, segment, 0);
            let scratch = self.scratch.as_mut_ptr().wrapping_add(segment * lines);
            lane.scratch = Stream::Contiguous(scratch.cast());
        }
    }

    fn scratch_bytes(&self) -> usize {
        self.scratch.capacity() * size_of::<CacheLine>()
    }
}

impl Lane {
    /// Posts the next round's messages, moving to the lane's next segment when this one is over.
    fn post(
        &mut self,
        index: usize,
        kept: &KeptPlan,
        route: &Route,
        data: &Data,
        fabric: &mut Fabric,
    ) {
        while !kept.seek(self.segment, self.round, &mut self.derived) {
            (self.segment, self.round) = (self.segment + kept.plan.lanes(), 0);
            if self.segment >= kept.plan.segments() {
                self.phase = Phase::Idle;
                return;
            }
        }
        let (steps, scratch) = (kept.steps(self.round, &self.derived), &self.scratch);
        let span = |region: Region| data.stream(region, scratch).span(region.offset, region.len);
        let tag = route.ticket.number << LANE_BITS | index as u64;
        // Sends first, as others are waiting for them. Nothing arrives until progress is made.
        for (step, &action) in steps.iter().enumerate() {
            if let Step::Send { to, data } = action {
                // SAFETY: a checked plan stays within buffers that are lent until `release`.
                let transfer = unsafe { route.send(fabric, to, tag, span(data)) };
                self.transfers.extend(transfer.map(|transfer| (transfer, step)));
            }
        }
        for (step, &action) in steps.iter().enumerate() {
            if let Step::Receive { from, into } = action {
                // SAFETY: as above.
                let transfer = unsafe { fabric.receive(&route.pattern(from, tag), span(into)) };
                self.transfers.push((transfer, step));
            }
        }
        self.phase = Phase::Await;
    }

    /// Takes in finished transfers. Says whether the round's messages are all done.
    fn collect(&mut self, kept: &KeptPlan, route: &Route, fabric: &mut Fabric) -> Result<bool> {
        // Every one is looked at, so that a failure is not hidden behind a transfer that is stuck.
        for index in (0..self.transfers.len()).rev() {
            let (transfer, step) = self.transfers[index];
            let Some(outcome) = fabric.take(transfer) else { continue };
            self.transfers.swap_remove(index);
            match (outcome, kept.steps(self.round, &self.derived)[step]) {
                (Outcome::Failed(error), _) => return Err(error.into()),
                (Outcome::Received(delivery), Step::Receive { from, into }) => {
                    // The sender's type is that of its other blocks, if this one is empty.
                    let stamp = delivery.stamp;
                    let stamp = if delivery.len == 0 { Stamp::untyped(stamp) } else { stamp };
                    if !route.ticket.stamp.accepts(stamp) {
                        return Err(Stamp::mismatch());
                    }
                    let (sent, expected) = (delivery.len, into.len);
                    ensure!(
                        sent == expected,
                        Mismatch,
                        "rank {} sent {sent} bytes where rank {} expected {expected}",
                        route.everyone.job_rank(route.member(from)),
                        route.everyone.job_rank(route.me)
                    );
                }
                _ => {}
            }
        }
        if self.transfers.is_empty() {
            self.phase = Phase::Combine;
        }
        Ok(self.transfers.is_empty())
    }

    /// Runs the round's reductions and copies.
    fn combine(&mut self, kept: &KeptPlan, data: &Data) -> Result<()> {
        let scratch = &self.scratch;
        let at = |region: Region| (data.stream(region, scratch), region.offset);
        let address = |region: Region| {
            let run = data.stream(region, scratch).run(region.offset, region.len);
            run.expect("kernels are only bound to contiguous streams")
        };
        for &step in kept.steps(self.round, &self.derived) {
            // SAFETY: a checked plan stays within buffers that are lent until `release`, and
            // overlaps them only as the kernels allow.
            unsafe {
                match (step, &data.reducer) {
                    (Step::Copy { into, from }, _) => {
                        at(into).0.copy_from(into.offset, at(from).0, from.offset, into.len);
                    }
                    (Step::Reduce { into, left, right }, Some(Reducer::Kernel(kernel))) => {
                        let count = into.len / data.element_bytes;
                        kernel.apply(address(into), address(left), address(right), count);
                    }
                    (Step::Reduce { into, left, right }, Some(Reducer::User(user)))
                        if into.len > 0 =>
                    {
                        user.reduce(at(into), at(left), at(right), into.len)?;
                    }
                    _ => {}
                }
            }
        }
        (self.phase, self.round) = (Phase::Post, self.round + 1);
        Ok(())
    }
}

impl Data {
    fn stream<'a>(&'a self, region: Region, scratch: &'a Stream) -> &'a Stream {
        match region.space {
            Space::Input => &self.input,
            Space::Output => &self.output,
            Space::Scratch => scratch,
        }
    }

    fn needs_user(&self, steps: &[Step]) -> bool {
        matches!(self.reducer, Some(Reducer::User(_)))
            && steps.iter().any(|step| matches!(step, Step::Reduce { .. }))
    }
}

impl Route {
    fn member(&self, peer: usize) -> usize {
        let (member, size) = (self.first + peer, self.everyone.size());
        if member < size { member } else { member - size }
    }

    fn inbox(&self, member: usize) -> Context {
        Context(self.directory.of(member).collectives)
    }

    fn pattern(&self, from: usize, tag: u64) -> Pattern {
        let member = self.member(from);
        Pattern {
            context: self.inbox(self.me),
            source: Some(member as u32),
            tag: Some(tag),
            peer: Some(self.everyone.job_rank(member)),
        }
    }

    /// `None` if the message has already gone.
    unsafe fn send(
        &self,
        fabric: &mut Fabric,
        to: usize,
        tag: u64,
        span: Span,
    ) -> Option<Transfer> {
        let member = self.member(to);
        let (context, stamp) = (self.inbox(member), self.ticket.stamp.word);
        let envelope = Envelope { context, source: self.me as u32, tag, stamp };
        let peer = self.everyone.job_rank(member);
        // SAFETY: the caller lends the span until the transfer ends.
        unsafe {
            match span {
                Span::Contiguous { address, len }
                    if fabric.try_send(peer, &envelope, address, len) =>
                {
                    None
                }
                _ => Some(fabric.send(peer, &envelope, span, Mode::Standard)),
            }
        }
    }
}
