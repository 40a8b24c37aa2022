//! The name that a booting instance's Node will have, so that pods can be nominated to it before it exists.

use super::{MemberState, ResolvedGroup};

/// How a group's Nodes are named.
#[derive(Clone, Copy, PartialEq)]
enum Naming<'a> {
    /// The last part of the provider ID, and then this domain, which may be empty.
    AfterInstance(&'a str),
    Otherwise,
}

/// A group without a Node is taken to be like the others, if those all agree.
pub(super) fn foresee(groups: &mut [ResolvedGroup]) {
    let namings: Vec<_> = groups.iter().map(naming).collect();
    let mut known = namings.iter().flatten().copied();
    let shared = known.next().filter(|first| known.all(|other| other == *first));
    for (group, own) in groups.iter_mut().zip(namings) {
        let Some(Naming::AfterInstance(domain)) = own.or(shared) else { continue };
        for member in group.members.iter_mut().filter(|it| it.state == MemberState::Starting && it.node.is_none()) {
            let host = member.instance.map(|instance| instance.short_name()).filter(|name| is_host_name(name));
            member.expected_name = host.map(|host| format!("{host}{domain}").into());
        }
    }
}

/// By its newest Node.
fn naming<'a>(group: &ResolvedGroup<'a>) -> Option<Naming<'a>> {
    let (instance, node) = group.members.iter().find_map(|member| member.instance.zip(member.node))?;
    let host = Some(instance.short_name()).filter(|name| is_host_name(name));
    let domain = host.and_then(|host| node.name().strip_prefix(host));
    Some(domain.filter(|it| it.is_empty() || it.starts_with('.')).map_or(Naming::Otherwise, Naming::AfterInstance))
}

/// The API server refuses a nomination to any other name.
fn is_host_name(name: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
    name.len() <= 63 && name.split('-').all(is_word)
}
