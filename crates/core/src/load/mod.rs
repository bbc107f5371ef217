//! What a batch does to its table.
//!
//! One pure value, the [`plan::LoadPlan`], says so. The warehouse first works out the difference
//! beside the table and counts it. The guards judge those counts, and one commit then applies the
//! difference and asserts them.

mod by_key;
mod by_value;
pub mod checkpoint;
pub mod contest;
pub mod counting;
pub mod definition;
pub mod figures;
pub mod guards;
pub mod journal;
pub mod keys;
pub mod leftovers;
pub mod merge;
pub mod plan;
pub mod precedence;
pub mod preview;
pub mod recall;
pub mod returned;
pub mod rows;
pub mod situation;
pub mod staging;
pub mod survey;
pub mod tenants;
pub mod work;
