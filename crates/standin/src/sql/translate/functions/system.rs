//! Functions of the session and the catalogue, and those of Redshift's that the stand-in lacks.

use super::table::{Function, function};
use crate::sql::types::Type::{self, *};

const TEXT: Type = Type::TEXT;
const ANY: Type = Type::OTHER;

/// These fail in a statement that also reads a user's table.
pub const LEADER_ONLY: &[&str] = &[
    "age",
    "current_schema",
    "factorial",
    "has_database_privilege",
    "has_schema_privilege",
    "has_table_privilege",
    "pg_get_constraintdef",
    "pg_get_viewdef",
    "substr",
];

pub const TABLE: &[Function] = &[
    function("current_user session_user user", &[], TEXT, "$0"),
    function("current_database current_schema version", &[], TEXT, "$0()"),
    function("current_setting", &[TEXT], TEXT, "current_setting($1)"),
    function("factorial", &[BigInt], ANY, "factorial($1)"),
    function("format_type", &[ANY, ANY], TEXT, "redshift.type_name($1, $2)"),
    function("has_database_privilege has_schema_privilege has_table_privilege", &[ANY, ANY], Boolean, "$0($1, $2)"),
    function(
        "has_database_privilege has_schema_privilege has_table_privilege",
        &[ANY, ANY, ANY],
        Boolean,
        "$0($1, $2, $3)",
    ),
    function("obj_description pg_get_userbyid", &[ANY], TEXT, "$0($1)"),
    function("obj_description col_description", &[ANY, ANY], TEXT, "$0($1, $2)"),
    function("pg_backend_pid", &[], Integer, "$0()"),
    function("pg_get_constraintdef", &[ANY, Boolean], TEXT, "redshift.key_definition($1)").or(&["false"]),
    function("pg_get_viewdef", &[ANY, Boolean], TEXT, "redshift.view_definition($1)").or(&["false"]),
    function("pg_last_copy_count pg_last_unload_count", &[], BigInt, "redshift.$0()"),
];

/// How the names of these begin.
const LACKING: &str = "st_ h3_ hll geometrytype addbbox dropbbox supportsbbox checksum farmfingerprint64 murmur3_32_hash size \
    text_to_int_alt text_to_numeric_alt current_aws_account current_namespace current_schemas current_session_arn \
    current_user_id default_iam_role db_collation collate has_assumerole_privilege last_user_query_id pg_cancel_backend \
    pg_get_ pg_last_ pg_terminate_backend pg_timezone_ role_is_member_of user_is_member_of slice_num set_config isfinite \
    get_byte set_bit set_byte to_ascii explain_model";

pub fn is_lacking(name: &str) -> bool {
    LACKING.split(' ').any(|start| name.starts_with(start))
}
