//! One group's refusal of one demand, to be put into words.

use crate::groups::ResolvedGroup;
use crate::model::Text;
use crate::model::api::{DeclareWith, Reason, ReasonCode};
use crate::planner::inventory::{GroupId, Inventory};
use crate::planner::placement::{GroupSizes, Placement};
use crate::planner::problem::{Demand, DemandId, Supply};

pub struct Case<'c> {
    pub inventory: &'c Inventory<'c>,
    pub supply: &'c Supply<'c>,
    pub sizes: &'c GroupSizes<'c>,
    pub demand: &'c Demand<'c>,
    pub id: GroupId,
    pub group: &'c ResolvedGroup<'c>,
}

impl<'c> Case<'c> {
    pub fn new(placement: &'c Placement, demand: DemandId, id: GroupId) -> Self {
        let problem = placement.problem();
        Self {
            inventory: problem.inventory,
            supply: problem.supply,
            sizes: placement.sizes(),
            demand: &problem.demands[demand],
            id,
            group: &problem.inventory.groups[id],
        }
    }

    pub fn name(&self) -> &Text {
        self.group.name()
    }

    /// In the provider's own terms, if the caller gave them.
    pub fn how_to_declare(
        &self,
        pattern: fn(&DeclareWith) -> &Text,
        field: &str,
        key: &str,
        value: &str,
        effect: &str,
    ) -> String {
        let declare_with = &self.group.spec.declare_with;
        let escape = |character| declare_with.escapes.get(character).map_or(character, Text::as_str);
        let escaped: String = key.split_inclusive(|_| true).map(escape).collect();
        match pattern(declare_with).as_str() {
            "" => format!("declare {key} in the group's {field}"),
            pattern => {
                let pattern = pattern.replace("{effect}", effect).replace("{value}", value);
                pattern.replace("{escapedKey}", &escaped).replace("{key}", key)
            }
        }
    }
}

/// Only a name or value that the API server would not accept makes a message or a hint longer.
const LONGEST_TEXT: usize = 4 << 10;

pub fn reason(code: ReasonCode, message: String, hint: impl AsRef<str>) -> Reason {
    let cut = |text: &str| Text::new(&text[..text.floor_char_boundary(LONGEST_TEXT)]);
    Reason { code, message: cut(&message), hint: cut(hint.as_ref()) }
}
