//! What a name means while one file is rendered.

use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use minijinja::value::{Object, ObjectRepr, Rest, ValueKind};
use minijinja::{AutoEscape, Environment, Error, State, UndefinedBehavior, Value, context};
use minijinja_contrib::pycompat::unknown_method_callback;
use nightshift_core::name::{Ident, did_you_mean};

use super::macros::{Macro, Macros};
use super::names::Names;
use super::syntax::{has_delimiters, prepared, reason};
use super::values::{self, Relation, locked, mistake};

/// Of Jinja's machine, for one file with all the macros that it calls. A few tenths of a second.
const MAX_STEPS: u64 = 2_000_000;
const STEPS_OF_CALL: u64 = 100;
const MAX_WRITTEN_BYTES: usize = 64 << 20;
const MAX_CALL_DEPTH: usize = 100;

/// dbt's names that cannot be had offline, or not the same each time.
const UNAVAILABLE: [(&str, &str); 4] = [
    ("run_query statement load_result load_relation graph api", "templates are rendered without a warehouse"),
    (
        "run_started_at invocation_id modules",
        "templates are rendered before the run. Write `:run_at` or `:run_date` in the SQL",
    ),
    ("env_var", "templates give the same SQL on every machine. Use `var`, and set it for each environment"),
    ("flags model", "a template knows `this`, `target.name`, `is_incremental()` and its variables"),
];

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.set_unknown_method_callback(|state, value, method, arguments| match (value.as_str(), method, arguments) {
        (Some(_), "replace", [old, new]) => values::replace(value, old, new).map(Value::from),
        (Some(between), "join", [items]) => values::join(items, Some(between)).map(Value::from),
        (Some(_), "split", _) => values::mutable(unknown_method_callback(state, value, method, arguments)?),
        _ => unknown_method_callback(state, value, method, arguments),
    });
    jinja.set_fuel(Some(MAX_STEPS));
    jinja.set_formatter(|output, state, value| match value.kind() {
        ValueKind::Seq if values::is_tuple(value) => Ok(write!(output, "({})", values::literal(value)?)?),
        kind @ (ValueKind::Seq | ValueKind::Iterable | ValueKind::Map | ValueKind::None) => Err(mistake(format!(
            "this gives {kind}, which is not SQL. `| literal` and `| identifier` write values and lists"
        ))),
        _ => {
            if let Some((length, spend)) =
                value.as_str().map(str::len).filter(|length| *length > 100).zip(state.lookup("_spend"))
            {
                spend.call(state, &[length.into()])?;
            }
            minijinja::escape_formatter(output, state, value)
        }
    });
    jinja.add_filter("literal", values::literal);
    jinja.add_filter("identifier", values::identifier);
    jinja.add_filter("replace", values::replace);
    jinja.add_filter("join", values::join);
    jinja.add_filter("list", |value: Value| values::mutable(value.try_iter()?.collect()));
    jinja.add_filter("_bounded", values::bounded);
    jinja.add_function("_mutable", values::mutable);
    ["as_bool", "as_number", "as_text", "as_native"]
        .into_iter()
        .for_each(|name| jinja.add_filter(name, |value: Value| value));
    jinja.add_function("dict", |entries: Option<Value>| values::mutable(entries.unwrap_or_else(|| context! {})));
    jinja.add_function("log", |_: Rest<Value>| "");
    jinja.add_function("print", |_: Rest<Value>| "");
    jinja.add_global("execute", true);
    jinja
});

/// One file on its way to SQL.
pub struct Rendering {
    pub names: Arc<Names>,
    pub this: Relation,
    pub is_incremental: bool,
    pub progress: Mutex<Progress>,
}

#[derive(Default)]
pub struct Progress {
    pub config: serde_json::Map<String, serde_json::Value>,
    /// The place in the project's macros at which it failed.
    pub failed_in: Option<String>,
    pub lacked: Option<String>,
    steps: u64,
    written: usize,
    depth: usize,
}

/// A file's own names, or those of one call of a macro.
#[derive(Clone)]
struct Scope {
    rendering: Arc<Rendering>,
    call: Option<Arc<Call>>,
}

struct Call {
    arguments: Vec<Value>,
    result: Mutex<Option<Value>>,
}

/// A name whose members are called, such as `dbt_utils` or `adapter`.
struct Namespace(Scope, String);

impl Rendering {
    pub fn render(self: &Arc<Self>, name: &str, text: &str) -> Result<String, Error> {
        JINJA.render_named_str(
            name,
            &prepared(text)?,
            Value::from_object(Scope { rendering: self.clone(), call: None }),
        )
    }

