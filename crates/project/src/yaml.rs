//! The YAML forms that project files share, and YAML errors in the project's own words.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::str::FromStr;

use jiff::tz::TimeZone;
use nightshift_core::name::{Ident, did_you_mean, listed};
use nightshift_core::spec::grantee::Grantee;
use nightshift_core::spec::layout::{Distribution, Layout};
use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use crate::problem::Problems;

pub use serde_saphyr::Spanned;

/// Keys and values in one file, with its aliases written out.
const MAX_NODES: usize = 1_000_000;
/// Every table of a layer gets a copy of the list.
const MAX_GRANTEES: usize = 1000;

/// An optional setting that remembers its line.
pub type Setting<T> = Option<Spanned<T>>;

pub fn line<T>(value: &Spanned<T>) -> u64 {
    value.referenced.line()
}

/// Checks the values of one file.
pub struct Checker<'a> {
    pub file: &'a str,
    pub problems: &'a mut Problems,
}

impl Checker<'_> {
    pub fn read<T: DeserializeOwned>(&mut self, text: &str) -> Option<T> {
        let error = match serde_saphyr::from_str_with_options(text, options()) {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let message = match error.without_snippet() {
            Error::SerdeUnknownField { field, expected, .. } => {
                format!(
                    "unknown key `{field}`.{} The keys here are {}",
                    did_you_mean(field, expected),
                    listed(expected)
                )
            }
            Error::SerdeMissingField { field, .. } => format!("`{field}` is required"),
            other => in_plain_words(&UserMessageFormatter.format_message(other)),
        };
        self.problems.error(self.file, error.location().map_or(1, |place| place.line()), message);
        None
    }

    pub fn error<T>(&mut self, at: &Spanned<T>, message: impl Display) {
        self.problems.error(self.file, line(at), message);
    }

    pub fn parse<T: FromStr<Err = String>, At>(&mut self, at: &Spanned<At>, text: &str) -> Option<T> {
        text.parse().map_err(|why| self.error(at, why)).ok()
    }

    pub fn number<T: PartialOrd + Display + Copy>(
        &mut self,
        key: &str,
        setting: &Setting<T>,
        allowed: RangeInclusive<T>,
        default: T,
    ) -> T {
        let Some(setting) = setting else { return default };
        if !allowed.contains(&setting.value) {
            self.error(setting, format!("`{key}` must be from {} to {}", allowed.start(), allowed.end()));
        }
        setting.value
    }

    /// One of a setting's words, in any letter case.
    pub fn choice<T: Copy>(&mut self, key: &str, setting: &Setting<String>, words: &[(&str, T)]) -> Option<T> {
        let setting = setting.as_ref()?;
        self.word(key, setting, &setting.value, words)
    }

    /// One of a setting's words, or a list of them.
    pub fn choices<T: Copy>(&mut self, key: &str, setting: &Setting<Names>, words: &[(&str, T)]) -> Vec<T> {
        let Some(setting) = setting else { return Vec::new() };
        setting.value.0.iter().map_while(|given| self.word(key, setting, given, words)).collect()
    }

    fn word<T: Copy, At>(&mut self, key: &str, at: &Spanned<At>, given: &str, words: &[(&str, T)]) -> Option<T> {
        let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(given.trim()));
        if found.is_none() {
            let known = || words.iter().map(|(word, _)| word);
            let hint = did_you_mean(given, known());
            self.error(at, format!("`{key}` cannot be `{given}`.{hint} It is one of {}", listed(known())));
        }
        found.map(|(_, value)| *value)
    }

    pub fn timezone(&mut self, setting: &Setting<String>) -> Option<TimeZone> {
        let setting = setting.as_ref()?;
        let zone = TimeZone::get(&setting.value).ok().filter(|zone| !zone.is_unknown());
        if zone.is_none() {
            let hint = did_you_mean(&setting.value, jiff::tz::db().available());
            self.error(setting, format!("`{}` is not an IANA time zone such as Asia/Tokyo.{hint}", setting.value));
        }
        zone
    }

    pub fn layout(&mut self, distribution: &Setting<String>, sort: &Setting<Names>) -> Layout {
        let distribution = distribution.as_ref().and_then(|setting| match setting.value.to_lowercase().as_str() {
            "auto" => Some(Distribution::Auto),
            "even" => Some(Distribution::Even),
            "all" => Some(Distribution::All),
            column => self.parse(setting, column).map(Distribution::Key),
        });
        Layout { distribution, sort: sort.as_ref().map(|names| self.idents(names)) }
    }

    pub fn idents(&mut self, names: &Spanned<Names>) -> Vec<Ident> {
        names.value.0.iter().filter_map(|name| self.parse(names, name)).collect()
    }

    /// Reads `group analysts`, `role bi`, `user ann`, a user's bare name, or `public`.
    pub fn grantees(&mut self, setting: &Setting<Names>) -> Vec<Grantee> {
        let Some(setting) = setting else { return Vec::new() };
        if setting.value.0.len() > MAX_GRANTEES {
            self.error(setting, format!("`grants` lists at most {MAX_GRANTEES} names. Grant to a role or a group"));
            return Vec::new();
        }
        let grantee = |text: &String| {
            let (kind, name) = text.trim().split_once(' ').unwrap_or(("", text.trim()));
            // The names that IAM and identity providers give hold capitals, which Redshift keeps.
            let name = name.trim().trim_matches('"');
            let ident = self.parse::<Ident, _>(setting, name)?;
            let ident = if name.contains(':') { Ident::verbatim(name) } else { ident };
            match kind.to_lowercase().as_str() {
                "" if ident.as_str() == "public" => Some(Grantee::Public),
                "" | "user" => Some(Grantee::User(ident)),
                "group" => Some(Grantee::Group(ident)),
                "role" => Some(Grantee::Role(ident)),
                _ => {
                    self.error(setting, format!("`{text}` is not `group NAME`, `role NAME`, `user NAME` or `public`"));
                    None
                }
            }
        };
        setting.value.0.iter().filter_map(grantee).collect()
    }

    /// For a setting that applies only `to` something else.
    pub fn misplaced<T>(&mut self, key: &str, setting: &Setting<T>, to: &str) {
        if let Some(setting) = setting {
            self.error(setting, format!("`{key}` applies only to {to}"));
        }
    }

    /// For a name that is part of a stack's name, a secret's id or a variable's name.
    pub fn name(&mut self, what: &str, name: &Spanned<String>, max_bytes: usize) {
        if !is_plain_name(&name.value, max_bytes) {
            let rule = format!("begin with a letter, and use up to {max_bytes} letters, digits, - and _");
            self.error(name, format!("{what} names AWS resources: {rule}"));
        }
    }

    pub fn schedule(&mut self, setting: &Setting<String>) -> Option<String> {
        let setting = setting.as_ref()?;
        if !is_schedule(&setting.value) {
            self.error(setting, "a schedule is `cron(0 2 * * ? *)`, with six fields and `?` for either the day or the weekday, or `rate(1 day)`");
        }
        Some(setting.value.clone())
    }
}

