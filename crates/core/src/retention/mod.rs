//! Reading archives back: for a load that meets old rows again, and for `restore`.

pub mod lots;
pub mod recall;
pub mod restore;
pub mod today;
