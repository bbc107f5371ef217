//! Operators, literals and names.

use super::Parser;
use super::tree::{Call, Expr, Form};
use crate::failure::{Failure, Result};
use crate::sql::cursor::{Cursor, is_query};
use crate::sql::lexer::Kind;
use crate::sql::types::{POSTGRES_ONLY, Type};

const COMPARISONS: &[&str] = &["=", "<>", "!=", "<=", ">=", "<", ">"];
/// From the loosest to the tightest. An empty level holds conditions or prefixes, which are not chains.
const LEVELS: [&[&str]; 13] = [
    &["or"],
    &["and"],
    &[],
    &[],
    COMPARISONS,
    &[],
    &["||", "~", "!~", "~*", "!~*"],
    &["&", "|", "#", "<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
    &["^"],
    &["at time zone"],
    &[],
];
const NOT: usize = 2;
const IS: usize = 3;
const COMPARISON: usize = 4;
const PREDICATE: usize = 5;
pub(super) const OPERAND: usize = 6;
const PRODUCT: usize = 9;
const SIGN: usize = 12;

const PATTERNS: &[&str] = &["like", "ilike", "similar to", "~~", "!~~", "~~*", "!~~*"];

const TESTS: &[&str] = &["null", "not null", "true", "not true", "false", "not false", "unknown", "not unknown"];
const UNITS: &[&str] = &["year", "month", "day", "hour", "minute", "second"];
/// Functions that take no parentheses.
const BARE_CALLS: &[&str] = &[
    "sysdate",
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
    "current_user",
    "current_user_id",
    "session_user",
    "user",
];

pub(super) fn expr(form: Form, at: usize) -> Expr {
    Expr { form: Box::new(form), at }
}

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Expr> {
        self.binding_from(0)
    }

    /// An expression whose operators are of this level or tighter.
    pub(super) fn binding_from(&mut self, lowest: usize) -> Result<Expr> {
        self.deeper(|parser| {
            let mut left = parser.prefixed()?;
            while let Some(level) = parser.next_level().filter(|level| *level >= lowest) {
                parser.descend()?;
                left = match level {
                    IS => parser.test(left)?,
                    PREDICATE => parser.predicate(left)?,
                    _ => parser.chain(left, level)?,
                };
            }
            Ok(left)
        })
    }

    fn next_level(&self) -> Option<usize> {
        let mut ahead = self.cursor;
        let is_negated = ahead.eat("not");
        if ahead.eat_any(&["between", "in", "overlaps"]).or_else(|| ahead.eat_any(PATTERNS)).is_some() {
            return Some(PREDICATE);
        }
        if is_negated {
            return None;
        }
        if ahead.eat_any(&["is", "isnull", "notnull"]).is_some() {
            return Some(IS);
        }
        LEVELS.iter().position(|operators| ahead.eat_any(operators).is_some())
    }

    fn chain(&mut self, first: Expr, level: usize) -> Result<Expr> {
        let (at, mut rest) = (first.at, Vec::new());
        while let Some(operator) = self.eat_any(LEVELS[level]) {
            if level == COMPARISON
                && rest.is_empty()
                && let Some(quantifier) = self.eat_any(&["any", "some", "all"])
            {
                let query = self.inside(Self::query)?;
                return Ok(expr(Form::Quantified { value: first, operator, quantifier, query }, at));
            }
            rest.push((operator, self.binding_from(level + 1)?));
        }
        Ok(expr(Form::Chain(first, rest), at))
    }

    fn test(&mut self, value: Expr) -> Result<Expr> {
        self.refuse(&["is distinct from", "is not distinct from"], Failure::not_in_redshift)?;
        let test = match self.expect_any(&["is", "isnull", "notnull"])? {
            "is" => self.expect_any(TESTS)?,
            "isnull" => "null",
            _ => "not null",
        };
        let at = value.at;
        Ok(expr(Form::Is(value, test), at))
    }

    fn predicate(&mut self, value: Expr) -> Result<Expr> {
        let (at, is_negated) = (value.at, self.eat("not") || self.at("!~~") || self.at("!~~*"));
        self.refuse(&["between symmetric"], Failure::not_in_redshift)?;
        self.refuse(&["overlaps"], Failure::unknown)?;
        let form = match self.eat_any(&["between", "in"]).map_or_else(|| self.expect_any(PATTERNS), Ok)? {
            "between" => {
                let low = self.binding_from(OPERAND)?;
                self.expect("and")?;
                Form::Between(value, low, self.binding_from(OPERAND)?)
            }
            "in" if self.at_subquery() => {
                Form::Quantified { value, operator: "=", quantifier: "any", query: self.inside(Self::query)? }
            }
            "in" => Form::In(value, self.inside(|parser| parser.separated(Self::expression))?),
            operator => {
                let pattern = self.binding_from(OPERAND)?;
                let escape = self.eat("escape").then(|| self.binding_from(OPERAND)).transpose()?;
                let operator = match operator.trim_start_matches('!') {
                    "~~" => "like",
                    "~~*" => "ilike",
                    word => word,
                };
                Form::Like { value, operator, pattern, escape }
            }
        };
        Ok(if is_negated { expr(Form::Prefix("not", expr(form, at)), at) } else { expr(form, at) })
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let at = self.place();
        let Some(operator) = self.eat_any(&["not", "-", "+", "@", "~", "|/", "||/"]) else { return self.postfixed() };
        let operand = self.binding_from(match operator {
            "not" => NOT,
            "@" => PRODUCT,
            _ => SIGN,
        })?;
        Ok(match (operator, &*operand.form) {
            // As one literal, the least integer is an integer.
            ("-", Form::Number(digits)) if !digits.starts_with('-') => expr(Form::Number(format!("-{digits}")), at),
            _ => expr(Form::Prefix(operator, operand), at),
        })
    }

    pub(super) fn postfixed(&mut self) -> Result<Expr> {
        let at = self.place();
        let mut value = expr(self.primary()?, at);
        loop {
            let form = if self.eat("::") {
                Form::Cast(value, Type::of_cast(self)?)
            } else if self.eat(".") {
                Form::Attribute(value, self.identifier()?.into())
            } else if let Some(inner) = self.eat_brackets() {
                Form::Element(value, Self { cursor: Cursor(inner), depth: self.depth }.read_all(Self::expression)?)
            } else if matches!(self.peek().map(|token| &token.kind), Some(Kind::Group(inner)) if Cursor(inner).at("+"))
            {
                return Err(Failure::unknown("an outer join by (+)").at(self.place()));
            } else {
                return Ok(value);
            };
            self.descend()?;
            value = expr(form, at);
        }
    }

    fn primary(&mut self) -> Result<Form> {
        let token = self.peek().ok_or_else(|| self.unexpected())?;
        let literal = match &token.kind {
            Kind::Number(digits) => Form::Number(digits.clone()),
            Kind::Text(text) => Form::Text(text.clone()),
            Kind::Group(_) if self.at_subquery() => return self.inside(Self::query).map(Form::Scalar),
            Kind::Group(_) => return self.parenthesised(),
            Kind::Word(word) if word == "true" || word == "false" => Form::Boolean(word == "true"),
            Kind::Word(word) if word == "null" => Form::Null,
            Kind::Word(word) if word == "default" => Form::Default,
            Kind::Word(_) | Kind::Quoted(_) => return self.worded(),
            Kind::Symbol(_) | Kind::Brackets(_) => return Err(self.unexpected()),
        };
        self.advance();
        Ok(literal)
    }

    fn parenthesised(&mut self) -> Result<Form> {
        let mut values = self.inside(|parser| parser.separated(Self::expression))?;
        Ok(if values.len() == 1 { *values.remove(0).form } else { Form::Row(values) })
    }

    /// Tells `(SELECT 1)` and `((SELECT 1) UNION SELECT 2)` from `((SELECT 1) + 2)`.
    pub(super) fn at_subquery(&self) -> bool {
        let Some(mut inner) = { self.cursor }.eat_group().filter(|inner| is_query(inner)).map(Cursor) else {
            return false;
        };
        let goes_on = ["union", "intersect", "except", "minus", "order", "limit", "offset"];
        let first = Self { cursor: inner, depth: 0 };
        inner.eat_group().is_none() || (first.at_subquery() && inner.peek().is_none_or(|next| next.is_any(&goes_on)))
    }

    fn worded(&mut self) -> Result<Form> {
        if self.eat("case") {
            return self.case();
        }
        if let Some(name) = self.eat_any(BARE_CALLS) {
            return Ok(Form::Call(Call { name: name.into(), ..Call::default() }));
        }
        if let Some(literal) = self.typed_literal()? {
            return Ok(literal);
        }
        if self.at_call() {
            return self.call();
        }
        let mut parts = vec![self.name()?.to_owned()];
        while self.eat(".") {
            parts.push(self.identifier()?.into());
        }
        if parts == ["array"] && self.eat_brackets().is_some() {
            return Err(Failure::not_in_redshift("ARRAY[...]"));
        }
        Ok(Form::Name(parts))
    }

    fn case(&mut self) -> Result<Form> {
        let subject = (!self.at("when")).then(|| self.expression()).transpose()?;
        let mut branches = Vec::new();
        while branches.is_empty() || self.at("when") {
            self.expect("when")?;
            let condition = self.expression()?;
            self.expect("then")?;
            branches.push((condition, self.expression()?));
        }
        let otherwise = self.eat("else").then(|| self.expression()).transpose()?;
        self.expect("end")?;
        Ok(Form::Case { subject, branches, otherwise })
    }

    /// As in `DATE '2024-01-31'`.
    fn typed_literal(&mut self) -> Result<Option<Form>> {
        let is_near_text = self.cursor.0.iter().take(5).any(|token| matches!(token.kind, Kind::Text(_)));
        let mut ahead = self.cursor;
        if !is_near_text {
            return Ok(None);
        }
        if let Some(name) = ahead.eat_any(POSTGRES_ONLY).filter(|_| ahead.eat_text().is_some()) {
            return Err(Failure::not_in_redshift(format!("type \"{name}\"")).at(self.place()));
        }
        ahead = self.cursor;
        let Ok(target) = Type::of_cast(&mut ahead) else { return Ok(None) };
        let (at, Some(text)) = (ahead.place(), ahead.eat_text()) else { return Ok(None) };
        self.cursor = ahead;
        if target != Type::Interval {
            return Ok(Some(Form::Cast(expr(Form::Text(text.into()), at), target)));
        }
        let mut qualifier = self.eat_any(UNITS).unwrap_or_default().to_owned();
        if !qualifier.is_empty() && self.eat("to") {
            qualifier = format!("{qualifier} to {}", self.expect_any(UNITS)?);
        }
        if qualifier.ends_with("second") && self.at_group() {
            qualifier = format!("{qualifier}({})", self.inside(|parser| parser.number())?);
        }
        Ok(Some(Form::Interval(text.into(), qualifier)))
    }
}