/// For values that may be of any type. The parser would take `Y` for true, and `0089` or `12e3` for a float.
/// With `under`, only the mappings of that key are changed.
pub fn with_codes_quoted(text: &str, under: Option<&str>) -> String {
    let is_code = |word: &str| {
        let is_padded = word.len() > 1 && word.starts_with('0') && word.bytes().all(|byte| byte.is_ascii_digit());
        let is_float =
            word.parse::<f64>().is_ok() && word.contains(char::is_alphabetic) && !word.contains(['.', '-', '+']);
        ["y", "Y", "n", "N"].contains(&word) || is_padded || is_float
    };
    let (mut quoted, mut kept_from) = (String::new(), 0);
    let (mut depth, mut follows_key) = (usize::from(under.is_none()), false);
    // The parser itself reports whatever ends this early.
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        match event {
            Event::MappingStart { .. } if depth > 0 || follows_key => depth += 1,
            Event::MappingEnd { .. } => depth = depth.saturating_sub(1),
            _ => {}
        }
        if event.is_node() {
            follows_key = event.scalar().map(|(word, _)| word) == under;
        }
        if let (Some((word, ScalarStyle::Plain { .. })), Some(start)) = (event.scalar(), span.start.byte_offset())
            && depth > 0
            && is_code(word)
            && let Some(before) = text.get(kept_from..start).filter(|_| text[start..].starts_with(word))
        {
            quoted.extend([before, "'", word, "'"]);
            kept_from = start + word.len();
        }
    }
    quoted + &text[kept_from..]
}