    fn spend(&self, steps: u64, bytes: usize) -> Result<(), Error> {
        let mut progress = locked(&self.progress);
        (progress.steps, progress.written) = (progress.steps + steps, progress.written.saturating_add(bytes));
        match progress.steps > MAX_STEPS || progress.written > MAX_WRITTEN_BYTES {
            true => Err(minijinja::ErrorKind::OutOfFuel.into()),
            false => Ok(()),
        }
    }

    fn deeper<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        if locked(&self.progress).depth >= MAX_CALL_DEPTH {
            return Err(mistake(format!("macros or variables call each other over {MAX_CALL_DEPTH} deep")));
        }
        self.spend(STEPS_OF_CALL, 0)?;
        locked(&self.progress).depth += 1;
        let result = work();
        locked(&self.progress).depth -= 1;
        result
    }

    /// Each call has a machine of its own, which `return` can end.
    fn call(self: &Arc<Self>, called: &Macro, arguments: &[Value]) -> Result<Value, Error> {
        let call = Arc::new(Call { arguments: arguments.to_vec(), result: Mutex::new(None) });
        let scope = Value::from_object(Scope { rendering: self.clone(), call: Some(call.clone()) });
        let ended = self.deeper(|| JINJA.render_named_str(&called.file, &called.template, scope));
        match (locked(&call.result).take(), ended) {
            (Some(result), _) => values::bounded(result),
            (None, Ok(_)) => Ok(Value::UNDEFINED),
            (None, Err(error)) => {
                if let Some(line) = error.line().filter(|_| Macros::of_package(&called.file).is_none()) {
                    locked(&self.progress)
                        .failed_in
                        .get_or_insert_with(|| format!("{}:{}", called.file, called.line + line as u64 - 1));
                }
                Err(mistake(reason(&error)))
            }
        }
    }

    fn var(self: &Arc<Self>, name: &str, arguments: &[Value]) -> Result<Value, Error> {
        let default = arguments
            .first()
            .map(|given| if given.is_kwargs() { given.get_attr("default") } else { Ok(given.clone()) });
        match (self.names.vars.get(name), default) {
            (Some(serde_json::Value::String(text)), _) if has_delimiters(text) => {
                self.deeper(|| self.render(name, text)).map(Value::from)
            }
            (Some(value), _) => values::mutable(Value::from_serialize(value)),
            (None, Some(default)) => default,
            (None, None) => {
                let hint = did_you_mean(name, self.names.vars.keys());
                Err(mistake(format!("there is no variable `{name}`.{hint} Set it under `vars` in nightshift.yaml")))
            }
        }
    }

    fn configure(&self, settings: &Value) -> Result<(), Error> {
        for key in settings.try_iter()? {
            let value = serde_json::to_value(settings.get_item(&key)?).map_err(|why| mistake(why.to_string()))?;
            locked(&self.progress).config.insert(key.to_string(), value);
        }
        Ok(())
    }
}

impl Scope {
    fn function(
        &self,
        function: impl Fn(&Self, &State, &[Value]) -> Result<Value, Error> + Send + Sync + 'static,
    ) -> Value {
        let scope = self.clone();
        Value::from_function(move |state: &State, arguments: Rest<Value>| function(&scope, state, &arguments))
    }

    /// The project's macros come before dbt's, as they do in dbt.
    fn macro_named(&self, package: Option<&'static Macros>, name: &str) -> Option<Value> {
        let own = &self.rendering.names.macros;
        let built_in = |package: &'static Macros| package.get(name).map(|usual| own.dispatched(name).unwrap_or(usual));
        let called = match package {
            Some(package) => built_in(package),
            None => own.get(name).or_else(|| built_in(Macros::of_package("dbt")?)),
        };
        self.callable(called)
    }

    fn callable(&self, called: Option<&Macro>) -> Option<Value> {
        called.cloned().map(|called| self.function(move |scope, _, arguments| scope.rendering.call(&called, arguments)))
    }

    fn end_call(&self, result: Value) -> Result<(), Error> {
        let call = self.call.as_ref().ok_or_else(|| mistake("`return` ends a macro in macros/, and this is none"))?;
        locked(&call.result).get_or_insert(result);
        Ok(())
    }
}

