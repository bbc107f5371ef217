//! What one statement reads of a table, and that statement.

use nightshift_core::failure::Result;
use nightshift_core::load::survey::Survey;
use nightshift_core::name::listed;
use nightshift_core::reconcile::Checksumming;
use nightshift_core::source::scope::Scope;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::slice::{Part, Slice};
use nightshift_core::spec::load::LoadSpec;
use nightshift_core::state::read_digest::DigestCheck;

use super::checksums::{ADDED_FIELDS, ChecksumSql};
use super::dialect::{Dialect, misfit};
use super::verify::VerifyRead;
use crate::changes::keys::{KeyPiece, Share};
use crate::erasure::Erased;
use crate::piece::Pause;

#[derive(Clone)]
pub struct ReadRequest {
    pub spec: LoadSpec,
    pub shape: Shape,
    pub scope: Scope,
    pub slice: Slice,
    /// The `last_key` of the last chunk that was kept.
    pub resume_after: Option<Vec<String>>,
    pub hash_key: Option<Vec<u8>>,
    pub pause: Option<Pause>,
    pub verify_read: Option<VerifyRead>,
    pub digest_check: Option<DigestCheck>,
    pub checksumming: Option<Checksumming>,
    pub salt: Option<String>,
    pub erased: Erased,
    /// The columns of the chunks, where they are others than those that are read.
    pub staged_as: Option<Shape>,
    pub tenant: Option<TenantRead>,
    /// Its place among the reads that a slice is made of, if it is made of several.
    pub piece: Option<usize>,
    /// The only keys that it reads.
    pub keys: Option<KeyPiece>,
}

/// The tenant that a read is of.
#[derive(Clone)]
pub struct TenantRead {
    pub name: String,
    /// Among the batch's tenants.
    pub place: usize,
}

impl ReadRequest {
    /// For every row of a table, in one go.
    pub fn whole(spec: &LoadSpec, shape: Shape) -> Self {
        Self {
            spec: spec.clone(),
            shape,
            scope: Scope::Whole,
            slice: Slice { part: Part::Rows, from: None, until: None },
            resume_after: None,
            hash_key: None,
            pause: None,
            verify_read: None,
            digest_check: None,
            checksumming: None,
            salt: None,
            erased: Erased::default(),
            staged_as: None,
            tenant: None,
            piece: None,
            keys: None,
        }
    }

    /// The reads that are left of one of a survey's slices. `self` has what they all share.
    pub fn of_slice(self, survey: &Survey, number: usize) -> Result<Vec<Self>> {
        let slice = survey.slices.get(number).ok_or_else(misfit)?;
        let (staged, subjects) = (survey.shape_of(slice.part), self.erased.columns());
        // An erased row's key may be the subject, and would keep an older version of the row in the table.
        let read = |shape: &Shape| if slice.part == Part::Keys { shape.keys_with(&subjects) } else { shape.clone() };
        let Some(batch) = &survey.tenants else {
            let verify_read = survey.verification.clone().map(|verification| {
                // The second pass reads them too, in case the table has another version of one.
                let archived_below = survey.archived_below.clone().filter(|_| verification.suspects.is_none());
                VerifyRead { verification, only_sums: slice.part == Part::Sums, archived_below }
            });
            let shape = read(&survey.shape);
            return Ok(vec![Self {
                staged_as: (staged != shape).then_some(staged),
                shape,
                scope: survey.scope_of(slice.part),
                slice: slice.clone(),
                verify_read,
                digest_check: survey.digest_check.clone(),
                checksumming: survey.checksumming.clone(),
                ..self
            }]);
        };
        let (first, key) = match self.resume_after.as_deref() {
            Some([piece, key @ ..]) => (piece.parse().map_err(|_| misfit())?, key),
            _ => (0, [].as_slice()),
        };
        let of_piece = |(piece, (place, slice)): (usize, &(usize, Slice))| {
            let tenant = batch.tenants.get(*place).ok_or_else(misfit)?;
            let next = |check: DigestCheck| DigestCheck { next_scope: tenant.next_scope.clone(), ..check };
            Ok(Self {
                shape: read(&batch.shape_of(tenant)),
                staged_as: Some(staged.clone()),
                scope: if slice.part == Part::Keys { Scope::Whole } else { tenant.scope.clone() },
                slice: slice.clone(),
                resume_after: (piece == first && !key.is_empty()).then(|| key.to_vec()),
                digest_check: survey.digest_check.clone().map(next),
                checksumming: tenant.checksumming.clone(),
                tenant: Some(TenantRead { name: tenant.name().to_owned(), place: *place }),
                piece: Some(piece),
                ..self.clone()
            })
        };
        batch.pieces.get(number).ok_or_else(misfit)?.iter().enumerate().skip(first).map(of_piece).collect()
    }

