//! Turns the pods' topology rules into counters, and finds the counters that each pod raises or must heed.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::exclusions::Exclusions;
use super::label_sets::{LabelSetId, LabelSets};
use super::{PodMatcher, PodShape, PodTraits, Spread};
use crate::fit::filters::node_affinity::NodeRules;
use crate::fit::topology::{Counter, CounterId, SpreadScope};
use crate::model::api::limits;
use crate::model::k8s::{InclusionPolicy, SpreadConstraint};
use crate::model::{List, Text};

/// The counters whose selectors match one namespace and set of labels. Each list is in order.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Matches {
    /// The tallies that such a pod raises.
    pub counted_by: Vec<CounterId>,
    /// Each counts the pods whose anti-affinity is against such a pod, but for those in `spared_by`.
    pub repelled_by: Vec<CounterId>,
    /// Each counts the pods whose term excludes such a pod from what its [broader](Counter::broader) counter repels.
    pub spared_by: Vec<CounterId>,
}

/// More pairs of a label set and a counter than [`limits::RULE_MATCHES`].
#[derive(Debug)]
pub struct TooManyMatches;

#[derive(Debug, Default)]
pub struct Counters {
    pub all: IndexSet<Counter, RandomState>,
    /// A pod is in a selection if all its matchers match.
    pub selections: IndexSet<Vec<PodMatcher>, RandomState>,
    pub scopes: IndexSet<SpreadScope, RandomState>,
    pub keys: IndexSet<Text, RandomState>,
}

impl Counters {
    /// Adds the counters of the pod's rules.
    pub fn shape_of(&mut self, traits: PodTraits, label_sets: &mut LabelSets) -> PodShape {
        let label_set = label_sets.add(&traits);
        let companions: Vec<_> = traits.affinity.iter().map(|(matcher, _)| matcher.as_incoming()).collect();
        let attracts_itself = label_sets.is_in(label_set, &companions);
        let mut affinity = IndexSet::<_, RandomState>::default();
        if !companions.is_empty() {
            let selection = self.selections.insert_full(companions).0;
            affinity.extend(traits.affinity.iter().map(|(_, key)| self.add(selection, key, None, false)));
        }
        let anti = traits.anti_affinity.iter();
        let spread_keys = traits.spread.iter().map(|constraint| constraint.topology_key.clone()).collect();
        PodShape {
            label_set,
            node_needs: 0,
            attracts_itself,
            affinity: affinity.into_iter().collect(),
            avoids: anti.clone().map(|(matcher, key)| self.add_term(matcher.as_incoming(), key, false)).collect(),
            anti_affinity_owners: anti.map(|(matcher, key)| self.add_term(matcher.clone(), key, true)).collect(),
            spread: traits.spread.iter().map(|constraint| self.spread_of(&traits, constraint, &spread_keys)).collect(),
            preferred: (traits.preferences.iter().flat_map(|preferences| &preferences.pods))
                .map(|it| (self.add_term(it.matcher.as_incoming(), &it.topology_key, false), it.weight))
                .collect(),
            traits,
        }
    }

    fn spread_of(&mut self, traits: &PodTraits, constraint: &SpreadConstraint, all_keys: &List<Text>) -> Spread {
        let honours_affinity = constraint.node_affinity_policy != InclusionPolicy::Ignore;
        let scope = SpreadScope {
            key: self.keys.insert_full(constraint.topology_key.clone()).0,
            needed_keys: all_keys.clone(),
            node_rules: if honours_affinity { traits.node_rules.clone() } else { NodeRules::default() },
            tolerations: (constraint.node_taints_policy == InclusionPolicy::Honor).then(|| traits.tolerations.clone()),
        };
        let scope = self.scopes.insert_full(scope).0;
        // Unlike in affinity, an empty selector counts no pods.
        let selector = constraint.selector.clone().filter(|selector| !selector.is_empty());
        let matcher = PodMatcher { selector, namespaces: vec![traits.namespace.clone()], namespace_selector: None };
        let selection = self.selections.insert_full(vec![matcher]).0;
        Spread {
            counter: self.add(selection, &constraint.topology_key, Some(scope), false),
            max_skew: constraint.max_skew.max(1).unsigned_abs(),
            min_domains: constraint.min_domains.unwrap_or(1).max(1).unsigned_abs(),
            counts_itself: constraint.selector.as_ref().is_some_and(|selector| selector.matches(&traits.labels)),
        }
    }

