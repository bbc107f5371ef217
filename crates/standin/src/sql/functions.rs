//! The built-in functions that a statement may call. Any other is refused.

use super::{
    catalogue::LEADER_ONLY,
    cursor::{Cursor, contains, split_commas},
    expression::translate,
    lexer::{Token, quote_literal},
    types::cast_target,
};
use crate::failure::{Failure, Result};

/// PostgreSQL has these under the same name, or `install/functions.sql` supplies them.
const SAME_NAME: &[&str] = &[
    "abs",
    "acos",
    "add_months",
    "ascii",
    "asin",
    "atan",
    "atan2",
    "btrim",
    "cbrt",
    "ceil",
    "ceiling",
    "char_length",
    "character_length",
    "charindex",
    "chr",
    "coalesce",
    "convert_timezone",
    "cos",
    "cot",
    "cume_dist",
    "current_database",
    "current_setting",
    "date_part_year",
    "date_trunc",
    "degrees",
    "dense_rank",
    "exp",
    "floor",
    "from_hex",
    "getdate",
    "greatest",
    "grouping",
    "initcap",
    "lag",
    "last_day",
    "lead",
    "least",
    "left",
    "len",
    "length",
    "ln",
    "log",
    "lower",
    "lpad",
    "ltrim",
    "md5",
    "mod",
    "now",
    "ntile",
    "nullif",
    "obj_description",
    "col_description",
    "octet_length",
    "percent_rank",
    "percentile_cont",
    "percentile_disc",
    "pg_backend_pid",
    "pg_get_userbyid",
    "pg_last_copy_count",
    "pg_last_unload_count",
    "pi",
    "position",
    "pow",
    "power",
    "quote_ident",
    "quote_literal",
    "radians",
    "random",
    "rank",
    "regexp_count",
    "regexp_instr",
    "regexp_replace",
    "regexp_substr",
    "repeat",
    "replace",
    "reverse",
    "right",
    "round",
    "row_number",
    "rpad",
    "rtrim",
    "sha2",
    "sign",
    "sin",
    "split_part",
    "sqrt",
    "strpos",
    "strtol",
    "substring",
    "tan",
    "timezone",
    "to_char",
    "to_date",
    "to_hex",
    "to_number",
    "to_timestamp",
    "translate",
    "trim",
    "trunc",
    "upper",
    "version",
];
/// As window functions with an ORDER BY, these need a frame.
const AGGREGATES: &[&str] = &[
    "any_value",
    "avg",
    "bit_and",
    "bit_or",
    "bool_and",
    "bool_or",
    "count",
    "first_value",
    "last_value",
    "max",
    "min",
    "nth_value",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "sum",
    "var_pop",
    "var_samp",
    "variance",
];

/// Translates a call to `name`. The cursor is at its arguments, and moves past what is used.
pub fn translate_call(name: &str, cursor: &mut Cursor) -> Result<String> {
    let inner = cursor.group()?;
    let arguments = split_commas(inner);
    Ok(match (name, &arguments[..]) {
        ("cast", _) => {
            let mut inner = Cursor(inner);
            let value = translate(inner.until("as"))?;
            inner.expect("as")?;
            let target = cast_target(&mut inner)?;
            inner.expect_end()?;
            format!("cast({value} as {target})")
        }
        ("convert", [target, value]) => {
            let mut target = Cursor(target);
            let sql = format!("cast({} as {})", translate(value)?, cast_target(&mut target)?);
            target.expect_end()?;
            sql
        }
        ("extract", _) => {
            let mut inner = Cursor(inner);
            let part = date_part(inner.until("from"))?;
            inner.expect("from")?;
            let whole = if part == "'epoch'" { "bigint" } else { "integer" };
            format!("trunc(date_part({part}, {}))::{whole}", translate(inner.rest())?)
        }
        ("date_part" | "datepart" | "pgdate_part", [part, value]) => {
            format!("date_part({}, {})", date_part(part)?, translate(value)?)
        }
        ("dateadd" | "datediff", [part, first, second]) => {
            format!("{name}({}, {}, {})", date_part(part)?, translate(first)?, translate(second)?)
        }
        ("pg_get_viewdef", [view] | [view, _]) => format!("redshift.view_definition({})", translate(view)?),
        ("format_type", [_, _]) => format!("redshift.type_name({})", translate(inner)?),
        ("pg_get_constraintdef", [key] | [key, _]) => format!("redshift.key_definition({})", translate(key)?),
        // A constant is worked out on the leader node, which takes a DECIMAL.
        ("ln", [[Token::Number(constant)]]) => format!("ln({constant}::double precision)"),
        ("date", [value]) => format!("date({})", translate(value)?),
        ("nvl" | "isnull", _) => format!("coalesce({})", translate(inner)?),
        ("nvl2", [test, present, absent]) => format!(
            "case when ({}) is not null then {} else {} end",
            translate(test)?,
            translate(present)?,
            translate(absent)?
        ),
        ("decode", [value, cases @ ..]) if cases.len() >= 2 => decode(value, cases)?,
        ("concat", [left, right]) => {
            format!("(({})::text || ({}))", translate(left)?, translate(right)?)
        }
        ("median", [value]) => {
            format!("percentile_cont(0.5) within group (order by {})", translate(value)?)
        }
        ("listagg", [value]) => listagg(value, "''", cursor)?,
        ("listagg", [value, delimiter]) => listagg(value, &translate(delimiter)?, cursor)?,
        _ if AGGREGATES.contains(&name) => {
            check_aggregate(inner, *cursor)?;
            format!("{name}({})", translate(inner)?)
        }
        _ if SAME_NAME.contains(&name) || LEADER_ONLY.contains(&name) => {
            format!("{name}({})", translate(inner)?)
        }
        _ => {
            return Err(Failure::new(format!(
                "function {name} with {} argument(s) does not exist in Redshift, \
                 or the stand-in does not know it",
                arguments.len()
            )));
        }
    })
}

