//! The selectors of all classes and requests, each compiled once.

use std::cell::OnceCell;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::cel::{Budget, Expression, Failure};
use crate::model::Text;
use crate::model::api::Snapshot;
use crate::model::k8s::{Device, DeviceSelector};

pub type SelectorId = usize;
/// Stands for a class's selectors, followed by a request's.
pub type SelectionId = usize;

#[derive(Debug, Default)]
pub struct Selectors {
    /// Those of running pods are seldom needed, so each is compiled when it is first asked.
    expressions: IndexMap<Text, OnceCell<Expression>, RandomState>,
    selections: IndexSet<Vec<SelectorId>, RandomState>,
    budget: Budget,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Matches,
    /// With the position of the first selector that does not match.
    Refused(usize),
    Fails(usize, Failure),
}

impl Selectors {
    pub fn new(snapshot: &Snapshot) -> Self {
        let open = snapshot.resource_claims.each().filter(|claim| claim.status.allocation.is_none());
        let templates = snapshot.claim_templates.each().map(|it| (it.metadata.namespace(), &it.spec.spec));
        let specs = open.map(|claim| (claim.metadata.namespace(), &claim.spec)).chain(templates);
        let of_claims = specs.flat_map(|(namespace, spec)| {
            let exact = spec.devices.requests.iter().flat_map(|it| it.exactly.iter().chain(&it.first_available));
            exact.flat_map(|request| &request.selectors).map(move |selector| (namespace, selector))
        });
        let of_classes = snapshot.device_classes.each().flat_map(|class| &class.spec.selectors).map(|it| ("", it));
        let selectors = of_claims.chain(of_classes).map(|(namespace, it)| (namespace, it.cel.expression.as_str()));
        Self { budget: Budget::new(selectors), ..Self::default() }
    }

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
            match compiled.get_or_init(|| Expression::new(text, &self.budget)).matches(driver, device, &self.budget) {
                Ok(true) => {}
                Ok(false) => return Verdict::Refused(position),
                Err(failure) => return Verdict::Fails(position, failure),
            }
        }
        Verdict::Matches
    }
}
