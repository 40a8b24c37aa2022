//! Reads on-demand prices from the Price List API, and spot prices from their history.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::ec2::Items;
use super::query::Query;
use crate::cloud::error::CallError;
use crate::model::Time;

const PRODUCTS: &str = "pricing:GetProducts";
const SPOT_HISTORY: &str = "ec2:DescribeSpotPriceHistory";

replies! {
    struct History {
        spot_price_history_set: Items<SpotPrice>,
    }
    struct SpotPrice {
        availability_zone: String,
        spot_price: f64,
        timestamp: String,
    }
}

/// Dollars an hour, with shared tenancy.
pub async fn on_demand(query: &Query, instance_type: &str, is_windows: bool) -> Result<f64, CallError> {
    let filters = [
        ("instanceType", instance_type),
        ("regionCode", query.region()),
        ("operatingSystem", if is_windows { "Windows" } else { "Linux" }),
        ("licenseModel", "No License required"),
        ("preInstalledSw", "NA"),
        ("capacitystatus", "Used"),
        ("marketoption", "OnDemand"),
    ];
    let filters = filters.map(|(field, value)| json!({"Type": "TERM_MATCH", "Field": field, "Value": value}));
    let answer = query.call_json(PRODUCTS, &json!({"ServiceCode": "AmazonEC2", "Filters": filters})).await?;
    least_price(&answer).ok_or_else(|| CallError::not_found(PRODUCTS, &format!("a price for {instance_type}")))
}

/// Each product is JSON inside a string. Of the tenancies, shared is the cheapest, a dedicated host's instances are listed
/// as free, and bare metal may be listed only as dedicated.
fn least_price(answer: &Value) -> Option<f64> {
    let members =
        |object: &Value| object.as_object().into_iter().flat_map(|it| it.values().cloned()).collect::<Vec<_>>();
    let products = answer["PriceList"].as_array()?.iter().filter_map(|it| serde_json::from_str(it.as_str()?).ok());
    let terms = products.flat_map(|product: Value| members(&product["terms"]["OnDemand"]));
    let dimensions = terms.flat_map(|term| members(&term["priceDimensions"]));
    let prices = dimensions.filter_map(|dimension| dimension["pricePerUnit"]["USD"].as_str()?.parse().ok());
    prices.filter(|price| is_plausible(*price)).reduce(f64::min)
}

/// The present price, by zone.
pub async fn spot(query: &Query, instance_type: &str, is_windows: bool) -> Result<BTreeMap<String, f64>, CallError> {
    // A history that starts now holds the last change before it.
    let now = format!("{:.0}", Time::now());
    let system = if is_windows { "Windows" } else { "Linux/UNIX" };
    let parameters = [("InstanceType.1", instance_type), ("ProductDescription.1", system), ("StartTime", &now)];
    let mut changes = query.call::<History>(SPOT_HISTORY, &parameters).await?.spot_price_history_set.item;
    changes.retain(|change| is_plausible(change.spot_price));
    changes.sort_by(|a, b| a.timestamp.cmp(&b.timestamp));
    Ok(changes.into_iter().map(|change| (change.availability_zone, change.spot_price)).collect())
}

fn is_plausible(price: f64) -> bool {
    price > 0.0 && price < 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shared_tenancys_price_is_found_among_the_products() {
        let product = |price: &str| {
            let dimensions = json!({"A.B.C": {"unit": "Hrs", "pricePerUnit": {"USD": price}}});
            json!({"terms": {"OnDemand": {"A.B": {"priceDimensions": dimensions}}, "Reserved": {}}}).to_string()
        };
        let answer = json!({"PriceList": [product("0.2040000000"), product("0.0000000000"), product("0.1920000000")]});
        assert_eq!(least_price(&answer), Some(0.192));
        assert_eq!(least_price(&json!({"PriceList": ["{}", "not JSON", product("NaN")]})), None);
    }
}
