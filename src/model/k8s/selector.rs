//! Selectors over labels, taints and tolerations.

use std::fmt;

use crate::model::{Labels, List, Text, Values};
use crate::words::listed;

keywords! {
    enum Operator { In, NotIn, Exists, DoesNotExist, Gt, Lt }
    enum Effect { NoSchedule, PreferNoSchedule, NoExecute }
    enum TolerationOperator { Equal, Exists, Gt, Lt }
}

kubernetes! {
    #[derive(PartialOrd, Ord)]
    struct Requirement {
        key "key": Text,
        operator "operator": Operator,
        #[schema(value_type = Vec<Text>)]
        values "values": Values,
    }

    #[derive(PartialOrd, Ord)]
    struct LabelSelector misplaced ["app", "app.kubernetes.io/name"] {
        labels "matchLabels": Labels,
        expressions "matchExpressions": Vec<Requirement>,
    }

    struct NodeSelector misplaced ["matchExpressions"] {
        #[schema(value_type = Vec<NodeSelectorTerm>)]
        terms "nodeSelectorTerms": List<NodeSelectorTerm>,
    }

    struct NodeSelectorTerm misplaced ["matchLabels"] {
        expressions "matchExpressions": Vec<Requirement>,
        fields "matchFields": Vec<Requirement>,
    }

    #[derive(PartialOrd, Ord)]
    struct Taint {
        key "key": Text,
        value "value": Text,
        effect "effect": Effect,
    }

    struct Toleration {
        key "key": Text,
        operator "operator": TolerationOperator,
        value "value": Text,
        effect "effect": Effect,
    }
}

impl Requirement {
    pub fn new(key: &Text, operator: Operator, values: &[Text]) -> Self {
        Self { key: key.clone(), operator, values: values.iter().cloned().collect() }
    }

    /// Whether it holds for a label with this value, or none. A malformed requirement never holds.
    pub fn accepts(&self, value: Option<&Text>) -> bool {
        match (&self.operator, &self.values[..]) {
            (Operator::In, _) => value.is_some_and(|value| self.values.contains(value)),
            (Operator::NotIn, [_, ..]) => value.is_none_or(|value| !self.values.contains(value)),
            (Operator::Exists, []) => value.is_some(),
            (Operator::DoesNotExist, []) => value.is_none(),
            // A bound must be a legal label value, so it has no sign.
            (Operator::Gt | Operator::Lt, [bound]) if !bound.starts_with(['+', '-']) => {
                match (value.and_then(|value| value.parse::<i64>().ok()), bound.parse::<i64>()) {
                    (Some(value), Ok(bound)) if self.operator == Operator::Gt => value > bound,
                    (Some(value), Ok(bound)) => value < bound,
                    _ => false,
                }
            }
            _ => false,
        }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let key = &self.key;
        let values = listed(self.values.iter());
        match (&self.operator, self.values.len()) {
            (Operator::In, 1) => write!(formatter, "{key}={values}"),
            (Operator::NotIn, 1) => write!(formatter, "{key}!={values}"),
            (Operator::Exists, 0) => write!(formatter, "{key}"),
            (Operator::DoesNotExist, 0) => write!(formatter, "!{key}"),
            (operator, _) => write!(formatter, "{key} {} ({values})", operator.as_str()),
        }
    }
}

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.expressions.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        labels.includes(&self.labels) && self.expressions.iter().all(|expression| expression.matches(labels))
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let pairs = self.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let parts: Vec<_> = pairs.chain(self.expressions.iter().map(Requirement::to_string)).collect();
        formatter.write_str(&if parts.is_empty() { "any labels".into() } else { parts.join(",") })
    }
}

impl Taint {
    /// It has a value, so that only a toleration of any value matches it. The actuator writes the time there.
    pub(crate) fn of_drain() -> Self {
        Self { key: super::well_known::DRAINING.into(), value: "scaleplan".into(), effect: Effect::NoSchedule }
    }

    /// Keeps new pods off a node that is unneeded.
    pub(crate) fn of_unneeded() -> Self {
        Self { key: super::well_known::DISCOURAGED.into(), effect: Effect::PreferNoSchedule, ..Self::of_drain() }
    }

    pub fn repels(&self) -> bool {
        matches!(self.effect, Effect::NoSchedule | Effect::NoExecute)
    }
}

/// As kubectl spells it.
impl fmt::Display for Taint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(formatter, "{}{equals}{}:{}", self.key, self.value, self.effect.as_str())
    }
}
