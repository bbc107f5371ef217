//! The values that templates work with, and how they are written into SQL.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};
use nightshift_core::name::{self, Ident, listed};

const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_ITEMS: usize = 100_000;
const MAX_DEPTH: usize = 50;

pub fn mistake(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

pub fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A table, by the parts of its name.
#[derive(Debug, Clone)]
pub struct Relation(pub Vec<Ident>);

impl Object for Relation {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let from_end = match key.as_str()? {
            "name" | "identifier" | "table" => 0,
            "schema" => 1,
            _ => return None,
        };
        self.0.iter().rev().nth(from_end).map(|part| part.as_str().into())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Ident::sql).collect::<Vec<_>>().join("."))
    }
}

/// The filter `literal`. A list gives its items, with commas between them.
pub fn literal(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::None => Ok("NULL".into()),
        ValueKind::Bool => Ok(value.to_string().to_uppercase()),
        // After a minus, another would begin a comment.
        ValueKind::Number if value.to_string().starts_with('-') => Ok(format!("({value})")),
        ValueKind::Number => Ok(value.to_string()),
        ValueKind::String => Ok(name::literal(value)),
        ValueKind::Seq | ValueKind::Iterable => each(value, literal),
        kind => Err(mistake(format!("`literal` cannot write a value that is {kind}"))),
    }
}

/// The filter `identifier`.
pub fn identifier(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::String | ValueKind::Number => {
            value.to_string().parse().map(|name: Ident| name.sql()).map_err(mistake)
        }
        ValueKind::Seq | ValueKind::Iterable => each(value, identifier),
        kind => Err(mistake(format!("`identifier` cannot write a value that is {kind}"))),
    }
}

fn each(list: &Value, write: fn(&Value) -> Result<String, Error>) -> Result<String, Error> {
    Ok(listed(bounded(list.clone())?.try_iter()?.map(|item| write(&item)).collect::<Result<Vec<_>, _>>()?))
}

pub fn bounded(value: Value) -> Result<Value, Error> {
    let is_too_large = match value.as_str() {
        Some(text) => text.len() > MAX_TEXT_BYTES,
        None => value.len().is_some_and(|items| items > MAX_ITEMS),
    };
    if is_too_large { Err(too_large()) } else { Ok(value) }
}

/// `replace` and `join` can multiply two sizes, so they are asked first.
fn ensure_room(times: usize, text: &str) -> Result<(), Error> {
    if times.saturating_mul(text.len()) > MAX_TEXT_BYTES { Err(too_large()) } else { Ok(()) }
}

pub fn replace(text: &Value, old: &Value, new: &Value) -> Result<String, Error> {
    [text, old, new].into_iter().try_for_each(defined)?;
    let [text, old, new] = [text, old, new].map(Value::to_string);
    ensure_room(text.matches(&old).count(), &new)?;
    Ok(text.replace(&old, &new))
}

pub fn join(items: &Value, between: Option<&str>) -> Result<String, Error> {
    let (mut joined, mut separator) = (String::new(), "");
    defined(items)?;
    for item in bounded(items.clone())?.try_iter()? {
        defined(&item)?;
        joined.extend([std::mem::replace(&mut separator, between.unwrap_or_default()), &item.to_string()]);
        ensure_room(1, &joined)?;
    }
    Ok(joined)
}

fn defined(value: &Value) -> Result<(), Error> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(()) }
}

fn too_large() -> Error {
    mistake(format!("a value has grown past {MAX_TEXT_BYTES} bytes, {MAX_ITEMS} items or {MAX_DEPTH} levels"))
}

/// A list or a dictionary that can be changed, as dbt's macros expect. A list's keys are not used.
#[derive(Debug)]
struct Collection {
    is_list: bool,
    entries: Mutex<Vec<(Value, Value)>>,
}

/// Every list that a template writes is a [`Collection`].
pub fn is_tuple(sequence: &Value) -> bool {
    sequence.downcast_object_ref::<Collection>().is_none()
}

pub fn mutable(value: Value) -> Result<Value, Error> {
    adopted(value, None, &mut MAX_ITEMS.clone(), 0)
}

