//! Why a node cannot serve a pod's claims, as facts.

use crate::model::Text;

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceMiss {
    /// Empty if the claims fail only together.
    pub claim: Text,
    /// Empty if the claim's requests fail only together.
    pub request: Text,
    pub shortage: Shortage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shortage {
    NoneOfClass(Text),
    /// No device of the class passes this selector, and those before it.
    NoMatch(Text),
    /// `needs` is `None` for all that match. `usable` leaves out those that are too small or tainted.
    TooFew {
        needs: Option<usize>,
        matching: usize,
        usable: usize,
        free: usize,
    },
    /// With the attribute.
    Constraint(Text),
    Together,
    /// With the selector and the error.
    SelectorFails(Text, Text),
    SelectorUnsupported(Text, Text),
    OutOfSteps,
    /// Another pod shares the claim, and has it elsewhere or cannot share it with more.
    AllocatedElsewhere,
}

impl DeviceMiss {
    pub(super) fn new(claim: &Text, request: &str, shortage: Shortage) -> Self {
        Self { claim: claim.clone(), request: request.into(), shortage }
    }
}
