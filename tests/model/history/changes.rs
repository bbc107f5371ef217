//! Draws what happens at the source.

use fastrand::Rng;

use crate::reference::source::MAX_REWIND;
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;
use crate::script::{Change, Flaw, Pick, TWO_NEW_ROWS};

/// The last two differ by a space that Redshift's `=` ignores.
const FILES: [&str; 4] = ["1", "2", "a", "a "];
/// Where each of them goes. The last is no move by its name.
const MOVED: [&str; 4] = ["1.done", "done/2", "done/a", "b"];
/// The same, as Spark names them.
const PARTS: [&str; 4] = ["part=0/1", "part=0/2", "part=1/a", "part=1/a "];
const MOVED_PARTS: [&str; 4] = ["part=0/1.done", "done/part=0/2", "part=1/done/a", "part=1/b"];
/// Enough for `max_shrink` to apply.
const MANY_ROWS: u32 = 110;

pub fn weighted<T: Clone>(rng: &mut Rng, options: &[(u32, T)]) -> T {
    let mut left = rng.u32(..options.iter().map(|(weight, _)| weight).sum::<u32>());
    options.iter().find(|(weight, _)| left.checked_sub(*weight).map(|less| left = less).is_none()).unwrap().1.clone()
}

fn draw_flaw(rng: &mut Rng, settings: &Settings) -> Flaw {
    let is_mended =
        |policies: &[&str]| policies.iter().any(|policy| settings.mends_by(policy)) || settings.is_set(BadRows);
    let bad_time = if is_mended(&["set_null", "skip_row"]) { 8 } else { 1 };
    let long_note =
        if settings.is(Note, "varchar(4)") && is_mended(&["set_null", "skip_row", "truncate"]) { 50 } else { 6 };
    // In CSV, an empty field of a text column is no NULL.
    let null = if settings.is_files() { 0 } else { 3 };
    let fine_time = u32::from(settings.is_files()) * if settings.mends_by("round") { 20 } else { 1 };
    let flaws = [
        (50, Flaw::None),
        (long_note, Flaw::LongNote),
        (bad_time, Flaw::BadMade),
        (bad_time, Flaw::BadChanged),
        (fine_time, Flaw::FineMade),
        (3, Flaw::NullMade),
        (null, Flaw::NullChanged),
    ];
    weighted(rng, &flaws)
}

/// The names that files have at first, and those that they may be given.
fn names(settings: &Settings) -> [[&'static str; 4]; 2] {
    if settings.is(Format, "spark") { [PARTS, MOVED_PARTS] } else { [FILES, MOVED] }
}

fn draw_age(rng: &mut Rng) -> i64 {
    weighted(rng, &[(6, 0), (1, 3), (2, 8), (1, 40)])
}

pub fn first_rows(rng: &mut Rng, settings: &Settings) -> Change {
    let rows = if settings.is(Size, "large") { MANY_ROWS } else { weighted(rng, &[(2, 3), (2, 6), (1, 12)]) };
    let (days_old, flaw) = (draw_age(rng), draw_flaw(rng, settings));
    match settings.is_files() {
        true => Change::PutFile { name: names(settings)[0][0], first_id: 1, rows, days_old, flaw },
        false => Change::Insert { rows, days_old, flaw },
    }
}

fn draw_pick(rng: &mut Rng) -> Pick {
    let count = rng.usize(1..=3);
    let picks = [
        (4, Pick::Oldest(count)),
        (3, Pick::Newest(count)),
        (1, Pick::Oldest(20)),
        (1, Pick::AllButOldest(count - 1)),
        (2, Pick::AllButNewest(count)),
    ];
    weighted(rng, &picks)
}

pub fn draw_change(rng: &mut Rng, settings: &Settings) -> Change {
    let (rows, days_old, flaw, pick) = (rng.u32(1..=4), draw_age(rng), draw_flaw(rng, settings), draw_pick(rng));
    if settings.is_files() {
        let (at, first_id, keeps_etag) = (rng.usize(..FILES.len()), rng.u32(1..=6), rng.bool());
        let [first, moved] = names(settings).map(|names| names[at]);
        let name = weighted(rng, &[(5, first), (1, moved)]);
        let send = |to, keeps_original| Change::SendFile { name, to, keeps_etag, keeps_original };
        let changes = [
            (7, Change::PutFile { name, first_id, rows, days_old, flaw }),
            (5, Change::ShortenFile { name, rows: rng.usize(..3) }),
            (2, Change::ZeroFile(name)),
            (3, Change::DeleteFile(name)),
            (2, send(name, true)),
            (5, send(moved, false)),
            (1, send(moved, true)),
        ];
        return weighted(rng, &changes);
    }
    let is_appended = settings.is(Mode, "append");
    let changes = [
        (26, Change::Insert { rows, days_old, flaw }),
        (if is_appended { 6 } else { 18 }, Change::Update(pick, flaw)),
        (6, Change::Backdate(pick)),
        (4, Change::InsertLate),
        (4, Change::Rekey(pick)),
        (6, Change::Rewind(rng.usize(1..=MAX_REWIND))),
        (22, Change::Delete(pick)),
        (8, Change::Revive),
        (if settings.is(Key, "[]") { 10 } else { 0 }, Change::Twin { is_exact: true }),
        (if settings.is(Key, "id") { 0 } else { 3 }, Change::Twin { is_exact: false }),
        (2, Change::Truncate),
        (1, Change::Rewrite),
        (if is_appended { 4 } else { 2 }, Change::Recreate { rows: 3 * rows }),
        (25, Change::AddExtra),
        (6, Change::DropExtra),
        (1, Change::Retype("id", "bigint")),
        (if settings.is(Id, "hash") { 3 } else { 1 }, Change::Retype("id", "decimal(12,2)")),
        (2, Change::Retype("amount", "bigint")),
        (2, Change::Retype("extra", "varchar(20)")),
    ];
    weighted(rng, &changes)
}

pub fn draw_change_during_read(rng: &mut Rng) -> Change {
    let pick = weighted(rng, &[(1, Pick::Oldest(2)), (1, Pick::Newest(2))]);
    let changes = [
        (2, TWO_NEW_ROWS),
        (2, Change::Update(pick, Flaw::None)),
        (2, Change::Delete(pick)),
        (3, Change::Rewrite),
        (2, Change::AddExtra),
        (2, Change::Retype("id", "bigint")),
        (1, Change::Retype("amount", "bigint")),
    ];
    weighted(rng, &changes)
}
