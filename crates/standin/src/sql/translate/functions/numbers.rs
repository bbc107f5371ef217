//! Mathematical functions whose result is of one type whatever their arguments.

use super::table::{Function, function};
use crate::sql::types::Type::*;

pub const TABLE: &[Function] = &[
    function("acos asin atan cbrt cos cot degrees exp radians sin sqrt tan", &[Double], Double, "pg_catalog.$0($1)"),
    function("atan2", &[Double, Double], Double, "atan2($1, $2)"),
    function("dexp", &[Double], Double, "exp($1)"),
    function("ln dlog1", &[Double], Double, "ln($1)"),
    function("log dlog10", &[Double], Double, "log($1)"),
    function("log", &[Double, Double], Double, "ln($2) / ln($1)"),
    function("pi random", &[], Double, "$0()"),
    function("pow power", &[Double, Double], Double, "power($1, $2)"),
];
