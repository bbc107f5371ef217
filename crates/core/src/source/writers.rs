//! Keeps a watermark behind open transactions that no clock can place among the cursor's values.
//!
//! Ids have no time, a zone-less stamp may be in any zone, and a server may hide when a transaction began. So such a
//! mark is only noted, and takes effect in a later run that finds those transactions ended.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::cursor::Watermark;

/// By the names that the source gives them.
pub type Transactions = BTreeSet<String>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingWatermark {
    watermark: Watermark,
    awaits: Transactions,
}

/// The next watermark, at most `wanted`, and the one that waits. No open transaction has rows below `safe`.
pub fn hold_back(
    wanted: Watermark,
    open: Transactions,
    safe: &Watermark,
    pending: Option<&PendingWatermark>,
) -> (Watermark, Option<PendingWatermark>) {
    let ripe = pending.filter(|pending| pending.awaits.is_disjoint(&open));
    let mark_in = |marks: &Watermark, name| marks.get(name).copied().flatten();
    let highest_safe = |name| mark_in(safe, name).max(ripe.and_then(|ripe| mark_in(&ripe.watermark, name)));
    let held: Watermark = wanted.iter().map(|(name, mark)| (name.clone(), highest_safe(name).min(*mark))).collect();
    if open.is_empty() || held == wanted {
        return (wanted, None);
    }
    // The older one ripens first, however long the transactions overlap.
    let unripe = pending.filter(|_| ripe.is_none()).cloned();
    (held, unripe.or(Some(PendingWatermark { watermark: wanted, awaits: open })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cursor::CursorValue;
    use crate::name::Ident;

    #[test]
    fn a_mark_moves_on_though_some_transaction_is_always_open() {
        let at = |id| Watermark::from([(Ident::fixed("id"), Some(CursorValue::Integer(id)))]);
        let (mut mark, mut pending) = (at(0), None);
        let runs = [(10, "a", 0), (20, "ab", 0), (30, "bc", 10), (40, "d", 30), (5, "d", 5), (50, "", 50)];
        for (highest, open, expected) in runs {
            (mark, pending) = hold_back(at(highest), open.chars().map(String::from).collect(), &mark, pending.as_ref());
            assert_eq!(mark, at(expected), "{highest}");
        }
    }
}
