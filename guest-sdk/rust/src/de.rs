//! Serde types from the lazy view. Errors carry the path to the value.

use crate::ConfigError as Error;
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Visitor};
use weir_record::{Field, Fields, Raw, Value};

/// Reads a record, ignoring fields that the type does not have.
pub fn event<'a, T: Deserialize<'a>>(raw: Raw<'a>) -> Result<T, Error> {
    T::deserialize(Deserializer { raw, config: false })
}

/// Reads a configuration: an unknown key is an error, and a lone value serves as a list.
pub fn config<'a, T: Deserialize<'a>>(raw: Raw<'a>) -> Result<T, Error> {
    T::deserialize(Deserializer { raw, config: true })
}

#[derive(Clone, Copy)]
struct Deserializer<'a> {
    raw: Raw<'a>,
    config: bool,
}

impl<'a> de::Deserializer<'a> for Deserializer<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let config = self.config;
        match self.raw.value() {
            Value::Nil => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Int(number) => visitor.visit_i64(number),
            Value::BigInt(number) => visitor.visit_u64(number),
            Value::Float(number) => visitor.visit_f64(number),
            Value::Str(text) => visitor.visit_borrowed_str(text),
            Value::Bin(bytes) | Value::Ext(_, bytes) => visitor.visit_borrowed_bytes(bytes),
            Value::Array(array) => {
                visitor.visit_seq(Items { items: array.items().enumerate(), config })
            }
            Value::Map(map) => {
                visitor.visit_map(Members { fields: map.fields(), current: None, config })
            }
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.raw.value() {
            Value::Nil => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.config && !matches!(self.raw.value(), Value::Array(_)) {
            return visitor.visit_seq(Lone(Some(self)));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _name: &str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.config
            && let Value::Map(map) = self.raw.value()
            && let Some(Field { key, .. }) = map.fields().find(|field| !known.contains(&field.key))
        {
            return Err(<Error as de::Error>::unknown_field(key, known).inside(key));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match name {
            crate::Map::RAW => visitor.visit_borrowed_bytes(self.raw.bytes()),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _name: &str,
        _variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.raw.value() {
            Value::Str(text) => visitor.visit_enum(BorrowedStrDeserializer::new(text)),
            Value::Map(map) => {
                let members = Members { fields: map.fields(), current: None, config: self.config };
                visitor.visit_enum(de::value::MapAccessDeserializer::new(members))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct tuple tuple_struct map identifier
    }
}

struct Lone<'a>(Option<Deserializer<'a>>);

impl<'a> de::SeqAccess<'a> for Lone<'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.0.take().map(|value| seed.deserialize(value)).transpose()
    }
}

struct Items<I> {
    items: I,
    config: bool,
}

impl<'a, I: Iterator<Item = (usize, Raw<'a>)>> de::SeqAccess<'a> for Items<I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((index, raw)) = self.items.next() else { return Ok(None) };
        let item = seed.deserialize(Deserializer { raw, config: self.config });
        item.map(Some).map_err(|error| error.inside(index))
    }
}

struct Members<'a> {
    fields: Fields<'a>,
    current: Option<Field<'a>>,
    config: bool,
}

impl<'a> de::MapAccess<'a> for Members<'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.current = self.fields.next();
        let Some(Field { key, .. }) = self.current else { return Ok(None) };
        seed.deserialize(BorrowedStrDeserializer::<Error>::new(key))
            .map(Some)
            .map_err(|error| error.inside(key))
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let Field { key, value } =
            self.current.take().expect("serde asks for a key before its value");
        seed.deserialize(Deserializer { raw: value, config: self.config })
            .map_err(|error| error.inside(key))
    }
}

/// A map that a visitor has been given, to be read as a type that knows no other keys than its own.
pub struct Block<A>(pub A);

impl<'a, A: de::MapAccess<'a>> de::Deserializer<'a> for Block<A> {
    type Error = A::Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self.0)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _name: &str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        visitor.visit_map(Known { inner: self.0, known })
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _name: &str,
        _variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        visitor.visit_enum(de::value::MapAccessDeserializer::new(self.0))
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map identifier ignored_any
    }
}

/// A map, or the reader of one of its keys, that refuses any key but these.
struct Known<T> {
    inner: T,
    known: &'static [&'static str],
}

impl<'a, A: de::MapAccess<'a>> de::MapAccess<'a> for Known<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(Known { inner: seed, known: self.known })
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(seed)
    }
}

impl<'a, S: DeserializeSeed<'a>> DeserializeSeed<'a> for Known<S> {
    type Value = S::Value;

    fn deserialize<D: de::Deserializer<'a>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        let key = String::deserialize(deserializer)?;
        match self.known.iter().find(|known| **known == key) {
            Some(known) => self.inner.deserialize(BorrowedStrDeserializer::new(known)),
            None => Err(de::Error::unknown_field(&key, self.known)),
        }
    }
}
