//! One receiver and many senders, on a network that delays and reorders.

use proptest::prelude::*;

use super::*;

/// A header, and whether it has a frame behind it.
type Message = (Terms, bool);

struct Sender {
    /// It knows the receiver as peer 0.
    credits: Credits,
    unsent: usize,
    is_asleep: bool,
    outward: VecDeque<Message>,
    inward: VecDeque<Terms>,
    delivered: usize,
    is_met: bool,
}

struct Job {
    receiver: Credits,
    senders: Vec<Sender>,
    now: Instant,
}

impl Job {
    fn new(buffers: usize, senders: usize) -> Self {
        let sender = |_| {
            let mut credits = Credits::new(8, 1);
            credits.meet(0);
            let (outward, inward) = Default::default();
            let (is_asleep, is_met) = (false, false);
            Sender { credits, unsent: 0, is_asleep, outward, inward, delivered: 0, is_met }
        };
        let senders = Vec::from_iter((0..senders).map(sender));
        Self { receiver: Credits::new(buffers, senders.len()), senders, now: Instant::now() }
    }

    /// Has `peer` take in all that has come for it, and send what it can.
    fn send(&mut self, peer: usize) {
        let Sender { credits, unsent, outward, inward, .. } = &mut self.senders[peer];
        for terms in inward.drain(..) {
            credits.hear(0, &terms).unwrap();
            credits.count(0, 0);
        }
        while *unsent > 0 && credits.may_send(0) {
            credits.spend(0);
            *unsent -= 1;
            outward.push_back((credits.terms(0), true));
            credits.note_header(0, true);
        }
        if credits.needs_header(0) {
            outward.push_back((credits.terms(0), false));
            credits.note_header(0, true);
        }
    }

    /// Has the receiver take in a message from `peer`, and answer all whom that concerns.
    fn receive(&mut self, peer: usize, (terms, is_frame): Message) {
        if !std::mem::replace(&mut self.senders[peer].is_met, true) {
            self.receiver.meet(peer);
        }
        let promised = self.receiver.hear(peer, &terms).unwrap();
        assert!(promised >= is_frame.into(), "a frame came without credit");
        self.receiver.count(peer, is_frame.into());
        self.senders[peer].delivered += usize::from(is_frame);
        self.receiver.affected.push(peer);
        self.answer();
    }

    fn answer(&mut self) {
        self.receiver.serve(self.now);
        while let Some(peer) = self.receiver.next_affected() {
            if self.receiver.needs_header(peer) {
                self.receiver.resize(peer, Some(128));
                self.senders[peer].inward.push_back(self.receiver.terms(peer));
                self.receiver.note_header(peer, true);
            }
        }
    }

    /// All that are awake send, and then all of it is received. Says whether there was anything.
    fn step(&mut self) -> bool {
        for peer in 0..self.senders.len() {
            let sender = &self.senders[peer];
            if !sender.is_asleep && (sender.unsent > 0 || !sender.inward.is_empty()) {
                self.send(peer);
            }
        }
        self.check();
        let mut moved = false;
        for peer in 0..self.senders.len() {
            while let Some(message) = self.senders[peer].outward.pop_front() {
                self.receive(peer, message);
                moved = true;
            }
        }
        self.answer();
        moved
    }

    fn run(&mut self) {
        while self.step() {}
    }

    /// Counts, from the senders' side, the frames that are on their way or could leave just now.
    fn check(&mut self) {
        let could_come = |sender: &mut Sender| {
            let on_their_way = sender.outward.iter().filter(|message| message.1).count();
            on_their_way + sender.credits.account(0).allowance() as usize
        };
        let frames: usize = self.senders.iter_mut().map(could_come).sum();
        let buffers = self.receiver.buffers;
        assert!(frames <= buffers - buffers / 8, "{frames} frames for {buffers} buffers");
    }

    fn allowance(&mut self, peer: usize) -> u32 {
        self.senders[peer].credits.account(0).allowance()
    }
}

#[test]
fn ten_thousand_busy_peers_are_never_promised_more_than_the_buffers() {
    let mut job = Job::new(512, 10_000);
    job.senders.iter_mut().for_each(|sender| sender.unsent = 2);
    job.run();
    assert!(job.senders.iter().all(|sender| sender.delivered == 2));
}

