//! Reads a model's SQL to learn its inputs. Redshift gets the text as written, never a reprint.

use std::collections::HashSet;
use std::ops::{ControlFlow, Range};
use std::str::CharIndices;
use std::sync::LazyLock;

use nightshift_core::name::TableName;
use nightshift_core::spec::query::{Fragment, Query};
use sqlparser::ast::{self, Expr, FunctionArguments, ObjectName, Statement, TableFactor, Visit, Visitor};
use sqlparser::dialect::RedshiftSqlDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

/// The Data API takes 200 KB in a statement, and the SELECT is wrapped in one.
pub const MAX_SELECT_BYTES: usize = 180_000;
const MAX_NESTING: usize = 200;
/// A chain such as `a + b + ...` makes a tree as deep as the text is long.
const PARSER_STACK_BYTES: usize = 256 << 20;

/// What SQL may name after a colon.
const VALUES: [(&str, Fragment); 4] = [
    ("run_at", Fragment::RunAt),
    ("run_time", Fragment::RunTime),
    ("run_date", Fragment::RunDate),
    ("snapshot_id", Fragment::SnapshotId),
];

/// Functions and literals whose value depends on when a query runs.
const CLOCK_FUNCTIONS: [&str; 5] = ["age", "getdate", "now", "random", "timeofday"];
const CLOCK_WORDS: [&str; 6] =
    ["current_date", "current_time", "current_timestamp", "localtime", "localtimestamp", "sysdate"];
const CLOCK_LITERALS: [&str; 4] = ["now", "today", "tomorrow", "yesterday"];

static BUILTINS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    include_str!("builtins.txt").lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect()
});

/// A table that the SQL reads, in lower case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    pub parts: Vec<String>,
    pub line: u64,
    /// It begins with the name of another item of FROM, so it may be an array in that.
    pub may_be_nested: bool,
    pub place: Range<Location>,
    pub has_alias: bool,
}

pub struct Select {
    pub query: Query,
    /// It reads a clock, or calls a function that is not Redshift's own, and so may read anything.
    pub is_volatile: bool,
    pub references: Vec<Reference>,
    /// Why the SQL could not be parsed. `references` is then every `a.b` in it.
    pub unparsed: Option<Mistake>,
    /// A WITH clause has the name of the table that it checks.
    pub shadows_own: bool,
}

pub struct Mistake {
    pub line: u64,
    pub message: String,
}

/// Nothing if no such thread could be had.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, work).ok()?.join().ok()
    })
}

/// A check's SQL names its `own` table, which is not one of its references.
pub fn read(text: &str, own: Option<&TableName>) -> Result<Select, Mistake> {
    let mistake = |line, message: &str| Err(Mistake { line, message: message.to_owned() });
    let text = text.trim_start_matches('\u{feff}');
    if text.len() > MAX_SELECT_BYTES {
        return mistake(1, &format!("the SQL is longer than {MAX_SELECT_BYTES} bytes. Move part of it into a model"));
    }
    let tokens = match Tokenizer::new(&RedshiftSqlDialect {}, text).tokenize_with_location() {
        Ok(tokens) => tokens,
        Err(error) => {
            let unparsed = Some(Mistake { line: error.location.line, message: error.message });
            let query = Query(vec![Fragment::Text(text.trim_end().to_owned())]);
            return Ok(Select { query, is_volatile: true, references: Vec::new(), unparsed, shadows_own: false });
        }
    };
    let words: Vec<_> = tokens.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_))).collect();
    let (select, rest) =
        words.split_at(words.iter().position(|word| word.token == Token::SemiColon).unwrap_or(words.len()));
    if let Some(extra) = rest.iter().find(|word| word.token != Token::SemiColon) {
        return mistake(extra.span.start.line, "a second statement begins here, but the file holds one SELECT");
    }
    let Some(first) = select.first() else { return mistake(1, "the file is empty, but should hold one SELECT") };
    if let Some((line, name)) = select.windows(2).find_map(unknown_value) {
        let known = VALUES.map(|(name, _)| format!("`:{name}`")).join(", ");
        return mistake(line, &format!("`:{name}` is not a value that a run gives. There are {known}"));
    }
    let end = rest.first().map_or(text.len(), |semicolon| Offsets::new(text).advance_to(semicolon.span.start));
    let query = fragments(&text[..end], select, own);
    let reads_clock = query.uses_logical_time() || reads_clock(select);
    let others = |mut references: Vec<Reference>| {
        references.retain(|reference| own.is_none_or(|own| !own.answers_to(&reference.parts.join("."))));
        references
    };
    let mut parser = Parser::new(&RedshiftSqlDialect {})
        .with_recursion_limit(MAX_NESTING)
        .with_tokens_with_locations(for_parser(select));
    match parser.parse_statements().as_deref() {
        Ok([Statement::Query(parsed)]) => {
            let mut tables = Tables::default();
            let _ = parsed.visit(&mut tables);
            tables
                .references
                .retain(|reference| !matches!(reference.parts.as_slice(), [name] if tables.ctes.contains(name)));
            let is_volatile = reads_clock || tables.calls_unknown;
            let shadows_own = own.is_some_and(|own| tables.ctes.contains(own.name.as_str()));
            Ok(Select { query, is_volatile, references: others(tables.references), unparsed: None, shadows_own })
        }
        Ok(_) => {
            mistake(first.span.start.line, "the file holds one SELECT. Nightshift creates the table or view around it")
        }
        Err(error) => {
            let message = error.to_string().replace("sql parser error: ", "");
            let (message, place) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
            let line = place.split(',').next().and_then(|line| line.parse().ok());
            let line = line.unwrap_or_else(|| select.last().unwrap_or(first).span.start.line);
            Ok(Select {
                query,
                is_volatile: true,
                references: others(dotted_names(select)),
                unparsed: Some(Mistake { line, message: message.to_owned() }),
                shadows_own: false,
            })
        }
    }
}

