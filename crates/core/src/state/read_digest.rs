//! Knows a batch that only repeats rows which the warehouse has, so that it need not be copied.
//!
//! A lookback reads the last rows again each night, and a table without a cursor reads all. Each
//! load leaves a digest of just those rows, and the next one compares what it reads with that.

use serde::{Deserialize, Serialize};

use crate::source::scope::Scope;

/// Sums of hashes, so that neither the order of rows nor the slices matter.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digests {
    pub rows: u64,
    /// Of the rows that the next batch will read again.
    pub next_rows: u64,
    pub keys: u64,
}

impl Digests {
    pub fn add(&mut self, other: Self) {
        self.rows = self.rows.wrapping_add(other.rows);
        self.next_rows = self.next_rows.wrapping_add(other.next_rows);
        self.keys = self.keys.wrapping_add(other.keys);
    }
}

/// What the next batch reads if nothing changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadDigest {
    pub settings: String,
    pub scope: Scope,
    pub rows: u64,
    pub keys: u64,
    /// Some of the rows were passed over for the table's own, and are new to it once those are archived.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_ignored: bool,
    /// For a table of tenants, a digest of their scopes, which takes the place of `scope`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant_scopes: Option<String>,
}

/// Which digest a batch expects, and what it leaves for the next.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DigestCheck {
    pub expected: Option<ReadDigest>,
    pub next_scope: Scope,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_tenant_scopes: Option<String>,
    /// Whether deleted rows matter, and so all keys are part of the digest.
    #[serde(rename = "to_keys")]
    pub covers_keys: bool,
}
