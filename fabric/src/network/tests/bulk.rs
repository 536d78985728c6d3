use memmap2::MmapMut;

use super::*;

/// Above the largest message of a Soft-RoCE device.
const HUGE: usize = (9 << 20) + 5;
pub(super) const LARGE: usize = 1 << 20;

/// A transfer's two buffers, each in a mapping of its own, so that late use of one faults.
pub(super) struct Transfer {
    from: usize,
    to: usize,
    token: u64,
    len: usize,
    source: MmapMut,
    target: MmapMut,
    rkey: Option<Rkey>,
}

impl Transfer {
    pub fn new((from, to): (usize, usize), len: usize, token: u64) -> Self {
        let [mut source, target] = [(); 2].map(|()| MmapMut::map_anon(len + 1).unwrap());
        source[..len].copy_from_slice(&pattern(len, token as usize));
        Self { from, to, token, len, source, target, rkey: None }
    }

    pub fn start(job: &mut Job, pair: (usize, usize), len: usize, token: u64) -> Self {
        let mut transfer = Self::new(pair, len, token);
        assert!(transfer.offer(job) && transfer.pull(job));
        transfer
    }

    /// Exposes the source, and has a packet arrive in place of the offer.
    pub fn offer(&mut self, job: &mut Job) -> bool {
        let Self { from, to, len, token, .. } = *self;
        // SAFETY: tests keep a transfer until both its sides have ended.
        self.rkey = unsafe { job.network(from).expose(to, self.source.as_ptr(), len, token) };
        job.tell(from, to);
        self.rkey.is_some()
    }

    pub fn pull(&mut self, job: &mut Job) -> bool {
        let (Self { from, to, len, token, .. }, rkey) = (&*self, self.rkey.unwrap());
        let (from, to, len, token) = (*from, *to, *len, *token);
        // SAFETY: as in `offer`.
        unsafe { job.network(to).pull(from, &rkey, self.target.as_mut_ptr(), len, token) }
    }

    /// Waits for the pull. If it says that it is whole, it must be right.
    #[track_caller]
    pub fn arrive(&self, job: &mut Job) -> bool {
        let is_whole = job.until(|job| job.ranks[self.to].ended.remove(&self.token));
        let is_right = self.target[..self.len] == pattern(self.len, self.token as usize);
        assert!(is_right || !is_whole, "transfer {} is corrupt", self.token);
        assert_eq!(self.target[self.len], 0);
        is_whole
    }

    pub fn answer(&self, job: &mut Job) {
        job.tell(self.to, self.from);
        job.network(self.from).retract(self.to, self.token);
    }

    #[track_caller]
    pub fn finish(&self, job: &mut Job) -> bool {
        let is_whole = self.arrive(job);
        self.answer(job);
        is_whole
    }

    /// Moves other bytes between the same buffers.
    #[track_caller]
    pub fn repeat(&mut self, job: &mut Job) {
        self.token += 1;
        self.source[..self.len].copy_from_slice(&pattern(self.len, self.token as usize));
        assert!(self.offer(job) && self.pull(job) && self.finish(job));
    }

    /// Puts fresh pages in place of both buffers', in one of the ways that allocators have.
    pub fn replace_pages(&mut self, way: usize) {
        for buffer in [&mut self.source, &mut self.target] {
            let (address, len) = (buffer.as_mut_ptr().cast(), buffer.len());
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            let both = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: nothing is using the buffer, which stays mapped.
            unsafe {
                match way % 3 {
                    0 => assert_eq!(libc::mmap(address, len, both, flags, -1, 0), address),
                    1 => assert_eq!(libc::madvise(address, len, libc::MADV_DONTNEED), 0),
                    _ => assert_ne!(
                        libc::mmap(address.add(LARGE / 2), 1, both, flags, -1, 0),
                        libc::MAP_FAILED
                    ),
                }
            }
        }
    }
}

impl Job {
    /// Has a packet, and so all controls before it, go from one rank to another.
    fn tell(&mut self, from: usize, to: usize) {
        self.send(from, to, &[]);
        assert_eq!(self.receive(to), (from, Vec::new()));
    }

    /// Polls until ranks have stopped reopening their endpoints in turn.
    fn settle(&mut self) {
        for _ in 0..3 {
            (0..self.ranks.len()).for_each(|rank| self.tell(rank, (rank + 1) % self.ranks.len()));
            (0..self.ranks.len()).for_each(|rank| self.tell((rank + 1) % self.ranks.len(), rank));
        }
    }
}

#[test]
fn transfers_of_all_sizes_cross_in_both_directions() {
    for mut job in [Job::new(2), Job::surviving(2)] {
        for len in [1, 16385, (128 << 10) + 1, HUGE] {
            let there = Transfer::start(&mut job, (0, 1), len, 1);
            let back = Transfer::start(&mut job, (1, 0), len, 2);
            assert!(there.finish(&mut job) && back.finish(&mut job));
        }
        job.until(|job| job.ranks.iter().all(|rank| rank.network.is_flushed()).then_some(()));
    }
}

#[test]
#[ignore = "takes an RDMA device, or the double"]
fn a_device_completes_a_pull_while_its_sender_sleeps() {
    let mut job = Job::new(2);
    let mut transfer = Transfer::new((0, 1), HUGE, 1);
    assert!(transfer.offer(&mut job));
    job.ranks[0].asleep = true;
    assert!(transfer.pull(&mut job) && transfer.arrive(&mut job));
}

