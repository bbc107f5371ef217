//! Where things are in the bucket. Names are percent-encoded, so none can leave its folder.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::ids::{BatchId, PassId};
use crate::name::TableName;
use crate::own_columns::SNAPSHOT_ID;

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

/// Names the project that an execution runs when its input names none.
pub const DEFAULT_PROJECT: &str = "projects/default.json";

/// `=` takes the place of `%`, so that no reader of a manifest's URLs is tempted to decode it.
pub(crate) fn segment(text: &str) -> String {
    utf8_percent_encode(text, ENCODED).to_string().replace('%', "=")
}

pub(crate) fn table_segment(table: &TableName) -> String {
    format!("{}.{}", segment(table.schema.as_str()), segment(table.name.as_str()))
}

pub fn project_version(project: &str, hash: &str) -> String {
    format!("projects/{}/{}.json", segment(project), segment(hash))
}

/// Holds the hash of the version that is now published.
pub fn project_pointer(project: &str) -> String {
    project_version(project, "current")
}

/// Holds the git commit that a version was last published from.
pub fn project_commit(project: &str, hash: &str) -> String {
    format!("projects/{}/commits/{}.json", segment(project), segment(hash))
}

pub fn plan(pass: &PassId) -> String {
    format!("work/plans/{}/{}/{}.json", segment(&pass.project), segment(&pass.run), segment(&pass.pass))
}

/// Each project's tables that load on arrival.
pub const WATCHES: &str = "projects/_watches/";
/// The columns that the lake's catalog had after the last crawl.
pub const CATALOG: &str = "catalog/columns.json";
pub const LAKE: &str = "lake/";
/// Under it, an empty object has the key of each delivery to the lake that no crawl has seen yet.
pub const UNCRAWLED: &str = "catalog/uncrawled/";
/// Comes and goes in a folder of the lake, so that an event names the folder. Spectrum and Athena skip the name.
pub const RECRAWL: &str = "_recrawl";

pub fn watches(project: &str) -> String {
    format!("{WATCHES}{}.json", segment(project))
}

pub fn registers(table: &TableName) -> String {
    format!("files/{}/", table_segment(table))
}

pub fn register(table: &TableName, id: &str) -> String {
    format!("{}{}.bin", registers(table), segment(id))
}

pub fn lasting_surveys(table: &TableName) -> String {
    format!("surveys/{}/", table_segment(table))
}

pub fn lasting_survey(table: &TableName, batch: BatchId) -> String {
    format!("{}{}.json", lasting_surveys(table), batch.in_order())
}

pub fn agreements(table: &TableName) -> String {
    format!("checksums/{}/", table_segment(table))
}

pub fn agreement(table: &TableName, batch: BatchId) -> String {
    format!("{}{}.json", agreements(table), batch.in_order())
}

pub fn all_positions(table: &TableName) -> String {
    format!("{}tenants/", agreements(table))
}

pub fn positions(table: &TableName, batch: BatchId) -> String {
    format!("{}{}.json", all_positions(table), batch.in_order())
}

/// Under it, an empty object stands for each erased subject: `HASH_KEY_DIGEST/TOKEN`.
pub fn erased(project: &str, kind: &str) -> String {
    format!("erased/{}/{}/", segment(project), segment(kind))
}

pub fn batches(table: &TableName) -> String {
    format!("work/batches/{}/", table_segment(table))
}

pub fn rejects(table: &TableName) -> String {
    format!("rejects/{}/", table_segment(table))
}

pub fn removed(table: &TableName) -> String {
    format!("removed/{}/", table_segment(table))
}

pub fn outboxes(table: &TableName) -> String {
    format!("outbox/{}/", table_segment(table))
}

/// What one holder has found of erased subjects, by number alone.
pub fn matches(table: &TableName, token: u64) -> String {
    format!("work/matches/{}/{token}/", table_segment(table))
}

pub fn exports(table: &TableName) -> String {
    format!("exports/{}/", table_segment(table))
}

/// The folders of what is kept about a loaded table, each index after the files that it lists.
pub fn lasting_folders(table: &TableName) -> [String; 7] {
    let [batches, archive] = [Shipment::Batches, Shipment::Archive].map(|shipment| shipment.lake_table(table, None));
    [batches, archive, archives(table), removed(table), rejects(table), registers(table), agreements(table)]
}

