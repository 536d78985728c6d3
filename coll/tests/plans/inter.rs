//! Collectives on intercommunicators pass the checker.

use std::sync::Arc;

use ripstop_coll::checker::{Part, check_inter};
use ripstop_coll::{Blocks, Collective, Layout, Place, Root, Tuning, plan};

use crate::support::{ELEMENT, ragged, varying, vector};

/// One rank of one of the two groups.
#[derive(Clone, Copy)]
struct Caller {
    rank: usize,
    local: usize,
    remote: usize,
    in_first_group: bool,
}

impl Caller {
    /// The root is the first group's last rank.
    fn root(self) -> Root {
        match self.in_first_group {
            true if self.rank + 1 == self.local => Root::Here,
            true => Root::Elsewhere,
            false => Root::Rank(self.remote - 1),
        }
    }

    fn calls(self, count: usize) -> Vec<Collective> {
        let Caller { rank, local, remote, in_first_group } = self;
        let (vector, root) = (vector(count, false), self.root());
        let (own, uneven) = (ragged(count, rank), varying(remote, |rank| ragged(count, rank)));
        let roots_blocks =
            if root == Root::Here { uneven.clone() } else { Blocks::Varying(Arc::new([])) };
        // The two directions carry different amounts.
        let (sent, received) = if in_first_group { (count, 2 * count) } else { (2 * count, count) };
        let reduce_scatter = |blocks| Collective::ReduceScatter {
            blocks,
            element_bytes: ELEMENT,
            commutative: false,
        };
        let all_at_the_ends = |rank| usize::from(rank == 0) + 2 * usize::from(rank + 1 == local);
        vec![
            Collective::Barrier,
            Collective::Bcast { bytes: count * ELEMENT, root },
            Collective::Reduce { vector, root },
            Collective::Allreduce { vector },
            reduce_scatter(Blocks::Uniform(count.div_ceil(local * remote) * remote * ELEMENT)),
            reduce_scatter(varying(local, |rank| all_at_the_ends(rank) * count * ELEMENT)),
            Collective::Gather { own: count, blocks: Blocks::Uniform(count), root },
            Collective::Gather { own, blocks: roots_blocks.clone(), root },
            Collective::Scatter { own: count, blocks: Blocks::Uniform(count), root },
            Collective::Scatter { own, blocks: roots_blocks, root },
            Collective::Allgather { own: sent, blocks: Blocks::Uniform(received) },
            Collective::Allgather { own, blocks: uneven },
            Collective::Alltoall {
                send: Blocks::Uniform(sent),
                receive: Blocks::Uniform(received),
            },
            Collective::Alltoall {
                send: varying(remote, |to| ragged(sent, 2 * rank + to)),
                receive: varying(remote, |from| ragged(received, 2 * from + rank)),
            },
        ]
    }
}

#[test]
fn every_collective_between_groups_of_any_sizes() {
    let tuning = Tuning { reproducible: true, ..Tuning::default() };
    let places = |ranks: usize| -> Vec<_> {
        (0..ranks).map(|rank| Place { host: rank % 3, ..Place::default() }).collect()
    };
    let sizes = [1, 2, 3, 5, 8, 37];
    for (first, second) in sizes.into_iter().flat_map(|first| sizes.map(|second| (first, second))) {
        for count in [0, 1, 50_000] {
            // For each rank, its part in each call.
            let group = |local, remote, in_first_group| -> Vec<Vec<Part>> {
                let layout = Layout::inter(&places(local), &places(remote));
                let parts = |rank| {
                    let calls = Caller { rank, local, remote, in_first_group }.calls(count);
                    let part =
                        |call| Part::new(call, false, &plan(call, false, rank, &layout, &tuning));
                    calls.iter().map(part).collect()
                };
                (0..local).map(parts).collect()
            };
            let groups = [group(first, second, true), group(second, first, false)];
            for call in 0..groups[0][0].len() {
                let [a, b] = groups.each_ref().map(|group| -> Vec<_> {
                    group.iter().map(|parts| parts[call].clone()).collect()
                });
                let verdict = check_inter(&a, &b, &tuning);
                assert_eq!(verdict, Ok(()), "{first} and {second} ranks: {:?}", a[0].collective);
            }
        }
    }
}
