//! Top-level Kubernetes objects, and lists of them.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::Serialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ArrayBuilder, ObjectBuilder, OneOfBuilder, Ref, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::model::api::limits;
use crate::model::read::{Items, Key, Read, Reader, Seed, Skipped};

/// A top-level Kubernetes object.
pub trait Object: Read + Clone + PartialEq + Serialize {
    const KIND: &str;

    /// The `kind` that the object states, if it does.
    fn stated_kind(&self) -> &str;

    /// The namespace, empty if the kind has none, and the name.
    fn id(&self) -> (&str, &str);

    /// How many objects it stands for.
    fn copies(&self) -> usize {
        1
    }

    /// `namespace/name`, or just the name.
    fn key(&self) -> String {
        match self.id() {
            ("", name) => name.to_owned(),
            (namespace, name) => format!("{namespace}/{name}"),
        }
    }
}

/// Implements [`Object`] for a type, and names a list of it.
macro_rules! top_level {
    ($type:ident, $list:ident, kind: $kind:literal, namespaced: $namespaced:literal $(, copies: $copies:expr)?) => {
        impl $crate::model::k8s::Object for $type {
            const KIND: &str = $kind;

            fn stated_kind(&self) -> &str {
                &self.kind
            }

            fn id(&self) -> (&str, &str) {
                let namespace = self.metadata.namespace.as_str();
                let namespace = if namespace.is_empty() { "default" } else { namespace };
                (if $namespaced { namespace } else { "" }, &self.metadata.name)
            }

            $(fn copies(&self) -> usize {
                $copies(self)
            })?
        }

        #[doc = concat!($kind, " objects.")]
        pub type $list = $crate::model::k8s::Objects<$type>;
    };
}

/// Objects of one kind: an array, or a `List` as kubectl prints it.
#[derive(Clone, Debug, Default)]
pub struct Objects<T> {
    items: Vec<Arc<T>>,
    in_list: bool,
}

impl<T> Objects<T> {
    /// The JSON pointer of an item, from the field that holds them.
    pub fn pointer(&self, index: usize) -> String {
        format!("{}/{index}", if self.in_list { "/items" } else { "" })
    }

    pub fn each(&self) -> impl Iterator<Item = &T> + Clone {
        self.items.iter().map(|item| &**item)
    }
}

impl<T: PartialEq> PartialEq for Objects<T> {
    fn eq(&self, other: &Self) -> bool {
        self.items == other.items
    }
}

impl<T> Deref for Objects<T> {
    type Target = Vec<Arc<T>>;

    fn deref(&self) -> &Self::Target {
        &self.items
    }
}

impl<T> DerefMut for Objects<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.items
    }
}

impl<T> FromIterator<Arc<T>> for Objects<T> {
    fn from_iter<I: IntoIterator<Item = Arc<T>>>(items: I) -> Self {
        Self { items: items.into_iter().collect(), in_list: false }
    }
}

impl<T: Serialize> Serialize for Objects<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.items.serialize(serializer)
    }
}

/// Copies share their memory, but the work on each grows with its size. This many are charged like one whole object.
const COPIES_PER_WHOLE: usize = 16;

/// One object, checked for its kind and name, and named in the near misses found inside it.
#[derive(Default)]
pub struct Checked<T>(pub Arc<T>);

impl<T: Object> Read for Checked<T> {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        let before = reader.near_misses.len();
        let charged_before = reader.charged();
        let object = Arc::<T>::read(deserializer, reader)?;
        // Too many copies get an error of their own.
        if (2..=limits::PODS).contains(&object.copies()) {
            let each = (reader.charged() - charged_before) / COPIES_PER_WHOLE;
            reader.within("replicas", |reader| reader.charge_bytes(each.saturating_mul(object.copies())))?;
        }
        let kind = object.stated_kind();
        if !kind.is_empty() && kind != T::KIND {
            return reader.within("kind", |_| Err(D::Error::custom(format!("expected a {}, not {kind:?}", T::KIND))));
        }
        if object.id().1.is_empty() {
            let nameless = |_: &mut Reader| Err(D::Error::custom(format!("the {} has no name", T::KIND)));
            return reader.within("metadata", |reader| reader.within("name", nameless));
        }
        if reader.near_misses.len() > before {
            // No real name is that long, and each near miss gets a copy.
            let name = format!("{} {:.600}", T::KIND, object.key());
            reader.near_misses[before..].iter_mut().for_each(|miss| miss.object.clone_from(&name));
        }
        Ok(Self(object))
    }
}

impl<T: Object> Read for Objects<T> {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Seed::<Self>::new(reader))
    }
}

impl<'de, T: Object> Visitor<'de> for Seed<'_, Objects<T>> {
    type Value = Objects<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "an array or a List of {} objects", T::KIND)
    }

    fn visit_unit<E>(self) -> Result<Objects<T>, E> {
        Ok(Objects::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Objects<T>, A::Error> {
        Ok(Seed::<Items<Checked<T>>>::new(self.0).visit_seq(items)?.into_iter().map(|item| item.0).collect())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Objects<T>, A::Error> {
        let mut items: Option<Vec<Checked<T>>> = None;
        while let Some(Key(key)) = map.next_key()? {
            match &*key {
                "items" => items = Some(self.0.value(&mut map, "items")?),
                _ => map.next_value().map(|Skipped| ())?,
            }
        }
        let items = items.ok_or_else(|| A::Error::custom("expected an array, or a List with `items`"))?;
        Ok(Objects { items: items.into_iter().map(|item| item.0).collect(), in_list: true })
    }
}

impl<T: Object + ToSchema> PartialSchema for Objects<T> {
    fn schema() -> RefOr<Schema> {
        let array = || ArrayBuilder::new().items(Ref::from_schema_name(T::name()));
        let list = ObjectBuilder::new().property("items", array()).required("items");
        let about = format!("{} objects: an array, or a List as kubectl prints it.", T::KIND);
        Schema::OneOf(OneOfBuilder::new().item(array()).item(list).description(Some(about)).build()).into()
    }
}

impl<T: Object + ToSchema> ToSchema for Objects<T> {
    fn name() -> Cow<'static, str> {
        format!("{}List", T::name()).into()
    }

    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        T::schemas(schemas);
        let RefOr::T(Schema::Object(mut object)) = T::schema() else { return };
        // As `Checked` has it. The metadata of a template, which has the same type, needs no name.
        let text = || ObjectBuilder::new().schema_type(Type::String);
        object.properties.insert("kind".into(), text().enum_values(Some([T::KIND])).into());
        object.required.push("metadata".into());
        if let Some(RefOr::Ref(metadata)) = object.properties.get_mut("metadata")
            && let Some((name, RefOr::T(Schema::Object(mut named)))) =
                schemas.iter().find(|(name, _)| metadata.ref_location.ends_with(&format!("/{name}"))).cloned()
        {
            named.properties.insert("name".into(), text().min_length(Some(1)).into());
            named.required.push("name".into());
            *metadata = Ref::from_schema_name(format!("Named{name}"));
            schemas.push((format!("Named{name}"), named.into()));
        }
        schemas.push((T::name().into(), object.into()));
    }
}
