//! A node's traits, prepared so that adding a copy of it to a cluster is quick.

use smallvec::SmallVec;

use super::{NodeTraits, ShapeId};
use crate::fit::Amounts;
use crate::fit::topology::{Counter, Domain};

#[derive(Clone, Debug)]
pub struct NodeShape {
    pub traits: NodeTraits,
    /// The pods that every copy starts with.
    pub daemons: Vec<ShapeId>,
    /// What the daemons leave of the allocatable resources. Expendable ones give way, and do not count.
    pub room: Amounts,
    /// By topology key.
    pub(in crate::fit) domains: SmallVec<[NodeDomain; 4]>,
    /// The spread scopes that include it, in order.
    pub(in crate::fit) scopes: Vec<u32>,
}

/// Where a node is, going by one topology key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeDomain {
    /// It lacks the label.
    None,
    /// Each copy is a domain by itself, as new nodes are by their hostname.
    Own,
    Shared(Domain),
}

impl NodeShape {
    /// Whether the counter counts the pods on such a node, provided that the node has its key.
    #[inline]
    pub fn is_in_scope_of(&self, counter: &Counter) -> bool {
        counter.scope.is_none_or(|scope| self.scopes.binary_search(&(scope as u32)).is_ok())
    }

    /// Whether a copy would be, or be in, one of the counter's domains.
    pub fn has_domain(&self, counter: &Counter) -> bool {
        self.domains[counter.key] != NodeDomain::None && self.is_in_scope_of(counter)
    }

    /// The domain that a copy would share with other nodes, if it would be counted at all.
    pub fn shared_domain(&self, counter: &Counter) -> Option<Domain> {
        match self.domains[counter.key] {
            NodeDomain::Shared(domain) if self.is_in_scope_of(counter) => Some(domain),
            _ => None,
        }
    }
}
