//! The worked trace at the head of each allreduce algorithm's file is made by running its plans.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fs;

use ripstop_coll::{Collective, Plan, Region, Space, Step, Tuning, Vector, explain};

use crate::support::on_hosts;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/algorithms/allreduce");
const RANKS: usize = 5;
const ELEMENTS: &str = "abcde";
/// Long enough that no algorithm keeps two together for the sake of a cache line.
const ELEMENT_BYTES: usize = 1024;
const APART: [usize; RANKS] = [0, 1, 2, 3, 4];
const TWO_HOSTS: [usize; RANKS] = [0, 0, 0, 1, 1];

/// An element of the vector, and the ranks whose values have been added up.
type Sum = (char, BTreeSet<usize>);
/// By sender and receiver.
type Mail = HashMap<(usize, usize), VecDeque<Vec<Sum>>>;

/// Brings the traces up to date, and fails if one was not, so that the change gets committed.
#[test]
fn open_each_allreduce_algorithm() {
    let mut stale = Vec::new();
    for (file, form, hosts) in [
        ("circulant", "circulant", APART),
        ("direct", "direct", [0; RANKS]),
        ("leaders", "leaders", TWO_HOSTS),
        ("recursive_doubling", "recursive-doubling (radix 2)", APART),
        ("ring", "ring", APART),
        ("slices", "slices (scattering", TWO_HOSTS),
        ("tree_direct", "tree (direct", APART),
        ("tree_doubling", "tree (doubling, radix 2)", APART),
        ("tree_halving", "tree (halving", APART),
    ] {
        let path = format!("{SOURCES}/{file}.rs");
        let source = fs::read_to_string(&path).unwrap();
        let (before, rest) = source.split_once("//! ```text\n").expect("the head has a trace");
        let (_, after) = rest.split_once("//! ```\n").unwrap();
        let current = format!("{before}//! ```text\n{}//! ```\n{after}", trace(form, hosts));
        if current != source {
            fs::write(path, current).unwrap();
            stale.push(file);
        }
    }
    assert!(stale.is_empty(), "the traces in {stale:?} were out of date, and have been rewritten");
}

fn trace(form: &str, hosts: [usize; RANKS]) -> String {
    let vector = Vector { count: ELEMENTS.len(), element_bytes: ELEMENT_BYTES, commutative: true };
    let (call, layout) = (Collective::Allreduce { vector }, on_hosts(hosts));
    let candidates = explain(&call, &layout, &Tuning::default()).candidates.into_iter();
    let mut forms = candidates.filter(|it| it.prediction().is_ok());
    let form = forms.rfind(|it| it.to_string().starts_with(form)).expect(form).without_slots();
    let plan = |rank| form.plan(&call, false, rank, &layout);
    let mut ranks = Vec::from_iter((0..RANKS).map(|rank| Rank::new(rank, plan(rank))));

    let mut mail = Mail::new();
    let heads = (0..RANKS).map(|rank| format!("rank {rank}"));
    let mut rows = vec![Vec::from_iter(heads)];
    while ranks.iter().any(|rank| rank.steps.is_some()) {
        ranks.iter_mut().for_each(|rank| rank.send(&mut mail));
        let row = Vec::from_iter(ranks.iter_mut().map(|rank| rank.receive(&mut mail)));
        rows.extend(row.iter().any(|cell| cell != ".").then_some(row));
    }
    assert!(ranks.iter().all(|rank| rank.known.values().all(|&count| count == RANKS)));

    let width = rows.iter().flatten().map(String::len).max().unwrap() + 3;
    let line = |row: &Vec<String>| String::from_iter(row.iter().map(|it| format!("{it:width$}")));
    rows.iter().map(|row| format!("//! {}\n", line(row).trim_end())).collect()
}

