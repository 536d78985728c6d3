//! Choosing the sides of a grid.

use super::TopologyError;

/// Completes the `sides` of a grid of `ranks`, as `MPI_Dims_create` does: the open ones come out in
/// non-increasing order, with the least difference between the longest and the shortest.
pub fn balanced_sides(ranks: usize, sides: &[Option<usize>]) -> Result<Vec<usize>, TopologyError> {
    let open = sides.iter().filter(|side| side.is_none()).count();
    let fixed = sides.iter().flatten().copied();
    let rest = fixed
        .clone()
        .try_fold(ranks, |rest, side| (side > 0 && rest % side == 0).then(|| rest / side));
    let Some(rest) = rest.filter(|&rest| rest == 1 || rest > 1 && open > 0) else {
        let fixed: Vec<_> = fixed.collect();
        return Err(TopologyError::Sides(format!(
            "no grid of {ranks} ranks has sides {fixed:?} and {open} more"
        )));
    };
    let small = (1..=rest.isqrt()).filter(|divisor| rest % divisor == 0);
    let mut divisors: Vec<usize> = small.flat_map(|divisor| [divisor, rest / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search {
        divisors: &divisors[1..],
        open,
        chosen: Vec::new(),
        best: Vec::new(),
        spread: usize::MAX,
    };
    search.extend(rest);
    let mut found = search.best.into_iter();
    Ok(sides.iter().map(|side| side.or_else(|| found.next()).unwrap_or(1)).collect())
}

/// Branch and bound over non-increasing factors above 1; any sides left over are 1.
struct Search<'a> {
    divisors: &'a [usize],
    open: usize,
    chosen: Vec<usize>,
    best: Vec<usize>,
    spread: usize,
}

impl Search<'_> {
    fn extend(&mut self, rest: usize) {
        let left = u32::try_from(self.open - self.chosen.len()).unwrap_or(u32::MAX);
        if rest == 1 {
            let shortest = self.chosen.last().copied().filter(|_| left == 0).unwrap_or(1);
            let spread = self.chosen.first().map_or(0, |longest| longest - shortest);
            if spread < self.spread {
                (self.spread, self.best) = (spread, self.chosen.clone());
            }
            return;
        }
        let limit = self.chosen.last().copied().unwrap_or(rest);
        for &side in self.divisors.iter().take_while(|&&side| side <= limit) {
            // An improvement has no side shorter than this.
            let shortest = self.chosen.first().unwrap_or(&side).saturating_sub(self.spread) + 1;
            if rest.is_multiple_of(side)
                && (shortest.saturating_pow(left)..=side.saturating_pow(left)).contains(&rest)
            {
                self.chosen.push(side);
                self.extend(rest / side);
                self.chosen.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_sides_are_as_close_as_any() {
        for ranks in 1..400usize {
            let sides = balanced_sides(ranks, &[None; 3]).unwrap();
            let pairs = (1..=ranks).flat_map(|a| (1..=a).map(move |b| (a, b)));
            let spreads = pairs.filter(|(a, b)| ranks % (a * b) == 0 && ranks / (a * b) <= *b);
            assert_eq!(Some(sides[0] - sides[2]), spreads.map(|(a, b)| a - ranks / (a * b)).min());
            assert!(sides.is_sorted_by(|a, b| a >= b) && sides.iter().product::<usize>() == ranks);
        }
    }

    #[test]
    fn fixed_sides_stay_and_must_divide() {
        assert_eq!(balanced_sides(6, &[None, Some(3), None]), Ok(vec![2, 3, 1]));
        assert_eq!(balanced_sides(1, &[]), Ok(vec![]));
        assert!(balanced_sides(7, &[None, Some(3)]).is_err());
        assert!(balanced_sides(6, &[Some(3)]).is_err());
        assert_eq!(balanced_sides(2_095_133_040, &[None; 20]).unwrap()[..4], [19, 17, 13, 11]);
    }
}