#[test]
fn both_ends_know_that_a_long_pull_needs_driving_unless_a_device_does_it() {
    let mut job = Job::new(2);
    let mut transfer = Transfer::new((0, 1), HUGE, 1);
    assert!(transfer.offer(&mut job) && !job.network(0).needs_driving());
    assert!(transfer.pull(&mut job) && job.network(1).needs_driving());
    job.tell(1, 0);
    let has_device = job.network(0).packets.endpoint().is_read_by_device();
    assert_eq!(job.network(0).needs_driving(), !has_device);
    assert!(transfer.finish(&mut job));
    assert!(job.ranks.iter().all(|rank| !rank.network.needs_driving()));
}

#[test]
fn more_transfers_than_the_provider_queues_all_complete() {
    let mut job = Job::new(2);
    let mut transfers: Vec<_> = (0..1100).map(|token| Transfer::new((0, 1), 100, token)).collect();
    transfers.retain_mut(|transfer| transfer.offer(&mut job));
    assert_eq!(transfers.len(), 1024, "the rest go as packets");
    assert!(transfers.iter_mut().rev().all(|transfer| transfer.pull(&mut job)));
    assert!(transfers.iter().all(|transfer| transfer.finish(&mut job)));
}

#[test]
fn a_new_buffer_at_an_old_address_gets_its_own_data() {
    let mut job = Job::new(2);
    let mut transfer = Transfer::new((0, 1), LARGE, 0);
    for way in 0..4 {
        transfer.repeat(&mut job);
        transfer.replace_pages(way);
    }
}

#[test]
fn buffers_stay_right_across_fork() {
    let mut job = Job::new(2);
    let mut transfer = Transfer::new((0, 1), LARGE, 0);
    transfer.repeat(&mut job);
    // SAFETY: the child only waits to be killed, keeping the pages shared until then.
    let child = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0);
            libc::pause();
            libc::_exit(0);
        }
        child
    };
    assert!(child > 0);
    // Writing now would move the parent to new pages, and leave a registration on the old ones.
    transfer.target.fill(0);
    transfer.repeat(&mut job);
    // SAFETY: the child is this test's own.
    unsafe {
        libc::kill(child, libc::SIGKILL);
        libc::waitpid(child, std::ptr::null_mut(), 0);
    }
}

#[test]
pub(super) fn a_source_that_was_taken_back_is_never_pulled_whole() {
    for mut job in [Job::new(2), Job::surviving(2)] {
        for polls_before_pull in [0, 1, 2, 50] {
            let mut transfer = Transfer::new((0, 1), LARGE, 1);
            assert!(transfer.offer(&mut job));
            job.network(0).abandon(1);
            transfer.source = MmapMut::map_anon(1).unwrap();
            (0..polls_before_pull).for_each(|_| job.poll());
            assert!(!(transfer.pull(&mut job) && transfer.arrive(&mut job)));
            transfer.answer(&mut job);
            job.settle();
            assert!(Transfer::start(&mut job, (0, 1), LARGE, 2).finish(&mut job));
        }
    }
}

#[test]
fn abandoning_at_any_moment_strands_and_corrupts_no_transfer() {
    for mut job in [Job::new(3), Job::surviving(3)] {
        for (polls, quitter) in [(0, 0), (0, 1), (1, 0), (1, 1), (3, 0), (3, 1), (8, 0), (8, 1)] {
            // Reopening ends all connections, so make them again for the moment to be in mid-flight.
            assert!(Transfer::start(&mut job, (0, 1), 1, 0).finish(&mut job));
            let pairs = [(0, 1), (1, 0), (1, 2), (2, 0), (0, 1)].into_iter().zip(1..);
            let mut all: Vec<_> =
                pairs.map(|(pair, token)| Transfer::new(pair, 2 * LARGE, token)).collect();
            assert!(all.iter_mut().all(|transfer| transfer.offer(&mut job)));
            assert!(all.iter_mut().all(|transfer| transfer.pull(&mut job)));
            let mut doomed = all.pop().unwrap();
            (0..polls).for_each(|_| job.poll());
            job.network(quitter).abandon(doomed.token);
            if quitter == 0 {
                doomed.source.fill(0xee);
                doomed.finish(&mut job);
            } else {
                job.ranks[1].ended.remove(&doomed.token);
                doomed.target.fill(0xee);
                doomed.answer(&mut job);
            }
            all.iter().for_each(|transfer| _ = transfer.finish(&mut job));
            job.settle();
            assert!(quitter == 0 || doomed.target[..] == vec![0xee; doomed.len + 1]);
            assert!(job.ranks.iter().all(|rank| rank.ended.is_empty() && rank.lost.is_empty()));
        }
    }
}

#[test]
fn failing_a_dead_peer_frees_its_buffers_and_strands_no_other_transfer() {
    let mut job = Job::surviving(3);
    assert!(Transfer::start(&mut job, (2, 0), LARGE, 0).finish(&mut job));
    let mut all = [((0, 2), 1), ((2, 0), 2), ((1, 0), 3)]
        .map(|(pair, token)| Transfer::new(pair, 4 * LARGE, token));
    assert!(all.iter_mut().all(|transfer| transfer.offer(&mut job)));
    assert!(all.iter_mut().all(|transfer| transfer.pull(&mut job)));
    job.ranks.pop();
    job.poll();
    job.network(0).fail_peer(2);
    job.ranks[0].ended.remove(&2);
    let [to_dead, from_dead, other] = all;
    drop((to_dead, from_dead));
    other.finish(&mut job);
    job.settle();
    assert!(Transfer::start(&mut job, (1, 0), LARGE, 4).finish(&mut job));
    assert!(job.ranks[0].ended.is_empty() && !job.network(0).needs_driving());
    job.until(|job| job.network(0).is_flushed().then_some(()));
}
