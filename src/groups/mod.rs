//! What a snapshot says about each node group: its members, its next node, and whether it can grow.
//!
//! The state holds only times and writes. No template is remembered, so none can go stale.

mod context;
mod daemons;
mod declaration;
mod devices;
mod evidence;
mod group;
mod health;
mod launches;
mod member;
mod membership;
mod node_names;
mod price;
mod sample;
pub mod settings;
mod sightings;
mod states;
pub mod tags;
mod target;
mod template;
pub mod transient;
mod unmatched;
mod volume_ties;
mod zone_balance;
mod zones;

pub use context::PendingNeeds;
pub use daemons::{Daemon, Daemons};
pub use evidence::{Contradiction, Evidence, Trust};
pub use group::ResolvedGroup;
pub use health::Health;
pub use member::{Member, MemberState};
pub use price::rounded;
pub use sample::Source;
pub use target::Target;
pub use template::Template;
pub use unmatched::count_possible_members;
pub use volume_ties::{Label, VolumeTie, labels_of, volume_ties};
pub use zone_balance::ZoneBalance;
pub use zones::Zone;

use crate::fit::Pools;
use crate::model::Time;
use crate::model::api::{Options, Snapshot, Warning};
use crate::model::state::State;
use context::Context;

/// The groups, in the order of their names.
pub fn resolve<'a>(
    snapshot: &'a Snapshot,
    state: &State,
    now: Time,
    pools: &Pools,
    pending: &PendingNeeds,
    warnings: &mut Vec<Warning>,
) -> Vec<ResolvedGroup<'a>> {
    let context = Context::new(snapshot, state, now, pools, pending);
    let mut specs: Vec<_> = snapshot.node_groups.iter().collect();
    specs.sort_by_key(|spec| &spec.name);
    let members = membership::find(&specs, snapshot, now, warnings);
    let mut groups: Vec<_> =
        specs.into_iter().zip(members).map(|(spec, members)| ResolvedGroup::new(spec, members, &context)).collect();
    unmatched::find_possible_nodes(snapshot, &mut groups);
    if snapshot.options.steers {
        node_names::foresee(&mut groups);
    }
    groups
}

/// How many instances have lost their Nodes, if that is so many that the fault is likely the control plane's.
pub fn outage_of_nodes(groups: &[ResolvedGroup], options: &Options) -> Option<usize> {
    let members = groups.iter().flat_map(|group| &group.members).filter(|member| !member.terminating);
    let lost = members.clone().filter(|member| member.node_lost_at.is_some()).count();
    let limits = &options.scale_down;
    (lost > 1 && (limits.is_above_ok_count(lost) || limits.is_above_ok_share(lost, members.count()))).then_some(lost)
}