    fn add_term(&mut self, matcher: PodMatcher, key: &Text, of_holders: bool) -> CounterId {
        let selection = self.selections.insert_full(vec![matcher]).0;
        self.add(selection, key, None, of_holders)
    }

    fn add(&mut self, selection: usize, key: &Text, scope: Option<usize>, of_holders: bool) -> CounterId {
        let key = self.keys.insert_full(key.clone()).0;
        self.all.insert_full(Counter { selection, key, scope, of_holders, broader: None }).0 as CounterId
    }

    /// Returns the finished counters, and each label set's matches. `is_on_a_node` is by topology key.
    pub fn match_all(
        &mut self,
        label_sets: &LabelSets,
        is_on_a_node: &[bool],
    ) -> Result<(Vec<Counter>, Vec<Matches>), TooManyMatches> {
        let mut matcher = Matcher {
            label_sets,
            exclusions: Exclusions::of(self.selections.iter()),
            splits: HashMap::default(),
            members: HashMap::default(),
        };
        let mut matches: Vec<_> = std::iter::repeat_with(Matches::default).take(label_sets.count()).collect();
        let mut finished = Vec::new();
        let mut total = 0;
        // The broader counters are added on the way, and get their turn too.
        while let Some(&counter) = self.all.get_index(finished.len()) {
            let id = finished.len() as CounterId;
            let (broader, label_sets) =
                if is_on_a_node[counter.key] { matcher.tallied_by(counter, self) } else { (None, &[][..]) };
            total += label_sets.len();
            if total > limits::RULE_MATCHES {
                return Err(TooManyMatches);
            }
            for &label_set in label_sets {
                let found = &mut matches[label_set];
                match (counter.of_holders, broader) {
                    (false, _) => found.counted_by.push(id),
                    (true, None) => found.repelled_by.push(id),
                    (true, Some(_)) => found.spared_by.push(id),
                }
            }
            finished.push(Counter { broader, ..counter });
        }
        Ok((finished, matches))
    }
}

/// Matches each selection once, however many counters have it.
struct Matcher<'m> {
    label_sets: &'m LabelSets<'m>,
    exclusions: Exclusions,
    /// By selection: the broader selection, and the label sets that are only in that.
    splits: HashMap<usize, Option<(usize, Vec<LabelSetId>)>>,
    /// By selection.
    members: HashMap<usize, Vec<LabelSetId>>,
}

impl Matcher<'_> {
    /// The counter's broader one and the label sets that it excludes from that, or else all that it selects.
    fn tallied_by(&mut self, counter: Counter, counters: &mut Counters) -> (Option<CounterId>, &[LabelSetId]) {
        let label_sets = self.label_sets;
        // A spread needs its smallest count at hand, which a difference of two tallies does not give.
        if !counter.is_of_spread() {
            let split = self.splits.entry(counter.selection).or_insert_with(|| {
                let own = &counters.selections[counter.selection];
                let (broader, exclusions) = self.exclusions.split(own)?;
                let excluded = label_sets.excluded(own, &broader, &exclusions);
                Some((counters.selections.insert_full(broader).0, excluded))
            });
            if let Some((selection, excluded)) = split {
                let broader = counters.all.insert_full(Counter { selection: *selection, ..counter }).0;
                return (Some(broader as CounterId), excluded);
            }
        }
        let members = || label_sets.in_selection(&counters.selections[counter.selection]);
        (None, self.members.entry(counter.selection).or_insert_with(members))
    }
}
