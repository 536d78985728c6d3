//! Every form of every algorithm passes the checker, at every width.

use ripstop_coll::checker::{Part, check};
use ripstop_coll::{
    Blocks, Candidate, Collective, Layout, Link, Place, Region, Root, Space, Tuning, Vector,
    explain, plan,
};

use crate::families::*;
use crate::support::*;

const MOST_RANKS: usize = 70;

fn non_commutative(call: &Collective) -> Collective {
    let mut call = call.clone();
    match &mut call {
        Collective::Allreduce { vector }
        | Collective::Reduce { vector, .. }
        | Collective::Scan { vector }
        | Collective::Exscan { vector } => vector.commutative = false,
        Collective::ReduceScatter { commutative, .. } => *commutative = false,
        _ => {}
    }
    call
}

/// The call that `explain` reads: a gather's or scatter's at the root.
fn leading(calls: &[Collective]) -> &Collective {
    match calls[0] {
        Collective::Gather { root: Root::Rank(root), .. }
        | Collective::Scatter { root: Root::Rank(root), .. } => &calls[root],
        _ => &calls[0],
    }
}

fn eligible(calls: &[Collective], layout: &Layout, tuning: &Tuning) -> Vec<Candidate> {
    let mut candidates = explain(leading(calls), layout, tuning).candidates;
    candidates.retain(|candidate| candidate.prediction().is_ok());
    candidates
}

/// Holds a candidate to the strongest promise that it makes for these calls.
fn check_candidate(candidate: &Candidate, calls: &Calls, layout: &Layout) {
    let mut tuning = Tuning { reproducible: true, ..Tuning::default() };
    tuning.reproducible = eligible(calls, layout, &tuning).contains(candidate);
    let ordered: Calls = calls.iter().map(non_commutative).collect();
    let calls =
        if eligible(&ordered, layout, &tuning).contains(candidate) { &ordered } else { calls };

    // In place, an alltoall has an algorithm of its own.
    let in_place = !matches!(calls[0], Collective::Alltoall { .. })
        && calls.iter().enumerate().any(|(rank, call)| may_be_in_place(call, rank));
    let has_stages = candidate.plan(&calls[0], false, 0, layout).stages() > 0;
    let forms = [*candidate, candidate.without_slots()];
    for in_place in [false, true].into_iter().take(1 + usize::from(in_place)) {
        for (form, slots) in forms.iter().zip(["with", "without"]).take(1 + usize::from(has_stages))
        {
            if let Err(flaw) = check(&parts(form, calls, in_place, layout), &tuning) {
                let (ranks, hosts, call) = (layout.ranks(), layout.hosts(), leading(calls));
                panic!(
                    "{candidate} {slots} slots, {ranks} ranks, {hosts} hosts, in place {in_place}: \
                     {flaw}\n{call:?}"
                );
            }
        }
    }
}

fn check_candidates(family: Family, count: usize, layout: &Layout) {
    for calls in family(layout.ranks(), count) {
        for candidate in eligible(&calls, layout, &Tuning::default()) {
            check_candidate(&candidate, &calls, layout);
        }
    }
}

/// Checks each candidate on fewer elements than ranks, on 0 and 1, and on several segments.
fn check_family(family: Family, layout: &Layout) {
    let ranks = layout.ranks();
    check_candidates(family, ranks * 2 / 3, layout);
    // Lengths are cut alike at any rank count, so the quick run tries the rest on some only.
    if ranks > 12 && ![24, 27, 33].contains(&ranks) && !exhaustive() {
        return;
    }
    check_candidates(family, 0, layout);
    check_candidates(family, 1, layout);
    // Each candidate takes the shortest of these vectors that it cuts into three segments or more.
    let mut done = Vec::new();
    for count in (12..26).map(|power| (1 << power) + 7) {
        for (index, calls) in family(ranks, count).iter().enumerate() {
            for candidate in eligible(calls, layout, &Tuning::default()) {
                let segments = candidate.plan(&calls[0], false, 0, layout).segments();
                if segments >= 3 && !done.contains(&(index, candidate)) {
                    check_candidate(&candidate, calls, layout);
                    done.push((index, candidate));
                }
            }
        }
    }
}