fn check_aggregate(arguments: &[Token], mut after: Cursor) -> Result<()> {
    if contains(arguments, "order by") {
        return Err(Failure::not_in_redshift("ORDER BY among an aggregate's arguments"));
    }
    if after.eat("over")
        && let Some(window) = after.eat_group()
        && contains(window, "order by")
        && !contains(window, "rows")
    {
        return Err(Failure::new("Aggregate window functions with an ORDER BY clause require a frame clause"));
    }
    Ok(())
}

/// Unlike a simple CASE, DECODE finds NULL equal to NULL.
fn decode(value: &[Token], cases: &[&[Token]]) -> Result<String> {
    let value = translate(value)?;
    // The value is repeated for each case, so nested calls would grow exponentially.
    if value.len() * cases.len() > 1 << 20 {
        return Err(Failure::unknown("a DECODE of this size"));
    }
    let mut sql = String::from("case");
    for case in cases.chunks(2) {
        sql += &match case {
            [search, result] => {
                format!(" when ({value}) is not distinct from ({}) then {}", translate(search)?, translate(result)?)
            }
            default => format!(" else {}", translate(&default.concat())?),
        };
    }
    Ok(sql + " end")
}

fn listagg(value: &[Token], delimiter: &str, after: &mut Cursor) -> Result<String> {
    let value = translate(value)?;
    let order = if after.eat("within group") { translate(after.group()?)? } else { String::new() };
    if !after.eat("over") {
        return Ok(format!("listagg({value}, {delimiter} {order})"));
    }
    let partition = translate(after.group()?)?;
    Ok(format!(
        "listagg({value}, {delimiter}) over ({partition} {order} \
         rows between unbounded preceding and unbounded following)"
    ))
}

/// The date part's full name, as a literal.
fn date_part(tokens: &[Token]) -> Result<String> {
    let [Token::Word(part) | Token::Quoted(part) | Token::Text(part)] = tokens else {
        return Err(Cursor(tokens).unexpected());
    };
    Ok(quote_literal(match part.to_ascii_lowercase().as_str() {
        "millennium" | "millennia" | "mil" | "mils" => "millennium",
        "century" | "centuries" | "c" | "cent" | "cents" => "century",
        "decade" | "decades" | "dec" | "decs" => "decade",
        "year" | "years" | "y" | "yr" | "yrs" => "year",
        "quarter" | "quarters" | "qtr" | "qtrs" => "quarter",
        "month" | "months" | "mon" | "mons" => "month",
        "week" | "weeks" | "w" => "week",
        "day" | "days" | "d" => "day",
        "dayofweek" | "dow" | "dw" | "weekday" => "dow",
        "dayofyear" | "doy" | "dy" | "yearday" => "doy",
        "hour" | "hours" | "h" | "hr" | "hrs" => "hour",
        "minute" | "minutes" | "m" | "min" | "mins" => "minute",
        "second" | "seconds" | "s" | "sec" | "secs" => "second",
        "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" => "millisecond",
        "microsecond" | "microseconds" | "us" | "usec" | "usecs" => "microsecond",
        "epoch" => "epoch",
        _ => return Err(Failure::new(format!("Invalid datetime part \"{part}\""))),
    }))
}
