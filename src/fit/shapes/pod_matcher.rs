//! The pods that an affinity term or a spread constraint selects.

use std::fmt;

use foldhash::HashSet;

use crate::model::k8s::{LabelSelector, Operator, PodAffinityTerm, Requirement, SpreadConstraint};
use crate::model::{Labels, Text};
use crate::words::listed;

/// Which pods a rule is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodMatcher {
    /// `None` matches no pod.
    pub selector: Option<LabelSelector>,
    pub namespaces: Vec<Text>,
    pub namespace_selector: Option<LabelSelector>,
}

impl PodMatcher {
    pub fn of_term(term: &PodAffinityTerm, namespace: &Text, labels: &Labels) -> Self {
        let mut selector = term.selector.clone();
        if let Some(selector) = &mut selector {
            merge_label_keys(selector, &term.match_label_keys, &Operator::In, labels);
            merge_label_keys(selector, &term.mismatch_label_keys, &Operator::NotIn, labels);
        }
        let own_namespace = term.namespaces.is_empty() && term.namespace_selector.is_none();
        let namespaces = if own_namespace { vec![namespace.clone()] } else { term.namespaces.clone() };
        Self { selector, namespaces, namespace_selector: term.namespace_selector.clone() }
    }

    /// For the pod being placed, the scheduler also tries the namespace selector on no labels at all.
    pub fn as_incoming(&self) -> Self {
        let mut matcher = self.clone();
        if let Some(selector) = matcher.namespace_selector.as_mut().filter(|it| it.matches(&Labels::default())) {
            *selector = LabelSelector::default();
        }
        matcher
    }

    pub fn matches(&self, namespace: &Text, namespace_labels: &Labels, labels: &Labels) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
            && (self.namespaces.contains(namespace)
                || self.namespace_selector.as_ref().is_some_and(|selector| selector.matches(namespace_labels)))
    }
}

impl fmt::Display for PodMatcher {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Some(selector) = &self.selector else { return formatter.write_str("no labelSelector, which matches none") };
        match &self.namespace_selector {
            None => write!(formatter, "{selector} in namespace {}", listed(&self.namespaces)),
            Some(namespaces) => write!(formatter, "{selector} in namespaces with {namespaces}"),
        }
    }
}

/// The pods that the constraint of a pod with these labels counts.
pub fn spread_selector(constraint: &SpreadConstraint, labels: &Labels) -> Option<LabelSelector> {
    let mut selector = constraint.selector.clone()?;
    merge_label_keys(&mut selector, &constraint.match_label_keys, &Operator::In, labels);
    Some(selector)
}

/// What the API server does on creation. A live pod's selector already has the key, with the value of that time.
fn merge_label_keys(selector: &mut LabelSelector, keys: &[Text], operator: &Operator, labels: &Labels) {
    if keys.is_empty() {
        return;
    }
    let present = selector.expressions.iter().filter(|it| it.operator == *operator);
    let mut merged: HashSet<_> = present.map(|it| it.key.clone()).collect();
    for key in keys {
        if let Some(value) = labels.get(key).filter(|_| merged.insert(key.clone())) {
            selector.expressions.push(Requirement::new(key, operator.clone(), std::slice::from_ref(value)));
        }
    }
}
