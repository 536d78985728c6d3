//! What plans promise beyond being right: bytes sent, choices, and size at any scale.

use ripstop_coll::checker::Part;
use ripstop_coll::{
    AllreduceAlgorithm, Blocks, Collective, Layout, Link, Operand, Place, Root, SCRATCH_LIMIT,
    Space, Step, Tuning, explain, plan,
};

use crate::families::FAMILIES;
use crate::support::{self, allreduce, on_hosts, vector};

const LARGE: usize = 48 << 20;

fn chosen(call: &Collective, layout: &Layout, tuning: &Tuning) -> Vec<Part> {
    let choice = explain(call, layout, tuning).choice;
    support::parts(&choice, &vec![call.clone(); layout.ranks()], false, layout)
}

fn named(name: &str, call: &Collective, layout: &Layout) -> Vec<Part> {
    let candidate = support::candidate(name, call, layout, Link::TCP);
    support::parts(&candidate, &vec![call.clone(); layout.ranks()], false, layout)
}

/// The bytes that each host sends to others, where `hosts` gives each rank's.
fn traffic(parts: &[Part], hosts: &[usize]) -> Vec<usize> {
    let mut sent = vec![0; hosts.iter().max().unwrap() + 1];
    for (part, &host) in parts.iter().zip(hosts) {
        for step in part.segments.iter().flatten().flatten() {
            match *step {
                Step::Send { to, data } if hosts[to] != host => sent[host] += data.len,
                _ => {}
            }
        }
    }
    sent
}

/// Each host sends within `tolerance` of 2n(h - 1)/h.
#[track_caller]
fn assert_least_traffic(parts: &[Part], hosts: &[usize], tolerance: f64) {
    let sent = traffic(parts, hosts);
    let least = (2 * LARGE * (sent.len() - 1)) as f64 / sent.len() as f64;
    let close = |&bytes: &usize| (bytes as f64 / least - 1.0).abs() <= tolerance;
    assert!(sent.iter().all(close), "{hosts:?}: {sent:?} against {least}");
}

#[test]
fn uneven_hosts_send_the_least_bytes_in_a_large_allreduce() {
    for hosts in [[0, 0, 0, 1, 1, 2], [0, 1, 2, 0, 1, 0]] {
        for crowded in [false, true] {
            let tuning = Tuning { crowded, ..Tuning::default() };
            let parts = chosen(&allreduce(LARGE), &on_hosts(hosts), &tuning);
            assert_least_traffic(&parts, &hosts, 0.05);
            assert!(!parts[0].stage_positions[0].is_empty());
        }
    }
}

#[test]
fn bandwidth_algorithms_send_the_least_bytes_at_any_rank_count() {
    for ranks in 2..=13 {
        let (hosts, layout): (Vec<_>, _) = ((0..ranks).collect(), Layout::regular(ranks, 1));
        for name in ["ring", "circulant", "tree (direct)"] {
            assert_least_traffic(&named(name, &allreduce(LARGE), &layout), &hosts, 0.001);
        }
        let halving = named("tree (halving)", &allreduce(LARGE), &layout);
        assert!(traffic(&halving, &hosts).iter().all(|&bytes| bytes <= 2 * LARGE));
    }
}

#[test]
fn the_canonical_tree_combines_a_hosts_subtrees_on_that_host() {
    let hosts: Vec<_> = (0..32).map(|rank| rank / 8).collect();
    let layout = on_hosts(hosts.clone());
    assert_least_traffic(&named("tree (halving)", &allreduce(LARGE), &layout), &hosts, 0.001);
    let short = named("tree (doubling, radix 2)", &allreduce(8), &layout);
    assert_eq!(traffic(&short, &hosts), [2 * 8; 4]);
}

#[test]
fn a_ring_enters_each_host_once_under_round_robin_placement() {
    let hosts: Vec<_> = (0..12).map(|rank| rank % 4).collect();
    let parts = named("ring", &allreduce(LARGE), &on_hosts(hosts.clone()));
    assert_eq!(traffic(&parts, &hosts), [2 * LARGE / 12 * 11; 4]);
}

