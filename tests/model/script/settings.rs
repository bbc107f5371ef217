//! The settings that histories draw on, and which of them go together.

use std::fmt::{self, Display};
use std::ops::Index;

use fastrand::Rng;

macro_rules! settings {
    ($($(#[$note:meta])* $name:ident: [$($value:literal),*],)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Setting { $($(#[$note])* $name),* }

        impl Setting {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The plainest comes first. One that stands twice is drawn twice as often.
            pub fn values(self) -> &'static [&'static str] {
                match self { $(Self::$name => &[$($value),*]),* }
            }
        }
    };
}

settings! {
    Type: ["postgres", "postgres", "mysql", "files"],
    Origin: ["a", "b"],
    Mode: ["upsert", "upsert", "upsert", "append", "append", "append", "replace", "snapshot"],
    Key: ["id", "id", "[]", "[]", "[id, part]"],
    Id: ["keep", "keep", "hash"],
    Cursor: ["none", "id", "changed", "changed", "[made, changed]"],
    Changed: ["keep", "keep", "keep", "varchar(32)"],
    Lookback: ["default", "0"],
    Changes: ["cursor", "log"],
    /// The third id, or the 24th of February.
    Start: ["none", "none", "none", "late"],
    /// The source's `window`, and with it a `connection`.
    Hours: ["none", "open"],
    Where: ["none", "none", "none", "part = 0"],
    Listing: ["all", "all", "all", "all", "extra super", "with extra", "without extra", "extra retired", "extra drop"],
    Note: ["keep", "keep", "hash", "mask", "redact", "varchar(4)", "varchar(4)", "varchar(50)"],
    AmountFrom: ["amount", "amount", "part"],
    BadValues: ["fail", "set_null", "skip_row", "truncate", "round", "[round, truncate, skip_row]"],
    Deletes: ["default", "default", "ignore", "remove", "mark"],
    Reconcile: ["default", "default", "default", "never", "never", "always", "daily", "weekly"],
    Retain: ["none", "none", "none", "none", "made 5d", "made 5d", "made 20d", "changed 5d"],
    DeepCopy: ["auto", "auto", "never", "daily", "weekly", "monthly"],
    Lake: ["false", "false", "true"],
    MaxShrink: ["default", "default", "10%", "100%"],
    AllowEmpty: ["false", "false", "true"],
    Slices: ["one", "one", "several"],
    Layout: ["default", "default", "even"],
    Zone: ["UTC", "UTC", "Asia/Tokyo", "America/New_York"],
    SourceZone: ["none", "none", "UTC", "Asia/Tokyo"],
    Pattern: ["none", "none", "[12]*"],
    DateOrder: ["dmy", "mdy"],
    BadRows: ["fail", "skip_row", "skip_file"],
    LatestBy: ["none", "none", "upload", "upload", "name", "made"],
    RemovedFiles: ["none", "none", "keep", "remove"],
    Rollup: ["none", "none", "day"],
    LoadedAt: ["false", "false", "true"],
    /// A number in the mart's SQL, which tells one definition from another.
    MartVersion: ["1", "2"],
    /// This and those below stay as a history begins. `rows`, `groups` and `kept` are incremental, the last with
    /// `deletes: ignore`. `versions` is a history.
    Mart: ["none", "none", "none", "plain", "dated", "rows", "rows", "groups", "kept", "versions"],
    /// The mart has a check that fails for some numbers of rows.
    MartCheck: ["none", "none", "some"],
    /// The table has `mode: history`, in place of an upsert that marks.
    Versions: ["no", "no", "no", "no", "no", "yes"],
    Name: ["t", "t", "t", "t", "t", "s"],
    /// A dump has tabs, escapes, a comment, a footer and rows of several lengths. Events are compressed JSON with a
    /// Unix time and a nested value. Spark's CSV has `part` in its folders' names.
    Format: ["csv", "jsonl", "json", "dump", "events", "spark", "parquet", "xlsx"],
    PrimaryKey: ["yes", "no"],
    Size: ["small", "small", "small", "large"],
}

use Setting::*;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings([&'static str; Setting::ALL.len()]);

impl Setting {
    pub fn plainest(self) -> &'static str {
        self.values()[0]
    }

    pub fn draw(self, rng: &mut Rng) -> &'static str {
        self.values()[rng.usize(..self.values().len())]
    }

    pub fn is_editable(self) -> bool {
        self < Mart
    }
}

impl Index<Setting> for Settings {
    type Output = &'static str;

    fn index(&self, setting: Setting) -> &&'static str {
        &self.0[setting as usize]
    }
}