fn value_named(name: &str) -> Option<Fragment> {
    VALUES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

fn unknown_value(pair: &[TokenWithSpan]) -> Option<(u64, &str)> {
    match (&pair[0].token, &pair[1].token) {
        (Token::Colon, Token::Word(name)) if value_named(&name.value).is_none() => {
            Some((pair[0].span.start.line, name.value.as_str()))
        }
        _ => None,
    }
}

/// Leaves out or replaces what Redshift has and the parser lacks. None of it names a table.
fn for_parser(mut words: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    use Token::{AtSign, Comma, LParen, PGCubeRoot, PGSquareRoot, Plus, RParen};
    let is = |token: &Token, known: &str| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(known));
    let mut kept = Vec::new();
    while let Some(first) = words.first() {
        let (taken, in_their_place) = match [0, 1, 2].map(|at| words.get(at).map_or(&Token::EOF, |word| &word.token)) {
            [LParen, Plus, RParen] => (3, vec![]),
            [AtSign | PGSquareRoot | PGCubeRoot, ..] => (1, vec![]),
            [word, next, LParen] if is(word, "approximate") && (is(next, "count") || is(next, "percentile_disc")) => {
                (1, vec![])
            }
            [word, next, _]
                if (is(word, "grouping") && is(next, "sets")) || (is(word, "with") && is(next, "offset")) =>
            {
                (2, vec![])
            }
            [before @ (LParen | Comma), LParen, RParen] => (3, vec![before.clone(), Token::make_keyword("NULL")]),
            [word, LParen, _] if is(word, "extract") => (3, vec![word.clone(), LParen, Token::make_keyword("YEAR")]),
            [other, ..] => (1, vec![other.clone()]),
        };
        kept.extend(in_their_place.into_iter().map(|token| TokenWithSpan::new(token, first.span)));
        words = words.get(taken..).unwrap_or_default();
    }
    kept
}

/// Cuts the text at each `:run_date` and the like, and takes the schema off `own`.
fn fragments(text: &str, words: &[TokenWithSpan], own: Option<&TableName>) -> Query {
    let word = |at: usize| match words.get(at).map(|word| &word.token) {
        Some(Token::Word(word)) => word.value.to_lowercase(),
        _ => String::new(),
    };
    let (mut fragments, mut kept_from, mut offsets) = (Vec::new(), 0, Offsets::new(text));
    for (at, pair) in words.windows(2).enumerate() {
        let value = match (&pair[0].token, &pair[1].token) {
            (Token::Colon, Token::Word(name)) => value_named(&name.value),
            (_, Token::Period)
                if own.is_some_and(|own| [own.schema.as_str(), own.name.as_str()] == [word(at), word(at + 2)]) =>
            {
                None
            }
            _ => continue,
        };
        let start = offsets.advance_to(pair[0].span.start);
        fragments.push(Fragment::Text(text.get(kept_from..start).unwrap_or_default().to_owned()));
        fragments.extend(value);
        kept_from = offsets.advance_to(pair[1].span.end);
    }
    fragments.push(Fragment::Text(text[kept_from..].trim_end().to_owned()));
    Query(fragments)
}

