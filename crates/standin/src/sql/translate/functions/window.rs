//! Window functions.

use super::super::conversion::converted;
use super::super::select::{directed, sorted_by};
use super::super::value::Value;
use super::super::{Translator, blanks, clause, listed};
use super::aggregate::{self, SORTING};
use super::no_function;
use crate::failure::{Failure, Result};
use crate::sql::syntax::tree::{Call, Window};
use crate::sql::types::Type::*;

pub const NEED_A_WINDOW: &[&str] = &[
    "cume_dist",
    "dense_rank",
    "first_value",
    "lag",
    "last_value",
    "lead",
    "nth_value",
    "ntile",
    "percent_rank",
    "rank",
    "ratio_to_report",
    "row_number",
];
const WHOLE: &str = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING";

/// The parts of an OVER clause, as SQL.
struct Over {
    partition: String,
    order: String,
    reversed: String,
}

impl Over {
    fn by(&self, order: &str, frame: &str) -> String {
        format!(" OVER ({}{} {frame})", clause("PARTITION BY", &self.partition), clause("ORDER BY", order))
    }
}

impl Translator<'_> {
    pub(super) fn window(&mut self, call: &Call) -> Result<Value> {
        let (Some(window), name) = (&call.window, call.name.as_str()) else { return Err(no_function(&call.name, &[])) };
        check(call, window)?;
        let partition = listed(self.expressions(&window.partition)?.iter().map(blanks::key));
        let keys: Vec<_> =
            self.expressions(window.order.iter().map(|sort| &sort.value))?.iter().map(blanks::key).collect();
        let reversed =
            window.order.iter().zip(&keys).map(|(sort, key)| directed(key, !sort.is_descending, !sort.has_nulls_first));
        let over = Over { partition, reversed: listed(reversed), order: sorted_by(&window.order, keys.into_iter()) };
        let value = if SORTING.contains(&name) {
            let sorted = self.sorted(call)?;
            let whole = over.by(&sorted.order, WHOLE);
            aggregate::of_sorted(call, &sorted, |item| {
                format!("array_agg({item}) FILTER (WHERE {item} IS NOT NULL){whole}")
            })
        } else {
            applied(call, self.expressions(&call.arguments)?, &over, window.frame.as_deref().unwrap_or_default())
        };
        if self.reads.window || self.block().is_in_aggregate {
            return Err(Failure::refused("a window function cannot stand inside another, or inside an aggregate"));
        }
        (self.reads.window, self.block().has_window) = (true, true);
        self.read_rows();
        value
    }
}

fn check(call: &Call, window: &Window) -> Result<()> {
    let (name, is_ordered, is_framed) = (call.name.as_str(), !window.order.is_empty(), window.frame.is_some());
    let takes_partition = SORTING.contains(&name) || name == "ratio_to_report";
    let takes_frame = !takes_partition && (aggregate::is_aggregate(name) || name.ends_with("_value"));
    let cause = match () {
        () if takes_partition && (is_ordered || is_framed) => {
            format!("the window of {name} takes no ORDER BY or frame")
        }
        () if takes_frame && is_ordered && !is_framed => {
            "Aggregate window functions with an ORDER BY clause require a frame clause".into()
        }
        () if is_framed && !takes_frame => format!("Frame clause should not be specified for window function {name}"),
        () if matches!(name, "lag" | "lead") && !is_ordered => {
            format!("window function {name} requires an ORDER BY clause")
        }
        () if call.is_distinct && name != "listagg" => "WINDOW definition is not supported with DISTINCT".into(),
        () if matches!(name, "any_value" | "bit_and" | "bit_or") => format!("{name} is no window function"),
        () => return Ok(()),
    };
    Err(Failure::refused(cause))
}

fn applied(call: &Call, values: Vec<Value>, over: &Over, frame: &str) -> Result<Value> {
    let (name, window) = (call.name.as_str(), over.by(&over.order, frame));
    if aggregate::is_aggregate(name) {
        return aggregate::plain(call, values, &window);
    }
    let count = |value: Option<&Value>| {
        value.map_or(Ok("1".into()), |value| converted(value.clone(), Integer).map(|count| count.sql))
    };
    Ok(match (name, &values[..]) {
        ("row_number", []) => Value::typed(format!("row_number(){window}"), BigInt),
        ("rank" | "dense_rank", []) => Value::typed(format!("{name}(){window}"), BigInt),
        ("cume_dist" | "percent_rank", []) => Value::typed(format!("{name}(){window}"), Double),
        ("ntile", [buckets]) => Value::typed(format!("ntile({}){window}", count(Some(buckets))?), BigInt),
        ("ratio_to_report", [value]) => {
            let value = converted(value.clone(), Double)?.sql;
            Value::typed(format!("{value} / nullif(sum({value}){window}, 0)"), Double)
        }
        ("first_value" | "last_value", [value])
        | ("lag" | "lead", [value] | [value, _])
        | ("nth_value", [value, _]) => {
            let (of, nth) = (value.clone().settled().of, count(values.get(1))?);
            let sql = converted(value.clone(), if of == Null { Varchar(None) } else { of })?.sql;
            let earlier = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING";
            let known = |end: &str, window: &str| format!("(redshift.{end}_known({sql}, {nth}){window})[{nth}]");
            let sql = match name {
                "first_value" | "last_value" if !call.ignores_nulls => format!("{name}({sql}){window}"),
                _ if !call.ignores_nulls || nth == "0" => format!("{name}({sql}, {nth}){window}"),
                "lag" => known("last", &over.by(&over.order, earlier)),
                "lead" => known("last", &over.by(&over.reversed, earlier)),
                "last_value" => known("last", &window),
                _ => known("first", &window),
            };
            Value::typed(sql, of)
        }
        _ => return Err(no_function(name, &values)),
    })
}
