//! SQL files as Jinja, and what differs between environments.

use nightshift_core::spec::derived::Body;
use nightshift_project::folder::Files;

use crate::{ORDERS, check, parse};

const SETTINGS: (&str, &str) = (
    "nightshift.yaml",
    r#"version: 1
name: shop
schedule: rate(1 day)
vars: {gap: 30, who: "O'Neil\\", kinds: [a, -1, null, true], codes: [Y, n, 0089, 12e3, 0, 0.5, yes]}
prices: {s3_thousand_reads: 4e-4, thousand_transitions: 1e0}
external: {crm: {People: sales.people}}
environments:
  local: {vars: {gap: 5}}
  dev:
    account: '123456789012'
    region: r
    warehouse: {workgroup: w, database: d, secret: s}
    schemas: {original: dev_original, mart: dev_mart}
    schedule: none"#,
);
const MACROS: (&str, &str) = (
    "macros/all.sql",
    "{% macro cents(column, scale=2) %}ROUND({{ column }} / 100.0, {{ scale }}){% endmacro %}
{%- macro doubled(numbers) -%}
  {% set all = [] %}{% for n in numbers %}{% do all.append(twice(n)) %}{% endfor %}{{ return(all) }} never
{%- endmacro %}
{% macro twice(n) %}{% do return(adapter.dispatch('twice')(n)) %}{% endmacro %}
{% macro default__twice(n) %}{{ return(2 * n) }}{% endmacro %}
{% macro broken() %}
  {{ nobody }}
{% endmacro %}
{% macro endless(text) %}{{ endless(text) }}{% endmacro %}
{% macro redshift__type_string() %}VARCHAR(9){% endmacro %}",
);

fn rendered(sql: &str) -> String {
    let project =
        parse(&[SETTINGS, ORDERS, MACROS, ("marts/a.sql", sql)]).unwrap_or_else(|problems| panic!("{problems}"));
    project.derived[0].body.select().unwrap().to_string()
}