struct Rank {
    rank: usize,
    plan: Plan,
    round: usize,
    /// Those of the present round; `None` after the last.
    steps: Option<Vec<Step>>,
    has_sent: bool,
    memory: HashMap<(Space, usize), Sum>,
    /// The most ranks that it has had the sum of, for each element.
    known: BTreeMap<char, usize>,
}

impl Rank {
    fn new(rank: usize, plan: Plan) -> Self {
        assert_eq!(plan.segments(), 1);
        let own = |(index, element)| ((Space::Input, index), (element, BTreeSet::from([rank])));
        let memory = ELEMENTS.chars().enumerate().map(own).collect();
        let known = ELEMENTS.chars().map(|element| (element, 1)).collect();
        let mut this = Self { rank, plan, round: 0, steps: None, has_sent: false, memory, known };
        this.begin_round();
        this
    }

    fn begin_round(&mut self) {
        let mut steps = Vec::new();
        self.steps = self.plan.round(0, self.round, &mut steps).then_some(steps);
        (self.round, self.has_sent) = (self.round + 1, false);
    }

    fn send(&mut self, mail: &mut Mail) {
        for step in self.steps.iter().flatten().filter(|_| !self.has_sent) {
            if let Step::Send { to, data } = *step {
                mail.entry((self.rank, to)).or_default().push_back(self.read(data));
            }
        }
        self.has_sent = true;
    }

    /// Ends the round if all its messages have come, and says what the rank has gained by that.
    fn receive(&mut self, mail: &mut Mail) -> String {
        let steps = self.steps.clone().unwrap_or_default();
        let senders = Vec::from_iter(steps.iter().filter_map(|step| match step {
            Step::Receive { from, .. } => Some(*from),
            _ => None,
        }));
        let has_come = |from: &usize| {
            let wanted = senders.iter().filter(|&sender| sender == from).count();
            mail.get(&(*from, self.rank)).is_some_and(|queue| queue.len() >= wanted)
        };
        if self.steps.is_none() || !senders.iter().all(has_come) {
            return ".".into();
        }
        let mut gains = BTreeMap::new();
        for step in steps {
            let (into, sums) = match step {
                Step::Send { .. } => continue,
                Step::Receive { from, into } => {
                    (into, mail.get_mut(&(from, self.rank)).unwrap().pop_front().unwrap())
                }
                Step::Copy { into, from } => (into, self.read(from)),
                Step::Reduce { into, left, right } => {
                    let pairs = self.read(left).into_iter().zip(self.read(right));
                    (into, pairs.map(|(left, right)| (left.0, &left.1 | &right.1)).collect())
                }
                _ => unreachable!("a plan without slots has no stage"),
            };
            for (place, (element, ranks)) in places(into).zip(sums) {
                if ranks.len() > self.known[&element] {
                    self.known.insert(element, ranks.len());
                    gains.insert(element, ranks.clone());
                }
                self.memory.insert(place, (element, ranks));
            }
        }
        self.begin_round();
        describe(gains)
    }

    fn read(&self, region: Region) -> Vec<Sum> {
        places(region).map(|place| self.memory[&place].clone()).collect()
    }
}

fn places(region: Region) -> impl Iterator<Item = (Space, usize)> {
    let first = region.offset / ELEMENT_BYTES;
    (first..first + region.len / ELEMENT_BYTES).map(move |index| (region.space, index))
}

/// Such as `ab=012 c=*`.
fn describe(gains: BTreeMap<char, BTreeSet<usize>>) -> String {
    let mut groups = BTreeMap::<_, String>::new();
    gains.into_iter().for_each(|(element, ranks)| groups.entry(ranks).or_default().push(element));
    let words = groups.into_iter().map(|(ranks, elements)| match ranks.len() {
        RANKS => format!("{elements}=*"),
        _ => format!("{elements}={}", String::from_iter(ranks.iter().map(usize::to_string))),
    });
    words.reduce(|cell, word| format!("{cell} {word}")).unwrap_or(".".into())
}
