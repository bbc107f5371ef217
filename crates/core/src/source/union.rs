//! Makes one table of the tables that tenants have, each in a schema of its own.

use globset::{GlobBuilder, GlobMatcher};

use super::shape::Shape;
use super::table::{Column, SourceColumn, SourceTable};
use crate::failure::{Failure, Kind, Result};
use crate::name::listed;
use crate::spec::load::{LoadSpec, Relation, Tenancy};
use crate::types::ColumnType;

/// MySQL allows a database's name 64 characters.
const NAME_TYPE: ColumnType = ColumnType::Varchar(256);

pub fn is_glob(schema: &str) -> bool {
    schema.contains(['*', '?', '[', '{'])
}

pub fn matcher(glob: &str) -> Result<GlobMatcher, String> {
    let built = GlobBuilder::new(glob).case_insensitive(true).build();
    Ok(built.map_err(|why| format!("`{glob}` is not a glob: {}", why.kind()))?.compile_matcher())
}

pub fn tenant_of(table: &SourceTable) -> &str {
    table.relation.schema.as_deref().unwrap_or_default()
}

/// The tenant's name comes first, and leads the primary key.
pub fn union(spec: &LoadSpec, tables: &[SourceTable]) -> Result<SourceTable> {
    let Some(first) = tables.first() else {
        return Err(Kind::Source
            .because(format!("no schema that this user can see has a table that matches `{}`", spec.from))
            .remedy("Check `from`, and grant the user SELECT"));
    };
    let name =
        SourceColumn { nullable: false, orderable: true, ..SourceColumn::new(Tenancy::SOURCE_COLUMN, NAME_TYPE) };
    let mut columns = vec![(name, first)];
    for table in tables {
        for own in &table.columns {
            match columns.iter_mut().find(|(known, _)| known.name.eq_ignore_ascii_case(&own.name)) {
                Some((known, seen_in)) => {
                    let (nullable, orderable) = (known.nullable || own.nullable, known.orderable && own.orderable);
                    if !known.natural.holds(own.natural) && is_read(spec, own) {
                        if !own.natural.holds(known.natural) {
                            return Err(unlike_types(known, seen_in, own, table));
                        }
                        (*known, *seen_in) = (SourceColumn { name: known.name.clone(), ..own.clone() }, table);
                    }
                    (known.nullable, known.orderable) = (nullable, orderable);
                }
                None => columns.push((own.clone(), table)),
            }
        }
    }
    let key_of = |table: &SourceTable| listed(&table.primary_key).to_lowercase();
    let primary_key = match tables.iter().find(|other| key_of(other) != key_of(first)) {
        None if !first.primary_key.is_empty() => {
            [&[Tenancy::SOURCE_COLUMN.to_owned()], &first.primary_key[..]].concat()
        }
        Some(other) if spec.key.is_none() => {
            let [one, another] = [first, other].map(|table| format!("({}) in {}", key_of(table), table.relation));
            return Err(Kind::Schema
                .because(format!("the primary key is {one}, and {another}"))
                .remedy("Name the columns that are unique in each schema in `key:`"));
        }
        _ => Vec::new(),
    };
    Ok(SourceTable {
        // Which schemas match may change, and it stays the same table.
        relation: Relation { schema: Some("*".into()), name: spec.from.name.to_lowercase() },
        is_view: false,
        columns: columns.into_iter().map(|(column, _)| column).collect(),
        primary_key,
        instance: None,
        server_is_utc: first.server_is_utc,
        // On MySQL each tenant is a database.
        database: first.database.clone().filter(|database| database.cluster.is_some()),
    })
}

fn is_read(spec: &LoadSpec, column: &SourceColumn) -> bool {
    spec.columns.listed.iter().any(|listed| listed.from.eq_ignore_ascii_case(&column.name))
        || (spec.columns.keep_others && spec.columns.unread_at_source(&column.name).is_none())
}

fn unlike_types(known: &SourceColumn, seen_in: &SourceTable, own: &SourceColumn, table: &SourceTable) -> Failure {
    Kind::Schema
        .because(format!(
            "column `{}` is {} in {} and {} in {}, and neither type holds the other. Nothing was changed",
            own.name, known.native, seen_in.relation, own.native, table.relation
        ))
        .remedy("Give it one type at the source, or make it `retired` until it has one")
}

impl Shape {
    /// What is read of one tenant's table, where this is the shape of their union.
    pub fn of_tenant(&self, table: &SourceTable) -> Result<Self> {
        let own = |column: &Column| table.columns.iter().find(|own| own.name.eq_ignore_ascii_case(&column.source.name));
        let is_lacking = |column: &&Column| own(column).is_none() && column.source.name != Tenancy::SOURCE_COLUMN;
        if let Some(Column { source, .. }) = self.at(&self.key).chain(self.at(&self.cursor)).find(is_lacking) {
            return Err(Kind::Schema
                .because(format!("{} has no column `{}`, which is the key or a cursor", table.relation, source.name))
                .remedy("Add it there, or write `from` so that it leaves that schema out"));
        }
        let mut shape = self.narrowed(|at| own(&self.columns[at]).is_some());
        if shape.columns.is_empty() {
            return Err(Kind::Schema.because(format!("{} has none of the columns that are read", table.relation)));
        }
        for column in &mut shape.columns {
            column.source = own(column).unwrap_or(&column.source).clone();
        }
        Ok(Self { relation: table.relation.clone(), is_view: table.is_view, ..shape })
    }
}
