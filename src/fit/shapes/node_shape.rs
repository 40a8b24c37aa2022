//! A node's traits, prepared so that adding a copy of it to a cluster is quick.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{NodeTraits, ShapeId, SiteId};
use crate::fit::Amounts;
use crate::fit::devices::NodeDevices;
use crate::fit::topology::{Counter, Domain};

#[derive(Clone, Debug)]
pub struct NodeShape {
    pub traits: NodeTraits,
    /// The pods that every copy starts with.
    pub daemons: Vec<ShapeId>,
    /// What the daemons leave of the allocatable resources. Expendable ones give way, and do not count.
    pub room: Amounts,
    /// `None` if it reaches no device.
    pub devices: Option<Rc<NodeDevices>>,
    /// Of the daemons that matter only by their requests, and so need not be added one by one.
    pub(in crate::fit) plain_daemon_requests: Amounts,
    /// The other daemons.
    pub(in crate::fit) tracked_daemons: Vec<ShapeId>,
    /// For each topology key that it has.
    pub(in crate::fit) domains: SmallVec<[(u32, NodeDomain); 3]>,
    /// The spread scopes that include it, in order.
    pub(in crate::fit) scopes: Vec<u32>,
    /// Where the free volumes are that it can reach.
    pub(in crate::fit) volume_sites: Vec<SiteId>,
}

/// Where a node is, going by one topology key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeDomain {
    /// Each copy is a domain by itself, as new nodes are by their hostname.
    Own,
    Shared(Domain),
}

impl NodeDomain {
    /// For the copy with this ID.
    #[inline]
    pub fn of_node(self, node: usize) -> Domain {
        match self {
            Self::Own => Domain::of_node(node),
            Self::Shared(domain) => domain,
        }
    }
}

impl NodeShape {
    /// `None` if it lacks the label.
    #[inline]
    pub(in crate::fit) fn domain(&self, key: usize) -> Option<NodeDomain> {
        self.domains.iter().find(|(own, _)| *own as usize == key).map(|(_, domain)| *domain)
    }

    /// Whether the counter counts the pods on such a node, provided that the node has its key.
    #[inline]
    pub fn is_in_scope_of(&self, counter: &Counter) -> bool {
        counter.scope.is_none_or(|scope| self.scopes.binary_search(&(scope as u32)).is_ok())
    }

    /// Whether a copy would be, or be in, one of the counter's domains.
    pub fn has_domain(&self, counter: &Counter) -> bool {
        self.domain(counter.key).is_some() && self.is_in_scope_of(counter)
    }

    /// The domain that a copy would share with other nodes, if it would be counted at all.
    pub fn shared_domain(&self, counter: &Counter) -> Option<Domain> {
        match self.domain(counter.key)? {
            NodeDomain::Shared(domain) if self.is_in_scope_of(counter) => Some(domain),
            _ => None,
        }
    }
}
