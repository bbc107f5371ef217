//! The first rows of some files, for `discover`. Their values go no further than its judgement.

use std::collections::BTreeSet;
use std::sync::Arc;

use nightshift_core::failure::Result;
use nightshift_core::name::Ident;
use nightshift_core::source::files::{Object, Span};
use nightshift_core::source::shape::Shape;
use nightshift_core::source::store::Store;
use nightshift_core::source::table::{Column, SourceTable};
use nightshift_core::spec::files::Reading;
use nightshift_core::spec::layout::Layout;
use nightshift_core::spec::load::LoadSpec;

use super::fault::{Fault, Reach};
use super::file::File;
use super::others::Others;
use super::records::Step;
use super::request::FileRequest;
use super::row::RowBuilder;

/// For all files together. A file that is no longer is read to its end, where a total would be.
const VALUES: usize = 1_000_000;
const VALUE_BYTES: usize = 1000;
const KEPT_BYTES: usize = 64 << 20;
const OPEN_QUESTIONS: usize = 5;

#[derive(Default)]
pub struct Sample {
    pub columns: Vec<Sampled>,
    /// What a load would stop at, each with its way out.
    pub open: Vec<String>,
    /// Their reasons and remedies, so that each is said once.
    asked: BTreeSet<String>,
}

#[derive(Default, Clone)]
pub struct Sampled {
    /// Cut short, and without NULLs.
    pub values: Vec<String>,
    pub is_ever_absent: bool,
}

impl Sample {
    /// Blocks. `table` is what `describe` made of the files.
    pub fn take(
        store: &Arc<dyn Store>,
        spec: &LoadSpec,
        reading: &Reading,
        table: &SourceTable,
        objects: &[Object],
    ) -> Result<Self> {
        // The files' own names may not do for a warehouse, and are not needed.
        let columns =
            table.columns.iter().map(|column| Column::kept(Ident::fixed("sampled"), column.clone())).collect();
        let (key, cursor, order, unreviewed, subjects) = Default::default();
        let (relation, layout) = (table.relation.clone(), Layout::default());
        let shape = Shape {
            relation,
            is_view: false,
            columns,
            key,
            cursor,
            order,
            layout,
            covered: None,
            unreviewed,
            subjects,
        };
        let request = FileRequest::whole(spec, reading, shape, objects.to_vec());
        let mut sample = Self { columns: vec![Sampled::default(); table.columns.len()], ..Self::default() };
        let mut row = RowBuilder::new(&request)?;
        for span in &request.spans {
            if let Err(fault) = sample.add_file(store, &request, span, &mut row) {
                sample.ask(fault, span)?;
            }
        }
        Ok(sample)
    }

    fn add_file(
        &mut self,
        store: &Arc<dyn Store>,
        request: &FileRequest,
        span: &Span,
        row: &mut RowBuilder,
    ) -> Result<(), Fault> {
        let FileRequest { spec, reading, spans, .. } = request;
        row.begin_file(&span.object.key);
        let Some(file) = File::open(store.as_ref(), &span.object, &spec.columns, reading)? else { return Ok(()) };
        let (mut records, mut room) = (file.records(store, span, row, Others::NONE)?, KEPT_BYTES / spans.len());
        for _ in 0..VALUES / spans.len() / self.columns.len().max(1) {
            let question = match records.next(row) {
                Ok(Step::End) => break,
                Ok(_) if room == 0 => break,
                Ok(Step::Blank) => None,
                Ok(Step::Row(line)) => row.open_question(line).or_else(|| {
                    room = room.saturating_sub(self.add_row(row));
                    None
                }),
                Err(Fault::Inside(problem)) if problem.reach == Reach::Row => Some(Fault::Inside(problem)),
                Err(fault) => return Err(fault),
            };
            question.into_iter().try_for_each(|fault| self.ask(fault, span))?;
        }
        Ok(())
    }

    /// Says how many bytes it kept.
    fn add_row(&mut self, row: &RowBuilder) -> usize {
        let mut bytes = 0;
        for (column, (value, is_there)) in self.columns.iter_mut().zip(row.values()) {
            let value = value.map(|value| String::from_utf8_lossy(&value[..value.len().min(VALUE_BYTES)]).into_owned());
            bytes += value.as_ref().map_or(0, String::len);
            column.values.extend(value);
            column.is_ever_absent |= !is_there;
        }
        bytes
    }

    fn ask(&mut self, fault: Fault, span: &Span) -> Result<()> {
        match fault {
            Fault::Outside(failure) => return Err(failure),
            Fault::Inside(problem) if self.open.len() < OPEN_QUESTIONS && self.asked.insert(problem.advice.clone()) => {
                self.open.push(format!("{}. {}", problem.statement(&span.object.key), problem.advice));
            }
            Fault::Inside(_) => {}
        }
        Ok(())
    }
}
