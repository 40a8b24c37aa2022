//! Words for a resource claim that a group's next node cannot serve.

use super::case::{Case, reason};
use crate::fit::{DeviceMiss, Shortage};
use crate::groups::{Source, Template};
use crate::model::api::Reason;
use crate::model::api::ReasonCode::{DeviceMismatch, DeviceUnavailable, Unsupported};
use crate::words::{counted, listed};

pub fn device_reason(case: &Case, template: &Template, DeviceMiss { claim, request, shortage }: &DeviceMiss) -> Reason {
    let name = case.name();
    let what = match (claim.as_str(), request.as_str()) {
        ("", _) => "its claims".to_owned(),
        (claim, "") => format!("its claim {claim:?}"),
        (claim, request) => format!("request {request:?} of its claim {claim:?}"),
    };
    let has = format!("group {name:?} has {}", devices(template));
    let only_declared = template.devices.iter().all(|(_, source)| *source == Source::Declared);
    let or_declare = if only_declared {
        " If its nodes do publish such devices, let it keep one node to show them, or declare its template.devices."
    } else {
        ""
    };
    match shortage {
        Shortage::NoneOfClass(class) => reason(
            DeviceMismatch,
            format!("{what} needs a device of class {class:?}; {has}"),
            format!("Add a group whose nodes have one, and run its driver there.{or_declare}"),
        ),
        Shortage::NoMatch(selector) => reason(
            DeviceMismatch,
            format!("{what} needs a device with {selector:.300}; {has}, and none matches"),
            format!("Change the selector, or add a group with such devices.{or_declare}"),
        ),
        Shortage::TooFew { needs, matching, usable, free } => {
            let needs = needs.map_or("all devices that match".into(), |count| counted(count, "device"));
            let mut message = format!("{what} needs {needs}; {has}, of which {matching} match");
            if usable < matching {
                message += &format!(", {} of them too small or tainted", matching - usable);
            }
            if free < usable {
                message += &format!(", and daemons or other claims leave {free}");
            }
            reason(
                DeviceMismatch,
                message,
                "Ask for fewer or less, or add a group with more devices. A claim holds at most 32.",
            )
        }
        Shortage::Constraint(attribute) => reason(
            DeviceMismatch,
            format!("{what} has a constraint on {attribute}; {has}, and too few of them meet it"),
            format!("Ask for fewer devices, or drop the constraint.{or_declare}"),
        ),
        Shortage::Together => reason(
            DeviceMismatch,
            format!("the requests of {what} can each be served, but not together; {has}"),
            "Ask for fewer devices, or add a group with more.",
        ),
        Shortage::SelectorFails(selector, error) => reason(
            DeviceMismatch,
            format!("{what} has the selector {selector:.300}, which fails on group {name:?}: {error}"),
            format!("Correct the name, or test for it with has().{or_declare}"),
        ),
        Shortage::SelectorUnsupported(selector, why) => reason(
            Unsupported,
            format!("{what} has the selector {selector:.300}, which scaleplan cannot judge: {why}"),
            "Write it more simply, or keep nodes for it with a group's minimum size.",
        ),
        Shortage::OutOfSteps => reason(
            Unsupported,
            format!("there are too many ways to try {what} on the devices of group {name:?}"),
            "Narrow its selectors, or keep nodes for it with a group's minimum size.",
        ),
        Shortage::AllocatedElsewhere => reason(
            DeviceUnavailable,
            format!("{what} is shared with a pod that has it on another node, or with too many"),
            "Make room for all its pods on one node, or give each its own with a ResourceClaimTemplate.",
        ),
    }
}

fn devices(template: &Template) -> String {
    let each = template
        .devices
        .iter()
        .map(|(pool, source)| format!("{} of {} ({source})", counted(pool.devices.len(), "device"), pool.driver));
    if template.devices.is_empty() { "no devices of its own".into() } else { listed(each) }
}
