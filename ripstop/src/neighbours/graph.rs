//! Graphs of ranks.

use std::collections::BTreeMap;

use super::TopologyError;

/// A graph that every rank knows in full. Edges may repeat, and may lead back to their own node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph {
    ends: Vec<usize>,
    edges: Vec<usize>,
}

/// One rank's part of a directed graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DistGraph {
    /// The edges that lead to this rank.
    pub sources: Vec<Edge>,
    /// The edges that leave it.
    pub destinations: Vec<Edge>,
    /// Whether the edges' weights were given.
    pub weighted: bool,
}

/// An edge of a distributed graph, seen from one end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The rank at the other end; `None` keeps a block's place in a collective but moves nothing.
    pub rank: Option<usize>,
    /// A hint of how much traffic it carries.
    pub weight: usize,
}

impl Graph {
    /// The graph whose nodes' neighbours are listed one after another in `edges`, those of node `n`
    /// up to `ends[n]`.
    pub fn new(ends: Vec<usize>, edges: Vec<usize>) -> Result<Graph, TopologyError> {
        if !ends.is_sorted() || ends.last().copied().unwrap_or(0) != edges.len() {
            let edges = edges.len();
            return Err(TopologyError::Graph(format!(
                "a graph's index must rise to its number of edges, {edges}"
            )));
        }
        match edges.iter().find(|&&node| node >= ends.len()) {
            Some(node) => Err(TopologyError::Graph(format!(
                "an edge leads to node {node} of only {}",
                ends.len()
            ))),
            None => Ok(Graph { ends, edges }),
        }
    }

    /// The graph with these lists of neighbours, in which every edge must have its reverse.
    pub(crate) fn undirected(lists: &[impl AsRef<[usize]>]) -> Result<Graph, TopologyError> {
        let (mut ends, mut edges, mut counts) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (node, list) in lists.iter().enumerate() {
            for &neighbour in list.as_ref() {
                edges.push(neighbour);
                *counts.entry((node, neighbour)).or_insert(0_usize) += 1;
            }
            ends.push(edges.len());
        }
        let graph = Graph::new(ends, edges)?;
        match counts.iter().find(|&(&(from, to), count)| counts.get(&(to, from)) < Some(count)) {
            Some(((from, to), _)) => Err(TopologyError::Graph(format!(
                "node {from} lists node {to} more often than node {to} lists node {from}"
            ))),
            None => Ok(graph),
        }
    }

    /// How many nodes it has.
    pub fn size(&self) -> usize {
        self.ends.len()
    }

    /// Where each node's neighbours end in [`Graph::edges`].
    pub fn ends(&self) -> &[usize] {
        &self.ends
    }

    /// All nodes' neighbours, one node after another.
    pub fn edges(&self) -> &[usize] {
        &self.edges
    }

    /// The neighbours of `rank`, which must be below the size.
    pub fn neighbours(&self, rank: usize) -> &[usize] {
        &self.edges[rank.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[rank]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_follow_the_index_and_bad_graphs_are_refused() {
        let graph = Graph::new(vec![2, 2, 3], vec![2, 0, 0]).unwrap();
        assert_eq!([0, 1, 2].map(|rank| graph.neighbours(rank)), [&[2, 0][..], &[], &[0]]);
        assert!(Graph::new(vec![2, 1], vec![0]).is_err());
        assert!(Graph::new(vec![1], vec![1]).is_err());
    }
}
