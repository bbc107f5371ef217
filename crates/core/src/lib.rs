//! Everything Nightshift decides, as plain values: project files, plans, state and Redshift SQL.
//! Nothing here does I/O, so the command line previews exactly what a function would do.

pub mod alert;
pub mod arrival;
pub mod audit;
pub mod backfill;
pub mod batch;
pub mod checks;
pub mod cost;
pub mod csv;
pub mod cursor;
pub mod digest;
pub mod echo;
pub mod examination;
pub mod failure;
pub mod files;
pub mod freshness;
pub mod history;
pub mod identity;
pub mod lake;
pub mod load;
pub mod manifest;
pub mod name;
pub mod payload;
pub mod plan;
pub mod probes;
pub mod project;
pub mod reconcile;
pub mod register;
pub mod request;
pub mod retention;
pub mod rollup;
pub mod run;
pub mod s3_keys;
pub mod shape;
pub mod source;
pub mod spec;
pub mod sql;
pub mod state;
pub mod time;
pub mod transitions;
pub mod types;
pub mod upkeep;

use sha2::{Digest, Sha256};

/// The version of every document that Nightshift stores in S3, DynamoDB and the ledgers.
pub const FORMAT: u32 = 2;

/// A stable 128-bit digest of a value, in hex.
pub fn fingerprint(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).expect("fingerprinted values have string keys");
    hex::encode(&Sha256::digest(json)[..16])
}

/// Gives a type with `Display` and `FromStr` that same text as its serialised form.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;
