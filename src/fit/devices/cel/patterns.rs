//! CEL's `matches`. The library's own compiles its pattern at each call, and gives `\w` and `\d` all of Unicode, where
//! Kubernetes' have only ASCII.

use std::cell::RefCell;

use cel::common::types::{CelBool, CelString};
use cel::{DeclarationError, Env, ExecutionError, add_member_overload, add_overload};
use foldhash::HashMap;
use regex::bytes::{Regex, RegexBuilder};

/// Ample for a pattern over an attribute, which has at most 64 bytes.
const LARGEST_COMPILED: usize = 64 << 10;

/// The patterns that one expression has used, each compiled once.
#[derive(Debug, Default)]
pub struct Patterns(HashMap<String, Result<Regex, regex::Error>>);

thread_local! {
    /// Those of the expression that is being evaluated. The library gives a function nothing but its arguments.
    static CURRENT: RefCell<Patterns> = RefCell::default();
}

impl Patterns {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// `evaluate` finds its patterns here, and adds its new ones.
    pub fn lend<T>(&mut self, evaluate: impl FnOnce() -> T) -> T {
        CURRENT.set(std::mem::take(self));
        let result = evaluate();
        *self = CURRENT.take();
        result
    }
}

pub fn library(env: &mut Env) -> Result<(), DeclarationError> {
    fn matches(text: &CelString<'_>, pattern: &CelString<'_>) -> Result<CelBool, ExecutionError> {
        CURRENT.with_borrow_mut(|Patterns(patterns)| {
            let compiled = patterns.entry(pattern.inner().to_owned()).or_insert_with_key(|pattern| {
                RegexBuilder::new(pattern).unicode(false).size_limit(LARGEST_COMPILED).build()
            });
            let regex = compiled.as_ref().map_err(|error| ExecutionError::function_error("matches", error))?;
            Ok(regex.is_match(text.inner().as_bytes()).into())
        })
    }
    add_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>, id = "matches")?;
    add_member_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>)
}
