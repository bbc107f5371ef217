//! A batch of many tenants. Each is surveyed alone, and all are staged and committed together.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::cursor::Watermark;
use crate::name::Ident;
use crate::reconcile::agreement::{Agreement, Checksums, Read};
use crate::reconcile::positions::{Position, Positions};
use crate::reconcile::{Checksumming, Reconciling, Suspects};
use crate::source::scope::Scope;
use crate::source::shape::Shape;
use crate::source::slice::{Part, Slice};
use crate::spec::load::Relation;
use crate::stored::fingerprint;

/// What one function is given to read. A table costs a few round trips, however small it is.
const PIECES_PER_SLICE: usize = 100;
const BYTES_PER_SLICE: u64 = 128 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantBatch {
    /// It holds the tenant's name.
    pub column: Ident,
    pub tenants: Vec<Tenant>,
    /// Tenants that are alike share one.
    pub shapes: Vec<Shape>,
    /// Tenants whose schemas are gone: those whose rows go too, and those whose rows stay.
    pub gone: Vec<String>,
    pub kept: Vec<String>,
    /// For each of the batch's slices, what it reads in turn: a tenant's place, and a slice of its own.
    pub pieces: Vec<Vec<(usize, Slice)>>,
    /// Some tenants are still to be surveyed, or the last is still to be compared.
    pub is_paused: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenant {
    pub relation: Relation,
    pub shape: usize,
    pub bytes: u64,
    pub scope: Scope,
    /// What the cursor will read next time.
    pub next_scope: Scope,
    pub slices: Vec<Slice>,
    pub reconciling: Option<Reconciling>,
    pub checksumming: Option<Checksumming>,
    /// Once the batch commits, but for the agreement.
    pub position: Position,
    /// It is read whole to fill columns. The others' stored values still say what the source had.
    pub is_refilled: bool,
}

impl Tenant {
    pub fn name(&self) -> &str {
        self.relation.schema.as_deref().unwrap_or_default()
    }

    pub fn suspects(&self) -> Option<&Suspects> {
        self.checksumming.as_ref()?.suspects.as_ref()
    }

    pub fn is_read_whole(&self) -> bool {
        self.scope == Scope::Whole && self.suspects().is_none()
    }

    pub fn reads(&self, part: Part) -> bool {
        self.slices.iter().any(|slice| slice.part == part)
    }

    /// Whether a stored row that it was asked about, and did not give, has left the source.
    fn tells_of_absent_rows(&self) -> bool {
        self.reads(Part::Keys) || (self.scope == Scope::Whole && self.reads(Part::Rows))
    }
}

/// What a batch that has committed read. Without it, no agreement is renewed.
pub struct Sums<'a> {
    pub rows: &'a Checksums,
    pub keys: &'a Checksums,
}

/// Of the tenants that a batch compares, those that are compared whole, and the others' ranges by their SQL.
#[derive(Default)]
pub struct Compared<'a> {
    pub whole: Vec<&'a str>,
    pub ranges: BTreeMap<String, Vec<(&'a str, &'a BTreeSet<u32>)>>,
}

impl TenantBatch {
    pub fn new(column: &Ident) -> Self {
        let (tenants, shapes, gone, kept, pieces) = Default::default();
        Self { column: column.clone(), tenants, shapes, gone, kept, pieces, is_paused: false }
    }

    /// Gives the place of a shape like this one.
    pub fn add_shape(&mut self, shape: &Shape) -> usize {
        let shape = Shape { relation: Relation { schema: None, name: String::new() }, ..shape.clone() };
        self.shapes.iter().position(|known| *known == shape).unwrap_or_else(|| {
            self.shapes.push(shape);
            self.shapes.len() - 1
        })
    }

    pub fn shape_of(&self, tenant: &Tenant) -> Shape {
        Shape { relation: tenant.relation.clone(), ..self.shapes[tenant.shape].clone() }
    }

