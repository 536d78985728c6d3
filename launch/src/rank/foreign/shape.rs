//! Where a rank stands in the tree of sockets.
//!
//! A node's ranks form a binary tree, and the lowest of them hangs from the rank with half its
//! number. So one connection leads into each node, a rank has at most four children, and none needs
//! to know more than who shares its node. A parent is always the lower rank, so a launcher that is
//! wrong about the nodes costs only time.

use crate::rank::client::Identity;

pub(super) const MOST_CHILDREN: usize = 4;

#[derive(Debug, PartialEq)]
pub(super) struct Place {
    pub(super) parent: Option<usize>,
    pub(super) may_have_remote_child: bool,
}

impl Place {
    /// Without `local_ranks`, all are taken to share a node.
    pub(super) fn of(
        Identity { rank, size, .. }: Identity,
        local_ranks: Option<Vec<usize>>,
    ) -> Self {
        let mut local = local_ranks.unwrap_or_else(|| (0..size).collect());
        local.sort_unstable();
        let parent = match local.partition_point(|&other| other < rank) {
            0 => (rank > 0).then_some(rank / 2),
            below => Some(local[(below - 1) / 2]),
        };
        let is_remote = |child| child < size && local.binary_search(&child).is_err();
        Self { parent, may_have_remote_child: is_remote(2 * rank) || is_remote(2 * rank + 1) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_is_shallow_and_enters_each_node_once() {
        const SIZE: usize = 10_000;
        let layouts: [fn(usize) -> usize; 3] = [|rank| rank / 192, |rank| rank % 53, |_| 0];
        for node_of in layouts {
            let mut nodes = vec![Vec::new(); 53];
            (0..SIZE).for_each(|rank| nodes[node_of(rank)].push(rank));
            nodes.retain(|ranks| !ranks.is_empty());
            let place = |rank| {
                Place::of(Identity::new(rank, SIZE, 0).unwrap(), Some(nodes[node_of(rank)].clone()))
            };
            let (mut depths, mut children, mut crossings) = (vec![0; SIZE], vec![0; SIZE], 0);
            for rank in 1..SIZE {
                let parent = place(rank).parent.unwrap();
                (depths[rank], children[parent]) = (depths[parent] + 1, children[parent] + 1);
                if node_of(parent) != node_of(rank) {
                    assert!(place(parent).may_have_remote_child);
                    crossings += 1;
                }
            }
            assert_eq!(crossings, nodes.len() - 1);
            assert_eq!(place(0).parent, None);
            assert!(depths.into_iter().max() <= Some(48));
            assert!(children.into_iter().max() <= Some(MOST_CHILDREN));
        }
    }

    #[test]
    fn a_job_on_one_node_stays_off_the_network() {
        let place = |rank| Place::of(Identity::new(rank, 5, 0).unwrap(), None);
        assert!((0..5).all(|rank| !place(rank).may_have_remote_child));
    }
}
