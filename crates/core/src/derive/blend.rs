//! The columns of a table that holds both its old rows and the ones that a build has just made.

use crate::failure::{Kind, Result};
use crate::name::{Ident, did_you_mean, listed};
use crate::sql::table::ExistingColumn;
use crate::sql::{is_equal, is_same};
use crate::types::ColumnType;

pub struct Blend {
    pub columns: Vec<Blended>,
}

pub struct Blended {
    pub column: ExistingColumn,
    pub in_old: bool,
    pub in_new: bool,
}

#[derive(Clone, Copy)]
pub enum Side {
    Old,
    New,
}

impl Blend {
    /// The old columns come first. Fails if no one type holds a column's old values and its new ones.
    pub fn of(old: &[ExistingColumn], new: &[ExistingColumn]) -> Result<Self> {
        let mut columns = Vec::new();
        for column in old {
            let namesake = new.iter().find(|other| other.name == column.name);
            let type_sql = namesake.map_or_else(|| Ok(column.type_sql.clone()), |other| common_type(column, other))?;
            let column = ExistingColumn { name: column.name.clone(), type_sql };
            columns.push(Blended { column, in_old: true, in_new: namesake.is_some() });
        }
        let added = new.iter().filter(|column| !old.iter().any(|other| other.name == column.name));
        columns.extend(added.map(|column| Blended { column: column.clone(), in_old: false, in_new: true }));
        Ok(Self { columns })
    }

    /// Whether a table with the old columns can take the new rows as it is.
    pub fn fits(&self, old: &[ExistingColumn]) -> bool {
        self.columns.iter().map(|blended| &blended.column).eq(old)
    }

    /// The columns that a setting names, which the new rows must have.
    pub fn named(&self, setting: &str, names: &[Ident]) -> Result<Vec<&Blended>> {
        let new = || self.columns.iter().filter(|blended| blended.in_new);
        let find = |name: &Ident| {
            new().find(|blended| blended.column.name == *name).ok_or_else(|| {
                let hint = did_you_mean(name.as_str(), new().map(|blended| &blended.column.name));
                Kind::Project.because(format!("`{setting}` names `{name}`, which its SELECT does not give.{hint}"))
            })
        };
        names.iter().map(find).collect()
    }

    /// A select list of all columns, for rows of one side under `alias`.
    pub fn values(&self, side: Side, alias: &str) -> String {
        listed(
            self.columns
                .iter()
                .map(|blended| format!("{} AS {}", blended.value(side, alias), blended.column.name.sql())),
        )
    }
}

impl Blended {
    pub fn value(&self, side: Side, alias: &str) -> String {
        let is_there = match side {
            Side::Old => self.in_old,
            Side::New => self.in_new,
        };
        let value = if is_there { format!("{alias}.{}", self.column.name.sql()) } else { "NULL".into() };
        format!("CAST({value} AS {})", self.column.type_sql)
    }

    /// For a column without NULL, in a form that can be hashed.
    pub fn is_same_key(&self, new: &str, old: &str) -> String {
        let [new, old] = self.comparable(new, old);
        is_equal(&new, &old, self.kind())
    }

    pub fn is_same(&self, new: &str, old: &str) -> String {
        let [new, old] = self.comparable(new, old);
        is_same(&new, &old, self.kind())
    }

    /// A CHAR has its padding until it is cast. Other columns stay bare, so that a sort key is of use.
    fn comparable(&self, new: &str, old: &str) -> [String; 2] {
        [(Side::New, new), (Side::Old, old)].map(|(side, alias)| match self.kind().is_text() {
            true => self.value(side, alias),
            false => format!("{alias}.{}", self.column.name.sql()),
        })
    }

    /// A type that Nightshift does not make itself compares with a plain `=`, as a number does.
    fn kind(&self) -> ColumnType {
        self.column.kind().unwrap_or(ColumnType::BigInt)
    }
}

fn common_type(old: &ExistingColumn, new: &ExistingColumn) -> Result<String> {
    let kind = |column: &ExistingColumn| column.type_sql.replace("character(", "varchar(").parse::<ColumnType>().ok();
    let common = match kind(old).zip(kind(new)) {
        _ if old.type_sql == new.type_sql => return Ok(old.type_sql.clone()),
        Some((was, is)) if was.holds(is) && old.kind().is_some() => return Ok(old.type_sql.clone()),
        Some((was, is)) if was.holds(is) => Some(was),
        Some((was, is)) if is.holds(was) => Some(is),
        Some((was, is)) => {
            let digits = was.digits().zip(is.digits());
            digits
                .map(|(was, is)| ColumnType::for_digits(was.0.max(is.0), was.1.max(is.1)))
                .filter(|kind| kind.is_number())
        }
        None => None,
    };
    common.map(|common| common.to_string()).ok_or_else(|| {
        Kind::Schema
            .because(format!(
                "column `{}` changed from {} to {}, and its old rows have to stay",
                old.name, old.type_sql, new.type_sql
            ))
            .remedy("Cast it back in the SELECT, or give it another name")
    })
}