/// A value as it may stand in a collection: not too large, and without the `parent` that it goes into.
fn adopted(value: Value, parent: Option<&Collection>, room: &mut usize, depth: usize) -> Result<Value, Error> {
    *room = room.checked_sub(1).filter(|_| depth <= MAX_DEPTH).ok_or_else(too_large)?;
    let is_list = match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => true,
        ValueKind::Map => false,
        _ => return bounded(value),
    };
    let own = value.downcast_object_ref::<Collection>();
    if own.zip(parent).is_some_and(|(own, parent)| std::ptr::eq(own, parent)) {
        return Err(mistake("a list or a dictionary cannot hold itself"));
    }
    let mut entries = Vec::new();
    for item in value.try_iter()? {
        let (key, item) = if is_list { (Value::UNDEFINED, item) } else { (item.clone(), value.get_item(&item)?) };
        entries.push((key, adopted(item, parent, room, depth + 1)?));
    }
    Ok(if own.is_some() { value } else { Value::from_object(Collection { is_list, entries: Mutex::new(entries) }) })
}

impl Collection {
    fn put(&self, key: &Value, item: &Value) -> Result<(), Error> {
        if matches!(key.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
            return Err(mistake("a dictionary's key is a text or a number"));
        }
        let item = adopted(item.clone(), Some(self), &mut MAX_ITEMS.clone(), 0)?;
        let (mut entries, is_list) = (locked(&self.entries), self.is_list);
        match if is_list { None } else { entries.iter().position(|(known, _)| known == key) } {
            Some(at) => entries[at].1 = item,
            None if entries.len() >= MAX_ITEMS => return Err(too_large()),
            None => entries.push((key.clone(), item)),
        }
        Ok(())
    }

    fn position(&self, key: &Value) -> Option<usize> {
        let entries = locked(&self.entries);
        if !self.is_list {
            return entries.iter().position(|(known, _)| known == key);
        }
        let index = isize::try_from(key.as_i64()?).ok()?;
        entries
            .len()
            .checked_add_signed(index)
            .filter(|_| index < 0)
            .or(usize::try_from(index).ok())
            .filter(|at| *at < entries.len())
    }
}

impl Object for Collection {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.is_list { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.position(key).map(|at| locked(&self.entries)[at].1.clone())
    }

    /// As Python does, since templates turn that text into SQL.
    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelt = |value: &Value| value.as_str().map_or_else(|| value.to_string(), name::literal);
        let entries = locked(&self.entries).clone();
        match self.is_list {
            true => write!(f, "[{}]", listed(entries.iter().map(|(_, item)| spelt(item)))),
            false => write!(
                f,
                "{{{}}}",
                listed(entries.iter().map(|(key, item)| format!("{}: {}", spelt(key), spelt(item))))
            ),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let entries = locked(&self.entries);
        if self.is_list {
            Enumerator::Seq(entries.len())
        } else {
            Enumerator::Values(entries.iter().map(|(key, _)| key.clone()).collect())
        }
    }

    fn call_method(self: &Arc<Self>, _: &State, method: &str, arguments: &[Value]) -> Result<Value, Error> {
        let take = |key: &Value| self.position(key).map(|at| locked(&self.entries).remove(at).1);
        let absent = || mistake(format!("`{method}` finds no such item"));
        match (self.is_list, method, arguments) {
            (true, "append", [item]) => self.put(&Value::UNDEFINED, item)?,
            (true, "extend", [items]) => items.try_iter()?.try_for_each(|item| self.put(&Value::UNDEFINED, &item))?,
            (true, "pop", []) => return take(&Value::from(-1)).ok_or_else(absent),
            (_, "pop", [key]) => return take(key).ok_or_else(absent),
            (false, "pop", [key, otherwise]) => return Ok(take(key).unwrap_or_else(|| otherwise.clone())),
            (true, "index" | "remove", [item]) => {
                let at =
                    Value::from_dyn_object(self.clone()).try_iter()?.position(|own| own == *item).ok_or_else(absent)?;
                if method == "index" {
                    return Ok(at.into());
                }
                take(&at.into());
            }
            (false, "update", [others]) => {
                others.try_iter()?.try_for_each(|key| self.put(&key, &others.get_item(&key)?))?
            }
            _ => return Err(Error::from(ErrorKind::UnknownMethod)),
        }
        // Nothing to write, for `{{ names.append(name) }}`.
        Ok("".into())
    }
}
