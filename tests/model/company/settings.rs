//! The project of one history.

use fastrand::Rng;

/// What becomes of a row that the source no longer has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lost {
    Goes,
    IsMarked,
    Stays,
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub is_mysql: bool,
    /// Without it, the table is one schema's.
    pub missing_schema: Option<&'static str>,
    pub mode: &'static str,
    pub deletes: Option<&'static str>,
    pub cursor: Option<&'static str>,
    pub reconciles: bool,
    /// It counts only where the table can go by the log.
    pub prefers_log: bool,
    pub is_hashed: bool,
    pub has_lake: bool,
    pub is_sliced: bool,
    pub is_paused: bool,
    /// How often the table has been renamed.
    pub renamings: usize,
}

impl Settings {
    pub fn draw(rng: &mut Rng) -> Self {
        let mode = rng.choice(["upsert", "upsert", "upsert", "append", "snapshot", "replace", "history"]).unwrap();
        let has_cursor = !["snapshot", "replace"].contains(&mode);
        let cursor = rng.choice([None, Some("stamp"), Some("at")]).unwrap().filter(|_| has_cursor);
        let deletes = [None, Some("remove"), Some("mark"), Some("ignore")];
        let deletes = rng.choice(deletes).unwrap().filter(|_| mode == "upsert");
        Self {
            is_mysql: rng.u32(..4) == 0,
            missing_schema: rng.choice([None, Some("fail"), Some("keep"), Some("remove")]).unwrap(),
            mode,
            deletes,
            cursor,
            // Only these two are promised the same rows either way.
            reconciles: rng.bool() || !(mode == "append" || matches!(deletes, Some("remove" | "ignore"))),
            is_hashed: rng.u32(..3) == 0,
            has_lake: rng.u32(..3) == 0,
            is_sliced: rng.u32(..3) == 0,
            prefers_log: rng.u32(..4) > 0,
            is_paused: false,
            renamings: 0,
        }
    }

    pub fn lost(&self) -> Lost {
        match (self.mode, self.deletes) {
            ("append", _) | (_, Some("ignore")) => Lost::Stays,
            (_, Some("mark")) => Lost::IsMarked,
            _ => Lost::Goes,
        }
    }

    pub fn goes_by_log(&self) -> bool {
        self.prefers_log && self.missing_schema.is_none() && !["snapshot", "replace"].contains(&self.mode)
    }

    pub fn table(&self) -> String {
        format!("t{}", self.renamings)
    }

    /// `stem` begins the names of the source's schemas.
    pub fn files(&self, stem: &str) -> [(&'static str, String); 2] {
        let former: Vec<_> = (0..self.renamings).map(|number| format!("t{number}")).collect();
        let when = |is_set: bool, line: &str| is_set.then(|| line.to_owned());
        let lines = [
            Some(self.missing_schema.map_or(format!("from: {stem}0.t"), |missing| {
                format!("from: \"{stem}*.t\", schema_column: tenant, missing_schema: {missing}")
            })),
            Some(format!("mode: {}, allow_empty: true, subject: {{person: email}}", self.mode)),
            Some(format!("columns: {{email: {}, \"*\": keep}}", if self.is_hashed { "hash" } else { "keep" })),
            self.deletes.map(|deletes| format!("deletes: {deletes}")),
            self.cursor.map(|cursor| format!("cursor: {cursor}")),
            when(!self.reconciles, "reconcile: never"),
            when(self.goes_by_log(), "changes: log"),
            when(self.has_lake, "lake: true"),
            when(self.is_sliced, "slice_rows: 2, chunk_rows: 2"),
            when(self.is_paused, "paused: true"),
            when(!former.is_empty(), &format!("renamed_from: [{}]", former.join(", "))),
        ];
        let (kind, table) = (if self.is_mysql { "mysql" } else { "postgres" }, self.table());
        let settings = lines.into_iter().flatten().collect::<Vec<_>>().join(", ");
        [
            ("sources/db.yaml", format!("type: {kind}\ntables:\n  {table}: {{{settings}}}")),
            ("marts/m.sql", format!("SELECT id, email, note FROM original.{table}")),
        ]
    }
}
