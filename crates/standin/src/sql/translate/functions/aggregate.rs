//! Aggregates, in a group or over a window. `install/aggregates.sql` has those that PostgreSQL lacks.

use super::super::conversion::converted;
use super::super::literal::as_number;
use super::super::select::sorted_by;
use super::super::value::Value;
use super::super::{Translator, blanks, clause};
use super::no_function;
use crate::failure::{Failure, Result};
use crate::sql::syntax::tree::Call;
use crate::sql::types::MAX_DIGITS;
use crate::sql::types::Type::{self, *};

const PLAIN: &[&str] = &["any_value", "avg", "bit_and", "bit_or", "bool_and", "bool_or", "count", "max", "min", "sum"];
const STATISTICS: &[&str] = &["stddev", "stddev_pop", "stddev_samp", "var_pop", "var_samp", "variance"];
pub const SORTING: &[&str] = &["listagg", "median", "percentile_cont", "percentile_disc"];

pub fn is_aggregate(name: &str) -> bool {
    [PLAIN, STATISTICS, SORTING].iter().any(|names| names.contains(&name))
}

/// The arguments of LISTAGG or a percentile.
pub struct Sorted {
    pub value: Value,
    pub order: String,
    /// The delimiter or the fraction.
    other: Option<Value>,
}

impl Translator<'_> {
    /// `filter` follows PostgreSQL's aggregate.
    pub(in super::super) fn aggregate(&mut self, call: &Call, filter: &str) -> Result<Value> {
        let name = call.name.as_str();
        if std::mem::replace(&mut self.block().is_in_aggregate, true) {
            return Err(Failure::refused("aggregate function calls may not have nested aggregate or window function"));
        }
        let value = if SORTING.contains(&name) {
            let sorted = self.sorted(call)?;
            self.check_sorting(call, &sorted)?;
            let order = clause("ORDER BY", &sorted.order);
            of_sorted(call, &sorted, |item| format!("array_agg({item}{order}) FILTER (WHERE {item} IS NOT NULL)"))
        } else {
            self.block().has_distinct_aggregate |= call.is_distinct && !call.is_approximate;
            plain(call, self.expressions(&call.arguments)?, filter)
        };
        self.reads.aggregate = true;
        self.read_rows();
        let block = self.block();
        block.is_in_aggregate = false;
        block.has_sum |= name != "min" && name != "max";
        value
    }

    fn check_sorting(&mut self, call: &Call, sorted: &Sorted) -> Result<()> {
        if call.name == "percentile_disc" {
            let refusal = || Failure::refused("PERCENTILE_DISC is an aggregate only as APPROXIMATE PERCENTILE_DISC");
            return call.is_approximate.then_some(()).ok_or_else(refusal);
        }
        let block = self.block();
        block.has_sorting_aggregate = true;
        if !sorted.order.is_empty() && *block.sorted_by.get_or_insert_with(|| sorted.order.clone()) != sorted.order {
            return Err(Failure::refused("within group ORDER BY clauses for aggregate functions must be the same"));
        }
        Ok(())
    }

    pub(super) fn sorted(&mut self, call: &Call) -> Result<Sorted> {
        let values = self.expressions(&call.arguments)?;
        let keys = self.expressions(call.within_group.iter().map(|sort| &sort.value))?;
        let order = sorted_by(&call.within_group, keys.iter().map(blanks::key));
        let sorted = match (call.name.as_str(), &values[..], &keys[..]) {
            ("listagg", [value, delimiter @ ..], _) if delimiter.len() < 2 => {
                Sorted { value: converted(value.clone(), Type::TEXT)?, order, other: delimiter.first().cloned() }
            }
            ("median", [value], []) => Sorted {
                order: super::super::select::directed(&blanks::key(value), false, false),
                value: value.clone(),
                other: Some(Value::typed("0.5", Decimal(1, 1))),
            },
            ("percentile_cont" | "percentile_disc", [fraction], [value]) => {
                Sorted { value: value.clone(), order, other: Some(fraction.clone()) }
            }
            _ => return Err(no_function(&call.name, &values)),
        };
        if sorted.other.as_ref().is_some_and(|other| other.reads.column) {
            return Err(Failure::refused(format!("the delimiter or the fraction of {} must be a constant", call.name)));
        }
        Ok(sorted)
    }
}

