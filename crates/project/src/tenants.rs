//! `schema_column` and `missing_schema`: one table from many schemas.

use nightshift_core::name::Ident;
use nightshift_core::source::union;
use nightshift_core::spec::columns::{ColumnSpec, Policy};
use nightshift_core::spec::load::{LoadSpec, MissingSchema, Tenancy};

use crate::yaml::{Checker, Setting, Spanned};

pub const MISSING: [(&str, MissingSchema); 3] =
    [("fail", MissingSchema::Fail), ("keep", MissingSchema::Keep), ("remove", MissingSchema::Remove)];

pub fn has_glob(spec: &LoadSpec) -> bool {
    spec.from.schema.as_deref().is_some_and(union::is_glob)
}

/// Makes the schema's name a column that is read like any other, and has it lead a stated key.
pub fn add(
    check: &mut Checker,
    spec: &mut LoadSpec,
    at: &Spanned<String>,
    column: &Setting<String>,
    missing: MissingSchema,
) {
    if let Some(Err(why)) = spec.from.schema.as_deref().map(union::matcher) {
        return check.error(at, why);
    }
    let Some(stated) = column else {
        return check.error(at, format!("`{}` may match many schemas. Name the column that is to hold each one's name, as in `schema_column: tenant`", spec.from));
    };
    let Some(column): Option<Ident> = check.parse(stated, &stated.value) else { return };
    if spec.columns.listed.iter().any(|listed| listed.name == column) {
        return check
            .error(stated, format!("`{column}` is also among the `columns`. Give `schema_column` another name"));
    }
    let (name, from) = (column.clone(), Tenancy::SOURCE_COLUMN.to_owned());
    spec.columns.listed.insert(0, ColumnSpec { name, from, column_type: None, policy: Policy::Keep, encoding: None });
    if let Some(key) = spec.key.as_mut().filter(|key| !key.is_empty()) {
        key.retain(|name| !name.eq_ignore_ascii_case(column.as_str()));
        key.insert(0, column.to_string());
    }
    spec.tenancy = Some(Tenancy { column, missing });
}
