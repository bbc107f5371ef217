//! Where more than one result is right, the model makes a choice, and is run once for each way of choosing.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::Row;

/// More would take hours to judge.
const MAX_RESULTS: usize = 20_000;

/// Where the options would be too many to try, a choice follows what was found after the event.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub table: &'a [Row],
    /// For a large table, the ids at which a slice or a chunk may have begun.
    pub edges: Option<&'a BTreeSet<u32>>,
}

pub struct Choices<'a> {
    pub found: Found<'a>,
    /// The option taken at each choice, and how many there are.
    path: Vec<(usize, usize)>,
    made: usize,
    /// The options of [`Self::rows_among`], by the place of its choice in the path.
    reads: BTreeMap<usize, Vec<[Vec<Row>; 2]>>,
}

impl<'a> Choices<'a> {
    /// The result of taking the first option everywhere comes first.
    pub fn explore<T>(found: Found<'a>, mut play: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let (mut choices, mut results) =
            (Self { found, path: Vec::new(), made: 0, reads: BTreeMap::new() }, Vec::new());
        loop {
            results.push(play(&mut choices));
            assert!(results.len() <= MAX_RESULTS, "the model has over {MAX_RESULTS} right results for one event");
            while choices.path.pop_if(|(taken, options)| *taken + 1 == *options).is_some() {}
            let Some((taken, _)) = choices.path.last_mut() else { return results };
            (*taken, choices.made) = (*taken + 1, 0);
        }
    }

    pub fn pick(&mut self, options: usize) -> usize {
        if self.made == self.path.len() {
            self.path.push((0, options));
        }
        self.made += 1;
        self.path[self.made - 1].0
    }

    /// Many ways of choosing read the same rows, and what follows is then worked out once.
    pub fn rows_among(&mut self, read: impl FnMut(&mut Self) -> [Vec<Row>; 2]) -> [Vec<Row>; 2] {
        let place = self.made;
        if place == self.path.len() {
            let (mut options, mut known) = (Self::explore(self.found, read), BTreeSet::new());
            options.retain(|rows| {
                known.insert(rows.clone().map(|mut rows| {
                    rows.sort();
                    rows
                }))
            });
            self.reads.insert(place, options);
        }
        let taken = self.pick(self.reads[&place].len());
        self.reads[&place][taken].clone()
    }

    pub fn may(&mut self, _what: &str) -> bool {
        self.pick(2) == 1
    }
}