fn text<'a>(function: &str, argument: Option<&'a Value>) -> Result<&'a str, Error> {
    argument.and_then(Value::as_str).ok_or_else(|| mistake(format!("`{function}` takes names in quotes")))
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (name, Rendering { this, is_incremental, .. }) = (key.as_str()?, self.rendering.as_ref());
        Some(match name {
            "this" => Value::from_object(this.clone()),
            "is_incremental" => Value::from_function({
                let is_incremental = *is_incremental;
                move || is_incremental
            }),
            "ref" => self.function(|Scope { rendering, .. }, _, arguments| {
                if arguments.len() > 1 {
                    return Err(mistake("`ref` takes one name: Nightshift has no packages of models, and no versions"));
                }
                rendering.names.table(text("ref", arguments.first())?, &rendering.this).map(Value::from_object)
            }),
            "source" => self.function(|Scope { rendering, .. }, _, arguments| {
                rendering
                    .names
                    .source(text("source", arguments.first())?, text("source", arguments.get(1))?)
                    .map(Value::from_object)
            }),
            "var" => self
                .function(|scope, _, arguments| scope.rendering.var(text("var", arguments.first())?, &arguments[1..])),
            // The error only unwinds the macro.
            "return" => self.function(|scope, _, arguments| {
                scope.end_call(arguments.first().cloned().unwrap_or_default()).and(Err(mistake("return")))
            }),
            "_spend" => self.function(|scope, _, arguments| {
                scope.rendering.spend(0, arguments.first().and_then(Value::as_usize).unwrap_or(0)).map(Value::from)
            }),
            "_call" => self.function(|scope, state, arguments| {
                let (Some(call), Some(defined)) = (&scope.call, arguments.first()) else { return Ok(Value::UNDEFINED) };
                let result = defined.call(state, &call.arguments);
                if let Err(spent) = scope.rendering.spend(state.fuel_levels().map_or(0, |(used, _)| used), 0) {
                    locked(&call.result).take();
                    return Err(spent);
                }
                scope.end_call(result?).map(Value::from)
            }),
            "target" | "config" | "adapter" | "exceptions" | "dbt" | "dbt_utils" => {
                Value::from_object(Namespace(Self::clone(self), name.into()))
            }
            _ => match UNAVAILABLE.iter().find(|(known, _)| known.split(' ').any(|known| known == name)) {
                // Undefined, so that any use of it fails. This is then the reason.
                Some((_, why)) => {
                    locked(&self.rendering.progress).lacked = Some(format!("There is no `{name}`: {why}"));
                    return None;
                }
                None => self.macro_named(None, name)?,
            },
        })
    }
}

impl Object for Namespace {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let Self(Scope { rendering, .. }, own) = self.as_ref();
        match (own.as_str(), key.as_str()?) {
            ("target", "name") => Some(rendering.names.environment.as_str().into()),
            ("target", "type") => Some("redshift".into()),
            (own, other) => {
                locked(&rendering.progress).lacked = Some(format!("There is no `{own}.{other}`"));
                None
            }
        }
    }

    fn call(self: &Arc<Self>, _: &State, arguments: &[Value]) -> Result<Value, Error> {
        match (self.1.as_str(), arguments) {
            ("config", []) => {}
            ("config", [settings]) if settings.kind() == ValueKind::Map => self.0.rendering.configure(settings)?,
            ("config", _) => {
                return Err(mistake("`config` takes settings by name, as in `config(materialized='table')`"));
            }
            (other, _) => return Err(mistake(format!("`{other}` cannot be called"))),
        }
        Ok("".into())
    }

    fn call_method(self: &Arc<Self>, state: &State, method: &str, arguments: &[Value]) -> Result<Value, Error> {
        let (Self(scope, own), first) = (self.as_ref(), arguments.first());
        match (own.as_str(), method) {
            ("adapter", "quote") => Ok(Ident::verbatim(text(method, first)?).sql().into()),
            ("adapter", "dispatch") => {
                let name = text(method, first)?;
                let found = scope.callable(scope.rendering.names.macros.dispatched(name));
                found.ok_or_else(|| mistake(format!("there is no macro `default__{name}`")))
            }
            ("adapter", _) => Err(mistake(format!("there is no `adapter.{method}`: {}", UNAVAILABLE[0].1))),
            ("exceptions", "raise_compiler_error") => Err(mistake(first.map(Value::to_string).unwrap_or_default())),
            ("exceptions", "warn") => Ok("".into()),
            _ => {
                let package = Macros::of_package(own);
                let Some(found) = package.and_then(|package| scope.macro_named(Some(package), method)) else {
                    let hint = did_you_mean(method, package.into_iter().flat_map(Macros::names));
                    return Err(mistake(format!("Nightshift has no `{own}.{method}`.{hint}")));
                };
                found.call(state, arguments)
            }
        }
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("scope")
    }
}

impl fmt::Debug for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}
