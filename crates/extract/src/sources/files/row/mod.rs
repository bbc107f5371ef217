//! Builds one row from a record's values, and adds it to a chunk or says what is wrong with it.

mod bad;
mod slot;

use jiff::tz::TimeZone;
use nightshift_core::failure::Result;
use nightshift_core::source::files::added_columns;
use nightshift_core::source::table::Column;
use nightshift_core::spec::columns::Policy;
use nightshift_core::types::ColumnType;

use self::bad::Bad;
use self::slot::Slot;
use super::charset::{Charset, SET_ENCODING};
use super::fault::{Fault, Reach};
use super::folders::Folders;
use super::request::FileRequest;
use super::values::moment::{self, Moment};
use super::values::spelling::{Mark, Misfit, SET_DECIMAL_MARK, Spelling};
use super::values::text::tidy;
use super::values::typed::Typed;
use crate::chunk::Chunk;
use crate::encode::{Encoder, Findings, Flaw, excerpt};
use crate::erasure::Filter;
use crate::row::Row;

pub struct RowBuilder<'a> {
    /// Those that the file fills. Values are pushed in this order.
    pub columns: &'a [Column],
    pub spelling: Spelling<'a>,
    /// The record had more than the row takes.
    pub is_ragged: bool,
    /// Why the record may be no row, even if all its values are good.
    pub doubt: Option<Fault>,
    request: &'a FileRequest,
    slots: Vec<Slot>,
    encoder: Encoder<'a>,
    erased: Filter,
    row: Row,
    findings: Findings,
    bad: Vec<Bad>,
    absent: Vec<usize>,
    unreached: Vec<usize>,
    /// Some slot is not yet met, or has news for the chunk's tally.
    is_learning: bool,
    scratch: Vec<u8>,
}

impl<'a> RowBuilder<'a> {
    pub fn new(request: &'a FileRequest) -> Result<Self> {
        let FileRequest { spec, reading, shape, .. } = request;
        let columns = shape.columns.strip_suffix(&added_columns()).unwrap_or(&shape.columns);
        Ok(Self {
            columns,
            spelling: Spelling { reading, zone: spec.source.zone().unwrap_or(TimeZone::UTC), has_semicolons: false },
            is_ragged: false,
            doubt: None,
            request,
            slots: columns.iter().map(|column| Slot::new(column, request)).collect(),
            encoder: Encoder::for_files(shape, spec.bad_values, request.hash_key.as_deref())?,
            erased: request.erased.filter(columns, None),
            row: Row::default(),
            findings: Findings::default(),
            bad: Vec::new(),
            absent: Vec::new(),
            unreached: Vec::new(),
            is_learning: true,
            scratch: Vec::new(),
        })
    }

    pub fn begin_file(&mut self, key: &str) {
        let folders = Folders::of(key);
        for (slot, column) in self.slots.iter_mut().zip(self.columns) {
            slot.folder = folders.named(&column.source.name).map(|folder| folder.value.clone());
            (slot.is_met, slot.is_missed) = (slot.folder.is_some(), false);
        }
        (self.is_learning, self.spelling.has_semicolons) = (true, false);
    }

    /// The listed columns that earlier files had, and that no record of this one has had so far.
    fn unseen(&self) -> impl Iterator<Item = (&Slot, &'a Column)> {
        let is_unseen = |(slot, column): &(&Slot, &Column)| {
            slot.is_required && !slot.is_met && !self.request.unmet.contains(&column.name)
        };
        self.slots.iter().zip(self.columns).filter(is_unseen)
    }

    pub fn has_seen_all(&self) -> bool {
        self.unseen().next().is_none()
    }

