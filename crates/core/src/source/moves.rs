//! Tells from two keys whether equal contents are one file that has moved, or two files that happen to agree.
//!
//! Two days' or two shops' files may well be equal. Taking one for the other would lose rows, so the rules are narrow.

use std::collections::HashMap;

use super::files::{has_partitions, split};

/// What folders for loaded files are called.
const DONE: [&str; 12] = [
    "archive",
    "archived",
    "backup",
    "complete",
    "completed",
    "done",
    "finished",
    "imported",
    "ingested",
    "loaded",
    "old",
    "processed",
];

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Whether `new` only adds to `old`, as `done/a.csv` and `a.csv.1` do, or leads from a folder such as `in/` to one such as `done/`.
pub fn is_move(old: &str, new: &str) -> bool {
    let [(old_path, old_name), (new_path, new_name)] = [old, new].map(split);
    let lacks = |path: &str, folder: &str| !path.split('/').any(|other| other == folder);
    let left: Vec<_> = old_path.split('/').filter(|folder| lacks(new_path, folder)).collect();
    let is_done = |folder: &str| words(folder).any(|word| DONE.iter().any(|done| word.eq_ignore_ascii_case(done)));
    let enters_done = new_path.split('/').any(|folder| lacks(old_path, folder) && is_done(folder));
    let mut later = words(new);
    let only_adds = words(old).all(|word| later.any(|other| other == word));
    !left.iter().any(|folder| has_partitions(folder))
        && (only_adds || (enters_done && old_name == new_name && matches!(left[..], [folder] if !has_digit(folder))))
}

/// Finds the files that a key may be a move of, without trying them all.
pub struct Origins<'a>(HashMap<(u64, &'a str), Vec<(usize, &'a str)>>);

impl<'a> Origins<'a> {
    /// Takes each file's place, a digest of its contents and its first key.
    pub fn of(files: impl Iterator<Item = (usize, u64, &'a str)>) -> Self {
        let mut by_word: HashMap<_, Vec<_>> = HashMap::new();
        for (at, digest, key) in files {
            // Every move keeps these words.
            let word = words(key).rfind(|word| has_digit(word)).or_else(|| words(split(key).1).next());
            by_word.entry((digest, word.unwrap_or_default())).or_default().push((at, key));
        }
        Self(by_word)
    }

    /// Their places, in order.
    pub fn find(&self, digest: u64, key: &'a str) -> Vec<usize> {
        let near = words(key).chain([""]).filter_map(|word| self.0.get(&(digest, word))).flatten();
        let mut found: Vec<_> = near.filter(|(_, old)| is_move(old, key)).map(|(at, _)| *at).collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_says_so_is_a_move() {
        for (old, new, expected) in [
            ("t/a.csv", "t/done/a.csv", true),
            ("t/a.csv", "t/2026-12-01/a.csv", true),
            ("t/a.csv", "t/a.csv.done", true),
            ("t/a.csv", "t/a (1).csv", true),
            ("t/app.log", "t/app.log.2", true),
            ("t/dt=1/a.csv", "t/done/dt=1/a.csv", true),
            ("t/incoming/2026/a.csv", "t/Processed/2026/a.csv", true),
            ("t/2026-12-01/a.csv", "t/2026-12-02/a.csv", false),
            ("t/2026-12-01/a.csv", "t/done/a.csv", false),
            ("t/sales_1.csv", "t/sales_10.csv", false),
            ("t/north/a.csv", "t/south/a.csv", false),
            ("t/shop=york/a.csv", "t/shop=new-york/a.csv", false),
            ("t/in/a.csv", "t/done/b.csv", false),
        ] {
            let origins = Origins::of([(0, 1, old), (1, 2, old)].into_iter());
            assert_eq!(origins.find(2, new), Vec::from_iter(expected.then_some(1)), "{old} to {new}");
        }
    }
}
