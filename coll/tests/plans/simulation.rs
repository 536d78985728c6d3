//! The simulator agrees with times worked out by hand, and the cost model with the simulator.

use std::time::Duration;

use ripstop_coll::simulator::{Prediction, Simulator};
use ripstop_coll::{Blocks, Collective, Layout, Link, Root, Tuning, explain};

use crate::support::{allreduce, candidate, exhaustive};

/// A byte takes a nanosecond, and a NIC a further 250 for each message.
const LINK: Link = Link {
    latency: Duration::from_micros(10),
    gap: Duration::from_micros(1),
    bandwidth: 1_000_000_000,
    eager_bytes: 10_000,
    copy_rate: None,
};

fn simulate(name: &str, call: &Collective, layout: &Layout, budget: usize) -> Prediction {
    Simulator::new(layout, LINK)
        .message_budget(budget)
        .run(&candidate(name, call, layout, LINK), call)
}

fn nanos(name: &str, call: &Collective, layout: &Layout) -> u128 {
    simulate(name, call, layout, usize::MAX).time.as_nanos()
}

#[test]
fn a_long_message_first_waits_a_round_trip() {
    let bcast = |bytes| Collective::Bcast { bytes, root: Root::Rank(0) };
    assert_eq!(nanos("chain", &bcast(10_000), &Layout::regular(2, 1)), 10_000 + 10_000);
    assert_eq!(nanos("chain", &bcast(10_001), &Layout::regular(2, 1)), 3 * 10_000 + 10_001);
}

#[test]
fn a_core_starts_one_message_in_each_gap() {
    let call = Collective::Bcast { bytes: 0, root: Root::Rank(0) };
    assert_eq!(nanos("knomial (radix 4)", &call, &Layout::regular(4, 1)), 10_000 + 2 * 1_000);
}

#[test]
fn messages_to_one_host_queue_at_its_nic() {
    let call =
        Collective::Gather { own: 5_000, blocks: Blocks::Uniform(5_000), root: Root::Rank(0) };
    let own_copy = 313;
    assert_eq!(nanos("linear", &call, &Layout::regular(4, 1)), 15_000 + 2 * 5_250 + own_copy);
}

#[test]
fn a_hosts_ranks_share_its_nic() {
    let name = "recursive-doubling (radix 2)";
    let shared = nanos(name, &allreduce(8_000), &Layout::regular(2, 8));
    let one_each = nanos(name, &allreduce(8_000), &Layout::regular(2, 1));
    let in_shared_memory = nanos(name, &allreduce(8_000), &Layout::regular(1, 8));
    assert!(shared.abs_diff(in_shared_memory + one_each + 7 * 8_250) <= 1);
}

#[test]
fn a_core_that_copies_pays_for_both_directions() {
    let (call, layout) = (allreduce(6_000), Layout::regular(2, 1));
    let link = Link { copy_rate: Some(250_000_000), ..LINK };
    let swap = candidate("recursive-doubling (radix 2)", &call, &layout, link);
    let (gap, copy, reduce) = (1_000, 24_000, 500);
    let nanos = Simulator::new(&layout, link).run(&swap, &call).time.as_nanos();
    assert_eq!(nanos, gap + 2 * copy + reduce);
}

#[test]
fn extrapolation_is_labelled_and_close() {
    let (call, layout) = (allreduce(100 << 20), Layout::regular(4, 4));
    for name in ["ring", "circulant", "leaders (radix 2)"] {
        let whole = simulate(name, &call, &layout, usize::MAX);
        let part = simulate(name, &call, &layout, 2_000);
        assert!(part.extrapolated && !whole.extrapolated);
        let ratio = part.time.div_duration_f64(whole.time);
        assert!((0.9..1.1).contains(&ratio), "{name}: {ratio}");
    }
}

/// Enough messages to rule a candidate out. Lanes gain on their first waves, but never twofold: a
/// segment's time in shared memory can at best hide behind its time on the network.
const ROUGH_BUDGET: usize = 1_000;

/// Lists each size at which the choice is over 10% behind the best, or beats a smaller size.
fn poor_choices(layout: &Layout, link: Link, budget: usize) -> Vec<String> {
    let [rough, careful] =
        [ROUGH_BUDGET, budget].map(|budget| Simulator::new(layout, link).message_budget(budget));
    let tuning = Tuning { link, ..Tuning::default() };
    let (mut findings, mut smaller) = (Vec::new(), Duration::ZERO);
    for bytes in (2..=30).map(|power| 1 << power) {
        let call = allreduce(bytes);
        let explanation = explain(&call, layout, &tuning);
        let (choice, time) = (explanation.choice, |candidate| careful.run(candidate, &call).time);
        let chosen = time(&choice);
        let eligible = explanation.candidates.iter().filter(|other| other.prediction().is_ok());
        let contenders = eligible.filter(|other| {
            let glance = rough.run(other, &call);
            **other != choice && glance.time < chosen * if glance.extrapolated { 2 } else { 1 }
        });
        let times = contenders.map(|other| (time(other), other)).chain([(chosen, &choice)]);
        let (best, winner) = times.min_by_key(|best| best.0).unwrap();
        if chosen > best.mul_f64(1.1) || chosen < smaller {
            findings.push(format!(
                "{} ranks on {} hosts, {link}, {bytes} B: {choice} {chosen:?}, {winner} {best:?}, \
                 half the size {smaller:?}",
                layout.ranks(),
                layout.hosts()
            ));
        }
        smaller = chosen;
    }
    findings
}

fn assert_good_choices(shapes: &[(usize, usize)], budget: usize) {
    let mut findings = Vec::new();
    for layout in
        shapes.iter().map(|&(hosts, ranks_per_host)| Layout::regular(hosts, ranks_per_host))
    {
        findings.extend(
            Link::PRESETS.iter().flat_map(|&(_, link)| poor_choices(&layout, link, budget)),
        );
    }
    assert!(findings.is_empty(), "{}", findings.join("\n"));
}

#[test]
fn choices_are_near_the_best_and_times_rise_with_size() {
    assert_good_choices(&[(2, 1), (8, 1), (4, 8)], 20_000);
    if exhaustive() {
        assert_good_choices(&[(3, 2), (5, 6), (16, 4), (64, 1), (16, 16)], 200_000);
    }
}

#[test]
fn reproducible_mode_costs_at_most_15_percent() {
    for (layout, (_, link)) in
        [2, 8].iter().flat_map(|&n| Link::PRESETS.map(|preset| (Layout::regular(n, 1), preset)))
    {
        let simulator = Simulator::new(&layout, link).message_budget(4_000);
        let time = |bytes, reproducible| {
            let (call, tuning) =
                (allreduce(bytes), Tuning { link, reproducible, ..Tuning::default() });
            simulator.run(&explain(&call, &layout, &tuning).choice, &call).time
        };
        let log_ratio =
            |power: u32| time(1 << power, true).div_duration_f64(time(1 << power, false)).ln();
        let geometric_mean = ((2..27).map(log_ratio).sum::<f64>() / 25.0).exp();
        assert!(geometric_mean <= 1.15, "{} ranks, {link}: {geometric_mean}", layout.ranks());
    }
}
