//! Where more than one result is right, the model makes a choice, and is run once for each way of choosing.

#[derive(Default)]
pub struct Choices {
    /// The option taken at each choice, and how many there are.
    path: Vec<(usize, usize)>,
    made: usize,
}

impl Choices {
    /// The result of taking the first option everywhere comes first.
    pub fn explore<T>(mut play: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let (mut choices, mut results) = (Self::default(), Vec::new());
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

    pub fn may(&mut self, _what: &str) -> bool {
        self.pick(2) == 1
    }
}
