//! Knows an erased subject by its tokens, in a source's rows and in what Nightshift has stored.

pub mod files;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use hmac::{Hmac, Mac};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::name::Ident;
use nightshift_core::source::table::Column;
use sha2::Sha256;

use crate::row::{Row, write_hex};

/// Makes tokens. Each is made of what `hash` would store, so one token finds a subject in clear or hashed.
#[derive(Clone)]
pub struct Tokens(Hmac<Sha256>);

impl Tokens {
    pub fn new(hash_key: &[u8]) -> Result<Self> {
        Hmac::new_from_slice(hash_key).map(Self).map_err(|_| Kind::Project.because("the hash key is unusable"))
    }

    /// One for each way in which the value may be meant. With a tenant, they mean it there alone.
    pub fn of(&self, value: &str, tenant: Option<&str>) -> Vec<String> {
        let (mut spellings, usual) = (vec![value, value.trim()], usual_spelling(value));
        spellings.push(&usual);
        spellings.dedup();
        let is_hash = value.len() == 64 && value.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let hashes =
            spellings.into_iter().map(|spelling| self.digest(&[spelling])).chain(is_hash.then(|| value.to_owned()));
        hashes.map(|hash| self.digest(&["erased ", &hash, tenant.unwrap_or_default()])).collect()
    }

    fn digest(&self, parts: &[&str]) -> String {
        let (mut keyed, mut hex) = (self.0.clone(), Vec::new());
        parts.iter().for_each(|part| keyed.update(part.as_bytes()));
        write_hex(&keyed.finalize().into_bytes(), &mut hex);
        hex.into_iter().map(char::from).collect()
    }
}

/// Whether a value means one subject wherever it stands, and in any letter case.
pub fn is_distinctive(value: &str) -> bool {
    let value = value.trim();
    value.split_once('@').is_some_and(|(name, host)| !name.is_empty() && !host.is_empty())
        || (value.len() == 36 && uuid::Uuid::try_parse(value).is_ok())
}

fn usual_spelling(value: &str) -> String {
    let value = value.trim();
    let is_whole =
        |(whole, fraction): &(&str, &str)| whole.parse::<i128>().is_ok() && fraction.bytes().all(|digit| digit == b'0');
    match value.split_once('.').filter(is_whole) {
        Some((whole, _)) => whole.to_owned(),
        None if is_distinctive(value) => value.to_lowercase(),
        None => value.to_owned(),
    }
}

/// The subjects whose rows are left out, by the columns that tell them. By default there are none.
#[derive(Clone, Default)]
pub struct Erased(Option<Arc<Known>>);

struct Known {
    tokens: Tokens,
    by_column: BTreeMap<Ident, HashSet<String>>,
}

impl Erased {
    pub fn new(hash_key: &[u8], by_column: BTreeMap<Ident, HashSet<String>>) -> Result<Self> {
        Ok(Self(Some(Arc::new(Known { tokens: Tokens::new(hash_key)?, by_column }))))
    }

    pub fn columns(&self) -> Vec<Ident> {
        self.0.iter().flat_map(|known| known.by_column.keys().cloned()).collect()
    }

    pub fn has(&self, column: &Ident, value: &str, tenant: Option<&str>) -> bool {
        let Some((known, erased)) = self.0.as_ref().and_then(|known| Some((known, known.by_column.get(column)?)))
        else {
            return false;
        };
        let is_erased = |tenant| known.tokens.of(value, tenant).iter().any(|token| erased.contains(token));
        is_erased(None) || (tenant.is_some() && is_erased(tenant))
    }

    /// For the rows of one read.
    pub(crate) fn filter(&self, columns: &[Column], tenant: Option<&str>) -> Filter {
        let subjects = self.columns();
        let places = columns.iter().enumerate().filter(|(_, column)| subjects.contains(&column.name));
        let places = places.map(|(at, column)| (at, column.name.clone())).collect();
        Filter { erased: self.clone(), places, tenant: tenant.map(str::to_owned) }
    }
}

pub(crate) struct Filter {
    erased: Erased,
    places: Vec<(usize, Ident)>,
    tenant: Option<String>,
}

impl Filter {
    #[inline]
    pub fn leaves_out(&self, row: &Row) -> bool {
        self.places.iter().any(|(at, column)| {
            row.get(*at)
                .is_some_and(|value| self.erased.has(column, &String::from_utf8_lossy(value), self.tenant.as_deref()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn erased(value: &str, tenant: Option<&str>) -> impl Fn(&str, Option<&str>) -> bool + use<> {
        let (column, tokens) = (Ident::fixed("who"), Tokens::new(b"key").unwrap().of(value, tenant));
        let erased = Erased::new(b"key", [(column.clone(), tokens.into_iter().collect())].into()).unwrap();
        move |value, tenant| erased.has(&column, value, tenant)
    }

    #[test]
    fn an_address_is_found_in_any_letter_case_and_hashed() {
        let (has, hash) = (erased(" Ann@Example.com", None), |text| Tokens::new(b"key").unwrap().digest(&[text]));
        for value in ["ann@example.com", "ANN@example.com  ", &hash("ann@example.com"), &hash("Ann@Example.com")] {
            assert!(has(value, None) && has(value, Some("t_1")), "{value}");
        }
        assert!(!has("anna@example.com", None) && !has(&hash("anna@example.com"), None));
    }

    #[test]
    fn other_text_keeps_its_case_and_a_number_its_tenant() {
        assert!(!erased("aB3", None)("ab3", None));
        let has = erased("42", Some("t_1"));
        assert!(has("42", Some("t_1")) && has("42.00", Some("t_1")));
        assert!(!has("42", Some("t_2")) && !has("42", None) && !has("420", Some("t_1")) && !has("42.5", Some("t_1")));
    }
}
