//! Where more than one result is right, the model makes a choice, and is run once for each way of choosing.

use super::rows::Row;

pub struct Choices<'a> {
    /// The table as it was found after the event.
    found: &'a [Row],
    /// The option taken at each choice, and how many there are.
    path: Vec<(usize, usize)>,
    made: usize,
}

impl<'a> Choices<'a> {
    /// The result of taking the first option everywhere comes first.
    pub fn explore<T>(found: &'a [Row], mut play: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let (mut choices, mut results) = (Self { found, path: Vec::new(), made: 0 }, Vec::new());
        loop {
            results.push(play(&mut choices));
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

    /// A choice for each row would be too many to try, so this one follows what was found.
    pub fn may_have(&self, is_it: impl Fn(&Row) -> bool) -> bool {
        self.found.iter().any(is_it)
    }

    pub fn may(&mut self, _what: &str) -> bool {
        self.pick(2) == 1
    }
}
