//! Functions of dates and times. `install/times.sql` has those that PostgreSQL lacks.

use super::super::value::Value;
use super::table::{Function, from_table, function};
use crate::failure::{Failure, Result};
use crate::sql::syntax::tree::{Call, Form};
use crate::sql::types::Type::{self, *};

const TEXT: Type = Type::TEXT;
const COMPARE: &str = "($1 > $2)::integer - ($1 < $2)::integer";

pub const TABLE: &[Function] = &[
    function("add_months", &[Timestamp, BigInt], Timestamp, "redshift.add_months($1, $2)"),
    function("age", &[Timestamp, Timestamp], Interval, "age($1, $2)"),
    function("age", &[Timestamp], Interval, "age($1)"),
    function("convert_timezone", &[TEXT, Timestamp], Timestamp, "timezone($1, timezone('UTC', $2))"),
    function("convert_timezone", &[TEXT, TimestampTz], Timestamp, "timezone($1, $2)"),
    function("convert_timezone", &[TEXT, TEXT, Timestamp], Timestamp, "timezone($2, timezone($1, $3))"),
    function("current_date", &[], Date, "$0"),
    function("current_time", &[], TimeTz, "$0"),
    function("current_timestamp now", &[], TimestampTz, "now()"),
    function("date", &[Date], Date, "$1"),
    function("date_cmp", &[Date, Date], Integer, COMPARE),
    function("date_cmp_timestamp", &[Date, Timestamp], Integer, COMPARE),
    function("date_cmp_timestamptz", &[Date, TimestampTz], Integer, COMPARE),
    function("date_part datepart pgdate_part", &[TEXT, Timestamp], Double, "redshift.part_of($1, $2)"),
    function("date_part datepart pgdate_part", &[TEXT, Interval], Double, "redshift.part_of($1, $2)"),
    function("date_part datepart pgdate_part", &[TEXT, Time], Double, "redshift.part_of($1, $2)"),
    function("date_part datepart pgdate_part", &[TEXT, TimeTz], Double, "redshift.part_of($1, $2)"),
    function("date_part datepart pgdate_part", &[TEXT, TimestampTz], Double, "redshift.part_of($1, $2)"),
    function("date_part_year", &[Date], Integer, "extract(year FROM $1)"),
    function("date_trunc", &[TEXT, Timestamp], Timestamp, "date_trunc($1, $2)"),
    function("date_trunc", &[TEXT, TimestampTz], TimestampTz, "date_trunc($1, $2)"),
    function("dateadd date_add", &[TEXT, BigInt, Timestamp], Timestamp, "redshift.dateadd($1, $2, $3)"),
    function("dateadd date_add", &[TEXT, BigInt, Time], Time, "$3 + $2 * redshift.time_unit($1)"),
    function("dateadd date_add", &[TEXT, BigInt, TimeTz], TimeTz, "$3 + $2 * redshift.time_unit($1)"),
    function("datediff date_diff", &[TEXT, Timestamp, Timestamp], BigInt, "redshift.datediff($1, $2, $3)"),
    function("datediff date_diff", &[TEXT, Time, Time], BigInt, "redshift.datediff($1, $2, $3)"),
    function("datediff date_diff", &[TEXT, TimeTz, TimeTz], BigInt, "redshift.datediff($1, $2::time, $3::time)"),
    function("getdate sysdate", &[], Timestamp, "redshift.$0()"),
    function("interval_cmp", &[Interval, Interval], Integer, COMPARE),
    function("last_day", &[Timestamp], Date, "redshift.last_day($1)"),
    function("localtime", &[], Time, "$0"),
    function("localtimestamp", &[], Timestamp, "$0"),
    function("months_between", &[Timestamp, Timestamp], Double, "redshift.months_between($1, $2)"),
    function("next_day", &[Date, TEXT], Date, "redshift.next_day($1, $2)"),
    function("timeofday", &[], TEXT, "timeofday()"),
    function("timestamp_cmp", &[Timestamp, Timestamp], Integer, COMPARE),
    function("timestamp_cmp_date", &[Timestamp, Date], Integer, COMPARE),
    function("timestamp_cmp_timestamptz", &[Timestamp, TimestampTz], Integer, COMPARE),
    function("timestamptz_cmp", &[TimestampTz, TimestampTz], Integer, COMPARE),
    function("timestamptz_cmp_date", &[TimestampTz, Date], Integer, COMPARE),
    function("timestamptz_cmp_timestamp", &[TimestampTz, Timestamp], Integer, COMPARE),
    function("timezone", &[TEXT, Timestamp], TimestampTz, "timezone($1, $2)"),
    function("timezone", &[TEXT, TimestampTz], Timestamp, "timezone($1, $2)"),
    function("to_char", &[Timestamp, TEXT], TEXT, "to_char($1, replace($2, 'TZ', '\"UTC\"'))"),
    function("to_char", &[TimestampTz, TEXT], TEXT, "to_char($1, $2)"),
    function("to_char", &[Time, TEXT], TEXT, "to_char(DATE '2000-01-01' + $1, $2)"),
    function("to_date", &[TEXT, TEXT, Boolean], Date, "redshift.read_moment($1, $2, $3)").or(&["false"]),
    function("to_timestamp", &[TEXT, TEXT, Boolean], TimestampTz, "redshift.read_moment($1, $2, $3)").or(&["false"]),
    function("trunc", &[Date], Date, "$1"),
];