impl Settings {
    pub fn plainest() -> Self {
        Self(std::array::from_fn(|at| Setting::ALL[at].plainest()))
    }

    pub fn draw(rng: &mut Rng) -> Self {
        let drawn = Self(std::array::from_fn(|at| Setting::ALL[at].draw(rng)));
        drawn.mended(rng, |setting| ![Type, Mode].contains(&setting)).unwrap_or_else(|| Self::draw(rng))
    }

    /// Draws anew those settings that clash and may change.
    pub fn mended(mut self, rng: &mut Rng, may_change: impl Fn(Setting) -> bool) -> Option<Self> {
        for _ in 0..200 {
            let Some(clash) = self.clash() else { return Some(self) };
            let setting = rng.choice(clash.into_iter().filter(|&setting| may_change(setting)).collect::<Vec<_>>())?;
            self.0[setting as usize] = setting.draw(rng);
        }
        None
    }

    pub fn with(&self, edits: &[(Setting, &'static str)]) -> Self {
        let mut edited = self.clone();
        edits.iter().for_each(|&(setting, value)| edited.0[setting as usize] = value);
        edited
    }

    /// The edits that lead here.
    pub fn since(&self, before: &Self) -> Vec<(Setting, &'static str)> {
        Setting::ALL.iter().filter(|&&at| self[at] != before[at]).map(|&at| (at, self[at])).collect()
    }

    #[track_caller]
    pub fn is(&self, setting: Setting, value: &str) -> bool {
        assert!(setting.values().contains(&value), "{setting:?} is never {value}");
        self[setting] == value
    }

    pub fn is_set(&self, setting: Setting) -> bool {
        self[setting] != setting.plainest()
    }

    pub fn is_files(&self) -> bool {
        self.is(Type, "files")
    }

    /// Whether `pattern` matches a file.
    pub fn lists(&self, name: &str) -> bool {
        !self.is_set(Pattern) || ["1", "2", "part=0"].iter().any(|start| name.starts_with(start))
    }

    /// Whether `bad_values` has this policy.
    pub fn mends_by(&self, policy: &str) -> bool {
        names(self[BadValues]).contains(&policy)
    }

    pub fn is_incremental(&self) -> bool {
        ["rows", "groups", "kept"].contains(&self[Mart])
    }

    pub fn reads_extra(&self) -> bool {
        self.is(Listing, "all") || self.lists_extra()
    }

    pub fn lists_extra(&self) -> bool {
        self.is(Listing, "with extra") || self.is(Listing, "extra super")
    }

    pub fn start(&self) -> &'static str {
        if self.is(Cursor, "id") { "3" } else { "2024-02-24" }
    }

    pub fn sanitises(&self) -> bool {
        self.is_set(Id) || ["hash", "mask", "redact"].contains(&self[Note])
    }

    pub fn removes_by_default(&self) -> bool {
        !self.is_set(Deletes) && self.is(Mode, "upsert") && !self.is_files()
    }

    pub fn removes_files(&self) -> bool {
        self.is(RemovedFiles, "remove")
    }

    pub fn removes_deleted_rows(&self) -> bool {
        self.removes_by_default() || self.is(Deletes, "remove")
    }

    /// How often, with the default spelt out.
    pub fn reconciles(&self) -> &'static str {
        match self[Reconcile] {
            "default" if self.is_files() || self.is(Mode, "replace") || self.is(Mode, "snapshot") => "never",
            "default" if self.is_set(Changes) && !self.is_set(Where) => "weekly",
            "default" => "always",
            stated => stated,
        }
    }

