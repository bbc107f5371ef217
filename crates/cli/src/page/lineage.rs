//! Which table is built from which, from left to right.

use std::collections::BTreeMap;

use nightshift_core::name::TableName;
use serde::Serialize;

const BOX: usize = 210;
const COLUMN: usize = 270;
const ROW: usize = 36;

/// A table as the drawing needs it.
pub struct Table<'a> {
    pub name: &'a TableName,
    pub inputs: &'a [TableName],
    /// For the style sheet.
    pub class: &'static str,
    pub link: Option<String>,
}

#[derive(Serialize)]
pub struct Lineage {
    width: usize,
    height: usize,
    /// As the data of SVG paths.
    edges: Vec<String>,
    nodes: Vec<Node>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    class: &'static str,
    link: Option<String>,
    x: usize,
    y: usize,
    width: usize,
}

/// `tables` has each after its inputs. Inputs that are not among them are left out.
pub fn lineage(tables: &[Table]) -> Lineage {
    let (mut depths, mut columns) = (BTreeMap::<_, usize>::new(), Vec::<Vec<&Table>>::new());
    for table in tables {
        let depth = table.inputs.iter().filter_map(|input| depths.get(input)).map(|depth| depth + 1).max().unwrap_or(0);
        depths.insert(table.name, depth);
        columns.resize_with(columns.len().max(depth + 1), Vec::new);
        columns[depth].push(table);
    }
    let mut places = BTreeMap::<_, (usize, usize)>::new();
    for (depth, column) in columns.iter_mut().enumerate() {
        // Each stands in the order of its inputs, so that few lines cross.
        column.sort_by_cached_key(|table| {
            let heights: Vec<_> = table.inputs.iter().filter_map(|input| places.get(input)).map(|(_, y)| y).collect();
            heights.iter().copied().sum::<usize>() / heights.len().max(1)
        });
        places.extend(column.iter().enumerate().map(|(row, table)| (table.name, (depth * COLUMN + 1, row * ROW + 1))));
    }
    let (mut edges, mut nodes) = (Vec::new(), Vec::new());
    for table in tables {
        let (x, y) = places[table.name];
        edges.extend(table.inputs.iter().filter_map(|input| places.get(input)).map(|(from_x, from_y)| {
            let (start, from_y, y, bend) = (from_x + BOX, from_y + 13, y + 13, (COLUMN - BOX) / 2);
            format!("M{start} {from_y}H{}C{1} {from_y} {1} {y} {x} {y}", x - 2 * bend, x - bend)
        }));
        nodes.push(Node {
            name: table.name.to_string(),
            class: table.class,
            link: table.link.clone(),
            x,
            y,
            width: BOX,
        });
    }
    let width = (columns.len() * COLUMN).saturating_sub(COLUMN - BOX) + 2;
    Lineage { width, height: columns.iter().map(Vec::len).max().unwrap_or(0) * ROW, edges, nodes }
}
