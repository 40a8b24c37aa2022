//! The variable `device`.

use std::collections::HashMap;

use cel::ExecutionError;
use cel::common::traits::{Container, Indexer, Iterable, Sizer};
use cel::common::types::{CelBool, CelInt, CelMap, CelMapKey, CelString, Type};
use cel::common::value::{CowVal, Val};

use super::functions::{CelQuantity, parse_version};
use crate::model::k8s::{Attribute, Device};
use crate::model::{Map, Text};

type Entries = HashMap<CelMapKey<'static>, Box<dyn Val>>;

pub fn of(driver: &Text, device: &Device) -> Box<dyn Val> {
    let capacity = by_domain(driver, &device.capacity, |it| Some(Box::new(CelQuantity(it.value))));
    let fields: [(_, Box<dyn Val>); 4] = [
        ("driver", Box::new(CelString::from(driver.to_string()))),
        ("allowMultipleAllocations", Box::new(CelBool::from(device.is_shareable))),
        ("attributes", Box::new(by_domain(driver, &device.attributes, value_of))),
        ("capacity", Box::new(capacity)),
    ];
    Box::new(CelMap::from(fields.into_iter().map(|(name, value)| (name.into(), value)).collect::<Entries>()))
}

fn value_of(attribute: &Attribute) -> Option<Box<dyn Val>> {
    Some(match attribute {
        Attribute { int: Some(number), .. } => Box::new(CelInt::from(*number)),
        Attribute { flag: Some(flag), .. } => Box::new(CelBool::from(*flag)),
        Attribute { string: Some(text), .. } => Box::new(CelString::from(text.to_string())),
        Attribute { version, .. } => Box::new(parse_version(version.as_ref()?).ok()?),
    })
}

fn by_domain<V>(driver: &Text, named: &Map<V>, convert: impl Fn(&V) -> Option<Box<dyn Val>>) -> Domains {
    let mut domains = HashMap::<&str, Entries>::new();
    for (name, value) in named.iter() {
        let (domain, name) = name.split_once('/').unwrap_or((driver, name));
        domains.entry(domain).or_default().extend(convert(value).map(|value| (name.to_owned().into(), value)));
    }
    let entry = |(domain, names): (&str, Entries)| (domain.to_owned().into(), Box::new(CelMap::from(names)) as _);
    Domains(domains.into_iter().map(entry).collect::<Entries>().into())
}

/// A map in which an unknown domain is an empty map, although `in` says that it is absent.
#[derive(Clone, Debug)]
struct Domains(CelMap<'static>);

impl Val for Domains {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        <CelMap as Val>::cel_type()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        Some(&self.0)
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)> {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)> {
        Some(&self.0)
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        Some(&self.0)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.0.equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }
}

impl Indexer for Domains {
    fn get<'b, 'v>(&'b self, domain: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError> {
        match Indexer::get(&self.0, domain) {
            Err(ExecutionError::NoSuchKey(_)) => Ok(CowVal::owned(CelMap::from(Entries::new()))),
            found => found,
        }
    }

    fn steal<'v>(self: Box<Self>, domain: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError> {
        self.get(domain).map(CowVal::into_owned)
    }
}
