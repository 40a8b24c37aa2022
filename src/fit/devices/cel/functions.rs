//! Kubernetes' quantities and semantic versions in CEL.

use std::any::Any;
use std::cell::Cell;
use std::cmp::Ordering;

use cel::common::types::{CelBool, CelDouble, CelInt, CelString, Kind, Type};
use cel::common::value::{StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError, add_member_overload, add_overload};

use crate::model::Quantity;

thread_local! {
    /// Kubernetes fails `==` between one of these types and another type. The library's `equals` cannot fail.
    pub static HAS_MIXED_TYPES: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Debug)]
pub struct CelQuantity(pub Quantity);

#[derive(Clone, Debug)]
pub struct CelVersion(pub semver::Version);

impl CelQuantity {
    fn order(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl CelVersion {
    fn order(&self, other: &Self) -> Ordering {
        self.0.cmp_precedence(&other.0)
    }
}

/// Makes a type a CEL value, and defines a function that adds its comparisons to an environment.
macro_rules! comparable {
    ($type:ident, $name:literal, $add_comparisons:ident) => {
        impl Val for $type {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: Type = Type::simple_type(Kind::Opaque, $name);
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                let other = other.downcast_ref::<Self>();
                HAS_MIXED_TYPES.set(HAS_MIXED_TYPES.get() || other.is_none());
                other.is_some_and(|other| self.order(other).is_eq())
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }

        impl StaticVal for $type {}

        fn $add_comparisons(env: &mut Env) -> Result<(), DeclarationError> {
            fn compare_to(this: &$type, other: &$type) -> CelInt {
                (this.order(other) as i64).into()
            }
            fn is_greater_than(this: &$type, other: &$type) -> CelBool {
                this.order(other).is_gt().into()
            }
            fn is_less_than(this: &$type, other: &$type) -> CelBool {
                this.order(other).is_lt().into()
            }
            add_member_overload!(env, fn compare_to: ($type, $type) -> CelInt)?;
            add_member_overload!(env, fn is_greater_than: ($type, $type) -> CelBool)?;
            add_member_overload!(env, fn is_less_than: ($type, $type) -> CelBool)
        }
    };
}

comparable!(CelQuantity, "kubernetes.Quantity", add_quantity_comparisons);
comparable!(CelVersion, "kubernetes.Semver", add_version_comparisons);

pub fn quantities(env: &mut Env) -> Result<(), DeclarationError> {
    fn quantity(text: &CelString<'_>) -> Result<CelQuantity, ExecutionError> {
        text.inner().parse().map(CelQuantity).map_err(|error| ExecutionError::function_error("quantity", error))
    }
    fn is_quantity(text: &CelString<'_>) -> CelBool {
        quantity(text).is_ok().into()
    }
    fn sign(this: &CelQuantity) -> CelInt {
        this.0.millis().signum().into()
    }
    fn is_integer(this: &CelQuantity) -> CelBool {
        as_integer(this).is_ok().into()
    }
    fn as_integer(this: &CelQuantity) -> Result<CelInt, ExecutionError> {
        let whole = Some(this.0.units()).filter(|units| Quantity::from_units(*units) == this.0);
        whole.map(CelInt::from).ok_or_else(|| ExecutionError::function_error("asInteger", "it is no whole number"))
    }
    fn as_approximate_float(this: &CelQuantity) -> CelDouble {
        this.0.to_f64().into()
    }
    fn add(this: &CelQuantity, other: &CelQuantity) -> CelQuantity {
        CelQuantity(this.0 + other.0)
    }
    fn sub(this: &CelQuantity, other: &CelQuantity) -> CelQuantity {
        CelQuantity(this.0 + -other.0)
    }
    fn add_units(this: &CelQuantity, units: &CelInt) -> CelQuantity {
        CelQuantity(this.0 + Quantity::from_units(*units.inner()))
    }
    fn sub_units(this: &CelQuantity, units: &CelInt) -> CelQuantity {
        CelQuantity(this.0 + -Quantity::from_units(*units.inner()))
    }
    add_overload!(env, fn quantity: (CelString) -> Result<CelQuantity>)?;
    add_overload!(env, fn is_quantity: (CelString) -> CelBool)?;
    add_overload!(env, fn sign: (CelQuantity) -> CelInt)?;
    add_member_overload!(env, fn is_integer: (CelQuantity) -> CelBool)?;
    add_member_overload!(env, fn as_integer: (CelQuantity) -> Result<CelInt>)?;
    add_member_overload!(env, fn as_approximate_float: (CelQuantity) -> CelDouble)?;
    add_member_overload!(env, fn add: (CelQuantity, CelQuantity) -> CelQuantity)?;
    add_member_overload!(env, fn sub: (CelQuantity, CelQuantity) -> CelQuantity)?;
    add_member_overload!(env, fn add_units: (CelQuantity, CelInt) -> CelQuantity, name = "add")?;
    add_member_overload!(env, fn sub_units: (CelQuantity, CelInt) -> CelQuantity, name = "sub")?;
    add_member_overload!(env, fn sign: (CelQuantity) -> CelInt)?;
    add_quantity_comparisons(env)
}

pub fn versions(env: &mut Env) -> Result<(), DeclarationError> {
    fn semver(text: &CelString<'_>) -> Result<CelVersion, ExecutionError> {
        parse_version(text.inner())
    }
    fn normalized_semver(text: &CelString<'_>, normalizes: &CelBool) -> Result<CelVersion, ExecutionError> {
        if *normalizes.inner() { parse_version(&normalized(text.inner())) } else { semver(text) }
    }
    fn is_semver(text: &CelString<'_>) -> CelBool {
        semver(text).is_ok().into()
    }
    fn is_normalized_semver(text: &CelString<'_>, normalizes: &CelBool) -> CelBool {
        normalized_semver(text, normalizes).is_ok().into()
    }
    fn major(this: &CelVersion) -> CelInt {
        (this.0.major as i64).into()
    }
    fn minor(this: &CelVersion) -> CelInt {
        (this.0.minor as i64).into()
    }
    fn patch(this: &CelVersion) -> CelInt {
        (this.0.patch as i64).into()
    }
    add_overload!(env, fn semver: (CelString) -> Result<CelVersion>)?;
    add_overload!(env, fn normalized_semver: (CelString, CelBool) -> Result<CelVersion>, name = "semver")?;
    add_overload!(env, fn is_semver: (CelString) -> CelBool)?;
    add_overload!(env, fn is_normalized_semver: (CelString, CelBool) -> CelBool, name = "isSemver")?;
    add_member_overload!(env, fn major: (CelVersion) -> CelInt)?;
    add_member_overload!(env, fn minor: (CelVersion) -> CelInt)?;
    add_member_overload!(env, fn patch: (CelVersion) -> CelInt)?;
    add_version_comparisons(env)
}

pub fn parse_version(text: &str) -> Result<CelVersion, ExecutionError> {
    text.parse().map(CelVersion).map_err(|error| ExecutionError::function_error("semver", error))
}

/// Without a leading `v` and leading zeros, and with all three numbers.
fn normalized(version: &str) -> String {
    let parts = version.strip_prefix('v').unwrap_or(version).splitn(3, '.').chain(["0", "0"]).take(3);
    let parts = parts.map(|part| match part.trim_start_matches('0') {
        rest if rest.starts_with(|first: char| first.is_ascii_digit()) || part.is_empty() => rest.to_owned(),
        rest => format!("0{rest}"),
    });
    parts.collect::<Vec<_>>().join(".")
}
