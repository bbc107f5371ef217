//! A template's text: whether it is one, its named blocks, and the edits that make it behave as Python's Jinja does.

use std::ops::Range;

use minijinja::machinery::{Span, Token, tokenize};
use minijinja::{Error, ErrorKind};
use sqlparser::dialect::RedshiftSqlDialect;
use sqlparser::tokenizer::{self, Tokenizer};

/// After one of these, a bracket begins a list and not a subscript.
const KEYWORDS: [&str; 9] = ["in", "not", "and", "or", "if", "elif", "else", "is", "do"];
/// A macro is defined under another name than it is called by, so that every call passes through [`super::scope`].
pub const DEFINED: &str = "_defined";

pub fn has_delimiters(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|delimiter| text.contains(delimiter))
}

/// Redshift's SQL has no braces but in its literals and comments, where they are not taken for Jinja's.
pub fn is_template(text: &str) -> bool {
    has_delimiters(text) && {
        // What follows the first brace need not be SQL at all.
        let mut tokens = Vec::new();
        Tokenizer::new(&RedshiftSqlDialect {}, text).tokenize_with_location_into_buf(&mut tokens).ok();
        tokens.iter().any(|token| token.token == tokenizer::Token::LBrace)
    }
}

pub fn tokens(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, Error> {
    let range = |span: Span| span.start_offset as usize..span.end_offset as usize;
    tokenize(text, false, Default::default(), Default::default())
        .map(|found| found.map(|(token, span)| (token, range(span))))
        .collect()
}

pub fn line_at(text: &str, offset: usize) -> u64 {
    1 + text.as_bytes().iter().take(offset).filter(|byte| **byte == b'\n').count() as u64
}

/// `{% KIND NAME ... %} ... {% endKIND %}`, by its places in the text.
pub struct Block {
    pub kind: &'static str,
    pub name: Range<usize>,
    pub whole: Range<usize>,
    pub body: Range<usize>,
    /// The words `KIND` and `endKIND`.
    pub words: [Range<usize>; 2],
}

/// The outermost blocks of these kinds. Fails with a line and a reason.
pub fn blocks(text: &str, kinds: &[&'static str]) -> Result<Vec<Block>, (u64, String)> {
    let tokens = tokens(text)
        .map_err(|error| (error.line().unwrap_or(1) as u64, error.detail().unwrap_or_default().to_owned()))?;
    let (mut blocks, mut open, mut depth) = (Vec::new(), None::<Block>, 0);
    for (at, tag) in tokens.windows(3).enumerate() {
        let [(Token::BlockStart, start), (Token::Ident(word), place), (_, name)] = tag else { continue };
        let end = tokens[at..]
            .iter()
            .find(|(token, _)| matches!(token, Token::BlockEnd))
            .map_or(text.len(), |(_, end)| end.end);
        match &mut open {
            None => {
                let (name, words) = (name.clone(), [place.clone(), place.clone()]);
                let kind = kinds.iter().copied().find(|kind| kind == word);
                open = kind.map(|kind| Block { kind, name, whole: start.start..end, body: end..end, words });
            }
            Some(block) if *word == block.kind => depth += 1,
            Some(block) if word.strip_prefix("end") != Some(block.kind) => {}
            Some(_) if depth > 0 => depth -= 1,
            Some(block) => {
                (block.whole.end, block.body.end, block.words[1]) = (end, start.start, place.clone());
                blocks.extend(open.take());
            }
        }
    }
    match open {
        Some(Block { kind, whole, .. }) => {
            Err((line_at(text, whole.start), format!("this `{kind}` has no `end{kind}`")))
        }
        None => Ok(blocks),
    }
}

/// The ranges must not overlap.
pub fn edited(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut result, mut kept_from) = (String::new(), 0);
    for (range, new) in edits {
        result.extend([text.get(kept_from..range.start).unwrap_or_default(), &new]);
        kept_from = range.end;
    }
    result + &text[kept_from..]
}

/// Makes lists and dictionaries ones that can be changed, and has whatever can grow say so. No line moves.
pub fn prepared(text: &str) -> Result<String, Error> {
    let tokens = tokens(text)?;
    let (mut edits, mut brackets, mut repeated, mut begins_repeat) = (Vec::new(), Vec::new(), Vec::new(), false);
    for pair in tokens.windows(2) {
        let [(before, _), (token, place)] = pair else { continue };
        let follows_value = match before {
            Token::Ident(word) => !KEYWORDS.contains(word),
            Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Int128(_) | Token::Float(_) => true,
            _ => matches!(before, Token::BracketClose | Token::ParenClose | Token::BraceClose),
        };
        let (start, end) = (place.start..place.start, place.end..place.end);
        match (before, token) {
            (_, Token::BracketOpen | Token::BraceOpen) => {
                brackets.push(!follows_value);
                edits.extend((!follows_value).then(|| (start, " _mutable(".to_owned())));
            }
            (_, Token::BracketClose | Token::BraceClose) if brackets.pop() == Some(true) => {
                edits.push((end, ")".into()))
            }
            (_, Token::Tilde | Token::Plus) if follows_value => edits.push((start, "|_bounded ".into())),
            (Token::BlockStart, Token::Ident("for" | "macro")) => begins_repeat = true,
            (_, Token::BlockEnd) if std::mem::take(&mut begins_repeat) => repeated.push(start),
            (Token::BlockStart, Token::Ident("endfor" | "endmacro")) => {
                edits.extend(
                    repeated.pop().map(|tag| (tag.clone(), format!(" %}}{{% do _spend({}) ", place.start - tag.start))),
                );
            }
            _ => {}
        }
    }
    Ok(edited(text, edits))
}

/// The line of a template that a line of its SQL most likely came from.
pub fn line_in_template(template: &str, rendered: &str, line: u64) -> u64 {
    let (lines, mut at) = (template.lines().map(str::trim).collect::<Vec<_>>(), 0);
    let mut found = 0;
    for own in
        rendered.lines().take(usize::try_from(line).unwrap_or(usize::MAX)).map(str::trim).filter(|own| !own.is_empty())
    {
        let is_made_from = |source: &&str| match source.find('{').zip(source.rfind('}')) {
            Some((first, last)) => {
                let is_tag = source.starts_with("{%") || source.starts_with("{#") || source.contains("config(");
                *source == own || (!is_tag && own.starts_with(&source[..first]) && own.ends_with(&source[last + 1..]))
            }
            None => *source == own,
        };
        // A loop goes back.
        let next = lines[at..].iter().position(is_made_from).map(|further| at + further);
        if let Some(place) = next.or_else(|| lines[..at].iter().rposition(is_made_from)) {
            (found, at) = (place, place + 1);
        }
    }
    found as u64 + 1
}

/// In our own words, where Jinja's name no way out.
pub fn reason(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => {
            "the template takes too long, or writes too much. Look for a loop or a macro that runs away".into()
        }
        (ErrorKind::UndefinedError, None) => "a name on this line is not defined".into(),
        (ErrorKind::SyntaxError, Some(detail)) => format!("the Jinja is wrong: {detail}"),
        (ErrorKind::InvalidOperation | ErrorKind::UnknownFunction | ErrorKind::UnknownFilter, Some(detail)) => {
            detail.into()
        }
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    }
}