/// Each part's name, and its other spellings.
const PARTS: &[(&str, &str)] = &[
    ("millennium", "millennia mil mils"),
    ("century", "centuries c cent cents"),
    ("decade", "decades dec decs"),
    ("year", "years y yr yrs"),
    ("quarter", "quarters qtr qtrs"),
    ("month", "months mon mons"),
    ("week", "weeks w"),
    ("day", "days d"),
    ("dow", "dayofweek dw weekday"),
    ("doy", "dayofyear dy yearday"),
    ("hour", "hours h hr hrs"),
    ("minute", "minutes m min mins"),
    ("second", "seconds s sec secs"),
    ("millisecond", "milliseconds ms msec msecs msecond mseconds millisec millisecs millisecon"),
    ("microsecond", "microseconds us usec usecs usecond useconds microsec microsecs"),
    ("epoch", "epoch"),
    ("timezone", "timezone"),
    ("timezone_hour", "timezone_hour"),
    ("timezone_minute", "timezone_minute"),
];
const TAKE_A_PART: &[&str] =
    &["dateadd", "date_add", "datediff", "date_diff", "date_part", "datepart", "pgdate_part", "extract", "date_trunc"];

/// The full name of the date part that a call begins with.
pub fn date_part(call: &Call) -> Result<Option<Value>> {
    let Some(first) = call.arguments.first().filter(|_| TAKE_A_PART.contains(&call.name.as_str())) else {
        return Ok(None);
    };
    let given = match (&*first.form, call.name.as_str()) {
        (Form::Text(text), _) => text.to_ascii_lowercase(),
        // These take an expression, and so a bare word is a column.
        (_, "date_trunc" | "date_add" | "date_diff") => return Ok(None),
        (Form::Name(parts), _) => parts.join("."),
        _ => return Err(Failure::refused("a date part must be a word or a literal").at(first.at)),
    };
    let part = PARTS.iter().find(|(name, others)| *name == given || others.split(' ').any(|other| other == given));
    let unknown = || Failure::refused(format!("Invalid datetime part \"{given}\"")).at(first.at);
    part.map(|(name, _)| Some(Value::text(name))).ok_or_else(unknown)
}

pub fn call(name: &str, values: &[Value]) -> Option<Result<Value>> {
    let ("extract", [part, value]) = (name, values) else { return None };
    let of = match value.of {
        TimestampTz => Double,
        _ if part.literal().as_deref() == Some("epoch") => BigInt,
        _ => Integer,
    };
    // Unlike DATE_PART, it leaves out both the larger units and the smaller.
    let is_micro = part.literal().as_deref() == Some("microsecond");
    let whole = |part: Value| match of {
        _ if is_micro => Value::typed(format!("{}::integer % 1000", part.sql), of),
        Double => part,
        _ => Value::typed(format!("trunc({})", part.sql), of),
    };
    Some(from_table("date_part", values.to_vec()).map(whole))
}
