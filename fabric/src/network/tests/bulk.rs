use memmap2::MmapMut;

use super::*;

/// Above the largest message of a Soft-RoCE device.
const HUGE: usize = (9 << 20) + 5;
const LARGE: usize = 1 << 20;

/// A transfer's two buffers, each in a mapping of its own, so that late use of one faults.
struct Transfer {
    from: usize,
    to: usize,
    token: u64,
    len: usize,
    source: MmapMut,
    target: MmapMut,
    rkey: Rkey,
}

impl Transfer {
    fn expose(job: &mut Job, (from, to): (usize, usize), len: usize, token: u64) -> Self {
        let [mut source, mut target] = [(); 2].map(|()| MmapMut::map_anon(len + 1).unwrap());
        source[..len].copy_from_slice(&pattern(len, token as usize));
        // SAFETY: tests keep a transfer until both its sides have ended.
        let rkey = unsafe { job.network(to).expose(from, target.as_mut_ptr(), len, token) };
        Self { from, to, token, len, source, target, rkey: rkey.unwrap() }
    }

    fn push(&self, job: &mut Job) {
        let Self { to, rkey, len, token, .. } = *self;
        // SAFETY: as in `expose`.
        unsafe { job.network(self.from).push(to, rkey, self.source.as_ptr(), len, token) }.unwrap();
    }

    fn start(job: &mut Job, pair: (usize, usize), len: usize, token: u64) -> Self {
        let transfer = Self::expose(job, pair, len, token);
        transfer.push(job);
        transfer
    }

    #[track_caller]
    fn outcome(&self, job: &mut Job, rank: usize) -> Result<(), Error> {
        job.until(|job| job.ranks[rank].ended.remove(&self.token))
    }

    #[track_caller]
    fn finish(self, job: &mut Job) {
        assert_eq!(self.outcome(job, self.to), Ok(()));
        assert!(self.target[..] == self.source[..], "transfer {} is corrupt", self.token);
        assert_eq!(self.outcome(job, self.from), Ok(()));
    }
}

#[test]
fn transfers_of_all_sizes_cross_in_both_directions() {
    let mut job = Job::new(2);
    for len in [0, 1, 16385, (128 << 10) + 1, HUGE] {
        let there = Transfer::start(&mut job, (0, 1), len, 1);
        let back = Transfer::start(&mut job, (1, 0), len, 2);
        there.finish(&mut job);
        back.finish(&mut job);
    }
    job.until(|job| job.ranks.iter().all(|rank| rank.network.is_flushed()).then_some(()));
}

#[test]
fn a_read_only_buffer_can_be_sent() {
    let mut job = Job::new(2);
    let transfer = Transfer::expose(&mut job, (0, 1), LARGE, 1);
    // SAFETY: the mapping is the transfer's own, and is only read from now on.
    assert_eq!(unsafe { libc::mprotect(transfer.source.as_ptr() as _, LARGE, libc::PROT_READ) }, 0);
    transfer.push(&mut job);
    transfer.finish(&mut job);
}

#[test]
fn more_transfers_than_the_provider_queues_all_complete() {
    let mut job = Job::new(2);
    let transfers: Vec<_> =
        (0..1100).map(|token| Transfer::expose(&mut job, (0, 1), 100, token)).collect();
    transfers.iter().rev().for_each(|transfer| transfer.push(&mut job));
    transfers.into_iter().for_each(|transfer| transfer.finish(&mut job));
}

