//! scaleplan decides which nodes a Kubernetes cluster needs, and says why when a pod cannot have one.
//!
//! [`plan`] is the whole decision: a pure function from a [`Snapshot`] to a [`Plan`]. It needs no server, runtime or
//! credentials. Depend on the crate with `default-features = false` to get only that.
//!
//! ```
#![doc = include_str!("../examples/plan.rs")]
//! ```
//!
//! The library's API is that function and [`model`]. The features build the two programs:
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `cli` | The `scaleplan` command, with `plan` |
//! | `service` | The HTTP service. With `cli` it is `scaleplan serve` |
//! | `aws`, `azure`, `gce`, `clusterapi`, `externalgrpc` | `scaleplan-actuator` for that provider. Each turns on `actuator` |

// The model has helpers that only one of the programs uses.
#![cfg_attr(
    not(all(
        feature = "cli",
        feature = "service",
        feature = "aws",
        feature = "azure",
        feature = "gce",
        feature = "clusterapi",
        feature = "externalgrpc"
    )),
    allow(dead_code, unused_imports)
)]

#[macro_use]
pub mod model;

mod cancel;
mod fit;
mod groups;
mod machines;
mod planner;
mod spelling;
mod words;

#[cfg(any(feature = "cli", feature = "service"))]
mod files;
#[cfg(feature = "http")]
mod http;

// These are public only so that the programs and their tests can reach them. They may change in any release.
#[cfg(feature = "actuator")]
#[doc(hidden)]
pub mod actuator;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "actuator")]
#[doc(hidden)]
pub mod cloud;
#[cfg(feature = "actuator")]
#[doc(hidden)]
pub mod kubernetes;
#[cfg(feature = "program")]
#[doc(hidden)]
pub mod program;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod service;

pub use model::ReadError;
pub use model::api::{InvalidSnapshot, Plan, Snapshot};
pub use planner::plan;
