//! dbt's projects, imported and run.

use libtest_mimic::Trial;
use serde_json::json;

use crate::support::Site;
use crate::support::dump::Dump;

const JAFFLE_SHOP: Dump = Dump("jaffle-shop/dbt_project.yml");

pub fn trials() -> Vec<Trial> {
    let public = JAFFLE_SHOP.needed_by(crate::trials![jaffle_shop_is_imported_unedited_and_passes_its_tests]);
    public.into_iter().chain(crate::trials![dbts_macros_tests_and_snapshots_give_their_answers]).collect()
}

fn jaffle_shop_is_imported_unedited_and_passes_its_tests() {
    let site = Site::new("jaffle", "", "");
    site.settings("concurrency: {derive: 3}");
    let imported = site.succeeds(&["import", "dbt", JAFFLE_SHOP.path().parent().unwrap().to_str().unwrap()]).json();
    assert_eq!((&imported["left_out"], &imported["differences"]), (&json!([]), &json!([])));
    site.succeeds(&["run"]);
    assert_eq!(site.succeeds(&["test"]).json()["passed"], 20);
    // As dbt-postgres gives them.
    assert_eq!(
        site.query("SELECT count(*) || ' ' || sum(amount) || ' ' || sum(coupon_amount) FROM mart.orders"),
        "99 1672 185"
    );
    assert_eq!(site.query("SELECT count(*) || ' ' || count(first_order) FROM mart.customers"), "100 62");
}

/// Each with its value for the row `1, 'a-b-c', 2024-01-31`.
const MACROS: [(&str, &str); 15] = [
    ("dbt.split_part('word', \"'-'\", -1)", "c"),
    ("dbt.last_day(dbt.dateadd('month', 1, 'day'), 'month')", "2024-02-29"),
    ("dbt.datediff(dbt.date(2023, 12, 31), 'day', 'year')", "1"),
    ("dbt.date_trunc('quarter', 'day')", "2024-01-01 00:00:00"),
    ("dbt.concat([dbt.right('word', 1), dbt.string_literal(dbt.escape_single_quotes(\"'\"))])", "c'"),
    ("dbt.position(\"'b'\", dbt.replace('word', \"'-'\", \"''\"))", "2"),
    ("dbt.safe_cast(dbt.length('word'), dbt.type_numeric())", "5.000000"),
    ("dbt.cast_bool_to_text('id > 1')", "false"),
    ("dbt.hash('id')", "c4ca4238a0b923820dcc509a6f75849b"),
    ("dbt_utils.generate_surrogate_key(['id', 'NULL']) ~ \" = MD5('1-_dbt_utils_surrogate_key_null_')\"", "true"),
    ("dbt_utils.safe_divide('id', 'id - 1') ~ ' IS NULL'", "true"),
    ("dbt_utils.safe_subtract([dbt_utils.safe_add(['id', 'NULL']), '3'])", "-2"),
    (
        "'(SELECT COUNT(*) FROM (' ~ dbt_utils.date_spine('month', dbt.date(2024, 1, 1), dbt.date(2025, 1, 1)) ~ ') AS s)'",
        "12",
    ),
    ("'(SELECT MAX(generated_number) FROM (' ~ dbt_utils.generate_series(25) ~ ') AS s)'", "25"),
    ("'(SELECT ' ~ dbt.listagg('id', \"'+'\", 'ORDER BY id DESC') ~ ' FROM ' ~ ref('words') ~ ')'", "2+1"),
];

/// Each fails for one of the rows, or for the table.
const TESTS: &str = "
models:
  - name: pivoted
    config: {materialized: table}
seeds:
  - name: words
    tests:
      - dbt_utils.expression_is_true: {expression: id > 1}
      - dbt_utils.unique_combination_of_columns: {combination_of_columns: [word, day]}
      - dbt_utils.equal_rowcount: {compare_model: ref('pivoted')}
      - dbt_utils.fewer_rows_than: {compare_model: ref('pivoted')}
      - dbt_utils.equality: {compare_model: ref('pivoted'), compare_columns: [id]}
      - dbt_utils.recency: {field: day, datepart: day, interval: 1}
    columns:
      - name: id
        tests:
          - dbt_utils.accepted_range: {max_value: 2, inclusive: false}
          - dbt_utils.not_accepted_values: {values: [2]}
          - dbt_utils.relationships_where: {to: ref('pivoted'), field: id}
          - accepted_values: {values: [1], quote: false}
      - {name: word, tests: [dbt_utils.not_constant]}
      - {name: nothing, tests: [dbt_utils.at_least_one, dbt_utils.not_null_proportion: {at_least: 0.5}]}";

fn dbts_macros_tests_and_snapshots_give_their_answers() {
    let site = Site::new("imported", "", "");
    let columns: Vec<_> =
        MACROS.iter().enumerate().map(|(at, (call, _))| format!("{{{{ {call} }}}} AS c{at}")).collect();
    let latest = "{{ dbt_utils.deduplicate(ref('words'), 'word', 'id') }}";
    for (path, text) in [
        ("dbt_project.yml", "name: made_up\ntests: {+severity: warn}"),
        ("seeds/words.csv", "id,word,day,nothing\n1,a-b-c,2024-01-31,\n2,a-b-c,2024-01-31,\n"),
        ("models/schema.yml", TESTS),
        ("models/called.sql", &format!("SELECT {} FROM {{{{ ref('words') }}}} WHERE id = 1", columns.join(",\n"))),
        (
            "models/pivoted.sql",
            &format!(
                "SELECT id, {{{{ dbt_utils.pivot('word', ['a-b-c', 'x']) }}}} FROM ({latest}) AS l {{{{ dbt_utils.group_by(1) }}}}"
            ),
        ),
        (
            "snapshots/s.yml",
            "snapshots: [{name: past, relation: ref('words'), config: {unique_key: id, strategy: timestamp, updated_at: day}}]",
        ),
    ] {
        site.write(&format!("dbt/{path}"), text);
    }
    site.settings("concurrency: {derive: 3}");
    assert_eq!(site.succeeds(&["import", "dbt", "dbt"]).json()["left_out"], json!([]));
    site.succeeds(&["run"]);
    let row = site.succeeds(&["sql", "SELECT * FROM model.called"]).json()["rows"][0].clone();
    for (found, (call, value)) in row.as_array().unwrap().iter().zip(MACROS) {
        assert_eq!(found.as_str().map_or_else(|| found.to_string(), str::to_owned), value, "{call}");
    }
    assert_eq!(site.query("SELECT p::text FROM mart.pivoted AS p"), "(1,1,0)");
    assert_eq!(site.succeeds(&["test"]).json()["warned"], 13);

    site.write("lookups/words.csv", "id,word,day,nothing\n1,new,2024-02-02,\n");
    site.succeeds(&["run", "--select", "past", "--upstream"]);
    let versions =
        "SELECT id, word, CAST(dbt_valid_from AS DATE), CAST(dbt_valid_to AS DATE) FROM model.past ORDER BY 1, 3";
    let expected = json!([
        [1, "a-b-c", "2024-01-31", "2024-02-02"],
        [1, "new", "2024-02-02", null],
        [2, "a-b-c", "2024-01-31", null]
    ]);
    assert_eq!(site.succeeds(&["sql", versions]).json()["rows"], expected);
}
