//! The built-in functions that a statement may call. Any other is refused.

mod aggregate;
mod conditional;
mod json;
mod numbers;
mod rounding;
mod system;
mod table;
mod text;
mod times;
mod window;

pub use table::from_table;

use super::value::Value;
use super::{Translator, listed};
use crate::failure::{Failure, Result};
use crate::sql::lexer::quote_identifier;
use crate::sql::syntax::tree::Call;
use crate::sql::types::Type;

impl Translator<'_> {
    pub(super) fn call(&mut self, call: &Call) -> Result<Value> {
        let name = call.name.as_str();
        // Redshift reserves the prefix `f_` for functions of the user's own.
        if call.schema.is_some() || name.starts_with("f_") {
            return self.own_function(call);
        }
        if call.window.is_some() {
            return self.window(call);
        }
        if aggregate::is_aggregate(name) {
            return self.aggregate(call, "");
        }
        if window::NEED_A_WINDOW.contains(&name) {
            return Err(Failure::refused(format!("window function {name} requires an OVER clause")));
        }
        if call.is_distinct || call.ignores_nulls || !call.within_group.is_empty() {
            return Err(no_function(name, &self.expressions(&call.arguments)?));
        }
        if system::LEADER_ONLY.contains(&name) {
            self.leader_function = Some(name.into());
        }
        let part = times::date_part(call)?;
        let others = self.expressions(call.arguments.iter().skip(usize::from(part.is_some())))?;
        let values: Vec<_> = part.into_iter().chain(others).collect();
        if matches!(name, "grouping" | "grouping_id") {
            self.reads.aggregate = true;
            let keys = listed(values.into_iter().map(|value| self.grouped_by(value)));
            return Ok(Value::new(format!("grouping({keys})"), Type::Integer));
        }
        let rules = [conditional::call, rounding::call, text::call, times::call, json::call];
        rules.iter().find_map(|rule| rule(name, &values)).unwrap_or_else(|| from_table(name, values))
    }

    fn own_function(&mut self, call: &Call) -> Result<Value> {
        if call.schema.as_deref().is_some_and(|schema| schema.starts_with("redshift")) || call.window.is_some() {
            return Err(no_function(&call.name, &[]));
        }
        let schema = call.schema.as_deref().map_or_else(String::new, |schema| quote_identifier(schema) + ".");
        let arguments = listed(self.expressions(&call.arguments)?.into_iter().map(|value| value.sql));
        Ok(Value::new(format!("{schema}{}({arguments})", quote_identifier(&call.name)), Type::OTHER))
    }
}

fn no_function(name: &str, values: &[Value]) -> Failure {
    let types = listed(values.iter().map(|value| value.of.to_string()));
    match system::is_lacking(name) {
        true => Failure::unknown(format!("function {name}({types})")),
        false => Failure::refused(format!("function {name}({types}) does not exist")),
    }
}
