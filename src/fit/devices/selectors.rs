//! The selectors of all classes and requests, each compiled once.

use std::cell::OnceCell;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::cel::{Expression, Failure};
use crate::model::Text;
use crate::model::k8s::{Device, DeviceSelector};

pub type SelectorId = usize;
/// Stands for a class's selectors, followed by a request's.
pub type SelectionId = usize;

#[derive(Debug, Default)]
pub struct Selectors {
    /// Those of running pods are seldom needed, so each is compiled when it is first asked.
    expressions: IndexMap<Text, OnceCell<Expression>, RandomState>,
    selections: IndexSet<Vec<SelectorId>, RandomState>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Matches,
    /// With the position of the first selector that does not match.
    Refused(usize),
    Fails(usize, Failure),
}

impl Selectors {
    pub fn add<'s>(&mut self, selectors: impl IntoIterator<Item = &'s DeviceSelector>) -> SelectionId {
        let ids = selectors.into_iter().map(|selector| {
            let entry = self.expressions.entry(selector.cel.expression.clone());
            let id = entry.index();
            entry.or_default();
            id
        });
        self.selections.insert_full(ids.collect()).0
    }

    fn each(&self, selection: SelectionId) -> impl Iterator<Item = (&Text, &OnceCell<Expression>)> {
        self.selections[selection].iter().filter_map(|id| self.expressions.get_index(*id))
    }

    pub fn text(&self, selection: SelectionId, position: usize) -> Text {
        self.each(selection).nth(position).map(|(text, _)| text.clone()).unwrap_or_default()
    }

    pub fn judge(&self, selection: SelectionId, driver: &Text, device: &Device) -> Verdict {
        for (position, (text, compiled)) in self.each(selection).enumerate() {
            match compiled.get_or_init(|| Expression::new(text)).matches(driver, device) {
                Ok(true) => {}
                Ok(false) => return Verdict::Refused(position),
                Err(failure) => return Verdict::Fails(position, failure),
            }
        }
        Verdict::Matches
    }
}