    /// The same for a batch that reads the rows of logged keys, of which the slice has this share.
    pub(crate) fn of_keys(
        self,
        survey: &Survey,
        number: usize,
        share: Share,
        dialect: &dyn Dialect,
    ) -> Result<Vec<Self>> {
        let first =
            self.resume_after.iter().flatten().next().map_or(Ok(0), |piece| piece.parse().map_err(|_| misfit()))?;
        let mut whole = Self { resume_after: None, ..self }.of_slice(survey, number)?.pop().ok_or_else(misfit)?;
        let mut most = dialect.keys_at_once(&Vec::from_iter(whole.shape.at(&whole.shape.key)));
        if whole.slice.part == Part::Logged {
            // A key that the table cannot hold is not in it.
            whole.spec.bad_values.skips_rows = true;
            (whole.shape, whole.staged_as, whole.checksumming) = (survey.shape_of(Part::Logged), None, None);
            most = usize::MAX;
        }
        let of_piece = |(piece, keys)| Self { piece: Some(piece), keys: Some(keys), ..whole.clone() };
        Ok(share.into_pieces(most).into_iter().enumerate().skip(first).map(of_piece).collect())
    }

    /// How many values each row comes with.
    pub(crate) fn fields(&self) -> usize {
        self.shape.columns.len() + if self.checksumming.is_some() { ADDED_FIELDS } else { 0 }
    }

    pub(super) fn is_ordered(&self) -> bool {
        !self.shape.order.is_empty() && self.keys.is_none() && (self.pause.is_some() || self.resume_after.is_some())
    }

    /// Takes the read's locks, and stays valid when a migration changes the type of a column that is hashed.
    pub(crate) fn select_for_locks(&self, dialect: &dyn Dialect) -> Result<String> {
        Ok(format!("{} LIMIT 0", Self { keys: None, ..self.clone() }.select(dialect, None)?))
    }

    pub(super) fn select(&self, dialect: &dyn Dialect, checksumming: Option<&Checksumming>) -> Result<String> {
        let Self { spec, shape, slice, .. } = self;
        let order: Vec<_> = shape.at(&shape.order).collect();
        let names: Vec<_> = order.iter().map(|column| dialect.column(column)).collect();

        let mut conditions = dialect.conditions(spec, shape, &self.scope);
        conditions.extend(self.verify_read.as_ref().and_then(|verify_read| verify_read.condition(shape, dialect)));
        conditions
            .extend(self.keys.iter().map(|keys| dialect.has_key_among(&Vec::from_iter(shape.at(&shape.key)), keys)));
        // A checkpoint lies inside the slice. Left with one lower bound, the index scan starts there.
        let from = slice.from.as_ref().filter(|_| self.resume_after.is_none());
        conditions.extend(dialect.between(shape, from, slice.until.as_ref())?);
        if let Some(key) = &self.resume_after {
            if order.is_empty() || key.len() != order.len() {
                return Err(misfit());
            }
            let values: Vec<_> = order.iter().zip(key).map(|(column, value)| dialect.value(column, value)).collect();
            conditions.push(dialect.at_or_after(&order, &values));
        }
        // Expressions get names of their own, or ORDER BY could take one for a column.
        let output = |column| match dialect.output(column) {
            name if name == dialect.column(column) => name,
            expression => format!("{expression} AS _nightshift_value"),
        };
        let mut outputs: Vec<_> = shape.columns.iter().map(output).collect();
        if let Some(checksumming) = checksumming {
            let sql = ChecksumSql::new(dialect, shape, checksumming, self.salt.as_deref());
            outputs.extend(sql.fields().map(|field| format!("{field} AS _nightshift_checksum")));
            conditions.extend(checksumming.ranges_of(slice.part).map(|ranges| sql.is_in(ranges)));
        }
        let outputs = listed(outputs);
        let sorting = if self.is_ordered() { format!(" ORDER BY {}", listed(&names)) } else { String::new() };
        Ok(format!("SELECT {outputs} {}{sorting}", dialect.rows(&shape.relation, &conditions)))
    }
}