/// `gather` makes an array of the values in their order, without NULLs.
pub fn of_sorted(call: &Call, Sorted { value, other, .. }: &Sorted, gather: impl Fn(&str) -> String) -> Result<Value> {
    let (array, array_of) = (gather(&value.sql), |of: &str| gather(&format!("{}::{of}", value.sql)));
    let other = other.clone().unwrap_or_else(|| Value::text(""));
    if call.name == "listagg" {
        let delimiter = converted(other, Type::TEXT)?.sql;
        return Ok(Value::typed(format!("redshift.join_list({array}, {delimiter}, {})", call.is_distinct), Type::TEXT));
    }
    let fraction = format!("{}::numeric", other.sql);
    let (function, of) = match (value.of, value.of.digits()) {
        (of, _) if call.name == "percentile_disc" => {
            return Ok(Value::typed(format!("redshift.pick({array}, {fraction})"), of));
        }
        // The fraction's digits multiply with the value's.
        (_, Some((precision, scale))) => {
            let more = other.of.digits().map_or(MAX_DIGITS, |(_, places)| places).min(MAX_DIGITS - precision);
            let sql = format!("trunc(redshift.interpolate({}, {fraction}), {})", array_of("numeric"), scale + more);
            return Ok(Value::typed(sql, Decimal(precision + more, scale + more)));
        }
        (Real | Double | Other(_), _) => ("float8", Double),
        (of @ (Date | Timestamp | TimestampTz), _) => ("timestamptz", of),
        _ => return Err(no_function(&call.name, std::slice::from_ref(value))),
    };
    Ok(Value::typed(format!("redshift.interpolate({}, {fraction})", array_of(function)), of))
}

/// `after` follows PostgreSQL's aggregate: a filter, or a window.
pub fn plain(call: &Call, values: Vec<Value>, after: &str) -> Result<Value> {
    let name = call.name.as_str();
    let value = match &values[..] {
        [] if name == "count" => return Ok(Value::new(format!("(count(*){after})"), BigInt)),
        [value] if call.within_group.is_empty() && !call.ignores_nulls => value.clone(),
        _ => return Err(no_function(name, &values)),
    };
    let takes_any = matches!(name, "count" | "min" | "max" | "any_value");
    let value = match value.of {
        Literal(_) if !takes_any => as_number(&value)?,
        Null if !takes_any => converted(value, Integer)?,
        Literal(_) | Null => converted(value, Type::TEXT)?,
        _ => value,
    };
    let distinct = if call.is_distinct { "DISTINCT " } else { "" };
    let apply = |function: &str, sql: &str| format!("{function}({distinct}{sql}){after}");
    let (sql, of) = (&value.sql, value.of);
    Ok(match (name, of) {
        ("count", _) if call.is_distinct => Value::typed(apply(name, &blanks::key(&value)), BigInt),
        ("count", _) => Value::typed(apply(name, sql), BigInt),
        ("any_value", _) => Value::typed(format!("redshift.any_value({sql}){after}"), of),
        ("min" | "max", Super) => Value::typed(format!("redshift.super_{name}({sql}){after}"), of),
        ("min" | "max", Varbyte(_)) => {
            Value::typed(format!("decode({}, 'hex')", apply(name, &format!("encode({sql}, 'hex')"))), of)
        }
        ("min" | "max", Caseless) => return Err(Failure::unknown("MIN and MAX of case-insensitive text")),
        ("min" | "max", _) if of != Boolean => Value::typed(apply(name, sql), of),
        (_, Other(_)) | ("sum" | "avg", Interval | Months) => Value::typed(apply(name, sql), of),
        ("sum" | "avg", Super) => {
            Value::typed(format!("to_json({})", apply(name, &format!("redshift.only_number({sql})"))), of)
        }
        ("sum" | "avg", Decimal(_, scale)) => Value::typed(apply(name, sql), Decimal(MAX_DIGITS, scale)),
        ("sum" | "avg", _) if of.is_integer() => Value::typed(apply(name, sql), BigInt),
        ("bit_and" | "bit_or", _) if of.is_integer() => Value::typed(apply(name, sql), of),
        ("bit_and" | "bit_or", _) if of.is_number() => Value::typed(apply(name, &format!("{sql}::bigint")), BigInt),
        ("bool_and" | "bool_or", _) if of == Boolean || of.is_integer() => {
            Value::typed(apply(name, &converted(value.clone(), Boolean)?.sql), Boolean)
        }
        _ if of.is_number() && (STATISTICS.contains(&name) || name == "sum" || name == "avg") => {
            Value::typed(apply(name, &format!("{sql}::float8")), Double)
        }
        _ => return Err(no_function(name, &values)),
    })
}