#[test]
fn a_template_is_rendered_as_dbt_would() {
    for (template, sql) in [
        (
            "1 FROM {{ ref('orders') }}, {{ source('shop', 'orders') }}",
            r#"1 FROM "original"."orders", "original"."orders""#,
        ),
        ("1 FROM {{ source('crm', 'people') }}", r#"1 FROM "sales"."people""#),
        ("{{ var('gap') }}, {{ var('other', 7) }}, '{{ target.name }} {{ this.name }}'", "5, 7, 'local a'"),
        ("{{ var('who') | literal }} AS {{ 'My \"x' | identifier }}", r#"'O''Neil\\' AS "my ""x""#),
        ("1 IN ({{ var('kinds') | literal }})", "1 IN ('a', (-1), NULL, TRUE)"),
        ("{{ cents('a', scale=1) }}, {{ doubled([1, 2]) | join(', ') }}", "ROUND(a / 100.0, 1), 2, 4"),
        (
            "{% set d = {'b': 1} %}{% do d.update({'a': 2}) %}{% for k, v in d.items() -%} {{ v }} AS {{ k.upper() }}, {% endfor %}{{ [3, 4][-1] + 1 }}",
            "1 AS B, 2 AS A, 5",
        ),
        (
            "{{ dbt.datediff('a', 'b', 'day') }}, {{ dbt_utils.safe_divide('a', 'b') }}",
            "DATEDIFF(day, a, b), (a) / NULLIF((b), 0)",
        ),
        ("'{{ x }}', \"{%\" /* {# */", "'{{ x }}', \"{%\" /* {# */"),
        (
            "1 IN {{ ('a', 2) }}, 1 IN {{ ['b', 3] | replace('[', '(') | replace(']', ')') }}",
            "1 IN ('a', 2), 1 IN ('b', 3)",
        ),
        (
            "{% set l = 'a,b'.split(',') %}{% set d = dict() %}{{ l.append('c') }}{% do d.update(dict(e=1)) %}{{ l | join }}, {{ d.e }}",
            "abc, 1",
        ),
        ("{{ dbt_utils.slugify('1st - X/y ') }}, {{ dbt.type_string() }}", "_1st_xy_, VARCHAR(9)"),
        ("{{ var('codes') | literal }}", "'Y', 'n', '0089', '12e3', 0, 0.5, TRUE"),
        ("{{ 1 }}, {% raw %}'{{ x }}'{% endraw %}", "1, '{{ x }}'"),
    ] {
        assert_eq!(rendered(&format!("SELECT {template}")), format!("SELECT {sql}"));
    }
}

#[test]
fn a_mistake_has_its_file_and_line() {
    for (sql, problem) in [
        ("SELECT\n{{ var('gaps') }}", "2: error: there is no variable `gaps`. Did you mean `gap`?"),
        ("SELECT\n\n{% if %}", "3: error: the Jinja is wrong"),
        ("SELECT\n{{ broken() }}", "2: error: a name on this line is not defined (in macros/all.sql:8)"),
        ("SELECT {{ target.schema }}", "1: error: a name on this line is not defined. There is no `target.schema`"),
        ("SELECT {{ ref('other', 'orders') }}", "1: error: `ref` takes one name"),
        ("SELECT {{ [1] }}", "1: error: this gives sequence, which is not SQL"),
        ("SELECT {{ run_query('x') }}", "1: error: run_query is unknown. There is no `run_query`"),
        ("SELECT {{ dbt_utils.star('x') }}", "1: error: Nightshift has no `dbt_utils.star`"),
        ("\n{{ config(materialised='view') }} SELECT 1", "2: error: unknown key `materialised`"),
        (
            "{% set a = 1 %}\n{#\n\n#}\nSELECT {{ a }}\n{% for n in [1, 2, 3] %}\n, {{ n }}\n{% endfor %}\nFROM original.x",
            "9: error: the project has no table",
        ),
        ("SELECT 1\nWHERE a = '{{ var(\"who\") }}'", "2: warning: this is not rendered"),
    ] {
        check(&[SETTINGS, ORDERS, MACROS, ("marts/a.sql", sql)], &[&format!("marts/a.sql:{problem}")]);
    }
    check(
        &[("macros/a.sql", "\n{% macro a() %}\n{{ + }}{% endmacro %}")],
        &["macros/a.sql:3: error: the Jinja is wrong"],
    );
    check(
        &[("marts/a.sql", "{{ config(sort='a') }} SELECT 1"), ("marts/a.yaml", "sort: b")],
        &["marts/a.sql:1: error: `sort` is also set at marts/a.yaml:1"],
    );
}

#[test]
fn a_template_that_runs_away_is_stopped() {
    let (many, long) = ("{% for a in range(99999) %}", "x".repeat(100_000));
    let grown = |first: &str, next: &str| {
        format!("{{% set n = namespace(s={first}) %}}{many}{{% set n.s = {next} %}}{{% endfor %}}")
    };
    for (sql, problem) in [
        (format!("{many}{many}{{% endfor %}}{{% endfor %}}"), "takes too long"),
        (format!("{many}{long}{{% endfor %}}"), "writes too much"),
        (format!("{many}{{{{ cents(1) }}}}{{% endfor %}}"), "takes too long"),
        ("{{ endless(1) }}".into(), "over 100 deep"),
        (grown("'a'", "n.s ~ n.s"), "has grown past"),
        (grown("'a'", "[n.s, n.s] | join"), "has grown past"),
        (grown("'aa'", "n.s | replace('a', n.s)"), "has grown past"),
        (grown("[1]", "n.s + n.s"), "has grown past"),
        (grown("[1]", "[n.s, n.s]"), "has grown past"),
        ("{% set a = [] %}{% do a.append([a]) %}".into(), "cannot hold itself"),
    ] {
        let problems = parse(&[MACROS, ("marts/a.sql", &sql)]).err().unwrap().to_string();
        assert!(problems.contains(problem), "{problems}, for {sql:.200}");
    }
}

#[test]
fn an_incremental_mart_has_both_its_forms_and_does_not_depend_on_itself() {
    let sql = "{{ config(materialized='incremental', key=['id']) }}SELECT id FROM original.orders
        {%- if is_incremental() %} WHERE id > (SELECT MAX(id) FROM {{ this }}){% endif %}";
    let mart = parse(&[ORDERS, ("marts/a.sql", sql)]).unwrap().derived.remove(0);
    let Body::Incremental(incremental) = &mart.body else { panic!("it is incremental") };
    assert_eq!(incremental.whole.to_string(), "SELECT id FROM original.orders");
    assert!(incremental.increment.to_string().ends_with(r#"FROM "mart"."a")"#));
    assert_eq!(mart.inputs, ["original.orders".parse().unwrap()]);
}

#[test]
fn an_environment_renames_the_layers_wherever_sql_names_them() {
    let sql = "SELECT {{ var('gap') }}, 'mart.b', mart.b.id FROM mart.b, {{ ref('orders') }}, dw.mart.b AS theirs";
    let checks = "checks: [relationships: {id: mart.b.id}, sql: SELECT * FROM mart.a]";
    let rollup = "rollup: {from: original.orders, time: at, every: day, measures: {n: count}}";
    let files = [SETTINGS, ORDERS, ("marts/a.sql", sql), ("marts/a.yaml", checks), ("marts/b.yaml", rollup)];
    let project =
        nightshift_project::parse(&Files { environment: Some("dev".into()), ..Files::from_iter(files) }).unwrap();
    let mart = project.derived.last().unwrap();
    assert_eq!(
        mart.body.select().unwrap().to_string(),
        r#"SELECT 30, 'mart.b', "dev_mart".b.id FROM "dev_mart".b, "dev_original"."orders", dw.mart.b AS theirs"#
    );
    assert_eq!(mart.inputs, ["dev_mart.b", "dev_original.orders"].map(|name| name.parse().unwrap()));
    assert_eq!((mart.checks[0].to_string(), project.schedule), ("relationships (id to dev_mart.b.id)".into(), None));
}
