//! Which table is built from which, from left to right.

use std::collections::BTreeMap;

use super::{Text, each, short};
use crate::run_report::TableReport;

const BOX: usize = 210;
const COLUMN: usize = 270;
const ROW: usize = 36;

/// `tables` has each after its inputs.
pub fn lineage(tables: &[TableReport]) -> String {
    let (mut places, mut heights) = (BTreeMap::<_, (usize, usize)>::new(), Vec::new());
    for table in tables {
        let column =
            table.inputs.iter().filter_map(|input| places.get(input)).map(|(x, _)| x / COLUMN + 1).max().unwrap_or(0);
        heights.resize(heights.len().max(column + 1), 0);
        places.insert(&table.table, (column * COLUMN + 1, heights[column] * ROW + 1));
        heights[column] += 1;
    }
    let edges = |table: &TableReport| {
        let (x, y) = places[&table.table];
        each(table.inputs.iter().filter_map(|input| places.get(input)), |(from_x, from_y)| {
            let (start, from_y, y, bend) = (from_x + BOX, from_y + 13, y + 13, (COLUMN - BOX) / 2);
            format!("<path d=\"M{start} {from_y}H{}C{1} {from_y} {1} {y} {x} {y}\"/>", x - 2 * bend, x - bend)
        })
    };
    let node = |table: &TableReport| {
        let ((x, y), name) = (places[&table.table], &table.table);
        format!(
            "<g><title>{}</title><rect class=\"node {}\" x=\"{x}\" y=\"{y}\" width=\"{BOX}\" height=\"26\" rx=\"5\"/><text x=\"{}\" y=\"{}\">{}</text></g>",
            Text(name),
            table.status.name(),
            x + 8,
            y + 17,
            short(name, 28)
        )
    };
    let (width, height) =
        ((heights.len() * COLUMN).saturating_sub(COLUMN - BOX) + 2, heights.iter().max().unwrap_or(&0) * ROW);
    format!(
        "<svg id=\"lineage\" role=\"img\" aria-label=\"Lineage\" width=\"{width}\" height=\"{height}\">{}{}</svg>",
        each(tables, edges),
        each(tables, node)
    )
}
