//! A mart that keeps versions. Its times are counted: 1 for the first build that changed it, and so on.

use super::rows::{Row, VALID_FROM, VALID_TO, agree};

const KEY: [&str; 2] = ["part", "amount"];
const TRACKED: [&str; 2] = ["n", "total"];

/// The versions after a build whose SELECT gave `present`.
pub fn after(before: &[Row], present: Vec<Row>) -> Vec<Row> {
    let times = before.iter().flat_map(|row| [row.get(VALID_FROM), row.get(VALID_TO)]).flatten();
    let now = (times.map(|time| time.parse::<u32>().unwrap()).max().unwrap_or(0) + 1).to_string();
    let (mut current, mut versions): (Vec<_>, Vec<_>) =
        before.iter().cloned().partition(|row| !row.contains_key(VALID_TO));
    for mut row in present {
        let same = current.iter().position(|old| agree(old, &row, &KEY) && agree(old, &row, &TRACKED));
        row.insert(VALID_FROM, same.map_or_else(|| now.clone(), |at| current.remove(at)[VALID_FROM].clone()));
        versions.push(row);
    }
    versions.extend(current.into_iter().map(|row| row.into_iter().chain([(VALID_TO, now.clone())]).collect()));
    versions.sort();
    versions
}