#[test]
fn a_new_buffer_at_an_old_address_gets_its_own_data() {
    let mut job = Job::new(2);
    let mut transfer = Transfer::start(&mut job, (0, 1), LARGE, 0);
    for token in 1..4 {
        assert_eq!([0, 1].map(|rank| transfer.outcome(&mut job, rank)), [Ok(()), Ok(())]);
        assert!(transfer.target[..LARGE] == pattern(LARGE, transfer.token as usize));
        for buffer in [&mut transfer.source, &mut transfer.target] {
            let (address, len) = (buffer.as_mut_ptr().cast(), buffer.len());
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            // SAFETY: this puts fresh pages in place of the buffer's, which nothing is using.
            let mapped = unsafe {
                libc::mmap(address, len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
            };
            assert_eq!(mapped, address);
        }
        transfer.token = token;
        transfer.source[..LARGE].copy_from_slice(&pattern(LARGE, token as usize));
        let target = transfer.target.as_mut_ptr();
        // SAFETY: as in `Transfer::expose`.
        transfer.rkey = unsafe { job.network(1).expose(0, target, LARGE, token) }.unwrap();
        transfer.push(&mut job);
    }
    transfer.finish(&mut job);
}

#[test]
fn buffers_stay_right_across_fork() {
    let mut job = Job::new(2);
    let mut transfer = Transfer::start(&mut job, (0, 1), LARGE, 1);
    assert_eq!([0, 1].map(|rank| transfer.outcome(&mut job, rank)), [Ok(()), Ok(())]);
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
    transfer.source[..LARGE].copy_from_slice(&pattern(LARGE, 2));
    transfer.target.fill(0);
    let target = transfer.target.as_mut_ptr();
    // SAFETY: as in `Transfer::expose`.
    transfer.rkey = unsafe { job.network(1).expose(0, target, LARGE, 1) }.unwrap();
    transfer.push(&mut job);
    transfer.finish(&mut job);
    // SAFETY: the child is this test's own.
    unsafe {
        libc::kill(child, libc::SIGKILL);
        libc::waitpid(child, std::ptr::null_mut(), 0);
    }
}

#[test]
fn an_abandoned_receive_fails_its_sender_whenever_that_pushes() {
    let mut job = Job::new(2);
    for polls_before_push in [0, 1, 2, 50] {
        let transfer = Transfer::expose(&mut job, (0, 1), LARGE, 1);
        job.network(1).abandon(1);
        (0..polls_before_push).for_each(|_| job.poll());
        transfer.push(&mut job);
        assert_eq!(transfer.outcome(&mut job, 0), Err(Error::Abandoned { peer: 1 }));
        Transfer::start(&mut job, (0, 1), LARGE, 2).finish(&mut job);
        assert!(transfer.target[..] == vec![0; LARGE + 1], "an abandoned buffer was written");
        assert!(job.ranks[1].ended.is_empty());
    }
}

#[test]
fn abandoning_at_any_moment_spares_the_other_transfers() {
    let mut job = Job::new(3);
    for (polls, quitter) in [(0, 0), (0, 1), (1, 0), (1, 1), (3, 0), (3, 1), (8, 0), (8, 1)] {
        // Reopening ends all connections, so make them again for the moment to fall in mid-flight.
        Transfer::start(&mut job, (0, 1), 1, 0).finish(&mut job);
        let others: Vec<_> = ([(0, 1), (1, 0), (1, 2), (2, 0)].into_iter().zip(1..))
            .map(|(pair, token)| Transfer::start(&mut job, pair, LARGE, token))
            .collect();
        let mut doomed = Transfer::start(&mut job, (0, 1), 4 * LARGE, 9);
        (0..polls).for_each(|_| job.poll());
        job.network(quitter).abandon(9);
        job.ranks[quitter].ended.remove(&9);
        let taken_back = if quitter == 0 { &mut doomed.source } else { &mut doomed.target };
        taken_back.fill(0xee);

        match doomed.outcome(&mut job, 1 - quitter) {
            Ok(()) if quitter == 0 => {
                assert!(doomed.target[..doomed.len] == pattern(doomed.len, 9))
            }
            Ok(()) => {}
            Err(error) => assert!(!matches!(error, Error::Malformed { .. }), "{error}"),
        }
        others.into_iter().for_each(|transfer| transfer.finish(&mut job));
        assert!(quitter == 0 || doomed.target[..] == vec![0xee; doomed.len + 1]);
        assert!(job.ranks.iter().all(|rank| rank.ended.is_empty()));
    }
}

#[test]
fn failing_a_dead_peer_frees_its_buffers_and_spares_the_other_transfers() {
    let mut job = Job::new(3);
    Transfer::start(&mut job, (0, 2), LARGE, 0).finish(&mut job);
    let to_dead = Transfer::start(&mut job, (0, 2), 4 * LARGE, 1);
    let from_dead = Transfer::expose(&mut job, (2, 0), LARGE, 2);
    let spared = Transfer::start(&mut job, (1, 0), 4 * LARGE, 3);
    job.ranks.pop();
    job.poll();
    job.network(0).fail_peer(2);
    let rkey = to_dead.rkey;
    drop((to_dead, from_dead));
    spared.finish(&mut job);
    assert!(job.ranks[0].ended.is_empty());
    // SAFETY: an empty buffer is never touched.
    let pushed = unsafe { job.network(0).push(2, rkey, std::ptr::null(), 0, 4) };
    assert_eq!(pushed, Err(Error::PeerFailed { peer: 2 }));
    job.until(|job| job.network(0).is_flushed().then_some(()));
}
