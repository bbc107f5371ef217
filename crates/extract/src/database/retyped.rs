//! Columns whose type changed between a batch's survey and its read.
//!
//! Values are decoded and checked by the surveyed type, so one of another type could be misread, or be taken for a
//! bad value. A column that only changed in size is read on for as long as its values are of the surveyed type too.

use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::{Column, SourceColumn};
use nightshift_core::types::ColumnType;

use super::dialect::Dialect;
use crate::row::Row;

/// The columns that have grown. Nearly always there are none.
#[derive(Default)]
pub struct Widened(Vec<(usize, ColumnType, Failure)>);

impl Widened {
    /// `current` must have been read under the lock that the rows are read under. Fails for any other change of type.
    pub fn since(shape: &Shape, current: &[SourceColumn], dialect: &dyn Dialect) -> Result<Self> {
        let mut widened = Vec::new();
        for (at, column) in shape.columns.iter().enumerate() {
            let old = &column.source;
            let Some(new) = current.iter().find(|new| new.name == old.name) else {
                return Err(changed(&old.name, "was renamed or dropped"));
            };
            if new.native == old.native {
                continue;
            }
            let failure = changed(&old.name, &format!("changed from {} to {}", old.native, new.native));
            let is_read_alike =
                dialect.output(column) == dialect.output(&Column { source: new.clone(), ..column.clone() });
            // Slices that are read under two sort orders leave gaps between them.
            let sorts_alike = !shape.order.contains(&at) || old.natural.is_number() || base_type(old) == base_type(new);
            if !(is_read_alike && sorts_alike && are_spelt_alike(old.natural, new.natural)) {
                return Err(failure);
            }
            if !old.natural.holds(new.natural) {
                widened.push((at, old.natural, failure));
            }
        }
        Ok(Self(widened))
    }

    #[inline]
    pub fn check(&self, row: &Row) -> Result<()> {
        for (at, surveyed, failure) in &self.0 {
            if row.get(*at).is_some_and(|value| !fits(*surveyed, value)) {
                return Err(failure.clone());
            }
        }
        Ok(())
    }
}

fn changed(column: &str, how: &str) -> Failure {
    Kind::Schema.because(format!("source column `{column}` {how} during the load"))
}

fn base_type(column: &SourceColumn) -> &str {
    column.native.split('(').next().unwrap_or_default()
}

fn are_spelt_alike(old: ColumnType, new: ColumnType) -> bool {
    match (old, new, old.digits().zip(new.digits())) {
        (_, _, Some(((_, old_scale), (_, new_scale)))) => old_scale == new_scale,
        (ColumnType::Varchar(_), ColumnType::Varchar(_), _) | (ColumnType::Varbyte(_), ColumnType::Varbyte(_), _) => {
            true
        }
        _ => old == new,
    }
}

fn fits(surveyed: ColumnType, value: &[u8]) -> bool {
    let text = || String::from_utf8_lossy(value);
    match surveyed {
        ColumnType::SmallInt => text().parse::<i16>().is_ok(),
        ColumnType::Integer => text().parse::<i32>().is_ok(),
        ColumnType::BigInt => text().parse::<i64>().is_ok(),
        ColumnType::Decimal { precision, scale } => {
            let digits = text().trim_start_matches(['-', '0']).bytes().take_while(u8::is_ascii_digit).count();
            digits <= precision.saturating_sub(scale) as usize
        }
        ColumnType::Varchar(room) => value.len() <= room as usize,
        ColumnType::Varbyte(room) => value.len() / 2 <= room as usize,
        ColumnType::Boolean
        | ColumnType::Real
        | ColumnType::Double
        | ColumnType::Date
        | ColumnType::Time
        | ColumnType::Timestamp
        | ColumnType::Timestamptz
        | ColumnType::Super => false,
    }
}
