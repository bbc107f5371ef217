//! Functions that a signature and a template describe, and the choice among those of one name.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::super::conversion::converted;
use super::super::value::Value;
use super::{json, no_function, numbers, system, text, times};
use crate::failure::Result;
use crate::sql::types::Type::{self, *};

pub struct Function {
    /// With spaces between them.
    names: &'static str,
    takes: &'static [Type],
    /// The SQL of the last arguments, where they are left out.
    defaults: &'static [&'static str],
    gives: Type,
    /// `$1` is the first argument, and `$0` the name that was called.
    sql: &'static str,
}

pub const fn function(names: &'static str, takes: &'static [Type], gives: Type, sql: &'static str) -> Function {
    Function { names, takes, defaults: &[], gives, sql }
}

impl Function {
    pub const fn or(self, defaults: &'static [&'static str]) -> Self {
        Self { defaults, ..self }
    }

    /// Nothing if the values do not fit.
    fn cost(&self, values: &[Value]) -> Option<u32> {
        let fits = (self.takes.len() - self.defaults.len()..=self.takes.len()).contains(&values.len());
        values.iter().zip(self.takes).map(|(value, to)| cost(value.of, *to)).sum::<Option<u32>>().filter(|_| fits)
    }
}

/// How far Redshift goes to convert an argument by itself.
fn cost(from: Type, to: Type) -> Option<u32> {
    let is_alike = |test: fn(Type) -> bool| test(from) && test(to);
    Some(match (from, to) {
        (Caseless, _) => return None,
        _ if from == to || to.is_other() || is_alike(Type::is_text) || is_alike(Type::is_bytes) => 0,
        _ if from.is_untyped() || from.is_other() || is_alike(Type::is_integer) || is_alike(Type::is_interval) => 1,
        (Date, Timestamp) => 1,
        (_, Double) if from.is_number() => 2,
        _ if is_alike(Type::is_moment) || is_alike(Type::is_time) => 2,
        _ if from.is_text() && (to.is_moment() || to == Double) => 3,
        (_, Varchar(_)) if from.is_number() || from.is_moment() || from.is_time() || from.is_interval() => 3,
        (_, Boolean) if from.is_integer() => 3,
        (_, Super) if from.is_text() || from.is_number() || from == Boolean => 3,
        _ => return None,
    })
}

static BY_NAME: LazyLock<HashMap<&str, Vec<&Function>>> = LazyLock::new(|| {
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    for function in [text::TABLE, numbers::TABLE, times::TABLE, json::TABLE, system::TABLE].into_iter().flatten() {
        function.names.split(' ').for_each(|name| by_name.entry(name).or_default().push(function));
    }
    by_name
});

/// Of those that fit equally well, the first is taken.
pub fn from_table(name: &str, values: Vec<Value>) -> Result<Value> {
    let fitting =
        BY_NAME.get(name).into_iter().flatten().filter_map(|function| Some((function.cost(&values)?, function)));
    let Some((_, function)) = fitting.min_by_key(|(cost, _)| *cost) else {
        return Err(match values.iter().any(|value| value.of == Caseless) {
            true => crate::failure::Failure::unknown(format!("function {name} on case-insensitive text")),
            false => no_function(name, &values),
        });
    };
    let left_out = &function.defaults[function.defaults.len() - (function.takes.len() - values.len())..];
    let mut arguments = vec![name.to_owned()];
    for (value, to) in values.into_iter().zip(function.takes) {
        arguments.push(converted(value, *to)?.sql);
    }
    arguments.extend(left_out.iter().map(|sql| (*sql).to_owned()));
    let mut pieces = function.sql.split('$');
    let mut sql = pieces.next().unwrap_or_default().to_owned();
    for (number, rest) in pieces.map(|piece| piece.split_at(1)) {
        sql.extend([number.parse().map_or("", |at: usize| &arguments[at]), rest]);
    }
    Ok(Value::typed(sql, function.gives))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_template_names_only_its_own_arguments() {
        for function in BY_NAME.values().flatten() {
            let is_own = |piece: &str| piece[..1].parse().is_ok_and(|at: usize| at <= function.takes.len());
            assert!(function.sql.split('$').skip(1).all(is_own), "{}", function.names);
            assert!(function.defaults.len() <= function.takes.len(), "{}", function.names);
        }
    }
}
