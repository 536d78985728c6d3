//! What the members of a group post and read in one stage.

/// Counts of blocks, each of `block` bytes.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) members: usize,
    pub(crate) block: f64,
    /// The most that one member posts, and that one reads.
    pub(crate) posts: usize,
    pub(crate) reads: usize,
    /// What all members post and read together.
    pub(crate) all_posts: usize,
    pub(crate) all_reads: usize,
    /// Whether the same member does both, rather than one posting while another reads.
    pub(crate) mutual: bool,
    /// Whether what is read is reduced.
    pub(crate) folds: bool,
}

impl Load {
    pub(crate) fn folded(self) -> Load {
        Load { folds: true, ..self }
    }

    /// One member reads a block from each of the others.
    pub(crate) fn fan_in(members: usize, block: f64) -> Load {
        let others = members - 1;
        let (all_posts, all_reads) = (others, others);
        Load {
            members,
            block,
            posts: 1,
            reads: others,
            all_posts,
            all_reads,
            mutual: false,
            folds: false,
        }
    }

    /// All others read one member's block.
    pub(crate) fn fan_out(members: usize, block: f64) -> Load {
        Load { reads: 1, all_posts: 1, ..Load::fan_in(members, block) }
    }

    /// One member has a block for each of the others.
    pub(crate) fn scatter(members: usize, block: f64) -> Load {
        Load { posts: members - 1, reads: 1, ..Load::fan_in(members, block) }
    }

    /// Each member reads every other's one block.
    pub(crate) fn shared(members: usize, block: f64) -> Load {
        let (all_posts, all_reads) = (members, members * (members - 1));
        Load { all_posts, all_reads, mutual: true, ..Load::fan_in(members, block) }
    }

    /// Each member has a block for each of so many `readers` among them.
    pub(crate) fn personal(members: usize, readers: usize, block: f64) -> Load {
        let (posts, all) = (readers.min(members - 1), readers * (members - 1));
        let mutual = readers > 1;
        Load { posts, all_posts: all, all_reads: all, mutual, ..Load::fan_in(members, block) }
    }

    /// Each member has a block for every other.
    pub(crate) fn transposed(members: usize, block: f64) -> Load {
        Load::personal(members, members, block)
    }
}
