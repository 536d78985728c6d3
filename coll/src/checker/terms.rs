//! Expressions over the ranks' contributions. Equal expressions are the same [`Term`].

use std::ops::Range;

use rustc_hash::FxHashMap;

/// Below the number of ranks, that rank's contribution; otherwise a reduction of two terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Term(pub(super) usize);

pub(super) struct Terms {
    ranks: usize,
    operands: Vec<(Term, Term)>,
    known: FxHashMap<(Term, Term), Term>,
}

impl Terms {
    pub(super) fn new(ranks: usize) -> Terms {
        Terms { ranks, operands: Vec::new(), known: FxHashMap::default() }
    }

    pub(super) fn reduce(&mut self, left: Term, right: Term) -> Term {
        *self.known.entry((left, right)).or_insert_with(|| {
            self.operands.push((left, right));
            Term(self.ranks + self.operands.len() - 1)
        })
    }

    pub(super) fn canonical(&mut self, ranks: Range<usize>) -> Term {
        if ranks.len() == 1 {
            return Term(ranks.start);
        }
        let middle = ranks.start + (1 << (ranks.len() - 1).ilog2());
        let (left, right) =
            (self.canonical(ranks.start..middle), self.canonical(middle..ranks.end));
        self.reduce(left, right)
    }

    /// The contributions in a term, from left to right.
    pub(super) fn leaves(&self, term: Term) -> impl Iterator<Item = usize> {
        let mut pending = vec![term];
        std::iter::from_fn(move || {
            let mut term = pending.pop()?;
            while let Some((left, right)) = self.split(term) {
                pending.push(right);
                term = left;
            }
            Some(term.0)
        })
    }

    /// The term as text, such as `((0+1)+2)`, cut short if it is deep.
    pub(super) fn show(&self, term: Term) -> String {
        self.show_levels(term, 8)
    }

    fn show_levels(&self, term: Term, levels: usize) -> String {
        match self.split(term) {
            None => term.0.to_string(),
            Some(_) if levels == 0 => "...".to_owned(),
            Some((left, right)) => {
                let [left, right] = [left, right].map(|term| self.show_levels(term, levels - 1));
                format!("({left}+{right})")
            }
        }
    }

    fn split(&self, term: Term) -> Option<(Term, Term)> {
        Some(self.operands[term.0.checked_sub(self.ranks)?])
    }
}