#[test]
fn the_windows_of_idle_peers_go_to_busy_ones() {
    let mut job = Job::new(127, 300);
    job.senders.iter_mut().for_each(|sender| sender.unsent = 3);
    job.run();
    assert_eq!(job.allowance(299), 0);
    job.senders[296..].iter_mut().for_each(|sender| sender.unsent = 400);
    job.run();
    assert!((296..300).all(|peer| job.allowance(peer) >= FIRST_WINDOW / 2));
}

#[test]
fn in_a_small_job_every_peer_has_a_whole_window() {
    for (buffers, peers) in [(31, 2), (63, 5), (127, 11), (512, 40)] {
        let mut job = Job::new(buffers, peers);
        (0..peers).for_each(|peer| job.send(peer));
        job.run();
        job.run();
        assert!((0..peers).all(|peer| job.allowance(peer) == FIRST_WINDOW), "{peers} peers");
    }
}

/// A job in which all senders have asked for credit, and have then gone to compute.
fn with_sleepers(buffers: usize, senders: usize) -> Job {
    let mut job = Job::new(buffers, senders);
    job.senders.iter_mut().for_each(|sender| sender.unsent = 1);
    job.step();
    job.senders.iter_mut().for_each(|sender| sender.is_asleep = true);
    job
}

#[test]
fn peers_that_compute_hold_up_no_other_and_give_back_their_loans() {
    let mut job = with_sleepers(127, 500);
    job.senders[499].is_asleep = false;
    let end = job.now + Duration::from_secs(1);
    while job.senders[499].delivered == 0 {
        assert!(job.now < end, "the one that is awake still waits");
        job.now += SHORT_LOAN;
        job.step();
    }
    job.senders.iter_mut().for_each(|sender| sender.is_asleep = false);
    job.run();
    assert!(job.senders.iter().all(|sender| sender.delivered == 1));
}

#[test]
fn peers_that_seldom_poll_get_through() {
    let mut job = with_sleepers(32, 60);
    for tick in 0..60 * 30 {
        job.now += SHORT_LOAN;
        job.senders[tick % 60].is_asleep = false;
        job.step();
        job.senders[tick % 60].is_asleep = true;
    }
    assert!(job.senders.iter().filter(|sender| sender.delivered == 1).count() > 40);
}

#[test]
fn the_credit_of_failed_peers_is_free_at_once() {
    let mut job = with_sleepers(32, 60);
    (0..59).for_each(|peer| job.receiver.fail(peer));
    (job.senders[59].is_asleep, job.senders[59].unsent) = (false, 100);
    job.answer();
    job.run();
    assert!(job.senders[59].delivered == 100 && job.allowance(59) > 1);
}

#[test]
fn terms_that_break_the_protocol_are_refused() {
    let mut credits = Credits::new(32, 1);
    credits.meet(0);
    let first = Terms { serial: 1, limit: 4, keep: 4, ..Terms::default() };
    assert_eq!(credits.hear(0, &first), Ok(FIRST_WINDOW));
    assert!(credits.hear(0, &Terms { serial: 2, limit: 3, ..first }).is_err());
    assert!(credits.hear(0, &Terms { serial: 2, returned: FIRST_WINDOW + 1, ..first }).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        cases: 48,
        ..ProptestConfig::default()
    })]

    #[test]
    fn in_any_order_of_events_credit_fits_the_buffers_and_all_frames_arrive(
        buffers in 2..40usize,
        senders in 1..30usize,
        events in prop::collection::vec((0..5u8, any::<usize>(), any::<usize>()), 0..1500),
    ) {
        let (mut job, mut wanted) = (Job::new(buffers, senders), vec![0; senders]);
        for (kind, peer, choice) in events {
            // The low peers are the busier, so that others fall idle.
            let peer = (peer % senders).min(choice % senders);
            let Sender { unsent, outward, inward, .. } = &mut job.senders[peer];
            match kind {
                0 => (*unsent, wanted[peer]) = (*unsent + choice % 9, wanted[peer] + choice % 9),
                1 => {
                    inward.make_contiguous().reverse();
                    job.send(peer);
                }
                _ => {
                    if let Some(message) = outward.remove(choice % outward.len().max(1)) {
                        job.receive(peer, message);
                    }
                }
            }
            job.check();
        }
        job.run();
        job.run();
        prop_assert_eq!(Vec::from_iter(job.senders.iter().map(|it| it.delivered)), wanted);
    }
}
