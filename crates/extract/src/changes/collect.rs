//! Gathers the keys that a log names, table by table.

use super::keys::Keys;

/// Of all tables together, before they are written out.
const FULL_BYTES: usize = 4 << 20;

pub struct Collected {
    tables: Vec<Table>,
    bytes: usize,
}

#[derive(Default)]
struct Table {
    keys: Keys,
    doubt: Option<String>,
    is_wanted: bool,
}

impl Collected {
    /// One for each watched table: whether its keys are of any use.
    pub fn new(are_wanted: impl IntoIterator<Item = bool>) -> Self {
        Self {
            tables: are_wanted.into_iter().map(|is_wanted| Table { is_wanted, ..Table::default() }).collect(),
            bytes: 0,
        }
    }

    pub(crate) fn wants(&self, table: usize) -> bool {
        self.tables[table].is_wanted
    }

    /// Each value is canonical text.
    pub(crate) fn add<'a>(&mut self, table: usize, values: impl IntoIterator<Item = &'a [u8]>) {
        self.bytes += self.tables[table].keys.push(values);
    }

    /// Some of the table's changes may have no key here.
    pub(crate) fn doubt(&mut self, table: usize, why: &str) {
        let table = &mut self.tables[table];
        if table.is_wanted {
            *table = Table { doubt: Some(why.to_owned()), ..Table::default() };
        }
    }

    pub(crate) fn doubt_all(&mut self, why: &str) {
        (0..self.tables.len()).for_each(|table| self.doubt(table, why));
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }

    /// The keys so far, by the tables' places.
    pub fn take(&mut self) -> Vec<(usize, Keys)> {
        self.bytes = 0;
        let taken = self.tables.iter_mut().map(|table| std::mem::take(&mut table.keys)).enumerate();
        taken.filter(|(_, keys)| !keys.is_empty()).collect()
    }

    pub fn doubts(&self) -> impl Iterator<Item = (usize, &String)> {
        self.tables.iter().enumerate().filter_map(|(place, table)| Some((place, table.doubt.as_ref()?)))
    }
}
