//! Why nodes are taken away, in the order in which they get room for their pods.

pub mod cheaper;
pub mod ending;
pub mod renewal;
pub mod unneeded;
