//! Reads what one of EventBridge's events says of instances.

use std::fmt;

use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

use crate::model::Time;

const SPOT_WARNING_SECONDS: i64 = 120;
/// Parts of the codes of scheduled events after which the machine is gone.
const ENDINGS: [&str; 3] = ["_RETIREMENT_", "_STOP_", "_TERMINATION_"];
/// The same for those after which it comes back. Others, such as work on the network, leave its pods running.
const RESTARTS: [&str; 2] = ["_REBOOT_", "_POWER_"];

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub instance: String,
    /// A later notice with the same subject replaces this one, as when an event is moved or cancelled.
    pub subject: String,
    pub sent_at: Time,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    AtRisk,
    Ends(Time),
    /// Its pods are killed as by an end, but once the window has passed there is nothing more to fear.
    Restarts {
        from: Time,
        until: Time,
    },
    /// The event is over or cancelled.
    Spared,
}

impl fmt::Display for Fate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtRisk => write!(formatter, "the instance may end soon"),
            Self::Ends(at) => write!(formatter, "the instance ends at {at}"),
            Self::Restarts { from, .. } => write!(formatter, "the instance restarts at {from}"),
            Self::Spared => write!(formatter, "the instance's scheduled event is over or cancelled"),
        }
    }
}

/// Empty for a message that is unreadable, or of another kind.
pub fn parse(body: &str) -> Vec<Notice> {
    serde_json::from_str(body).ok().and_then(|event| of_event(&event)).unwrap_or_default()
}

fn of_event(event: &Value) -> Option<Vec<Notice>> {
    let sent_at: Time = event["time"].as_str()?.parse().ok()?;
    let kind = event["detail-type"].as_str()?;
    let detail = &event["detail"];
    let fate = match kind {
        "EC2 Spot Instance Interruption Warning" => Fate::Ends(sent_at.plus(SPOT_WARNING_SECONDS)),
        "EC2 Instance Rebalance Recommendation" => Fate::AtRisk,
        "AWS Health Event" => return of_health_event(detail, sent_at),
        _ => return None,
    };
    Some(vec![Notice { instance: detail["instance-id"].as_str()?.into(), subject: kind.into(), sent_at, fate }])
}

fn of_health_event(detail: &Value, sent_at: Time) -> Option<Vec<Notice>> {
    if detail["service"] != "EC2" || detail["eventTypeCategory"] != "scheduledChange" {
        return None;
    }
    let code = detail["eventTypeCode"].as_str()?;
    let from = health_time(&detail["startTime"])?;
    let fate = if ENDINGS.iter().any(|part| code.contains(part)) {
        Fate::Ends(from)
    } else if RESTARTS.iter().any(|part| code.contains(part)) {
        Fate::Restarts { from, until: health_time(&detail["endTime"]).unwrap_or(from) }
    } else {
        return None;
    };
    let notices = detail["affectedEntities"].as_array()?.iter().filter_map(|entity| {
        let is_over = detail["statusCode"] == "closed" || entity["status"] == "RESOLVED";
        Some(Notice {
            // An ID, or an ARN that ends in one.
            instance: entity["entityValue"].as_str()?.rsplit('/').next()?.into(),
            subject: detail["eventArn"].as_str().unwrap_or(code).into(),
            sent_at,
            fate: if is_over { Fate::Spared } else { fate },
        })
    });
    Some(notices.collect())
}

/// Such as `Sat, 05 Jun 2016 15:10:09 GMT`. In AWS's own examples the weekday can be wrong, as it is in this one.
fn health_time(value: &Value) -> Option<Time> {
    let instant = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(value.as_str()?).ok()?;
    Some(Time::from_unix_millis(instant.as_millisecond()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn time(text: &str) -> Time {
        text.parse().unwrap()
    }

    fn fates(kind: &str, detail: Value) -> Vec<Fate> {
        let notices =
            parse(&json!({"detail-type": kind, "time": "2026-06-01T10:00:00Z", "detail": detail}).to_string());
        assert!(notices.iter().all(|notice| notice.instance == "i-1"), "{notices:?}");
        notices.iter().map(|notice| notice.fate).collect()
    }

    fn scheduled(code: &str, changes: Value) -> Vec<Fate> {
        let mut detail = json!({
            "service": "EC2",
            "eventTypeCategory": "scheduledChange",
            "eventTypeCode": format!("AWS_EC2_{code}_SCHEDULED"),
            "startTime": "Sat, 5 Jun 2026 15:00:00 GMT",
            "affectedEntities": [{"entityValue": "i-1"}],
        });
        detail.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        fates("AWS Health Event", detail)
    }

    #[test]
    fn a_spot_warning_gives_two_minutes_and_rebalance_advice_no_time() {
        let of = |kind| fates(kind, json!({"instance-id": "i-1"}));
        assert_eq!(of("EC2 Spot Instance Interruption Warning"), [Fate::Ends(time("2026-06-01T10:02:00Z"))]);
        assert_eq!(of("EC2 Instance Rebalance Recommendation"), [Fate::AtRisk]);
        assert_eq!(of("EC2 Instance State-change Notification"), []);
    }

    #[test]
    fn a_scheduled_event_counts_if_it_stops_the_pods() {
        let from = time("2026-06-05T15:00:00Z");
        assert_eq!(scheduled("PERSISTENT_INSTANCE_RETIREMENT", json!({})), [Fate::Ends(from)]);
        assert_eq!(
            scheduled("SYSTEM_REBOOT_MAINTENANCE", json!({"endTime": "Fri, 05 Jun 2026 17:00:00 GMT"})),
            [Fate::Restarts { from, until: from.plus(7200) }]
        );
        assert_eq!(scheduled("INSTANCE_NETWORK_MAINTENANCE", json!({})), []);
        assert_eq!(scheduled("INSTANCE_STOP", json!({"service": "RDS"})), []);
        assert_eq!(scheduled("INSTANCE_STOP", json!({"eventTypeCategory": "issue"})), []);
    }

    #[test]
    fn a_closed_event_or_a_resolved_instance_is_spared() {
        let resolved = json!({"entityValue": "arn:aws:ec2:us-east-1:123456789012:instance/i-1", "status": "RESOLVED"});
        assert_eq!(scheduled("INSTANCE_STOP", json!({"affectedEntities": [resolved]})), [Fate::Spared]);
        assert_eq!(scheduled("INSTANCE_STOP", json!({"statusCode": "closed"})), [Fate::Spared]);
    }

    #[test]
    fn what_cannot_be_read_says_nothing() {
        assert!(["", "hello", "[]", r#"{"time": 5}"#].iter().all(|body| parse(body).is_empty()));
        assert_eq!(fates("EC2 Spot Instance Interruption Warning", json!("i-1")), []);
        assert_eq!(scheduled("INSTANCE_STOP", json!({"startTime": "soon"})), []);
    }
}