    /// Deals the tenants' slices into at most `most` of the batch's, and returns those.
    pub fn deal(&mut self, most: u64) -> Vec<Slice> {
        // A list of keys says what the source has, so it must speak for every tenant whose rows are read.
        let has_keys = self.tenants.iter().any(|tenant| tenant.reads(Part::Keys));
        for tenant in self.tenants.iter_mut().filter(|tenant| has_keys && !tenant.reads(Part::Keys)) {
            let keys = tenant.slices.iter().map(|slice| Slice { part: Part::Keys, ..slice.clone() });
            tenant.slices = tenant.slices.iter().cloned().chain(keys).collect();
        }
        let (most, mut slices) = (usize::try_from(most >> u64::from(has_keys)).unwrap_or(1).max(1), Vec::new());
        for part in [Part::Rows, Part::Keys] {
            let (mut pieces, mut most_of_one) = (Vec::new(), 0);
            for (place, tenant) in self.tenants.iter().enumerate() {
                let own: Vec<_> = tenant.slices.iter().filter(|slice| slice.part == part).collect();
                let bytes = if tenant.scope == Scope::Whole { tenant.bytes / own.len().max(1) as u64 } else { 0 };
                most_of_one = most_of_one.max(own.len());
                pieces.extend(own.into_iter().map(|slice| (bytes, place, slice.clone())));
            }
            let by_size = pieces.iter().map(|(bytes, ..)| bytes).sum::<u64>().div_ceil(BYTES_PER_SLICE);
            let wanted = pieces.len().div_ceil(PIECES_PER_SLICE).max(usize::try_from(by_size).unwrap_or(most));
            let mut hands = vec![Vec::new(); wanted.max(most_of_one).min(most).min(pieces.len())];
            pieces.sort_by_key(|(bytes, ..)| std::cmp::Reverse(*bytes));
            for (hand, (_, place, slice)) in (0..hands.len()).cycle().zip(pieces) {
                hands[hand].push((place, slice));
            }
            slices.extend(hands.iter().map(|_| Slice { part, from: None, until: None }));
            self.pieces.extend(hands);
        }
        slices
    }

    pub fn compared(&self) -> Compared<'_> {
        let mut compared = Compared::default();
        for tenant in self.tenants.iter().filter(|tenant| tenant.tells_of_absent_rows()) {
            match tenant.checksumming.as_ref().and_then(Checksumming::stored_sql).zip(tenant.suspects()) {
                Some((sql, suspects)) => {
                    compared.ranges.entry(sql).or_default().push((tenant.name(), &suspects.ranges))
                }
                None => compared.whole.push(tenant.name()),
            }
        }
        compared
    }

    pub fn tells_of_absent_rows(&self) -> bool {
        !self.gone.is_empty() || self.tenants.iter().any(Tenant::tells_of_absent_rows)
    }

    /// Each cursor's lowest mark.
    pub fn lowest_watermark(&self) -> Watermark {
        let mut lowest = Watermark::new();
        for (column, mark) in self.tenants.iter().flat_map(|tenant| &tenant.position.watermark) {
            let known = lowest.entry(column.clone()).or_insert(*mark);
            *known = [*known, *mark].into_iter().flatten().min();
        }
        lowest
    }

    /// Digests of which rows it reads, and of which the cursors will read next time.
    pub fn scopes(&self) -> [String; 2] {
        let of = |scope: fn(&Tenant) -> &Scope| {
            fingerprint(&Vec::from_iter(self.tenants.iter().map(|own| (own.name(), &own.position.columns, scope(own)))))
        };
        [of(|tenant| &tenant.scope), of(|tenant| &tenant.next_scope)]
    }

    /// Where each tenant stands once the batch has committed.
    pub fn positions_after(
        &self,
        mut before: Positions,
        sums: Option<&Sums>,
        is_partial: bool,
        has_changed_table: bool,
    ) -> Positions {
        let mut after: Positions =
            self.kept.iter().map(|name| (name.clone(), before.remove(name).unwrap_or_default().unsure())).collect();
        for (place, tenant) in self.tenants.iter().enumerate() {
            let agreed = before.remove(tenant.name()).and_then(|position| position.agreement);
            let agreement = match tenant.checksumming.as_ref().zip(sums) {
                Some((checksumming, sums)) => {
                    let (rows, keys) = (sums.rows.of_tenant(place), sums.keys.of_tenant(place));
                    let (keys, is_whole) =
                        (tenant.reads(Part::Keys).then_some(&keys), tenant.is_read_whole() && !is_partial);
                    Agreement::after(agreed, &Read { checksumming, rows: &rows, keys, is_whole, has_changed_table })
                }
                None => agreed.filter(|_| !has_changed_table),
            };
            after.insert(tenant.name().to_owned(), Position { agreement, ..tenant.position.clone() });
        }
        after
    }
}
