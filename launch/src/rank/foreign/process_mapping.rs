//! `PMI_process_mapping`, in which a PMI-1 launcher says which ranks share a node.

/// The ranks that `text` puts on the node of `rank`.
///
/// In `(vector,(0,2,4),(2,1,3))` each triple is a first node, a number of nodes, and the ranks that
/// each of those takes in turn. The list repeats until all ranks are placed.
pub(super) fn local_ranks(text: &str, rank: usize, size: usize) -> Option<Vec<usize>> {
    let triple = |text: &str| {
        let numbers = text.split(',').map(|number| number.parse::<u32>().ok().map(u64::from));
        <[u64; 3]>::try_from(numbers.collect::<Option<Vec<_>>>()?).ok().filter(|it| it[2] > 0)
    };
    let triples = text.strip_prefix("(vector,(")?.strip_suffix("))")?.split("),(").map(triple);
    let triples = triples.collect::<Option<Vec<_>>>()?;
    let nodes = triples.iter().flat_map(|&[first, count, ranks]| {
        (first..first + count).flat_map(move |node| (0..ranks).map(move |_| node))
    });
    let nodes: Vec<_> = nodes.cycle().take(size).collect();
    let mine = nodes.get(rank)?;
    Some((0..size).filter(|&other| nodes[other] == *mine).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_and_cycles_are_read() {
        assert_eq!(local_ranks("(vector,(0,2,4),(2,1,3))", 9, 11), Some(vec![8, 9, 10]));
        assert_eq!(local_ranks("(vector,(0,3,1))", 4, 8), Some(vec![1, 4, 7]));
    }

    #[test]
    fn anything_else_tells_nothing() {
        for text in ["", "(vector,(0,0,1))", "(vector,(0,4000000000,0))", "(vector,[(0,2,1)]x2)"] {
            assert_eq!(local_ranks(text, 0, 4), None, "{text}");
        }
    }
}
