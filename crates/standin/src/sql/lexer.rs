//! Reads Redshift SQL into a tree of tokens.
//!
//! PostgreSQL receives only what is printed anew, so the two cannot disagree on where a literal or a comment ends.

use crate::failure::{Failure, Result};

const MAX_NESTING: usize = 100;
const MAX_IDENTIFIER_BYTES: usize = 63;
/// Longest first.
const SYMBOLS: &[&str] = &[
    "!~~*", "~~*", "!~~", "!~*", "||/", "<=", ">=", "<>", "!=", "||", "::", "!~", "~*", "~~", "<<", ">>", "|/", "+",
    "-", "*", "/", "%", "^", "<", ">", "=", "~", "&", "|", "#", "@", ",", ".", ";",
];

#[derive(Debug)]
pub struct Token {
    pub kind: Kind,
    /// In characters from 1, as Redshift gives a position.
    pub at: usize,
}

#[derive(Debug)]
pub enum Kind {
    /// A keyword or a bare identifier, in lower case.
    Word(String),
    Quoted(String),
    Text(String),
    Number(String),
    Symbol(&'static str),
    /// What stood between a pair of parentheses.
    Group(Vec<Token>),
    Brackets(Vec<Token>),
}

impl Token {
    /// Whether this is the given keyword or symbol.
    pub fn is(&self, expected: &str) -> bool {
        match &self.kind {
            Kind::Word(word) => word == expected,
            Kind::Symbol(symbol) => *symbol == expected,
            _ => false,
        }
    }

    pub fn is_any(&self, expected: &[&str]) -> bool {
        expected.iter().any(|word| self.is(word))
    }

    pub fn identifier(&self) -> Option<&str> {
        match &self.kind {
            Kind::Word(name) | Kind::Quoted(name) => Some(name),
            _ => None,
        }
    }
}

/// As Redshift SQL that reads back alike under [`Case::Kept`].
pub fn print(tokens: &[Token]) -> String {
    let spell = |token: &Token| match &token.kind {
        Kind::Word(text) | Kind::Number(text) => text.clone(),
        Kind::Quoted(name) => quote_identifier(name),
        Kind::Text(text) => quote_literal(&text.replace('\\', r"\\")),
        Kind::Symbol(symbol) => (*symbol).into(),
        Kind::Group(inner) => format!("({})", print(inner)),
        Kind::Brackets(inner) => format!("[{}]", print(inner)),
    };
    tokens.iter().map(spell).collect::<Vec<_>>().join(" ")
}

pub fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// What becomes of the capitals in a quoted identifier.
#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Folded,
    Kept,
}

pub fn tokenize(sql: &str, case: Case) -> Result<Vec<Token>> {
    if sql.contains('\0') {
        return Err(Failure::new("invalid byte sequence for encoding \"UTF8\": 0x00"));
    }
    let (mut enclosing, mut tokens) = (Vec::new(), Vec::new());
    let (mut rest, mut counted, mut at) = (skip_blanks(sql)?, 0, 1);
    while let Some(first) = rest.chars().next() {
        at += sql[counted..sql.len() - rest.len()].chars().count();
        counted = sql.len() - rest.len();
        if let Some(after) = rest.strip_prefix(['(', '[']) {
            if enclosing.len() == MAX_NESTING {
                return Err(Failure::unknown(format!("nesting deeper than {MAX_NESTING}")).at(at));
            }
            enclosing.push((std::mem::take(&mut tokens), if first == '(' { ')' } else { ']' }, at));
            rest = after;
        } else if let Some(after) = rest.strip_prefix([')', ']']) {
            let opened = enclosing.pop().filter(|(_, closer, _)| *closer == first);
            let (outer, _, at) = opened.ok_or_else(|| syntax_error_at(&first.to_string()).at(at))?;
            let inner = std::mem::replace(&mut tokens, outer);
            tokens.push(Token { kind: if first == ')' { Kind::Group(inner) } else { Kind::Brackets(inner) }, at });
            rest = after;
        } else {
            let (mut kind, after) = read_token(first, rest).map_err(|failure| failure.at(at))?;
            if let (Kind::Quoted(name), Case::Folded) = (&mut kind, case) {
                name.make_ascii_lowercase();
            }
            tokens.push(Token { kind, at });
            rest = after;
        }
        rest = skip_blanks(rest)?;
    }
    enclosing.pop().map_or(Ok(tokens), |(_, _, at)| Err(Failure::syntax("at end of input").at(at)))
}