    pub fn key(&self) -> Vec<&'static str> {
        names(self[Key])
    }

    pub fn cursor(&self) -> Vec<&'static str> {
        names(self[Cursor])
    }

    /// The column, and how many days its rows are kept.
    pub fn retention(&self) -> Option<(&'static str, i64)> {
        let (column, keep) = self[Retain].split_once(' ')?;
        Some((
            if self.is(Mode, "snapshot") { "snapshot_id" } else { column },
            keep.trim_end_matches('d').parse().unwrap(),
        ))
    }

    /// Settings that a project cannot have together, or whose meaning together the model leaves open.
    pub fn clash(&self) -> Option<Vec<Setting>> {
        let (is_keyless, is_whole) = (self.is(Key, "[]"), self.is(Mode, "replace") || self.is(Mode, "snapshot"));
        let foreign: &[_] = if self.is_files() {
            &[Versions, Changes, Cursor, Where, Deletes, Reconcile, Lookback, Start, Hours]
        } else {
            &[Pattern, DateOrder, BadRows, LatestBy, RemovedFiles]
        };
        if let Some(&setting) = foreign.iter().find(|&&setting| self.is_set(setting)) {
            return Some(vec![Type, setting]);
        }
        if self.is_set(Versions) {
            let needed = [(Mode, "upsert"), (Deletes, "mark"), (Retain, "none"), (Rollup, "none"), (Mart, "none")];
            if let Some((setting, _)) = needed.into_iter().find(|(setting, value)| !self.is(*setting, value)) {
                return Some(if setting == Mode { vec![Versions, Mode] } else { vec![setting] });
            }
        }
        let (by_changed, reads_times) = (self.is(Retain, "changed 5d"), self.is_set(Rollup) || self.is_set(Retain));
        let rules: [(bool, &[Setting]); 20] = [
            (self.is(Mart, "kept") && (is_keyless || self.is(Mode, "snapshot")), &[Mart, Key]),
            (self.is_incremental() && !self.is_set(LoadedAt), &[LoadedAt]),
            (self.is_set(MartCheck) && !self.is_set(Mart), &[MartCheck]),
            (is_keyless && self.is_set(LatestBy), &[Key, LatestBy]),
            (is_whole && self.is_set(RemovedFiles), &[Mode, RemovedFiles]),
            (is_whole && self.is_set(Cursor), &[Mode, Cursor]),
            (is_whole && self.is_set(Changes), &[Mode, Changes]),
            (is_keyless && self.is_set(Changes), &[Key, Changes]),
            (self.is_set(Deletes) && !self.is(Mode, "upsert"), &[Mode, Deletes]),
            (is_keyless && self.is(Mode, "upsert"), &[Mode, Key]),
            (is_keyless && self.is(Mode, "append") && !self.is_set(Cursor) && !self.is_files(), &[Key, Cursor]),
            (self.is(Id, "hash") && self.is(Cursor, "id"), &[Id, Cursor]),
            (self.is_set(Lookback) && !self.is_set(Cursor), &[Lookback, Cursor]),
            (self.is_set(Start) && !self.is_set(Cursor), &[Start, Cursor]),
            (self.is_set(AmountFrom) && self.is(Listing, "all"), &[AmountFrom, Listing]),
            (by_changed && self.is_set(Changed), &[Retain, Changed]),
            (by_changed && self.is_set(Rollup), &[Retain, Rollup]),
            (self.is_set(Rollup) && self.is(Mode, "snapshot"), &[Rollup, Mode]),
            (self.is_set(Zone) && !self.is_set(SourceZone), &[Zone, SourceZone]),
            // That server is not in UTC.
            (self.is(Type, "mysql") && reads_times && !self.is_set(SourceZone), &[Type, SourceZone]),
        ];
        rules.into_iter().find(|(clashes, _)| *clashes).map(|(_, settings)| settings.to_vec())
    }
}

fn names(list: &'static str) -> Vec<&'static str> {
    list.trim_matches(['[', ']']).split(", ").filter(|name| !["", "none"].contains(name)).collect()
}

pub fn listed(edits: &[(Setting, &str)]) -> String {
    edits.iter().map(|(setting, value)| format!("{setting:?}: {value}")).collect::<Vec<_>>().join(", ")
}

/// The mode and the key, and whatever else is not at its plainest.
impl Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&listed(&self.since(&Self::plainest().with(&[(Mode, ""), (Key, "")]))))
    }
}