#[test]
fn one_leader_carries_a_short_vector_and_every_rank_a_slice_of_a_long_one() {
    let layout = Layout::regular(16, 8);
    let tuning = Tuning { link: Link::INFINIBAND, ..Tuning::default() };
    let ranks_on_the_network = |bytes| {
        let parts = chosen(&allreduce(bytes), &layout, &tuning);
        let crosses = |step: &Step| matches!(step, Step::Send { to, .. } if *to >= 8);
        parts[..8].iter().filter(|part| part.segments[0].iter().flatten().any(crosses)).count()
    };
    assert_eq!((ranks_on_the_network(8), ranks_on_the_network(1 << 20)), (1, 8));
}

#[test]
fn two_ranks_on_tcp_swap_short_vectors_once_and_reduce_straight_from_the_input() {
    for bytes in [8, 64 << 10, 256 << 10, 512 << 10, 1 << 20] {
        let parts = chosen(&allreduce(bytes), &Layout::regular(2, 1), &Tuning::default());
        for rounds in &parts[0].segments {
            let [Step::Receive { .. }, Step::Send { data, .. }, Step::Reduce { into, left, .. }] =
                rounds.concat()[..]
            else {
                panic!("{bytes} bytes: {rounds:?}");
            };
            assert_eq!((left, left.space, into.space), (data, Space::Input, Space::Output));
            assert!(data.len <= 1 << 20);
        }
    }
}

/// Measured over tcp, this takes a sixth less time than swapping whole segments.
#[test]
fn two_ranks_on_tcp_halve_long_vectors() {
    for bytes in [2 << 20, 4 << 20, LARGE] {
        let choice = explain(&allreduce(bytes), &Layout::regular(2, 1), &Tuning::default()).choice;
        assert_eq!(choice.to_string(), "tree (halving)");
    }
}

#[test]
fn shared_hosts_run_twice_the_lanes_in_the_same_scratch() {
    for (layout, lanes) in [((8, 1), 2), ((1, 8), 2), ((4, 2), 4)] {
        let layout = Layout::regular(layout.0, layout.1);
        let part = &named("tree (halving)", &allreduce(LARGE), &layout)[0];
        assert_eq!(part.lanes, lanes);
        assert!(part.lanes * part.scratch_bytes <= SCRATCH_LIMIT);
    }
}

#[test]
fn a_forced_algorithm_runs_where_its_preconditions_hold() {
    let layout = Layout::regular(3, 2);
    for name in AllreduceAlgorithm::names() {
        let layout = if name == "direct" { Layout::regular(1, 6) } else { layout.clone() };
        let tuning = Tuning { allreduce: name.to_uppercase().parse().ok(), ..Tuning::default() };
        for bytes in [0, 8, LARGE] {
            assert_eq!(plan(&allreduce(bytes), false, 0, &layout, &tuning).algorithm(), name);
        }
    }
    let tuning = Tuning { allreduce: "ring".parse().ok(), ..Tuning::default() };
    let explanation =
        explain(&Collective::Allreduce { vector: vector(9, false) }, &layout, &tuning);
    assert!(!explanation.forced && explanation.choice.algorithm() != "ring");
    let text = explanation.to_string();
    let says_why = |line: &str| line.contains("ring") && line.ends_with("commutative operation");
    assert!(text.lines().any(says_why), "{text}");

    let message = "rign".parse::<AllreduceAlgorithm>().unwrap_err().to_string();
    assert!(message.contains("\"rign\"") && message.contains("recursive-doubling, ring"));
}

#[test]
fn a_plan_for_65536_ranks_has_short_rounds_and_bounded_scratch() {
    let (layout, tuning) = (Layout::regular(512, 128), Tuning::default());
    for count in [1, 1 << 28] {
        let (vector, blocks) = (vector(count, true), || Blocks::Uniform(count));
        for call in [
            Collective::Allreduce { vector },
            Collective::Scan { vector },
            Collective::Bcast { bytes: count, root: Root::Rank(77) },
            Collective::Allgather { own: count, blocks: blocks() },
            Collective::Gather { own: count, blocks: blocks(), root: Root::Rank(77) },
        ] {
            let plan = plan(&call, false, 77, &layout, &tuning);
            assert!(plan.lanes() * plan.scratch_bytes() <= SCRATCH_LIMIT);
            let mut steps = Vec::new();
            assert!(plan.round(plan.segments() - 1, 0, &mut steps));
            assert!(steps.len() <= 2 * 128 + 1, "{plan:?}: {} steps", steps.len());
        }
    }
}

