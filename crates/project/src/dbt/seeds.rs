//! dbt's seeds, as lookups with the types that dbt gives them.

use std::collections::BTreeSet;

use jiff::civil::{Date, DateTime};

use super::draft::{Draft, Importer};
use super::project::{DbtFile, entries, texts};

impl Importer<'_> {
    pub fn seed(&mut self, file: DbtFile) -> Result<Vec<Draft>, String> {
        let mut config = self.settle(file.path, self.dbt.config("seeds", file.folders, file.stem))?;
        let mut draft = Draft::new(
            file.stem,
            file.path,
            format!("lookups/{}{}.csv", file.folders, file.stem),
            file.text.to_owned(),
        );
        let delimiter = config.remove("delimiter").map_or_else(|| ",".into(), |given| texts(&given).concat());
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter.bytes().next().unwrap_or(b','))
            .from_reader(file.text.as_bytes());
        let header = reader.headers().map_err(|why| why.to_string())?.clone();
        let rows: Vec<_> = reader.records().collect::<Result<_, _>>().map_err(|why| why.to_string())?;
        let is_null = |value: &&str| value.trim().is_empty() || value.trim().eq_ignore_ascii_case("null");
        let nulls: BTreeSet<_> = rows.iter().flatten().filter(is_null).filter(|value| !value.is_empty()).collect();
        draft.set("delimiter", delimiter);
        draft.set("header_line", 1);
        draft.set("decimal_mark", ".");
        if !nulls.is_empty() {
            draft.set("null_values", Vec::from_iter(nulls));
        }
        let stated = config.remove("column_types").unwrap_or_default();
        for (position, name) in header.iter().map(str::trim).enumerate() {
            let values: Vec<_> = rows
                .iter()
                .filter_map(|row| row.get(position))
                .filter(|value| !is_null(value))
                .map(str::trim)
                .collect();
            let own = entries(&stated)
                .find(|(column, _)| column.eq_ignore_ascii_case(name))
                .map(|(_, own)| ours(&texts(own).concat()));
            draft.set_of_column(name, "type", own.unwrap_or_else(|| inferred(&values).into()));
        }
        config.remove("materialized");
        self.finish(&mut draft, config, self.dbt.property("seeds", file.stem).1);
        Ok(vec![draft])
    }
}

fn ours(stated: &str) -> String {
    match stated.trim().to_lowercase().as_str() {
        "numeric" | "decimal" => "decimal(18,0)".into(),
        "datetime" => "timestamp".into(),
        other => other
            .strip_prefix("char(")
            .or(other.strip_prefix("character("))
            .map_or_else(|| other.into(), |size| format!("varchar({size}")),
    }
}

fn inferred(values: &[&str]) -> &'static str {
    let all = |is_one: &dyn Fn(&str) -> bool| values.iter().all(|value| is_one(value));
    if all(&|value| value.parse::<i32>().is_ok()) {
        "integer"
    } else if all(&|value| value.parse::<i64>().is_ok()) {
        "bigint"
    } else if all(&|value| value.parse::<f64>().is_ok_and(f64::is_finite)) {
        "double precision"
    } else if all(&|value| Date::strptime("%Y-%m-%d", value).is_ok()) {
        "date"
    } else if all(&|value| value.contains('-') && value.parse::<DateTime>().is_ok()) {
        "timestamp"
    } else if all(&|value| ["true", "false"].contains(&value.to_lowercase().as_str())) {
        "boolean"
    } else {
        "text"
    }
}