pub fn is_plain_name(name: &str, max_bytes: usize) -> bool {
    name.len() <= max_bytes
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// Bounds what aliases expand to, and not how many there are: every table may well use one anchor.
fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            enforce_alias_anchor_ratio: false,
            max_aliases: MAX_NODES,
            max_merge_keys: MAX_NODES,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 2 * MAX_NODES },
    }
}

fn is_schedule(text: &str) -> bool {
    let fields = text.strip_prefix("cron(").and_then(|rest| rest.strip_suffix(')'));
    let is_plain = |field: &&str| field.bytes().all(|byte| byte.is_ascii_alphanumeric() || b",-*?/#".contains(&byte));
    match fields.map(|fields| fields.split_whitespace().collect::<Vec<_>>()).as_deref() {
        Some(all @ [_, _, day, _, weekday, _]) => all.iter().all(is_plain) && (*day == "?") != (*weekday == "?"),
        _ => nightshift_core::run::schedule::rate_in_minutes(text).is_some(),
    }
}

/// The parser's messages that name no way out.
fn in_plain_words(message: &str) -> String {
    match message {
        "invalid u32" | "invalid u64" => "this should be a whole number, without quotes",
        "expected mapping start" => "this should be `key: value` pairs, with an ordinary space after each colon",
        "null is not allowed here" => "this key has no value. Give it one, or remove it",
        _ if message.starts_with("YAML document too large or too complex") => {
            "the file is too large or too deeply nested, with its aliases written out. Split it"
        }
        "unexpected end of file" => "the file is empty, or ends too soon",
        other => other,
    }
    .to_owned()
}

/// A mapping in the order written, with the line of each key.
#[derive(Debug, Clone)]
pub struct Entries<V>(pub Vec<(Spanned<String>, V)>);

impl<V> Default for Entries<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Entries<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs<V>(PhantomData<V>);
        impl<'de, V: Deserialize<'de>> Visitor<'de> for Pairs<V> {
            type Value = Entries<V>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a mapping of names")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Entries)
            }
        }
        deserializer.deserialize_map(Pairs(PhantomData))
    }
}

/// A single word, or the long form `T`. Unlike an untagged enum, it keeps `T`'s errors and lines.
#[derive(Debug, Clone)]
pub enum WordOr<T> {
    Word(String),
    Long(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for WordOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = WordOr<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a word (in quotes, if YAML reads it as something else) or the long form")
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Self::Value, E> {
                Ok(WordOr::Word(word.to_owned()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                T::deserialize(de::value::MapAccessDeserializer::new(map)).map(WordOr::Long)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
                T::deserialize(de::value::SeqAccessDeserializer::new(items)).map(WordOr::Long)
            }
        }
        deserializer.deserialize_any(Either(PhantomData))
    }
}

/// One name, or a list of them.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "WordOr<Vec<String>>")]
pub struct Names(pub Vec<String>);

impl From<WordOr<Vec<String>>> for Names {
    fn from(form: WordOr<Vec<String>>) -> Self {
        match form {
            WordOr::Word(name) => Self(vec![name]),
            WordOr::Long(names) => Self(names),
        }
    }
}
