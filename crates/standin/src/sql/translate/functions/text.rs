//! Functions of text and bytes. `install/text.sql` has those that PostgreSQL lacks.

use super::super::arithmetic::concatenated;
use super::super::conversion::converted;
use super::super::value::Value;
use super::table::{Function, function};
use crate::failure::{Failure, Result};
use crate::sql::types::Type::{self, *};

const TEXT: Type = Type::TEXT;
const BYTES: Type = Type::BYTES;

pub const TABLE: &[Function] = &[
    function("ascii", &[TEXT], Integer, "ascii($1)"),
    function("bpcharcmp bttext_pattern_cmp", &[TEXT, TEXT], Integer, "sign(bpcharcmp($1::bpchar, $2::bpchar))"),
    function("btrim ltrim rtrim", &[TEXT, TEXT], TEXT, "$0($1, $2)").or(&["' '"]),
    function("charindex position", &[TEXT, TEXT], Integer, "strpos($2, $1)"),
    function("chr", &[Integer], TEXT, "chr(nullif($1, 0))"),
    function("crc32", &[TEXT], TEXT, "redshift.crc32($1)"),
    function("difference", &[TEXT, TEXT], Integer, "redshift.difference($1, $2)"),
    function("initcap", &[TEXT], TEXT, "redshift.title_case($1)"),
    function("left right", &[TEXT, Integer], TEXT, "pg_catalog.$0($1, redshift.at_least($2, 0, '$0'))"),
    function("len length char_length character_length textlen", &[TEXT], Integer, "length($1)"),
    function("len length", &[BYTES], Integer, "length($1)"),
    function("lower upper", &[TEXT], TEXT, "redshift.$0_case($1)"),
    function("lpad rpad", &[TEXT, Integer, TEXT], TEXT, "$0($1, $2, $3)").or(&["' '"]),
    function("md5 reverse", &[TEXT], TEXT, "$0($1)"),
    function("octet_length", &[TEXT], Integer, "octet_length($1)"),
    function("octet_length", &[BYTES], Integer, "octet_length($1)"),
    function("octetindex", &[TEXT, TEXT], Integer, "position(convert_to($1, 'UTF8') IN convert_to($2, 'UTF8'))"),
    function("quote_ident", &[TEXT], TEXT, "quote_ident($1)"),
    function("quote_literal", &[TEXT], TEXT, "ltrim(quote_literal($1), 'E')"),
    function("regexp_count", &[TEXT, TEXT, Integer, TEXT], Integer, "redshift.count_matches($1, $2, $3, $4)")
        .or(&["1", "''"]),
    function(
        "regexp_instr",
        &[TEXT, TEXT, Integer, Integer, Integer, TEXT],
        Integer,
        "redshift.place_of_match($1, $2, $3, $4, $5, $6)",
    )
    .or(&["1", "1", "0", "''"]),
    function(
        "regexp_replace",
        &[TEXT, TEXT, TEXT, Integer, TEXT],
        TEXT,
        "redshift.replace_matches($1, $2, $3, $4, $5)",
    )
    .or(&["''", "1", "''"]),
    function(
        "regexp_substr",
        &[TEXT, TEXT, Integer, Integer, TEXT],
        TEXT,
        "redshift.text_of_match($1, $2, $3, $4, $5)",
    )
    .or(&["1", "1", "''"]),
    function("repeat replicate", &[TEXT, Integer], TEXT, "repeat($1, $2)"),
    function("replace translate", &[TEXT, TEXT, TEXT], TEXT, "$0($1, $2, $3)"),
    function("sha sha1 func_sha1", &[TEXT], TEXT, "redshift.sha1($1)"),
    function("sha2", &[TEXT, Integer], TEXT, "redshift.sha2($1, $2)"),
    function("soundex", &[TEXT], TEXT, "redshift.soundex($1)"),
    function("split_part", &[TEXT, TEXT, Integer], TEXT, "split_part($1, $2, redshift.at_least($3, 1, '$0'))"),
    function("strpos", &[TEXT, TEXT], Integer, "strpos($1, $2)"),
    function("strtol", &[TEXT, Integer], BigInt, "redshift.strtol($1, $2)"),
    function("substring substr", &[TEXT, Integer], TEXT, "substr($1, $2)"),
    function("substring substr", &[TEXT, Integer, Integer], TEXT, "substr($1, $2, $3)"),
    function("substring", &[BYTES, Integer], BYTES, "substr($1, $2)"),
    function("substring", &[BYTES, Integer, Integer], BYTES, "substr($1, $2, $3)"),
    function("from_hex", &[TEXT], BYTES, "redshift.from_hex($1)"),
    function("from_varbyte", &[BYTES, TEXT], TEXT, "redshift.from_varbyte($1, $2)"),
    function("getbit", &[BYTES, Integer], Integer, "get_bit($1, 8 * (length($1) - 1 - $2 / 8) + $2 % 8)"),
    function("to_hex", &[TEXT], TEXT, "encode(convert_to($1, 'UTF8'), 'hex')"),
    function("to_hex", &[BYTES], TEXT, "encode($1, 'hex')"),
    function("to_hex", &[Integer], TEXT, "to_hex($1)"),
    function("to_hex", &[BigInt], TEXT, "to_hex($1)"),
    function("to_varbyte", &[TEXT, TEXT], BYTES, "redshift.to_varbyte($1, $2)"),
];

pub fn call(name: &str, values: &[Value]) -> Option<Result<Value>> {
    Some(match (name, values) {
        ("concat", [left, right]) => concatenated(left.clone(), right.clone()),
        ("collate", [value, collation]) if value.of.is_text() => collated(value.clone(), collation),
        // The blanks that pad a CHAR count here, and a cast would drop them.
        ("octet_length", [Value { sql, of: Char(_), .. }]) => Ok(Value::new(format!("octet_length({sql})"), Integer)),
        ("fnv_hash", [value, seed @ ..]) if seed.len() < 2 => fnv_hash(value.clone(), seed.first().cloned()),
        _ => return None,
    })
}

fn collated(value: Value, collation: &Value) -> Result<Value> {
    match collation.literal().unwrap_or_default().to_lowercase().as_str() {
        "case_insensitive" | "ci" => converted(value, Caseless),
        "case_sensitive" | "cs" => converted(value, TEXT),
        _ => Err(Failure::refused("COLLATE takes 'case_sensitive' or 'case_insensitive'")),
    }
}

fn fnv_hash(value: Value, seed: Option<Value>) -> Result<Value> {
    let of = value.of;
    if !of.is_text() && !of.is_integer() {
        return Err(Failure::unknown(format!("function fnv_hash({of})")));
    }
    let seed = seed.map_or(Ok("-3750763034362895579".into()), |seed| converted(seed, BigInt).map(|seed| seed.sql))?;
    // Integers are hashed from their lowest byte.
    Ok(Value::typed(
        format!("redshift.fnv_hash({}, {}, {seed})", converted(value, BYTES)?.sql, of.is_integer()),
        BigInt,
    ))
}
