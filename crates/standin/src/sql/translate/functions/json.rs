//! Functions of JSON text and of SUPER values. `install/super.sql` and `install/arrays.sql` have their bodies.

use super::super::conversion::converted;
use super::super::listed;
use super::super::value::Value;
use super::table::{Function, function};
use crate::failure::Result;
use crate::sql::types::Type::{self, *};

const TEXT: Type = Type::TEXT;
const BYTES: Type = Type::BYTES;
const MAX_PATH: usize = 5;

pub const TABLE: &[Function] = &[
    function("is_valid_json", &[TEXT], Boolean, "redshift.is_json_of($1, 'object')"),
    function("is_valid_json_array", &[TEXT], Boolean, "redshift.is_json_of($1, 'array')"),
    function("json_array_length", &[TEXT, Boolean], Integer, "json_array_length(redshift.json_of($1, 'array', $2))")
        .or(&["false"]),
    function(
        "json_extract_array_element_text",
        &[TEXT, Integer, Boolean],
        TEXT,
        "redshift.element(redshift.json_of(CASE WHEN $2 IS NOT NULL THEN $1 END, 'array', $3), $2) #>> '{}'",
    )
    .or(&["false"]),
    function("can_json_parse", &[TEXT], Boolean, "redshift.can_parse_super($1)"),
    function("can_json_parse", &[BYTES], Boolean, "redshift.can_parse_super(convert_from($1, 'UTF8'))"),
    function("json_parse", &[TEXT], Super, "redshift.parse_super($1)"),
    function("json_parse", &[BYTES], Super, "redshift.parse_super(convert_from($1, 'UTF8'))"),
    function("json_serialize", &[Super], TEXT, "redshift.serialize($1)"),
    function("json_serialize_to_varbyte", &[Super], BYTES, "convert_to(coalesce($1::text, 'null'), 'UTF8')"),
    function("json_size", &[Super], Integer, "octet_length(coalesce($1::text, 'null'))"),
    function("json_typeof", &[Super], TEXT, "coalesce(json_typeof($1), 'null')"),
    function("decimal_precision", &[Super], Integer, "length(translate(redshift.only_number($1)::text, '-.', ''))"),
    function("decimal_scale", &[Super], Integer, "scale(redshift.only_number($1))"),
    function(
        "is_array is_bigint is_boolean is_char is_decimal is_float is_integer is_object is_scalar is_smallint is_varchar",
        &[Super],
        Boolean,
        "redshift.super_is($1, '$0')",
    ),
    function("get_number_attributes", &[Super], Integer, "redshift.count_attributes($1)"),
    function("lower_attribute_names upper_attribute_names", &[Super], Super, "redshift.recase_names($1, '$0')"),
    function("array_concat", &[Super, Super], Super, "redshift.concat_arrays($1, $2)"),
    function("array_contains", &[Super, Super, Boolean], Boolean, "json_array_length(redshift.places($1, $2, $3)) > 0")
        .or(&["true"]),
    function("array_distinct", &[Super], Super, "redshift.distinct_elements($1)"),
    function("array_except", &[Super, Super, Boolean], Super, "redshift.sift($1, $2, $3, false)").or(&["false"]),
    function("array_flatten", &[Super], Super, "redshift.flatten($1)"),
    function("array_intersection", &[Super, Super, Boolean], Super, "redshift.sift($1, $2, $3, true)").or(&["false"]),
    function(
        "array_position",
        &[Super, Super, Boolean],
        Integer,
        "redshift.concat_arrays(redshift.places($1, $2, $3), '[-1]') ->> 0",
    )
    .or(&["true"]),
    function("array_positions", &[Super, Super, Boolean], Super, "redshift.places($1, $2, $3)").or(&["true"]),
    function("array_sort", &[Super, Boolean, Boolean], Super, "redshift.sort_elements($1, $2, $3)")
        .or(&["true", "NULL"]),
    function("array_union", &[Super, Super], Super, "redshift.distinct_elements(redshift.concat_arrays($1, $2))"),
    function("arrays_overlap", &[Super, Super], Boolean, "json_array_length(redshift.sift($1, $2, true, true)) > 0"),
    function("get_array_length", &[Super], Integer, "json_array_length(redshift.only($1, 'array'))"),
    function("split_to_array", &[TEXT, TEXT], Super, "array_to_json(string_to_array($1, $2))").or(&["','"]),
    function("subarray", &[Super, Integer, Integer], Super, "redshift.subarray($1, $2, $3)").or(&["2147483647"]),
];

pub fn call(name: &str, values: &[Value]) -> Option<Result<Value>> {
    let list = |values: &mut dyn Iterator<Item = &Value>, to: Type| {
        let items: Vec<_> = values.map(|value| Ok(converted(value.clone(), to)?.sql)).collect::<Result<_>>()?;
        Ok::<_, crate::failure::Failure>(format!("ARRAY[{}]::{}[]", listed(items), to.to_sql()))
    };
    let (flag, path) = match values.split_last() {
        Some((last, path)) if last.of == Boolean => (last.sql.as_str(), path),
        _ => ("false", values),
    };
    Some(match name {
        "array" => {
            list(&mut values.iter(), Super).map(|elements| Value::typed(format!("array_to_json({elements})"), Super))
        }
        "object" if values.len().is_multiple_of(2) => list(&mut values.iter().step_by(2), TEXT).and_then(|names| {
            Ok(Value::typed(
                format!("redshift.object_of({names}, {})", list(&mut values.iter().skip(1).step_by(2), Super)?),
                Super,
            ))
        }),
        "json_extract_path_text" if (2..=MAX_PATH + 1).contains(&path.len()) && path[0].of != Super => {
            list(&mut path.iter(), TEXT).map(|all| Value::typed(format!("redshift.path_text({all}, {flag})"), TEXT))
        }
        _ => return None,
    })
}
