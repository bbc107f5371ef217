//! The parts of a read that run side by side.

use serde::{Deserialize, Serialize};

pub const MAX_SLICES: u64 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Rows,
    /// The key of every row that the source still has.
    Keys,
    /// Rows that are only added to their range's checksum.
    Sums,
    /// The keys that the log has named, whether or not the source still has them.
    Logged,
}

/// A range of the first order column. The outer ends are open, so no key falls between slices.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    pub part: Part,
    pub from: Option<String>,
    pub until: Option<String>,
}

impl Slice {
    /// `cuts` are in the source's order.
    pub fn between(part: Part, cuts: &[String]) -> Vec<Self> {
        let edges: Vec<_> = [None].into_iter().chain(cuts.iter().cloned().map(Some)).chain([None]).collect();
        edges.windows(2).map(|edge| Self { part, from: edge[0].clone(), until: edge[1].clone() }).collect()
    }
}
