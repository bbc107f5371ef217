//! Fits a row to chunks that have other columns than were read: a tenant's to the union's, or a row's to its key.

use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::Column;
use nightshift_core::spec::load::Tenancy;

use crate::row::Row;

pub struct Projection {
    fields: Vec<Field>,
    row: Row,
}

enum Field {
    Read(usize),
    Tenant(String),
    Null,
}

impl Projection {
    pub fn new(read: &Shape, staged: &Shape, tenant: Option<&str>) -> Self {
        let field = |column: &Column| match (read.names().position(|name| *name == column.name), tenant) {
            (Some(at), _) => Field::Read(at),
            (None, Some(name)) if column.source.name == Tenancy::SOURCE_COLUMN => Field::Tenant(name.to_owned()),
            (None, _) => Field::Null,
        };
        Self { fields: staged.columns.iter().map(field).collect(), row: Row::default() }
    }

    pub fn of(&mut self, read: &Row) -> &Row {
        self.row.clear();
        for field in &self.fields {
            let value = match field {
                Field::Read(at) => read.get(*at),
                Field::Tenant(name) => Some(name.as_bytes()),
                Field::Null => None,
            };
            match value {
                Some(value) => self.row.push_with(|out| out.extend_from_slice(value)),
                None => self.row.fields.push(None),
            }
        }
        &self.row
    }
}

/// The staged columns, each as the table that is read has it, since that decides how its values are checked.
pub fn as_read(staged: &Shape, read: &Shape) -> Shape {
    let own = |column: &Column| read.columns.iter().find(|own| own.name == column.name).unwrap_or(column).clone();
    Shape { columns: staged.columns.iter().map(own).collect(), ..staged.clone() }
}