/// The size of the hosts varies with the rank count, and the last one is seldom full.
fn sweep(family: Family) {
    for ranks in 1..=MOST_RANKS {
        check_family(family, &on_hosts((0..ranks).map(|rank| rank / (2 + ranks % 7))));
    }
}

#[test]
fn allreduce_on_1_to_70_ranks() {
    sweep(allreduces);
}

#[test]
fn reduce_on_1_to_70_ranks() {
    sweep(reduces);
}

#[test]
fn scan_on_1_to_70_ranks() {
    sweep(scans);
}

#[test]
fn reduce_scatter_on_1_to_70_ranks() {
    sweep(reduce_scatters);
}

#[test]
fn bcast_on_1_to_70_ranks() {
    sweep(bcasts);
}

#[test]
fn gather_and_scatter_on_1_to_70_ranks() {
    sweep(gathers);
}

#[test]
fn allgather_on_1_to_70_ranks() {
    sweep(allgathers);
}

#[test]
fn alltoall_on_1_to_70_ranks() {
    sweep(alltoalls);
}

#[test]
fn barrier_on_1_to_70_ranks() {
    sweep(barriers);
}

/// Patterns among hosts meet every team size only when each rank is a host.
#[test]
fn patterns_among_1_to_70_hosts() {
    for hosts in 1..=MOST_RANKS {
        let layout = Layout::regular(hosts, 1);
        check_family(bcasts, &layout);
        check_candidates(allreduces, 3 * hosts + 1, &layout);
        check_candidates(reduces, 3 * hosts + 1, &layout);
    }
}

#[test]
fn uneven_and_round_robin_placements() {
    let scattered = |rank: usize| Place { host: rank % 3, numa: rank / 3 % 2, cache: rank / 6 % 2 };
    let lopsided = |rank: usize| Place { host: rank / 11, numa: rank % 11 / 4, cache: rank % 2 };
    let layouts = [
        on_hosts([0, 0, 0, 1, 1, 2]),
        on_hosts([7, 3, 7, 5, 3, 7]),
        on_hosts((0..12).map(|rank| rank % 4)),
        on_hosts([0; 2]),
        on_hosts([0; 7]),
        on_hosts([0; 33]),
        Layout::regular(3, 4),
        Layout::new(&(0..24).map(scattered).collect::<Vec<_>>()),
        Layout::new(&(0..27).map(lopsided).collect::<Vec<_>>()),
    ];
    for layout in &layouts {
        FAMILIES.into_iter().for_each(|family| check_family(family, layout));
    }
}

/// Hosts of 2 sockets, 8 NUMA nodes, 24 caches and 192 cores.
#[test]
fn hierarchies_of_large_hosts() {
    let core = |host, core: usize| Place { host, numa: core / 24, cache: core / 8 };
    let by_core =
        |hosts: usize| (0..hosts * 192).map(|rank| core(rank / 192, rank % 192)).collect();
    let by_socket = (0..192).map(|rank| core(0, rank % 2 * 96 + rank / 2)).collect();
    let places: [Vec<Place>; 3] = [by_core(1), by_socket, by_core(2)];
    // The last takes most of the time.
    for places in &places[..if exhaustive() { 3 } else { 2 }] {
        let layout = Layout::new(places);
        for family in [allreduces, reduces, bcasts, barriers] {
            check_candidates(family, 1000, &layout);
        }
    }
}

/// What the cost model picks for 12,288 ranks, at sizes that take each kind of stage.
#[test]
fn host_steps_on_64_hosts_of_192_ranks() {
    let core =
        |rank: usize| Place { host: rank / 192, numa: rank % 192 / 24, cache: rank % 192 / 8 };
    let layout = Layout::new(&(0..64 * 192).map(core).collect::<Vec<_>>());
    let tuning = Tuning { link: Link::INFINIBAND, ..Tuning::default() };
    let long = if exhaustive() { &[100_000, 1_000_000][..] } else { &[] };
    for &count in [1, 3_000].iter().chain(long) {
        for calls in
            [allreduces, reduces, bcasts, barriers].map(|it| it(layout.ranks(), count).remove(0))
        {
            let choice = explain(&calls[0], &layout, &tuning).choice;
            assert!(choice.plan(&calls[0], false, 0, &layout).stages() > 0, "{choice}");
            assert_eq!(check(&parts(&choice, &calls, false, &layout), &tuning), Ok(()), "{choice}");
        }
    }
}

