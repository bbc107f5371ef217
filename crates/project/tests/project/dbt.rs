//! `import dbt`: what it carries, and what it leaves out.

use std::collections::{BTreeMap, BTreeSet};

use nightshift_core::spec::derived::Body;
use nightshift_core::spec::project::Project;
use nightshift_project::dbt::{Imported, Remark, import};
use nightshift_project::folder::Files;

use crate::ORDERS;

const PROJECT: (&str, &str) = (
    "dbt_project.yml",
    "name: acme\nvars: {gap: 9, since: 2020-01-01, acme: {unit: cents}}\nmodels:\n  acme:\n    +tags: all\n    marts: {+materialized: table, +tags: money}",
);

fn imported(files: &[(&str, &str)]) -> (Imported, Project) {
    let own = Files::from_iter([("nightshift.yaml", "version: 1\nname: shop\nvars:\n    gap: 5 # minutes\n"), ORDERS]);
    let dbt: BTreeMap<_, _> = Files::from_iter([PROJECT].iter().chain(files).copied()).files;
    let imported = import(&dbt, &own).unwrap_or_else(|problems| panic!("{problems}"));
    let project = nightshift_project::parse(&own.files.into_iter().chain(imported.files.clone()).collect()).unwrap();
    (imported, project)
}

#[track_caller]
fn assert_remarks(remarks: &BTreeSet<Remark>, expected: &[&str]) {
    let lines: Vec<_> = remarks.iter().map(|Remark { file, reason }| format!("{file}: {reason}")).collect();
    assert!(
        lines.len() == expected.len() && lines.iter().zip(expected).all(|(line, start)| line.starts_with(start)),
        "{lines:#?}"
    );
}

fn sql(project: &Project, table: &str) -> String {
    project.derived(&table.parse().unwrap()).unwrap().body.select().unwrap().to_string()
}

