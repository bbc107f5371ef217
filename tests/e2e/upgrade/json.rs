//! Later releases only add fields to the JSON.

use std::collections::BTreeSet;

use serde_json::Value;

/// These are worked out or worded when they are printed, so only their types are held to.
const NOT_STORED: [&str; 3] = ["usage", "cost", "reason"];

/// Everything that `old` says of a run or a table, `new` says too.
pub fn assert_says_the_same(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            for (name, old) in fields {
                let path = format!("{path}.{name}");
                let new = new.get(name).unwrap_or_else(|| panic!("{path} is gone"));
                if NOT_STORED.contains(&name.as_str()) {
                    assert_has_the_fields(old, std::slice::from_ref(new), &path);
                } else {
                    assert_says_the_same(old, new, &path);
                }
            }
        }
        Value::Array(items) => {
            let news = new.as_array().unwrap_or_else(|| panic!("{path} is no list"));
            for (at, old) in items.iter().enumerate() {
                // `status` lists the other tests' tables too.
                let (name, new) = match old["table"].as_str() {
                    Some(table) => (table.to_owned(), news.iter().find(|new| new["table"] == table)),
                    None => (at.to_string(), news.get(at)),
                };
                let path = format!("{path}[{name}]");
                assert_says_the_same(old, new.unwrap_or_else(|| panic!("{path} is gone")), &path);
            }
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

/// Each field of `old` is somewhere in `news`, and nowhere with another type. Null fits every type.
pub fn assert_has_the_fields(old: &Value, news: &[Value], path: &str) {
    let found: BTreeSet<_> = news.iter().flat_map(|new| fields(new, path)).collect();
    for (path, old_type) in fields(old, path) {
        let types: Vec<_> = found.iter().filter(|(other, _)| *other == path).map(|(_, found)| *found).collect();
        assert!(!types.is_empty(), "{path} is gone");
        let fits = |found: &&str| *found == old_type || *found == "null" || old_type == "null";
        assert!(types.iter().all(fits), "{path} was {old_type}, and is {types:?}");
    }
}

fn fields(value: &Value, path: &str) -> Vec<(String, &'static str)> {
    let (kind, mut all) = match value {
        Value::Object(all) => {
            ("object", all.iter().flat_map(|(name, value)| fields(value, &format!("{path}.{name}"))).collect())
        }
        Value::Array(all) => ("list", all.iter().flat_map(|value| fields(value, &format!("{path}[]"))).collect()),
        Value::Number(number) => (if number.is_f64() { "float" } else { "integer" }, Vec::new()),
        Value::String(_) => ("text", Vec::new()),
        Value::Bool(_) => ("boolean", Vec::new()),
        Value::Null => ("null", Vec::new()),
    };
    all.push((path.to_owned(), kind));
    all
}
