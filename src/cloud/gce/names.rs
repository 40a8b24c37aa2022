//! Names for new instances. Each try of one resize gets the same names and request IDs, so a repeat adds nothing.

use foldhash::HashSet;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::api::Mig;
use crate::cloud::CloudGroup;
use crate::model::Time;

const MOST_PER_CALL: usize = 1000;
/// With its suffix, a name may have 63 characters.
const LONGEST_BASE: usize = 58;
const SYMBOLS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";

pub struct Batch {
    pub names: Vec<String>,
    pub request_id: Uuid,
}

pub fn batches(mig: &Mig, group: &CloudGroup, count: usize, decided_at: Time) -> Vec<Batch> {
    let digest = |purpose: &str, index: usize| -> [u8; 32] {
        Sha256::digest(format!("{} {} {} {purpose} {index}", mig.id, group.spec.name, decided_at.unix_millis())).into()
    };
    // A base name may end in a pattern for numbers, such as `-###`.
    let base = mig.base_instance_name.split("-#").next().filter(|base| !base.is_empty()).unwrap_or(&mig.name);
    let name = |index| {
        let suffix: String =
            digest("name", index)[..4].iter().map(|it| char::from(SYMBOLS[usize::from(*it) % SYMBOLS.len()])).collect();
        format!("{base:.LONGEST_BASE$}-{suffix}")
    };
    let members = group.spec.instances.iter().filter_map(|instance| instance.provider_id.rsplit('/').next());
    let mut taken: HashSet<_> = members.map(String::from).collect();
    let names: Vec<_> = (0..).map(name).filter(|name| taken.insert(name.clone())).take(count).collect();
    let batch = |(index, names): (usize, &[String])| {
        let bytes = digest("request", index);
        let request_id = uuid::Builder::from_random_bytes(std::array::from_fn(|at| bytes[at])).into_uuid();
        Batch { names: names.to_vec(), request_id }
    };
    names.chunks(MOST_PER_CALL).enumerate().map(batch).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_is_the_same_request_and_a_later_resize_is_another() {
        let mig = Mig { base_instance_name: "web-###[1]".into(), ..Mig::default() };
        let at = |millis| batches(&mig, &CloudGroup::default(), 2500, Time::from_unix_millis(millis));
        let (first, repeat, later) = (at(1), at(1), at(2));
        assert!(first.iter().zip(&repeat).all(|(a, b)| a.names == b.names && a.request_id == b.request_id));
        assert_eq!(first.iter().chain(&later).map(|batch| batch.request_id).collect::<HashSet<_>>().len(), 6);
        let names: HashSet<_> = first.iter().flat_map(|batch| &batch.names).collect();
        assert!(names.len() == 2500 && names.iter().all(|name| name.len() == 8 && name.starts_with("web-")));
    }
}
