//! SUPER: paths, casts, and arrays and objects as tables. What does not fit gives NULL, as in Redshift's lax mode.

use super::Translator;
use super::conversion::{converted, or_null};
use super::value::{Output, Value};
use crate::failure::{Failure, Result};
use crate::sql::lexer::quote_literal;
use crate::sql::syntax::tree::{Expr, Table};
use crate::sql::types::Type;

fn require_super(value: &Value) -> Result<&str> {
    match value.of {
        Type::Super => Ok(&value.sql),
        other => Err(Failure::refused(format!("a path or unnesting needs a SUPER value, not one of type {other}"))),
    }
}

pub fn attribute(object: Value, name: &str) -> Result<Value> {
    Ok(Value::new(format!("redshift.known({} -> {})", require_super(&object)?, quote_literal(name)), Type::Super))
}

pub fn element(array: Value, index: Value) -> Result<Value> {
    let array = require_super(&array)?;
    Ok(Value::new(
        match index.of.is_text() {
            true => format!("redshift.known({array} -> {})", converted(index, Type::TEXT)?.sql),
            false => format!("redshift.element({array}, {})", converted(index, Type::Integer)?.sql),
        },
        Type::Super,
    ))
}

pub fn to_super(value: &Value) -> String {
    match value.of {
        // Only its exponent tells a float from a decimal.
        Type::Real | Type::Double => format!("redshift.float_as_super({})", value.sql),
        of if of.is_text() => format!("to_json({}::text)", value.sql),
        _ => format!("to_json({})", value.sql),
    }
}

pub fn from_super(sql: &str, to: Type) -> String {
    match to {
        Type::Boolean => format!("redshift.super_boolean({sql})"),
        _ if to.is_text() => format!("redshift.super_text({sql})"),
        _ if to.is_number() => or_null(&format!("redshift.super_number({sql})"), to),
        _ => or_null(&format!("redshift.super_text({sql})"), to),
    }
}

impl Translator<'_> {
    /// `array AS element AT index`.
    pub(super) fn elements(&mut self, table: &Table, array: &Expr, index: Option<&str>) -> Result<String> {
        let element = table.alias.as_deref().ok_or_else(|| Failure::refused("an unnested array needs an alias"))?;
        self.each("elements", array, None, element, index.map(|name| (name, Type::BigInt)))
    }

    /// `UNNEST(array) WITH OFFSET AS name (element, index)`.
    pub(super) fn unnest(&mut self, table: &Table, array: &Expr, has_offset: bool) -> Result<String> {
        let (element, index) = match &table.columns[..] {
            [element] => (element, "offset_col"),
            [element, index] if has_offset => (element, index.as_str()),
            _ => return Err(Failure::refused("UNNEST needs an alias that names its column")),
        };
        self.each("elements", array, table.alias.clone(), element, has_offset.then_some((index, Type::BigInt)))
    }

    /// `UNPIVOT object AS value AT name`.
    pub(super) fn attributes(&mut self, table: &Table, object: &Expr, name: Option<&str>) -> Result<String> {
        let value = table.alias.as_deref().ok_or_else(|| Failure::refused("an unpivoted object needs an alias"))?;
        self.each("attributes", object, None, value, name.map(|name| (name, Type::TEXT)))
    }

    fn each(
        &mut self,
        function: &str,
        of: &Expr,
        alias: Option<String>,
        value: &str,
        place: Option<(&str, Type)>,
    ) -> Result<String> {
        let whole = self.expression(of)?;
        self.block().unnested.push(value.into());
        let columns = [(value, Type::Super)].into_iter().chain(place);
        let columns: Vec<_> = columns.map(|(name, of)| Output { name: name.into(), of, is_of_table: true }).collect();
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        let rows = format!(
            "SELECT value{} FROM redshift.{function}({})",
            place.map_or("", |_| ", place"),
            require_super(&whole)?
        );
        Ok(format!("LATERAL ({rows}) AS {}", self.add_table(None, alias, columns, &names)?))
    }
}
