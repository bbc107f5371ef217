//! What the warehouse has of a history, in the model's terms.

use std::collections::{BTreeMap, BTreeSet};

use crate::reference::rows::{MARK, MARKED, Row, VALID_FROM, VALID_TO, values};

/// Each time as its place among all of them.
pub fn with_counted_times(mut rows: Vec<Row>) -> Vec<Row> {
    let times: BTreeSet<_> = rows
        .iter()
        .flat_map(|row| [VALID_FROM, VALID_TO].map(|name| row.get(name).map(|time| parse(time))))
        .flatten()
        .collect();
    for (_, time) in rows.iter_mut().flatten().filter(|(name, _)| [VALID_FROM, VALID_TO].contains(name)) {
        *time = times.range(..=parse(time)).count().to_string();
    }
    rows
}

fn parse(time: &str) -> jiff::Timestamp {
    time.parse().unwrap()
}

/// Each key's last version, marked if it has ended, and the model's count of the others. Fails if any overlap.
pub fn latest(rows: Vec<Row>, key: &[&'static str]) -> Result<(Vec<Row>, [usize; 2]), String> {
    let (mut by_key, mut latest, mut past) = (BTreeMap::<_, Vec<Row>>::new(), Vec::new(), [0; 2]);
    rows.into_iter().for_each(|row| by_key.entry(values(&row, key)).or_default().push(row));
    for mut versions in by_key.into_values() {
        versions.sort_by_key(|row| parse(&row[VALID_FROM]));
        let times: Vec<_> =
            versions.iter().map(|row| (parse(&row[VALID_FROM]), row.get(VALID_TO).map(|time| parse(time)))).collect();
        let is_empty = times.iter().any(|(from, to)| to.is_some_and(|to| to <= *from));
        if is_empty || times.windows(2).any(|pair| pair[0].1.is_none_or(|to| to > pair[1].0)) {
            return Err(format!("these versions overlap, or last no time: {versions:?}"));
        }
        times.windows(2).for_each(|pair| past[usize::from(pair[0].1 < Some(pair[1].0))] += 1);
        let mut last = versions.pop().unwrap();
        last.remove(VALID_FROM);
        if last.remove(VALID_TO).is_some() {
            last.insert(MARK, MARKED.into());
        }
        latest.push(last);
    }
    Ok((latest, past))
}
