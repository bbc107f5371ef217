//! What a batch does to its table.
//!
//! One pure value, the [`plan::LoadPlan`], says so. The warehouse first works out the difference
//! beside the table and counts it. The guards judge those counts, and one commit then applies the
//! difference and asserts them.

mod by_key;
mod by_value;
pub mod figures;
pub mod guards;
pub mod merge;
pub mod plan;
pub mod preview;
pub mod removal;
pub mod rows;
pub mod work;
