//! One SELECT: its list, and the clauses that PostgreSQL needs a query around it for.

use super::scope::{Block, unsupported_correlation};
use super::value::{Output, Selected, Value};
use super::{Translator, blanks, clause, listed};
use crate::failure::{Failure, Result};
use crate::sql::lexer::quote_identifier;
use crate::sql::syntax::tree::{self, Expr, Form, Select, Sort};
use crate::sql::types::Type;

const MAX_ITEMS: usize = 1664;

pub struct Item {
    pub name: String,
    pub value: Value,
    /// A table's `*` that stands for this item and the next ones, or nothing if an earlier item's does.
    star: Option<String>,
}

impl Item {
    pub fn new(name: String, value: Value) -> Self {
        Self { name, value, star: None }
    }

    fn output(&self) -> Output {
        Output { name: self.name.clone(), of: self.value.of, is_of_table: self.value.reads.table }
    }
}

impl Translator<'_> {
    pub(super) fn select(&mut self, select: &Select, order: &[Sort]) -> Result<Selected> {
        self.blocks.push(Block::default());
        let from = self.sources(&select.from)?;
        let mut items = self.items(select)?;
        let filter = self.filter(select.filter.as_ref())?;
        let groups = self.group_by(select, &items)?;
        if !self.block().keys.is_empty() {
            items = self.items(select)?;
        }
        let having = self.filter(select.having.as_ref())?;
        let clauses = [("FROM", from), ("WHERE", filter), ("GROUP BY", groups), ("HAVING", having)];
        let rest: String = clauses.iter().map(|(keyword, text)| clause(keyword, text)).collect();
        let mut selected = self.finish_select(select, items, &rest, order)?;
        let block = self.blocks.pop().unwrap_or_default();
        if block.is_correlated && block.has_window {
            return Err(unsupported_correlation());
        }
        if block.has_sorting_aggregate && block.has_distinct_aggregate {
            return Err(Failure::refused(
                "Using LISTAGG/PERCENTILE_CONT/MEDIAN aggregate functions with other distinct aggregate function not supported",
            ));
        }
        (selected.is_correlated, selected.sums_groups) =
            (block.is_correlated, block.has_sum && !select.groups.is_empty());
        Ok(selected)
    }

    /// Adds QUALIFY, DISTINCT and ORDER BY. What they need beyond the list follows it as hidden items.
    fn finish_select(&mut self, select: &Select, mut items: Vec<Item>, rest: &str, order: &[Sort]) -> Result<Selected> {
        let shown = items.len();
        let places = self.sort_places(order, &mut items, select.is_distinct)?;
        if select.qualify.is_none() && !select.is_distinct {
            let sorts = sorted_by(order, places.iter().map(|at| blanks::key(&items[*at].value)));
            return Ok(self.selected(&items[..shown], &format!("{rest}{}", clause("ORDER BY", &sorts))));
        }
        if let Some(qualify) = &select.qualify {
            items.push(Item::new("qualifies".into(), Value::new(self.condition(qualify)?, Type::Boolean)));
            if !self.block().has_window {
                return Err(Failure::refused("QUALIFY needs a window function, in itself or in the select list"));
            }
        }
        items.iter_mut().for_each(|item| item.star = None);
        let (source, values) = self.selected(&items, rest).nested();
        let filter = values.last().filter(|_| select.qualify.is_some()).map_or("", |value| &value.sql);
        let source = format!("{source}{}", clause("WHERE", filter));
        let sorts = sorted_by(order, places.iter().map(|at| blanks::key(&values[*at])));
        let items = items.into_iter().zip(values).take(shown).map(|(item, value)| Item::new(item.name, value));
        Ok(self.over(items.collect(), &source, select.is_distinct, &sorts))
    }

    /// A query over the columns of a nested one.
    pub(super) fn over(&self, mut items: Vec<Item>, source: &str, is_distinct: bool, sorts: &str) -> Selected {
        let mut keys = Vec::new();
        for item in items.iter_mut().filter(|_| is_distinct) {
            keys.push(blanks::key(&item.value));
            item.value.sql = blanks::member(&item.value);
        }
        self.selected(
            &items,
            &format!(" FROM {source}{}{}", clause("GROUP BY", &listed(keys)), clause("ORDER BY", sorts)),
        )
    }

    pub(super) fn selected(&self, items: &[Item], rest: &str) -> Selected {
        let printed = |Item { name, value, star }: &Item| {
            let of = match value.of {
                Type::Literal(_) | Type::Varchar(Some(_)) if self.is_late => Some(Type::TEXT),
                of @ (Type::Null | Type::Literal(_) | Type::Varchar(Some(_)) | Type::Decimal(..) | Type::Char(_)) => {
                    Some(of)
                }
                _ => None,
            };
            let cast = of.map_or_else(String::new, |of| format!("::{}", of.to_sql()));
            star.clone().unwrap_or_else(|| format!("{}{cast} AS {}", value.sql, quote_identifier(name)))
        };
        let list = listed(items.iter().map(printed).filter(|item| !item.is_empty()));
        Selected::new(format!("SELECT {list}{rest}"), items.iter().map(Item::output).collect())
    }

    /// The place of each key among the items, to which it adds those that they lack.
    fn sort_places(&mut self, order: &[Sort], items: &mut Vec<Item>, is_distinct: bool) -> Result<Vec<usize>> {
        let (shown, mut places) = (items.len(), Vec::new());
        for Sort { value: expr, .. } in order {
            if let Some(at) = item_meant(expr, &items[..shown], "ORDER BY")? {
                places.push(at);
                continue;
            }
            let value = self.expression(expr)?;
            let found = items.iter().position(|item| item.value.sql == value.sql);
            if found.is_none() && is_distinct {
                return Err(Failure::refused("for SELECT DISTINCT, ORDER BY expressions must appear in select list")
                    .at(expr.at));
            }
            places.push(found.unwrap_or(items.len()));
            items.extend(found.is_none().then(|| Item::new("key".into(), value)));
        }
        Ok(places)
    }

    fn items(&mut self, select: &Select) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        self.block().aliases.clear();
        for item in &select.items {
            match item {
                tree::Item::Star(qualifiers, at) => {
                    items.extend(self.star(qualifiers).map_err(|failure| failure.at(*at))?)
                }
                tree::Item::Value(expr, alias) => {
                    let value = self.expression(expr)?;
                    self.block().aliases.extend(alias.clone().map(|alias| (alias, value.clone())));
                    items.push(Item::new(
                        alias.clone().or_else(|| name_of(expr)).unwrap_or_else(|| "?column?".into()),
                        value,
                    ));
                }
            }
            if items.len() > MAX_ITEMS {
                return Err(Failure::refused(format!("target lists can have at most {MAX_ITEMS} entries")));
            }
        }
        if let Some(name) = select.excluded.iter().find(|name| items.iter().all(|item| item.name != **name)) {
            return Err(Failure::refused(format!("column \"{name}\" in the EXCLUDE list does not exist")));
        }
        items.retain(|item| !select.excluded.contains(&item.name));
        if !select.excluded.is_empty() || !self.block().keys.is_empty() {
            items.iter_mut().for_each(|item| item.star = None);
        }
        if items.is_empty() && !select.excluded.is_empty() {
            return Err(Failure::refused("EXCLUDE leaves no column"));
        }
        Ok(items)
    }

    /// A star stays one where it can, so that a late-binding view outlives a column that is dropped.
    fn star(&mut self, qualifiers: &[String]) -> Result<Vec<Item>> {
        let block = self.block();
        let is_meant = |table: Option<usize>| qualifiers.is_empty() || block.is_table(table, qualifiers);
        if !(0..block.tables.len()).map(Some).any(is_meant) {
            return Err(Failure::refused(format!("no table \"{}\" is in the FROM clause", qualifiers.join("."))));
        }
        let has_merged = block.columns.iter().any(|column| column.is_merged);
        let (mut items, mut last) = (Vec::new(), None);
        for column in
            block.columns.iter().filter(|column| is_meant(column.table) && !(column.is_merged && qualifiers.is_empty()))
        {
            let table = column.table.map(|at| &block.tables[at]).filter(|table| table.has_true_star && !has_merged);
            let star = table.map(|table| if last == column.table { String::new() } else { format!("{}.*", table.sql) });
            items.push(Item { name: column.name.clone(), value: column.value.clone(), star });
            last = column.table;
        }
        items.iter_mut().for_each(|item| self.as_grouped(&mut item.value));
        Ok(items)
    }
}