/// Those that mean nothing once no write is open.
pub fn passing_folders(table: &TableName) -> [String; 3] {
    [batches(table), outboxes(table), lasting_surveys(table)]
}

pub fn archives(table: &TableName) -> String {
    format!("archives/{}/", table_segment(table))
}

pub fn archive(table: &TableName, token: u64) -> String {
    format!("{}{token}.json", archives(table))
}

/// Lists what commits have removed from a table. All of `removed/` expires.
pub fn removals(table: &TableName) -> String {
    removed(table) + "index/"
}

pub fn removal(table: &TableName, batch: BatchId) -> String {
    format!("{}{}.json", removals(table), batch.in_order())
}

pub fn removed_rows(table: &TableName, batch: BatchId) -> String {
    format!("{}rows/{}/", removed(table), batch.in_order())
}

/// What one pass has read of a source in one snapshot.
pub fn moment(pass: &PassId, source: &str) -> String {
    format!("work/batches/_moments/{}/{}/{}.json", segment(&pass.run), segment(&pass.pass), segment(source))
}

/// What one holder stages of a lookup.
pub fn lookup(table: &TableName, token: u64) -> String {
    format!("work/batches/_lookups/{}/{token}/", table_segment(table))
}

pub fn restore_manifests(table: &TableName, token: u64) -> String {
    format!("{}{token}", restores(table))
}

pub fn restores(table: &TableName) -> String {
    format!("work/restores/{}/", table_segment(table))
}

/// The question about a source, and the answer.
pub fn examination(id: &str) -> (String, String) {
    ["inquiry", "examination"].map(|name| format!("work/examinations/{}/{name}.json", segment(id))).into()
}

/// Prefixes for `doctor`'s probes that COPY may read, and that UNLOAD may write.
pub fn probes(id: &str) -> (String, String) {
    ["work/batches", "outbox"].map(|folder| format!("{folder}/_doctor/{}/", segment(id))).into()
}

pub fn export(table: &TableName, snapshot_id: i64) -> String {
    format!("{}{SNAPSHOT_ID}={snapshot_id}/", exports(table))
}

/// What leaves the warehouse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shipment {
    Archive,
    Batches,
    Export,
}

impl Shipment {
    pub const ALL: [Self; 3] = [Self::Archive, Self::Batches, Self::Export];

    pub fn name(self) -> &'static str {
        match self {
            Self::Archive => "archive",
            Self::Batches => "batches",
            Self::Export => "export",
        }
    }

    /// Where UNLOAD writes. It never expires: once rows are deleted, it may hold their only copy.
    pub fn outboxes(self, table: &TableName) -> String {
        format!("{}{}/", outboxes(table), self.name())
    }

    pub fn lake_partition(self, table: &TableName, column: &str, value: impl std::fmt::Display) -> String {
        format!("{}{column}={value}/", self.lake_table(table, None))
    }

    /// The crawler names its table after this folder, and would read a `=` in it as a partition.
    /// A `variant` is for files that cannot share a table with those in the usual folder.
    pub fn lake_table(self, table: &TableName, variant: Option<&str>) -> String {
        let full = format!("{}_{}", table.schema, table.name);
        let plain: String = full.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(100).collect();
        let plain = plain.trim_start_matches('_');
        let digest =
            if plain == full { String::new() } else { format!("t{}_", crate::stored::name_digest(&table.to_string())) };
        // The shipment's name stays last, where the functions' permissions and the crawl look for it.
        let variant = variant.map(|variant| format!("__{variant}")).unwrap_or_default();
        format!("{LAKE}{digest}{plain}{variant}_{}/", self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::keys::BatchKeys;

    #[test]
    fn a_table_name_stays_one_segment() {
        let keys = BatchKeys::new(&"original.../a b=é".parse().unwrap(), BatchId { token: 7, ordinal: 2 });
        assert_eq!(keys.survey(), "work/batches/original.=2E=2E=2Fa=20b=3D=C3=A9/7_2/survey.json");
    }
}