/// A host may lack slots without the others knowing.
#[test]
fn hosts_with_and_without_slots_work_together() {
    let layout = on_hosts([0, 0, 0, 1, 1, 2, 2]);
    for calls in FAMILIES.iter().flat_map(|family| family(layout.ranks(), 50_000)) {
        for candidate in eligible(&calls, &layout, &Tuning::default()) {
            let mut mixed = parts(&candidate, &calls, false, &layout);
            mixed.splice(..3, parts(&candidate.without_slots(), &calls, false, &layout).drain(..3));
            assert_eq!(check(&mixed, &Tuning::default()), Ok(()), "{candidate}");
        }
    }
}

/// Checks what `plan` itself picks on each rank.
fn check_choice(calls: &[Collective], in_place: bool, layout: &Layout) {
    let tuning = Tuning::default();
    let part = |(rank, call)| {
        let in_place = in_place && may_be_in_place(call, rank);
        Part::new(call, in_place, &plan(call, in_place, rank, layout, &tuning))
    };
    let parts: Vec<_> = calls.iter().enumerate().map(part).collect();
    assert_eq!(check(&parts, &tuning), Ok(()), "{:?}", leading(calls));
}

#[test]
fn all_ranks_make_the_same_choice() {
    for layout in [Layout::regular(2, 1), Layout::regular(13, 1), Layout::regular(3, 4)] {
        for count in [0, 1, 100, 10_000, 1_000_000] {
            for calls in FAMILIES.iter().flat_map(|family| family(layout.ranks(), count)) {
                check_choice(&calls, false, &layout);
            }
        }
    }
}

#[test]
fn alltoall_in_place_on_1_to_70_ranks() {
    for ranks in 1..=MOST_RANKS {
        for unit in [0, 1, 1 << 19] {
            let call = |receive| Collective::Alltoall { send: Blocks::Uniform(0), receive };
            let uneven = |rank| call(varying(ranks, |peer| ragged(unit, rank + peer)));
            let layout = on_hosts((0..ranks).map(|rank| rank / (1 + ranks % 7)));
            check_choice(&vec![call(Blocks::Uniform(3 * unit)); ranks], true, &layout);
            check_choice(&(0..ranks).map(uneven).collect::<Calls>(), true, &layout);
        }
    }
}

#[test]
fn elements_of_megabytes() {
    for element_bytes in [300_000, 3 << 20, 20 << 20] {
        let vector = Vector { count: 3, element_bytes, commutative: true };
        let blocks = Blocks::Uniform(2 * element_bytes);
        for call in [
            Collective::Allreduce { vector },
            Collective::Reduce { vector, root: Root::Rank(4) },
            Collective::Exscan { vector },
            Collective::ReduceScatter { blocks, element_bytes, commutative: true },
        ] {
            let (calls, layout) = (vec![call; 10], Layout::regular(5, 2));
            for candidate in eligible(&calls, &layout, &Tuning::default()) {
                check_candidate(&candidate, &calls, &layout);
            }
        }
    }
}

/// On a periodic line of one or two ranks, both neighbours are the same rank.
#[test]
fn neighbours_may_repeat_be_absent_or_be_the_rank_itself() {
    for ranks in 1..=5 {
        let call = |rank: usize| {
            let (left, right) = (Some((rank + ranks - 1) % ranks), Some((rank + 1) % ranks));
            let region = |space, offset, len| Region { space, offset, len };
            let sends = [(left, 0, 8), (None, 8, 8), (right, 16, 4), (right, 20, 0)];
            let receives = [(right, 4, 8), (left, 0, 4), (None, 12, 8), (left, 20, 0)];
            Collective::Neighbours {
                sends: sends
                    .map(|(to, offset, len)| (to, region(Space::Input, offset, len)))
                    .into(),
                receives: receives
                    .map(|(from, offset, len)| (from, region(Space::Output, offset, len)))
                    .into(),
            }
        };
        for per_host in 1..=ranks {
            let layout = on_hosts((0..ranks).map(|rank| rank / per_host));
            check_choice(&(0..ranks).map(call).collect::<Calls>(), false, &layout);
        }
    }
}
