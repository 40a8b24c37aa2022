//! Reads a group's tags.

use aws_sdk_autoscaling::types::AutoScalingGroup;

pub fn all(asg: &AutoScalingGroup) -> impl Iterator<Item = (&str, &str)> {
    asg.tags().iter().map(|tag| (tag.key().unwrap_or_default(), tag.value().unwrap_or_default()))
}

pub fn get<'a>(asg: &'a AutoScalingGroup, key: &str) -> Option<&'a str> {
    all(asg).find(|tag| tag.0 == key).map(|tag| tag.1)
}