pub fn syntax_error_at(text: &str) -> Failure {
    Failure::syntax(format!("at or near \"{text}\""))
}

fn skip_blanks(mut rest: &str) -> Result<&str> {
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_ascii_whitespace());
        if rest.starts_with("--") {
            rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
        } else if rest.starts_with("/*") {
            rest = skip_block_comment(rest)?;
        } else {
            return Ok(rest);
        }
    }
}

fn skip_block_comment(text: &str) -> Result<&str> {
    let (mut depth, mut at) = (0, 0);
    while let Some(pair) = text.as_bytes().get(at..at + 2) {
        match pair {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" if depth == 1 => return Ok(&text[at + 2..]),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Err(Failure::new("unterminated /* comment"))
}

fn read_token(first: char, text: &str) -> Result<(Kind, &str)> {
    let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
    match first {
        '\'' => read_literal(&text[1..]),
        '"' => read_quoted(&text[1..]),
        _ if starts_with_digit(text.strip_prefix('.').unwrap_or(text)) => {
            let mut rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
            if let Some(exponent) = rest.strip_prefix(['e', 'E']) {
                let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
                if starts_with_digit(digits) {
                    rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
                }
            }
            Ok((Kind::Number(text[..text.len() - rest.len()].into()), rest))
        }
        _ if in_word(first) && first != '$' => {
            let rest = text.trim_start_matches(in_word);
            let word = within_limit(&text[..text.len() - rest.len()])?.to_ascii_lowercase();
            if word == "e" && rest.starts_with('\'') {
                return Err(Failure::not_in_redshift("the E'...' literal"));
            }
            Ok((Kind::Word(word), rest))
        }
        _ => SYMBOLS
            .iter()
            .find_map(|symbol| Some((Kind::Symbol(symbol), text.strip_prefix(symbol)?)))
            .ok_or_else(|| syntax_error_at(&first.to_string())),
    }
}

fn within_limit(name: &str) -> Result<&str> {
    if name.len() > MAX_IDENTIFIER_BYTES {
        return Err(Failure::unknown(format!(
            "the identifier \"{name}\", which is longer than {MAX_IDENTIFIER_BYTES} bytes,"
        )));
    }
    Ok(name)
}

fn read_quoted(mut rest: &str) -> Result<(Kind, &str)> {
    let mut name = String::new();
    loop {
        let (part, after) = rest.split_once('"').ok_or_else(|| Failure::new("unterminated quoted identifier"))?;
        name.push_str(part);
        match after.strip_prefix('"') {
            Some(after) => rest = after,
            None if name.is_empty() => {
                return Err(Failure::new("zero-length delimited identifier"));
            }
            None => return Ok((Kind::Quoted(within_limit(&name)?.to_owned()), after)),
        }
        name.push('"');
    }
}

fn read_literal(text: &str) -> Result<(Kind, &str)> {
    let unterminated = || Failure::new("unterminated quoted string");
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next().ok_or_else(unterminated)? {
            '\'' if chars.as_str().starts_with('\'') => value.extend(chars.next()),
            '\'' => return Ok((Kind::Text(value), chars.as_str())),
            '\\' => {
                let escaped = chars.next().ok_or_else(unterminated)?;
                value.push(unescape(escaped, &mut chars)?);
            }
            other => value.push(other),
        }
    }
}

fn unescape(escaped: char, following: &mut std::str::Chars) -> Result<char> {
    let Some(mut code) = escaped.to_digit(8) else {
        return Ok(match escaped {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        });
    };
    for _ in 0..2 {
        let Some(digit) = following.clone().next().and_then(|c| c.to_digit(8)) else {
            break;
        };
        code = code * 8 + digit;
        following.next();
    }
    char::from_u32(code)
        .filter(|c| c.is_ascii() && *c != '\0')
        .ok_or_else(|| Failure::unknown("an octal escape outside \\001 to \\177"))
}

/// Splits a CREATE statement after its first AS, without reading what follows.
pub fn split_create_as(sql: &str) -> Option<(&str, &str)> {
    let mut rest = skip_blanks(sql).ok()?;
    if !rest.get(..6)?.eq_ignore_ascii_case("create") {
        return None;
    }
    loop {
        if let Some(after) = rest.strip_prefix(['(', ')']) {
            rest = skip_blanks(after).ok()?;
            continue;
        }
        let (token, after) = read_token(rest.chars().next()?, rest).ok()?;
        if matches!(&token, Kind::Word(word) if word == "as") {
            return sql.split_at_checked(sql.len() - after.len());
        }
        rest = skip_blanks(after).ok()?;
    }
}