#[test]
fn models_keep_their_meaning() {
    let (imported, project) = imported(&[
        ("macros/m.sql", "{% macro unit() %}{{ var('unit') }}{% endmacro %}"),
        (
            "models/s.yml",
            "sources: [{name: shop, tables: [name: orders]}, {name: crm, schema: sales, tables: [{name: people, identifier: folk}]}]",
        ),
        (
            "models/a.sql",
            "{{ config(materialized='ephemeral') }}\nselect '{{ acme.unit() }} {{ var(\"gap\") }} {{ var('since') }}' as x",
        ),
        (
            "models/marts/b.sql",
            "select * from {{ source('shop', 'orders') }}, {{ source('crm', 'people') }}, {{ ref('a') }}",
        ),
        (
            "models/marts/c.sql",
            "{{ config(materialized='incremental', unique_key='a, b', sort='a', post_hook='vacuum', alias='d') }} select 1",
        ),
    ]);
    assert_eq!(sql(&project, "model.a").trim(), "select 'cents 5 2020-01-01' as x");
    assert_eq!(sql(&project, "mart.b"), r#"select * from "original"."orders", "sales"."folk", "model"."a""#);
    let Body::Incremental(incremental) = &project.derived(&"mart.c".parse().unwrap()).unwrap().body else {
        panic!("it is incremental")
    };
    assert_eq!((incremental.key.len(), incremental.keeps_rows), (2, true));
    assert_eq!(project.labels[&"mart.b".parse().unwrap()].tags, ["all", "money"]);
    assert!(imported.files["nightshift.yaml"].contains("    gap: 5 # minutes\n"));
    assert_remarks(&imported.report.left_out, &["models/marts/c.sql: its setting `post_hook`"]);
    let differences = [
        "dbt_project.yml: the variable `gap` keeps",
        "models/marts/c.sql: it starts from",
        "models/marts/c.sql: its `alias`",
    ];
    assert_remarks(&imported.report.differences, &differences);
}

#[test]
fn what_cannot_be_carried_is_listed_with_all_that_reads_it() {
    let (imported, project) = imported(&[
        (
            "macros/m.sql",
            "{% macro ref(name) %}x{% endmacro %}{% materialization odd, default %}{% endmaterialization %}",
        ),
        ("models/orders.sql", "{% set r = run_query('select 1') %}select 1"),
        ("models/reads_it.sql", "select * from {{ ref('orders') }}"),
        ("models/off.sql", "{{ config(enabled=false) }} select 1"),
        (
            "models/merged.sql",
            "{{ config(materialized='incremental', unique_key='a', merge_update_columns=['b']) }} select 1",
        ),
        ("models/by_expression.sql", "{{ config(materialized='incremental', unique_key='a || b') }} select 1"),
        ("models/snake.py", ""),
        ("models/two.sql", "select 1; select 2"),
        ("models/fine.sql", "select 1 as id"),
        (
            "models/s.yml",
            "exposures: []\nmodels: [{name: fine, tests: [other.thing, {not_null: {column_name: id, error_if: '>9'}}]}]",
        ),
    ]);
    assert_eq!(project.derived.len(), 1);
    assert_remarks(
        &imported.report.left_out,
        &[
            "macros/m.sql: `odd` changes how dbt itself works",
            "macros/m.sql: `ref` changes",
            "models/by_expression.sql: its `unique_key` is an expression",
            "models/merged.sql: Nightshift has no `merge_update_columns`",
            "models/off.sql: it is not enabled",
            "models/orders.sql: line 1: run_query is unknown",
            "models/reads_it.sql: it reads orders, which is left out",
            "models/s.yml: Nightshift has no `exposures`",
            "models/s.yml: the test `not_null` of fine: Nightshift has no `error_if`",
            "models/s.yml: the test `other.thing` of fine",
            "models/snake.py: Nightshift runs no Python",
            "models/two.sql: a second statement",
        ],
    );
}

#[test]
fn each_test_goes_to_a_table_that_can_have_it() {
    let schema = r#"
models:
  - name: a
    description: '{{ doc("about") }}'
    columns:
      - name: ID
        data_tests:
          - unique
          - relationships: {to: ref('b'), field: id}
          - accepted_values: {arguments: {values: [1, 2]}, config: {severity: warn, where: id > 0}}
          - even: {besides: "{{ var('gap') }}"}
  - name: b
    tests: [dbt_utils.equal_rowcount: {compare_model: ref('a')}]
    columns: [{name: id, tests: [not_null, unique, relationships: {to: ref('a'), field: id}]}]"#;
    let (imported, project) = imported(&[
        ("models/a.sql", "select 1 as id"),
        ("models/marts/b.sql", "select * from {{ ref('a') }}"),
        ("models/s.yml", schema),
        ("models/d.md", "{% docs about %}\nAll of it\n{% enddocs %}"),
        (
            "tests/generic/even.sql",
            "{% test even(model, column_name, besides) %}select * from {{ model }} where {{ column_name }} % 2 = {{ besides }}{% endtest %}",
        ),
        (
            "tests/alike.sql",
            "{{ config(severity='warn') }}select * from {{ ref('a') }} except select * from {{ ref('b') }}",
        ),
    ]);
    assert_remarks(&imported.report.left_out, &[]);
    let checks = |at: usize| {
        project.derived[at]
            .checks
            .iter()
            .map(|check| format!("{check}{}", if check.warns { "!" } else { "" }))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        checks(0),
        ["unique (id) where \"id\" IS NOT NULL", "accepted_values (id) where (id > 0)!", "sql `even a ID`"]
    );
    let of_b = [
        "sql `relationships a ID`",
        "sql `dbt_utils.equal_rowcount b`",
        "not_null (id)",
        "unique (id)",
        "relationships (id to model.a.id)",
        "sql `alike`!",
    ];
    assert_eq!(checks(1), of_b);
    assert_eq!((imported.checks, project.derived[0].description.table.as_deref()), (9, Some("All of it")));
}

#[test]
fn seeds_have_dbts_types_and_snapshots_its_columns() {
    let snapshot = "{% snapshot past %}{{ config(unique_key='id', strategy='timestamp', updated_at='day') }}
        select * from {{ ref('rates') }}{% endsnapshot %}";
    let (_, project) = imported(&[
        (
            "seeds/rates.csv",
            "id,Rate,day,at,is_open,zip\n1,1.5,2024-01-01,2024-01-01 10:00:00,TRUE,01\n2,null,,,false,02\n",
        ),
        ("seeds/s.yml", "seeds: [{name: rates, config: {column_types: {zip: char(2)}}}]"),
        ("snapshots/past.sql", snapshot),
    ]);
    let [Body::Lookup(lookup), Body::History(history), Body::View(view)] =
        project.derived.iter().map(|spec| &spec.body).collect::<Vec<_>>()[..]
    else {
        panic!("{:#?}", project.derived)
    };
    let types: Vec<_> = lookup.types.iter().map(|(_, kind)| kind.to_string()).collect();
    assert_eq!(types, ["INTEGER", "DOUBLE PRECISION", "DATE", "TIMESTAMP", "BOOLEAN", "VARCHAR(2)"]);
    assert!(history.keeps_rows && history.tracking.named().len() == 1 && view.mentions("dbt_valid_to"));
}

#[test]
fn settings_are_inherited_and_values_read_as_in_dbt() {
    let settings = "name: acme
vars: {codes: [Y, 0089]}
models: {+grants: {select: [reporter]}}
seeds: {+column_types: {zip: varchar(5)}}
tests: {acme: {staging: {+severity: warn}}}
snapshots: {acme: {crm: {+invalidate_hard_deletes: true}}}";
    let (imported, project) = imported(&[
        ("dbt_project.yml", settings),
        (".dbtignore", "scratch/\n*_old.sql\n!kept_old.sql"),
        ("models/scratch/s.yml", "not: [yaml"),
        ("models/a_old.sql", "select 1"),
        ("models/kept_old.sql", "select 1 as n"),
        ("seeds/s.csv", "zip,code\n01234,1\n"),
        ("seeds/s.yml", "seeds: [{name: s, config: {column_types: {code: varchar(3)}}}]"),
        (
            "models/staging/a.sql",
            "{% do config({'materialized': 'table', 'grants': {'+select': ['finance']} }) %}
             select {{ var('codes') | literal }}, '{{ target.name }}' from {{ ref('acme', 's') }}",
        ),
        (
            "models/staging/s.yml",
            "models: [{name: a, columns: [{name: y, tests: [accepted_values: {values: [Y, N]}]}]}]",
        ),
        ("macros/m.sql", "{% macro usual() %}{{ config(materialized='table') }}{% endmacro %}"),
        ("models/by_macro.sql", "{{ usual() }} select 1"),
        ("models/foreign.sql", "select * from {{ ref('stripe', 's') }}"),
        (
            "snapshots/crm/s.yml",
            "snapshots: [{name: p, relation: ref('s'), config: {unique_key: zip, strategy: check}}]",
        ),
    ]);
    let spec = |table: &str| project.derived(&table.parse().unwrap()).unwrap();
    assert_eq!(sql(&project, "mart.a").trim(), r#"select 'Y', '0089', 'local' from "original"."s""#);
    let (a, check) = (spec("mart.a"), serde_json::to_string(&spec("mart.a").checks[0].rule).unwrap());
    assert_eq!((a.grants.len(), a.checks[0].warns), (2, true));
    assert!(check.contains(r#""y""#) && check.contains(r#"["Y","N"]"#), "{check}");
    assert!(matches!(&spec("mart.p_versions").body, Body::History(history) if !history.keeps_rows));
    assert_eq!(["a_old", "kept_old"].map(|name| project.find(name).is_ok()), [false, true]);
    let Body::Lookup(lookup) = &spec("original.s").body else { panic!("it is a lookup") };
    assert_eq!(lookup.types.iter().map(|(_, kind)| kind.to_string()).collect::<Vec<_>>(), ["VARCHAR(5)", "VARCHAR(3)"]);
    assert_remarks(
        &imported.report.left_out,
        &["models/by_macro.sql: a macro calls `config`", "models/foreign.sql: line 1: `ref` takes one name"],
    );
    let differences = ["models/staging/a.sql: it goes by `target.name`", "snapshots/crm"];
    assert_remarks(&imported.report.differences, &differences);
}
