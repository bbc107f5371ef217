//! Remembers statements and client tokens, forgetting the oldest ended ones beyond a budget.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use super::Statement;

const MAX_ACTIVE: usize = 500;
const BUDGET_BYTES: usize = 128 << 20;
/// Kept whatever their size, so that one huge result cannot evict those still awaiting a poll.
const ALWAYS_KEPT: usize = 64;

pub enum Admission {
    New,
    /// The token was seen before, with this statement.
    Repeat(Arc<Statement>),
    Full,
}

#[derive(Default)]
pub struct Registry {
    by_id: HashMap<String, (Arc<Statement>, Option<String>)>,
    by_token: HashMap<String, Arc<Statement>>,
    /// Ids and footprints, oldest first.
    ended: VecDeque<(String, usize)>,
    ended_bytes: usize,
}

impl Registry {
    pub fn admit(&mut self, statement: &Arc<Statement>, token: Option<String>) -> Admission {
        if let Some(original) = token.as_ref().and_then(|token| self.by_token.get(token)) {
            return Admission::Repeat(original.clone());
        }
        if self.by_id.len() - self.ended.len() >= MAX_ACTIVE {
            return Admission::Full;
        }
        self.by_token.extend(token.clone().map(|token| (token, statement.clone())));
        self.by_id.insert(statement.id.clone(), (statement.clone(), token));
        Admission::New
    }

    pub fn find(&self, id: &str) -> Option<Arc<Statement>> {
        self.by_id.get(id).map(|(statement, _)| statement.clone())
    }

    pub fn retire(&mut self, id: &str, footprint: usize) {
        self.ended.push_back((id.into(), footprint));
        self.ended_bytes += footprint;
        while self.ended_bytes > BUDGET_BYTES
            && self.ended.len() > ALWAYS_KEPT
            && let Some((id, footprint)) = self.ended.pop_front()
        {
            self.ended_bytes -= footprint;
            if let Some((_, Some(token))) = self.by_id.remove(&id) {
                self.by_token.remove(&token);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Mode;

    fn admit(registry: &mut Registry, token: usize) -> (String, Admission) {
        let statement = Arc::new(Statement::new("db".into(), vec![], Mode::Single, Default::default()));
        (statement.id.clone(), registry.admit(&statement, Some(token.to_string())))
    }

    #[test]
    fn the_oldest_ended_statements_are_forgotten_with_their_tokens() {
        let mut registry = Registry::default();
        let (running, _) = admit(&mut registry, 0);
        let ids: Vec<_> = (1..=200).map(|token| admit(&mut registry, token).0).collect();
        for id in &ids {
            registry.retire(id, 1 << 20);
        }
        assert!(registry.find(&running).is_some());
        assert!(registry.find(&ids[0]).is_none());
        assert!(matches!(admit(&mut registry, 1).1, Admission::New));
        assert!(matches!(admit(&mut registry, 200).1, Admission::Repeat(_)));
    }
}
