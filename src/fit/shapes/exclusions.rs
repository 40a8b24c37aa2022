//! Splits a selector such as "all tenants but mine" into what many selectors share, and what is its own.

use foldhash::HashMap;

use super::PodMatcher;
use crate::model::Text;
use crate::model::k8s::{LabelSelector, Operator, Requirement};

/// A label that keeps a pod out of a selection.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Exclusion {
    /// The label is the namespace's, not the pod's.
    pub of_namespace: bool,
    pub key: Text,
    /// `None` for any.
    pub value: Option<Text>,
}

/// How many selections make each exclusion.
pub struct Exclusions {
    uses: HashMap<Exclusion, usize>,
    /// With the square root of all selections, few exclusions are common, and no pod meets many that are not.
    most_uses_of_an_own: usize,
}

impl Exclusions {
    pub fn of<'s>(selections: impl ExactSizeIterator<Item = &'s Vec<PodMatcher>>) -> Self {
        let most_uses_of_an_own = selections.len().isqrt().max(2);
        let mut uses = HashMap::default();
        for matcher in selections.flatten() {
            for (selector, of_namespace) in [(&matcher.selector, false), (&matcher.namespace_selector, true)] {
                let requirements = selector.iter().flat_map(|selector| &selector.expressions);
                for exclusion in requirements.flat_map(|requirement| made_by(requirement, of_namespace)) {
                    *uses.entry(exclusion).or_default() += 1;
                }
            }
        }
        Self { uses, most_uses_of_an_own }
    }

    /// The selection without its own exclusions, and those. `None` if it has none.
    pub fn split(&self, selection: &[PodMatcher]) -> Option<(Vec<PodMatcher>, Vec<Exclusion>)> {
        if self.uses.is_empty() {
            return None;
        }
        let mut broader = selection.to_vec();
        let mut own = Vec::new();
        for matcher in &mut broader {
            for (selector, of_namespace) in [(&mut matcher.selector, false), (&mut matcher.namespace_selector, true)] {
                selector.iter_mut().for_each(|selector| self.take_own(selector, of_namespace, &mut own));
            }
        }
        (!own.is_empty()).then_some((broader, own))
    }

    fn take_own(&self, selector: &mut LabelSelector, of_namespace: bool, own: &mut Vec<Exclusion>) {
        selector.expressions.retain_mut(|requirement| {
            let is_common = |it: &Exclusion| self.uses.get(it).is_some_and(|uses| *uses > self.most_uses_of_an_own);
            let (common, taken): (Vec<_>, Vec<_>) = made_by(requirement, of_namespace).into_iter().partition(is_common);
            if taken.is_empty() {
                return true;
            }
            own.extend(taken);
            requirement.values = common.into_iter().filter_map(|exclusion| exclusion.value).collect();
            !requirement.values.is_empty()
        });
    }
}

fn made_by(requirement: &Requirement, of_namespace: bool) -> Vec<Exclusion> {
    let exclusion = |value| Exclusion { of_namespace, key: requirement.key.clone(), value };
    match (&requirement.operator, &requirement.values[..]) {
        (Operator::NotIn, values) => values.iter().cloned().map(Some).map(exclusion).collect(),
        (Operator::DoesNotExist, []) => vec![exclusion(None)],
        _ => Vec::new(),
    }
}
