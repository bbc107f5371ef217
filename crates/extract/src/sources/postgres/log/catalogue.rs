//! What the server says of its slot, its publication and the watched tables.

use std::collections::{BTreeMap, HashMap};

use nightshift_core::changes::health::Held;
use nightshift_core::failure::Result;
use nightshift_core::name::{TableName, listed};
use nightshift_core::source::writers::Transactions;
use nightshift_core::stored::fingerprint;

use super::wire::{Wire, uncommented};
use super::{HARM, IDENTITY};
use crate::changes::Watched;
use crate::database::APPLICATION_NAME;
use crate::database::dialect::{Dialect, fill};
use crate::database::record::{only, unreadable};
use crate::sources::postgres::{SQL, TYPE_PARTS};

pub struct Server {
    pub obstacle: Option<String>,
    /// Changes with the cluster, its timeline and the publication.
    pub identity: String,
    pub slot_name: String,
    pub slot: Slot,
    /// A session of ours that is reading the slot.
    pub reader: Option<u32>,
    pub held: Option<Held>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    Missing,
    Lost,
    At(u64),
}

pub struct Members {
    pub signatures: BTreeMap<TableName, Result<String, String>>,
    pub by_oid: HashMap<u32, Vec<usize>>,
}

pub async fn server(wire: &mut Wire, publication: &str) -> Result<Server> {
    let system = only(wire.query("IDENTIFY_SYSTEM").await?)?;
    let found = only(
        wire.query(&fill(
            &uncommented(include_str!("server.sql")),
            &[&SQL.text(publication), &SQL.text(APPLICATION_NAME)],
        ))
        .await?,
    )?;
    let obstacle = match () {
        () if found.text(0) != "logical" => Some(format!("`wal_level` is {}, and has to be logical", found.text(0))),
        () if found.flag(1) => Some("the source is a standby. Connect to its primary".into()),
        () if found.get(2).is_none() => Some(format!("the source has no publication {publication}")),
        () if !found.flag(3) => Some(format!("the publication {publication} leaves out some kinds of change")),
        () => None,
    };
    let slot = match (found.flag(11), found.number(5).filter(|_| !found.flag(6))) {
        (false, _) => Slot::Missing,
        (true, position) => position.map_or(Slot::Lost, Slot::At),
    };
    let room_bytes = found.number::<i64>(9).map(|room| room.max(0).unsigned_abs());
    let held =
        found.number(8).map(|bytes| Held { bytes, is_kept_by_slot: true, room_bytes, kept_seconds: found.number(10) });
    let identity = [system.text(0), system.text(1), found.text(2)].join(" ");
    Ok(Server { obstacle, identity, slot_name: found.text(4), slot, reader: found.number(7), held })
}

pub async fn members(wire: &mut Wire, publication: &str, watched: &[Watched]) -> Result<Members> {
    let row = |(place, Watched { relation, key, .. }): (usize, &Watched)| {
        let names = SQL.texts(&[relation.schema.as_deref().unwrap_or_default(), &relation.name]);
        format!("({place}, {names}, ARRAY[{}])", listed(key.iter().map(|column| SQL.text(&column.source.name))))
    };
    let sql = fill(
        &uncommented(include_str!("members.sql")),
        &[
            &SQL.text(publication),
            &listed(watched.iter().enumerate().map(row)),
            &uncommented(IDENTITY),
            &uncommented(TYPE_PARTS),
        ],
    );
    let (mut by_oid, mut found) = (HashMap::<_, Vec<_>>::new(), vec![Vec::new(); watched.len()]);
    let records = if watched.is_empty() { Vec::new() } else { wire.query(&sql).await? };
    for record in &records {
        let (place, oid): (usize, _) = record.number(0).zip(record.number(1)).ok_or_else(unreadable)?;
        by_oid.entry(oid).or_default().push(place);
        found.get_mut(place).ok_or_else(unreadable)?.push(record);
    }
    let signatures = watched.iter().zip(found).map(|(watched, members)| {
        let obstacle = members.iter().find_map(|member| member.get(3)).or(members.is_empty().then_some("it is gone"));
        let members = Vec::from_iter(members.iter().map(|member| &member.0[1..]));
        (
            watched.table.clone(),
            obstacle.map_or_else(|| Ok(fingerprint(&(&watched.definition, members))), |why| Err(why.to_owned())),
        )
    });
    Ok(Members { signatures: signatures.collect(), by_oid })
}

pub async fn harms(wire: &mut Wire, publication: &str) -> Result<Vec<String>> {
    let found = wire
        .query(&fill(
            &uncommented(include_str!("harms.sql")),
            &[&SQL.text(publication), &uncommented(IDENTITY), &uncommented(HARM)],
        ))
        .await?;
    Ok(found.iter().map(|harm| harm.text(0)).collect())
}

/// By the 32 bits of their ids that the log has. A commit that waits for a standby is still among them.
pub async fn open_transactions(wire: &mut Wire) -> Result<Transactions> {
    let open = wire.query("SELECT txid_snapshot_xip(txid_current_snapshot()) % 4294967296").await?;
    Ok(open.iter().map(|id| id.text(0)).collect())
}