/// The item that a position or a bare name stands for.
pub fn item_meant(expr: &Expr, items: &[Item], clause: &str) -> Result<Option<usize>> {
    let refuse = |cause: String| Err(Failure::refused(cause).at(expr.at));
    match &*expr.form {
        Form::Number(text) => match text.parse::<usize>() {
            Ok(position) if (1..=items.len()).contains(&position) => Ok(Some(position - 1)),
            _ => refuse(format!("{clause} position {text} is not in select list")),
        },
        Form::Text(_) => refuse(format!("non-integer constant in {clause}")),
        Form::Name(parts) if parts.len() == 1 => {
            let mut named = items.iter().enumerate().filter(|(_, item)| item.name == parts[0]);
            match named.next() {
                Some((_, first)) if named.any(|(_, other)| other.value.sql != first.value.sql) => {
                    refuse(format!("{clause} \"{}\" is ambiguous", parts[0]))
                }
                first => Ok(first.map(|(at, _)| at)),
            }
        }
        _ => Ok(None),
    }
}

pub fn sorted_by(order: &[Sort], keys: impl Iterator<Item = String>) -> String {
    listed(order.iter().zip(keys).map(|(sort, key)| directed(&key, sort.is_descending, sort.has_nulls_first)))
}

pub fn directed(key: &str, is_descending: bool, has_nulls_first: bool) -> String {
    format!(
        "{key} {} NULLS {}",
        if is_descending { "DESC" } else { "ASC" },
        if has_nulls_first { "FIRST" } else { "LAST" }
    )
}

/// The name that Redshift gives an item without an alias.
fn name_of(expr: &Expr) -> Option<String> {
    Some(match &*expr.form {
        Form::Name(parts) => parts.last()?.clone(),
        Form::Attribute(_, name) => name.clone(),
        Form::Element(value, _) => name_of(value)?,
        Form::Cast(value, to) | Form::TryCast(value, to) => name_of(value).unwrap_or_else(|| to.short_name()),
        Form::Case { .. } => "case".into(),
        Form::Call(call) if call.name == "nullif" => call.arguments.first().and_then(name_of).unwrap_or("case".into()),
        Form::Call(call) => match call.name.as_str() {
            "dateadd" => "date_add",
            "datediff" => "date_diff",
            "date_part" | "datepart" => "pgdate_part",
            "extract" => "date_part",
            "nvl" | "isnull" => "coalesce",
            "decode" | "nvl2" => "case",
            own => own,
        }
        .into(),
        _ => return None,
    })
}
