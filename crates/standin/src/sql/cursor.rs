//! Steps through one level of a token tree.

use std::fmt;

use super::lexer::{Kind, Token, print, quote_identifier, quote_literal, syntax_error_at};
use super::syntax::reserved::is_reserved;
use crate::failure::{Failure, Result};

/// The name of a table or a view. It displays as quoted SQL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Relation {
    pub schema: Option<String>,
    pub name: String,
}

impl Relation {
    /// A string literal that PostgreSQL can read as a `regclass`.
    pub fn literal(&self) -> String {
        quote_literal(&self.to_string())
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{}.", quote_identifier(schema))?;
        }
        f.write_str(&quote_identifier(&self.name))
    }
}

#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [Token]);

impl<'a> Cursor<'a> {
    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    pub fn peek(&self) -> Option<&'a Token> {
        self.0.first()
    }

    pub fn advance(&mut self) -> Option<&'a Token> {
        self.take(Some)
    }

    fn take<T>(&mut self, read: impl FnOnce(&'a Token) -> Option<T>) -> Option<T> {
        let (first, rest) = self.0.split_first()?;
        let value = read(first)?;
        self.0 = rest;
        Some(value)
    }

    /// Consumes all the space-separated keywords of `phrase`, or nothing.
    pub fn eat(&mut self, phrase: &str) -> bool {
        let mut rest = self.0;
        for word in phrase.split(' ') {
            match rest {
                [first, later @ ..] if first.is(word) => rest = later,
                _ => return false,
            }
        }
        self.0 = rest;
        true
    }

    pub fn eat_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn at(mut self, phrase: &str) -> bool {
        self.eat(phrase)
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn expect_any<'p>(&mut self, phrases: &[&'p str]) -> Result<&'p str> {
        self.eat_any(phrases).ok_or_else(|| self.unexpected())
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.is_done() { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn unexpected(&self) -> Failure {
        match self.peek().map(|token| &token.kind) {
            None => Failure::syntax("at end of input"),
            Some(Kind::Group(_)) => syntax_error_at("("),
            Some(Kind::Brackets(_)) => syntax_error_at("["),
            Some(_) => syntax_error_at(&print(&self.0[..1])),
        }
        .at(self.place())
    }

    /// Of the next token, or 0 at the end.
    pub fn place(&self) -> usize {
        self.peek().map_or(0, |token| token.at)
    }

    /// Consumes everything before `phrase`, or to the end.
    pub fn until(&mut self, phrase: &str) -> &'a [Token] {
        let all = self.0;
        while !self.at(phrase) && self.advance().is_some() {}
        &all[..all.len() - self.0.len()]
    }

    pub fn rest(&mut self) -> &'a [Token] {
        std::mem::take(&mut self.0)
    }

    pub fn identifier(&mut self) -> Result<&'a str> {
        self.take(Token::identifier).ok_or_else(|| self.unexpected())
    }

    /// An identifier that is quoted, or no reserved word.
    pub fn name(&mut self) -> Result<&'a str> {
        match self.peek().map(|token| &token.kind) {
            Some(Kind::Word(word)) if is_reserved(word) => Err(Failure::refused(format!(
                "syntax error at or near \"{word}\", a reserved word that is a name only in double quotes"
            ))
            .at(self.place())),
            _ => self.identifier(),
        }
    }

    pub fn eat_text(&mut self) -> Option<&'a str> {
        self.take(|token| if let Kind::Text(text) = &token.kind { Some(text.as_str()) } else { None })
    }

    pub fn text(&mut self) -> Result<&'a str> {
        self.eat_text().ok_or_else(|| self.unexpected())
    }

    pub fn number(&mut self) -> Result<usize> {
        self.take(|token| if let Kind::Number(text) = &token.kind { text.parse().ok() } else { None })
            .ok_or_else(|| self.unexpected())
    }

    pub fn eat_brackets(&mut self) -> Option<&'a [Token]> {
        self.take(|token| if let Kind::Brackets(inner) = &token.kind { Some(&inner[..]) } else { None })
    }

    pub fn eat_group(&mut self) -> Option<&'a [Token]> {
        self.take(|token| if let Kind::Group(inner) = &token.kind { Some(&inner[..]) } else { None })
    }

    pub fn group(&mut self) -> Result<&'a [Token]> {
        self.eat_group().ok_or_else(|| self.unexpected())
    }

    pub fn relation(&mut self) -> Result<Relation> {
        let first = self.name()?.to_owned();
        Ok(if self.eat(".") {
            Relation { schema: Some(first), name: self.identifier()?.into() }
        } else {
            Relation { schema: None, name: first }
        })
    }

    /// One or more items with commas between.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn relations(&mut self) -> Result<String> {
        Ok(self.list(|cursor| Ok(cursor.relation()?.to_string()))?.join(", "))
    }

    /// A parenthesised list of column names.
    pub fn columns(&mut self) -> Result<Vec<&'a str>> {
        let mut inner = Cursor(self.group()?);
        let names = inner.list(Cursor::name)?;
        inner.expect_end()?;
        Ok(names)
    }

    pub fn at_group(&self) -> bool {
        { *self }.eat_group().is_some()
    }
}

pub fn quote_all(names: &[impl AsRef<str>]) -> String {
    names.iter().map(|name| quote_identifier(name.as_ref())).collect::<Vec<_>>().join(", ")
}

pub fn split_commas(tokens: &[Token]) -> Vec<&[Token]> {
    if tokens.is_empty() { Vec::new() } else { tokens.split(|token| token.is(",")).collect() }
}

/// Whether `phrase` occurs at this level, outside any parentheses.
pub fn contains(tokens: &[Token], phrase: &str) -> bool {
    Cursor(tokens).until(phrase).len() < tokens.len()
}

pub fn is_query(tokens: &[Token]) -> bool {
    let mut cursor = Cursor(tokens);
    cursor.eat_group().map_or_else(|| cursor.at("select") || cursor.at("with"), is_query)
}
