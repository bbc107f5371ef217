//! Plays a case under the defaults and again by the cursor alone, since reconciling would hide a fault of the cursor's.

use std::cell::Cell;

use libtest_mimic::Trial;

thread_local! {
    static IS_BY_CURSOR: Cell<bool> = const { Cell::new(false) };
}

macro_rules! both_ways {
    ($($test:ident),* $(,)?) => {
        [$(super::both_ways::trials(concat!(module_path!(), "::", stringify!($test)), $test)),*].into_iter().flatten().collect()
    };
}

/// The thread goes on to other cases, also after a panic.
struct ByCursor;

impl Drop for ByCursor {
    fn drop(&mut self) {
        IS_BY_CURSOR.set(false);
    }
}

pub fn is_by_cursor() -> bool {
    IS_BY_CURSOR.get()
}

pub fn trials(path: &str, test: fn()) -> [Trial; 2] {
    [("", false), (" (by cursor)", true)].map(|(way, is_by_cursor)| {
        Trial::test(format!("{}{way}", path.trim_start_matches("model::")), move || {
            let _until_the_end = ByCursor;
            IS_BY_CURSOR.set(is_by_cursor);
            test();
            Ok(())
        })
    })
}
