//! Scale-up: the pods that have room already, and the search for the cheapest nodes for the others.

mod admission;
mod attempt;
mod exhaustive;
mod existing;
mod first_domains;
mod forecast;
mod headroom;
mod improve;
mod leftovers;
mod parts;
mod probes;
mod repair;
mod search;
mod settle;
mod steered;
mod steered_spread;
mod strategies;
mod turns;
mod upcoming;
mod values;

pub use admission::Admission;
pub use existing::use_existing_room;
pub use parts::add_nodes;
pub use probes::add_probe_nodes;
pub use upcoming::expected_zone_sizes;
