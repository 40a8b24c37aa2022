//! The ports that a pod takes on its node.

use std::fmt;

use crate::model::Text;
use crate::model::k8s::PodSpec;

const ANY_ADDRESS: &str = "0.0.0.0";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPort {
    number: i32,
    protocol: Text,
    address: Text,
}

impl HostPort {
    /// In order.
    pub fn all_of(spec: &PodSpec) -> Vec<Self> {
        let or = |text: &Text, default: &str| if text.is_empty() { default.into() } else { text.clone() };
        let ports = spec.lasting_containers().flat_map(|container| &container.ports);
        let mut all: Vec<_> = ports
            .filter_map(|port| {
                // The API server fills this in for a pod on the host's network.
                let number =
                    if port.host_port == 0 && spec.host_network { port.container_port } else { port.host_port };
                (number > 0).then(|| Self {
                    number,
                    protocol: or(&port.protocol, "TCP"),
                    address: or(&port.host_ip, ANY_ADDRESS),
                })
            })
            .collect();
        all.sort_unstable();
        all
    }

    /// `others` are in order. Addresses are compared as text, so `::` is no wildcard.
    pub fn clashes_with_any(&self, others: &[Self]) -> bool {
        let from = others.partition_point(|other| other.number < self.number);
        others[from..].iter().take_while(|other| other.number == self.number).any(|other| {
            self.protocol == other.protocol
                && (self.address == other.address || self.address == ANY_ADDRESS || other.address == ANY_ADDRESS)
        })
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.number, self.protocol)
    }
}
