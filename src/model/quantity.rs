//! Kubernetes quantities, exact and saturating.

use std::fmt;
use std::ops::{Add, Neg};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ObjectBuilder, Schema, SchemaType, Type};
use utoipa::{PartialSchema, ToSchema};

use super::Text;
use super::read::{Scalar, Token};

/// A Kubernetes quantity, such as `500m` or `4Gi`. It is held in thousandths of a unit,
/// rounded away from zero as the API server rounds resource lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

const MOST_MILLIS: i128 = i64::MAX as i128 * 1000;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// A text that is not a Kubernetes quantity.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a quantity; write it like 2, 0.5, 500m, 512Mi or 4Gi")]
pub struct BadQuantity(String);

impl Quantity {
    pub fn from_millis(millis: i64) -> Self {
        Self(millis.into())
    }

    pub fn from_units(units: i64) -> Self {
        Self(i128::from(units) * 1000)
    }

    pub fn millis(self) -> i64 {
        saturate(self.0)
    }

    /// Whole units, rounded up.
    pub fn units(self) -> i64 {
        match i64::try_from(self.0 + 999) {
            Ok(small) => small.div_euclid(1000),
            Err(_) => saturate((self.0 + 999).div_euclid(1000)),
        }
    }

    pub fn to_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    pub fn is_negative(self) -> bool {
        self.0 < 0
    }
}

fn saturate(amount: i128) -> i64 {
    amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).clamp(-MOST_MILLIS, MOST_MILLIS))
    }
}

impl Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl FromStr for Quantity {
    type Err = BadQuantity;

    fn from_str(text: &str) -> Result<Self, BadQuantity> {
        parse(text.trim()).ok_or_else(|| BadQuantity(text.chars().take(60).collect()))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) = unsigned.split_at(unsigned.bytes().take_while(|b| b.is_ascii_digit() || *b == b'.').count());
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if text.is_empty() || fraction.contains('.') {
        return None;
    }
    let (doublings, exponent) = scale(suffix)?;
    let millis = scaled(whole, fraction, doublings, exponent.saturating_add(3));
    Some(Quantity(if text.starts_with('-') { -millis } else { millis }))
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i64)> {
    let exponent = match suffix {
        "" => 0,
        "n" => -9,
        "u" => -6,
        "m" => -3,
        "k" => 3,
        "M" => 6,
        "G" => 9,
        "T" => 12,
        "P" => 15,
        "E" => 18,
        _ => match BINARY_SUFFIXES.iter().position(|binary| *binary == suffix) {
            Some(index) => return Some((10 * (index as u32 + 1), 0)),
            None => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
        },
    };
    Some((0, exponent))
}

/// `whole.fraction` × 2^`doublings` × 10^`exponent`, rounded up, for any number of digits.
fn scaled(whole: &str, fraction: &str, doublings: u32, exponent: i64) -> i128 {
    let digits = || whole.bytes().chain(fraction.bytes()).map(|digit| u64::from(digit - b'0'));
    let count = (whole.len() + fraction.len()) as i64;
    let point = exponent.saturating_add(whole.len() as i64);
    let before_point = point.clamp(0, count) as usize;

    // Long multiplication of the digits after the point, from the right. The carry is their whole part.
    let mut carry = 0u64;
    let mut inexact = false;
    let leading_zeros = std::iter::repeat_n(0, point.clamp(-20, 0).unsigned_abs() as usize);
    for digit in digits().rev().take(count as usize - before_point).chain(leading_zeros) {
        let product: u64 = (digit << doublings) + carry;
        inexact |= !product.is_multiple_of(10);
        carry = product / 10;
    }
    let trailing_zeros = std::iter::repeat_n(0, point.saturating_sub(count).clamp(0, 25) as usize);
    let integer = digits()
        .take(before_point)
        .chain(trailing_zeros)
        .fold(0, |sum: i128, digit| (sum * 10 + i128::from(digit)).min(MOST_MILLIS));
    if integer > MOST_MILLIS >> doublings {
        return MOST_MILLIS;
    }
    ((integer << doublings) + i128::from(carry) + i128::from(inexact)).min(MOST_MILLIS)
}

/// The shortest exact form.
impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(formatter, "{}m", self.0);
        }
        let units = self.0 / 1000;
        let binary = BINARY_SUFFIXES.iter().zip(1..).map(|(suffix, power)| (*suffix, 1i128 << (10 * power)));
        let decimal = [("M", 1_000_000), ("G", 1_000_000_000), ("T", 1_000_000_000_000)];
        match binary.chain(decimal).filter(|(_, size)| units != 0 && units % size == 0).max_by_key(|unit| unit.1) {
            Some((suffix, size)) => write!(formatter, "{}{suffix}", units / size),
            None => write!(formatter, "{units}"),
        }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::read::deserialize(deserializer)
    }
}

impl Scalar for Quantity {
    const EXPECTED: &str = "a quantity such as 500m or 4Gi";

    fn from_token(token: Token) -> Result<Self, String> {
        let quantity: Self = token.text().parse().map_err(|error: BadQuantity| error.to_string())?;
        if quantity.is_negative() { Err(format!("{quantity} is negative")) } else { Ok(quantity) }
    }
}

impl PartialSchema for Quantity {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(SchemaType::from_iter([Type::String, Type::Number]))
            .description(Some("A Kubernetes quantity."))
            .pattern(Some(r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,9})?$"))
            .minimum(Some(0))
            .examples(["500m", "4Gi"])
            .into()
    }
}

impl ToSchema for Quantity {}

/// A quantity as a node group declares it. A bad one invalidates that group, not the request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct DeclaredQuantity(pub Text);

impl From<Quantity> for DeclaredQuantity {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.to_string().into())
    }
}

impl Scalar for DeclaredQuantity {
    const EXPECTED: &str = Quantity::EXPECTED;

    fn from_token(token: Token) -> Result<Self, String> {
        Ok(Self(Text::new(&token.text())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(text: &str) -> i128 {
        text.parse::<Quantity>().unwrap().0
    }

    #[test]
    fn reads_every_form_exactly() {
        let cases = [
            ("1", 1000),
            (".5", 500),
            ("5.", 5000),
            (" +100m ", 100),
            ("0.0015", 2),
            ("1n", 1),
            ("1E3", 1_000_000),
            ("1e-400", 1),
            ("0e400", 0),
            ("1.5Gi", 1_610_612_736_000),
            ("0.1Ki", 102_400),
            ("0.00001Ki", 11),
            ("1E", 1_000_000_000_000_000_000_000),
            ("4294967297", 4_294_967_297_000),
            ("1.000000000000000000000000000000000000000000001", 1001),
            ("Mi", 0),
            ("-1.5", -1500),
        ];
        for (text, expected) in cases {
            assert_eq!(millis(text), expected, "{text}");
            assert_eq!(millis(&Quantity(expected).to_string()), expected, "{text}");
        }
    }

    #[test]
    fn saturates() {
        for text in ["1e30", "9999Ei", "1e9223372036854775807", &"9".repeat(500)] {
            assert_eq!(text.parse::<Quantity>().unwrap().units(), i64::MAX, "{text}");
        }
    }

    #[test]
    fn refuses_what_the_api_server_refuses() {
        for text in ["", "1K", "1ki", "1KiB", "1 Gi", "1,5", "1.2.3", "1e", "four"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