fn reads_clock(words: &[TokenWithSpan]) -> bool {
    let is_among = |text: &str, known: &[&str]| known.iter().any(|known| known.eq_ignore_ascii_case(text));
    words.iter().enumerate().any(|(at, word)| match &word.token {
        Token::Word(word) if words.get(at + 1).is_some_and(|next| next.token == Token::LParen) => {
            is_among(&word.value, &CLOCK_FUNCTIONS) || is_among(&word.value, &CLOCK_WORDS)
        }
        Token::Word(word) => is_among(&word.value, &CLOCK_WORDS),
        Token::SingleQuotedString(text) => is_among(text, &CLOCK_LITERALS),
        _ => false,
    })
}

/// Turns the tokenizer's lines and columns into byte offsets, in one pass over the text.
pub struct Offsets<'a> {
    rest: CharIndices<'a>,
    line: u64,
    column: u64,
}

impl<'a> Offsets<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text.char_indices(), line: 1, column: 1 }
    }

    /// It never goes back.
    pub fn advance_to(&mut self, place: Location) -> usize {
        while (self.line, self.column) < (place.line, place.column) {
            match self.rest.next() {
                Some((_, '\n')) => (self.line, self.column) = (self.line + 1, 1),
                Some(_) => self.column += 1,
                None => break,
            }
        }
        self.rest.offset()
    }
}

/// Redshift has syntax that the parser lacks, and such SQL must still run after its inputs.
fn dotted_names(words: &[TokenWithSpan]) -> Vec<Reference> {
    let name = |three: &[TokenWithSpan]| match (&three[0].token, &three[1].token, &three[2].token) {
        (Token::Word(schema), Token::Period, Token::Word(table)) => Some(Reference {
            parts: vec![schema.value.to_lowercase(), table.value.to_lowercase()],
            line: three[0].span.start.line,
            may_be_nested: false,
            place: three[0].span.start..three[2].span.end,
            has_alias: false,
        }),
        _ => None,
    };
    words.windows(3).filter_map(name).collect()
}

#[derive(Default)]
struct Tables {
    references: Vec<Reference>,
    ctes: HashSet<String>,
    /// What the items of FROM so far are called.
    names: HashSet<String>,
    calls_unknown: bool,
}

fn is_builtin(function: &ObjectName) -> bool {
    let parts: Vec<_> =
        function.0.iter().filter_map(|part| part.as_ident()).map(|part| part.value.to_lowercase()).collect();
    match parts.as_slice() {
        [name] => BUILTINS.contains(name.as_str()),
        [schema, _] => schema == "pg_catalog",
        _ => false,
    }
}

impl Visitor for Tables {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.ctes.extend(ctes.map(|cte| cte.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        if let Expr::Function(call) = expression {
            self.calls_unknown |= !matches!(call.args, FunctionArguments::None) && !is_builtin(&call.name);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } = factor {
            self.calls_unknown |= !is_builtin(name);
        }
        if let TableFactor::Table { name, args: None, alias, .. } = factor {
            let idents = || name.0.iter().filter_map(|part| part.as_ident());
            let parts: Vec<_> = idents().map(|part| part.value.to_lowercase()).collect();
            let (line, may_be_nested) = (
                idents().next().map_or(1, |part| part.span.start.line),
                parts.first().is_some_and(|first| self.names.contains(first)),
            );
            self.names.extend(parts.last().filter(|_| alias.is_none()).cloned());
            let spans = idents().next().zip(idents().next_back()).map(|(first, last)| first.span.start..last.span.end);
            let place = spans.unwrap_or(Location::empty()..Location::empty());
            self.references.push(Reference { parts, line, may_be_nested, place, has_alias: alias.is_some() });
        }
        if let TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } = factor {
            self.names.extend(alias.iter().map(|alias| alias.name.value.to_lowercase()));
        }
        ControlFlow::Continue(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_redshift_runs_is_parsed_and_its_functions_are_known() {
        let cases = include_str!("../../cli/src/probes/dialect.jsonl").lines();
        let cases = cases.map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        let doubt = |case: serde_json::Value| {
            let sql = case["sql"].as_str().filter(|_| case["expect"] != "error")?.replace("@.", "original.");
            let select = read(&sql, None).ok().unwrap();
            let is_known = |reference: &Reference| reference.may_be_nested || reference.parts[0] == "original";
            let why = select.unparsed.map(|mistake| mistake.message).unwrap_or_default();
            (select.is_volatile || !select.references.iter().all(is_known)).then(|| format!("{sql}: {why}"))
        };
        assert_eq!(cases.filter_map(doubt).collect::<Vec<_>>(), [""; 0]);
    }
}