    /// The first of them that some record should have had.
    pub fn lacking(&self) -> Option<&'a Column> {
        self.unseen().find(|(slot, _)| slot.is_missed).map(|(_, column)| column)
    }

    pub fn begin(&mut self) {
        self.row.clear();
        self.findings.flaws.clear();
        self.findings.nested.clear();
        self.bad.clear();
        self.absent.clear();
        self.unreached.clear();
        (self.is_ragged, self.doubt) = (false, None);
    }

    fn slot(&self) -> &Slot {
        &self.slots[self.row.fields.len()]
    }

    /// The type of the value that comes next.
    pub fn next_type(&self) -> ColumnType {
        self.slot().read_as
    }

    /// The values so far, and for each whether the record has it at all.
    pub fn values(&self) -> impl Iterator<Item = (Option<&[u8]>, bool)> {
        (0..self.row.fields.len())
            .map(|at| (self.row.get(at), self.absent.binary_search(&at).is_err() || self.slots[at].folder.is_some()))
    }

    /// What leaves the record in doubt, short of its values' types.
    pub fn open_question(&mut self, line: u64) -> Option<Fault> {
        let bad = self.bad.iter().find(|bad| bad.reach == Reach::Table);
        self.doubt.take().or_else(|| bad.map(|bad| Reach::Table.fault(line, &bad.reason, bad.advice)))
    }

    pub fn push_null(&mut self) {
        self.row.fields.push(None);
    }

    /// For a column that the record does not have at all.
    pub fn push_absent(&mut self) {
        self.absent.push(self.row.fields.len());
        match self.slot().folder.clone().flatten() {
            Some(value) => self.push_text(&value),
            None => self.push_null(),
        }
    }

    /// For a path below a null.
    pub fn push_unreached(&mut self) {
        self.unreached.push(self.row.fields.len());
        self.push_null();
    }

    fn push_as_it_is(&mut self, text: &[u8]) {
        self.row.push_with(|out| out.extend_from_slice(text));
    }

    pub fn is_null(&self, text: &[u8]) -> bool {
        self.spelling.reading.null_values.iter().any(|null| null.as_bytes() == text)
    }

    /// A CSV field or a string.
    pub fn push_text(&mut self, text: &[u8]) {
        let Slot { read_as, unix_time, .. } = *self.slot();
        if self.is_null(text) {
            return self.push_null();
        }
        if read_as.is_text() || (read_as == ColumnType::Super && !text.trim_ascii().is_empty()) {
            return self.push_as_it_is(text);
        }
        let tidy = tidy(text);
        if tidy.is_empty() || self.is_null(&tidy) {
            return self.push_null();
        }
        let mut outcome = Ok(None);
        self.row.push_with(|out| outcome = self.spelling.write(&tidy, read_as, unix_time, out));
        match outcome {
            Ok(None) => {}
            Ok(Some(mark)) => self.note(mark, text),
            Err(misfit) => self.blame(misfit, text),
        }
    }

    /// A number in a program's spelling, which has one meaning whatever `decimal_mark` says.
    pub fn push_number(&mut self, text: &[u8]) {
        if self.next_type().is_number() && !self.is_null(text) {
            self.push_as_it_is(text)
        } else {
            self.push_text(text)
        }
    }

    /// An object or an array.
    pub fn push_nested(&mut self, json: &[u8]) {
        self.findings.nested.push(self.row.fields.len());
        self.push_text(json);
    }

    pub fn push_typed(&mut self, value: Typed) {
        let (read_as, is_kept) = (self.next_type(), self.columns[self.row.fields.len()].policy == Policy::Keep);
        let (zone, mut outcome) = (&self.spelling.zone, Ok(()));
        let is_as_wanted = match value {
            Typed::Bytes(_) => matches!(read_as, ColumnType::Varbyte(_)),
            Typed::Date(_) => read_as == ColumnType::Date,
            _ => value.is_number() && read_as.is_number() && self.spelling.reading.null_values.is_empty(),
        };
        match value {
            _ if is_as_wanted => self.row.push_with(|out| outcome = value.write(out)),
            Typed::Text(text) => return self.push_text(text),
            // Some writers do not say that their bytes are text.
            Typed::Bytes(text) if is_kept => return self.push_text(text),
            Typed::Json(json) => return self.push_nested(json),
            Typed::Moment(at) if read_as.is_time() => {
                self.row.push_with(|out| outcome = moment::fit(at, read_as, zone, out));
            }
            Typed::Date(date) if read_as.is_time() => {
                return self.push_typed(Typed::Moment(Moment { written: date.into(), offset: None }));
            }
            _ => return self.push_by_text(value),
        }
        if let Err(misfit) = outcome {
            let mut text = Vec::new();
            let is_spelt = value.write(&mut text).is_ok();
            self.blame(misfit, if is_spelt { &text } else { b"" });
        }
    }

    fn push_by_text(&mut self, value: Typed) {
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        match value.write(&mut text) {
            Ok(()) if value.is_number() => self.push_number(&text),
            Ok(()) => self.push_text(&text),
            Err(misfit) => self.push_misfit(misfit, b""),
        }
        self.scratch = text;
    }

    /// `text` may be empty, if the value has none.
    pub fn push_misfit(&mut self, misfit: Misfit, text: &[u8]) {
        self.push_null();
        self.blame(misfit, text);
    }

    pub fn push_undecodable(&mut self, charset: Charset) {
        let (at, reason) = (self.row.fields.len(), charset.complaint().into());
        self.push_null();
        self.findings.flaws.push((at, Flaw::Unreadable));
        self.bad.push(Bad { at, reach: charset.reach(), reason, advice: SET_ENCODING, value: None });
    }

    /// Finds fault with the last value.
    fn blame(&mut self, misfit: Misfit, text: &[u8]) {
        let (at, start) = (self.row.fields.len() - 1, self.row.bytes.len());
        self.row.bytes.extend_from_slice(text);
        let value = (!text.is_empty()).then_some(start..self.row.bytes.len());
        let flaw = if matches!(misfit, Misfit::TooFine) { Flaw::TooFine } else { Flaw::Unreadable };
        if flaw == Flaw::Unreadable {
            self.row.fields[at].clone_from(&value);
        }
        self.findings.flaws.push((at, flaw));
        self.bad.push(Bad::of_misfit(at, misfit, value));
    }

    fn note(&mut self, mark: Mark, text: &[u8]) {
        let slot = &mut self.slots[self.row.fields.len() - 1];
        let seen = if mark == Mark::Comma { &mut slot.has_comma } else { &mut slot.has_doubtful_point };
        self.is_learning |= !std::mem::replace(seen, true);
        if slot.has_comma && slot.has_doubtful_point {
            let why = "a column with decimal commas, and with numbers such as 1.234 whose point may group thousands";
            self.blame(Misfit::Ambiguous { why, advice: SET_DECIMAL_MARK }, text);
        }
    }

    /// Takes note of the columns that the record has.
    pub fn meet(&mut self) {
        let mut absent = self.absent.iter().peekable();
        for (at, slot) in self.slots.iter_mut().enumerate() {
            let is_absent = absent.next_if_eq(&&at).is_some();
            slot.is_missed |= is_absent;
            slot.is_met |= !is_absent && self.unreached.binary_search(&at).is_err();
        }
    }

    /// Puts in the tally what a whole batch is judged by.
    fn learn(&mut self, chunk: &mut Chunk) {
        self.meet();
        let tally = &mut chunk.tally;
        for (slot, Column { name, .. }) in self.slots.iter().zip(self.columns) {
            let is_news = slot.is_met && slot.is_required && self.request.unmet.contains(name);
            for (has, names) in [
                (is_news, &mut tally.met),
                (slot.has_comma, &mut tally.decimal_commas),
                (slot.has_doubtful_point, &mut tally.doubtful_points),
            ] {
                if has && !names.contains(name) {
                    names.insert(name.clone());
                }
            }
        }
        self.is_learning = self.slots.iter().any(|slot| slot.is_required && !slot.is_met);
    }

    pub fn finish(&mut self, file: &str, position: u64, line: u64, chunk: &mut Chunk) -> Result<(), Fault> {
        if self.is_learning {
            self.learn(chunk);
        }
        if self.erased.leaves_out(&self.row) {
            return Ok(());
        }
        self.push_as_it_is(file.as_bytes());
        self.push_as_it_is(itoa::Buffer::new().format(position).as_bytes());
        let is_null = |&&at: &&usize| self.row.get(at).is_none() && self.bad.iter().all(|bad| bad.at != at);
        let bad = if let Some(place) = self.bad.iter().position(|bad| bad.reach == Reach::Table) {
            self.bad.swap_remove(place)
        } else if let Some(&at) = self.request.shape.key.iter().find(is_null) {
            let (reason, advice) = ("NULL in a key, which identifies no row", "Fill it in, or choose another `key:`");
            Bad { at, reach: Reach::Row, reason: reason.into(), advice, value: None }
        } else if let Err((at, flaw)) = self.encoder.add(&self.row, &self.findings, chunk) {
            match self.bad.iter().position(|bad| bad.at == at) {
                Some(place) => self.bad.swap_remove(place),
                None => Bad::of_flaw(at, flaw, self.request.spec.bad_values, self.row.fields[at].clone()),
            }
        } else {
            chunk.tally.ragged += u64::from(self.is_ragged);
            return self.doubt.take().map_or(Ok(()), Err);
        };
        Err(self.fault(bad, line))
    }

    fn fault(&mut self, bad: Bad, line: u64) -> Fault {
        let column = self.columns.get(bad.at);
        let value = bad.value.filter(|_| column.is_some_and(|column| self.request.shape.may_show(column)));
        let shown = value.map_or_else(String::new, |value| format!(": {:?}", excerpt(&self.row.bytes[value])));
        let mut problem = bad.reach.problem(line, format!("{}{shown}", bad.reason), bad.advice);
        if let Some(Fault::Inside(doubt)) = self.doubt.take() {
            problem.advice = doubt.advice;
        } else if bad.reach == Reach::Value && !self.request.shape.key.contains(&bad.at) {
            problem.advice.push_str(". To load NULL in its place, set `bad_values: set_null`");
        }
        problem.column = column.map(|column| column.name.clone());
        problem.row = Some(self.encoder.shown(&self.row).into_iter().take(self.columns.len()).collect());
        Fault::Inside(problem)
    }
}