#[test]
fn a_host_of_192_ranks_leaves_long_alltoalls_to_messages() {
    let on_slots = |ranks, bytes| {
        let blocks = || Blocks::Uniform(bytes);
        let call = Collective::Alltoall { send: blocks(), receive: blocks() };
        plan(&call, false, 0, &Layout::regular(1, ranks), &Tuning::default()).stages() > 0
    };
    assert!(on_slots(2, 1 << 20) && on_slots(8, 1 << 20) && on_slots(192, 512));
    assert!(!on_slots(192, 1 << 20));
}

#[test]
fn stages_follow_caches_and_numa_nodes_wherever_the_ranks_are() {
    // Ranks alternate between two sockets, so no run of them shares a cache.
    let core = |rank: usize| rank % 2 * 96 + rank / 2;
    let place = |rank| Place { host: 0, numa: core(rank) / 24, cache: core(rank) / 8 };
    let layout = Layout::new(&(0..192).map(place).collect::<Vec<_>>());
    for call in [allreduce(8), allreduce(1 << 20), Collective::Barrier] {
        let parts = chosen(&call, &layout, &Tuning::default());
        let sources = |stage: usize| {
            parts[77].segments[0][stage].iter().filter_map(|step| match step {
                Step::Operand(Operand::Posted { from, .. }) => Some(place(*from)),
                _ => None,
            })
        };
        assert!(sources(0).count() == 7 && sources(0).all(|it| it == place(77)), "{call:?}");
        assert!(sources(1).count() == 2 && sources(1).all(|it| it.numa == place(77).numa));
    }
}

#[test]
fn every_collective_has_stages_where_ranks_share_a_host() {
    for layout in [Layout::regular(1, 2), Layout::regular(1, 8), Layout::regular(2, 4)] {
        for (count, crowded) in [(1, false), (1, true), (100_000, false), (100_000, true)] {
            let (tuning, hosts) = (Tuning { crowded, ..Tuning::default() }, layout.hosts());
            for calls in FAMILIES.iter().flat_map(|family| family(layout.ranks(), count)) {
                // Messages to a host's own ranks can travel beside those to other hosts, and
                // short ones can be pooled.
                let may_send = match &calls[0] {
                    Collective::Alltoall { receive, .. } => matches!(receive, Blocks::Uniform(_)),
                    Collective::ReduceScatter { .. } => count > 1 && !crowded,
                    _ => false,
                };
                let is_staged =
                    |(rank, call)| plan(call, false, rank, &layout, &tuning).stages() > 0;
                assert!(
                    calls.iter().enumerate().any(is_staged) || (hosts > 1 && may_send),
                    "{hosts} hosts, crowded {crowded}: {:?}",
                    calls[0]
                );
            }
        }
    }
}

#[test]
fn ranks_share_the_work_of_long_reductions_where_that_is_what_takes_time() {
    let choice = |ranks, bytes, tuning: Tuning| {
        explain(&allreduce(bytes), &Layout::regular(1, ranks), &tuning).choice.algorithm()
    };
    let usual = Tuning::default();
    let (user, crowded) =
        (Tuning { user_operation: true, ..usual }, Tuning { crowded: true, ..usual });
    for bytes in [256 << 10, 2 << 20, LARGE] {
        assert_eq!([choice(2, bytes, usual), choice(2, bytes, user)], ["direct", "slices"]);
        assert_eq!([choice(8, bytes, usual), choice(8, bytes, crowded)], ["slices"; 2]);
    }
    assert_eq!([choice(2, 8, user), choice(8, 8, usual), choice(8, 8, crowded)], ["direct"; 3]);
}
