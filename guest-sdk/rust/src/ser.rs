//! The lazy view as a serde value, for any format that an output wants to write.

use crate::Event;
use serde::{Serialize, Serializer};
use weir_record::{Field, Raw, Value};

/// An event serialises as its record: `serde_json::to_string(&event)`.
impl Serialize for Event<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields().iter().copied().map(member))
    }
}

struct Serialized<'a>(Raw<'a>);

fn member(field: Field<'_>) -> (&str, Serialized<'_>) {
    (field.key, Serialized(field.value))
}

impl Serialize for Serialized<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.value() {
            Value::Nil => serializer.serialize_unit(),
            Value::Bool(value) => serializer.serialize_bool(value),
            Value::Int(number) => serializer.serialize_i64(number),
            Value::BigInt(number) => serializer.serialize_u64(number),
            Value::Float(number) => serializer.serialize_f64(number),
            Value::Str(text) => serializer.serialize_str(text),
            Value::Bin(bytes) | Value::Ext(_, bytes) => serializer.serialize_bytes(bytes),
            Value::Array(array) => serializer.collect_seq(array.items().map(Serialized)),
            Value::Map(map) => serializer.collect_map(map.fields().map(member)),
        }
    }
}
