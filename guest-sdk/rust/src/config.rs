//! Types for a module's configuration.

use crate::bindings::weir::plugin::types as wit;
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer};
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;
use weir_record::{Fields, Limits, Raw};

/// Why a configuration is refused. weir shows the line of the key.
#[derive(Debug)]
pub struct ConfigError {
    key: Vec<String>,
    message: String,
}

impl ConfigError {
    /// An error about the configuration as a whole.
    pub fn new(message: impl Display) -> ConfigError {
        ConfigError { key: Vec::new(), message: message.to_string() }
    }

    /// An error about one option.
    pub fn at(key: &str, message: impl Display) -> ConfigError {
        ConfigError::new(message).inside(key)
    }

    /// The same error, as seen from the map or array that holds the value under `key`.
    pub fn inside(mut self, key: impl Display) -> ConfigError {
        self.key.insert(0, key.to_string());
        self
    }
}

/// Makes a module from the configuration that the host gives.
pub(crate) fn build<C: de::DeserializeOwned, T>(
    config: &[u8],
    new: impl FnOnce(C) -> Result<T, ConfigError>,
) -> Result<T, wit::ConfigError> {
    let config = weir_record::validate_record(config, Limits::WIDEST).map_err(ConfigError::new);
    let module = config.and_then(crate::de::config).and_then(new);
    module.map_err(|ConfigError { key, message }| wit::ConfigError { key, message })
}

impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.key[..] {
            [] => f.write_str(&self.message),
            key => write!(f, "`{}`: {}", key.join("."), self.message),
        }
    }
}

impl std::error::Error for ConfigError {}

impl de::Error for ConfigError {
    fn custom<T: Display>(message: T) -> ConfigError {
        ConfigError::new(message)
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> ConfigError {
        // That one stands for the words after a node's name, and is never written.
        let known: Vec<_> = known.iter().copied().filter(|known| *known != "args").collect();
        let nearest =
            known.iter().map(|known| (strsim::damerau_levenshtein(name, known), known)).min();
        ConfigError::new(match nearest {
            None => format!("unknown option `{name}`: none is taken here"),
            Some((distance, nearest)) if distance <= 1 + name.len() / 4 => {
                format!("unknown option `{name}`: did you mean `{nearest}`?")
            }
            Some(_) => format!("unknown option `{name}`: the choices are {}", known.join(", ")),
        })
    }

    fn missing_field(name: &'static str) -> ConfigError {
        ConfigError::new(format_args!("`{name}` is needed here"))
    }
}

/// The configuration of a module that takes none.
#[derive(serde::Deserialize)]
pub struct NoConfig {}

/// An option whose text is read with `FromStr`, such as `Parsed<Regex>` or `Parsed<Path>`.
#[derive(Clone, Debug)]
pub struct Parsed<T>(pub T);

impl<T> Deref for Parsed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Parsed).map_err(de::Error::custom)
    }
}

/// A duration above zero, such as `"250ms"`, `"10s"`, `"1h30m"` or `"7d"`.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let duration = humantime::parse_duration(&String::deserialize(deserializer)?).ok();
        let needed = || de::Error::custom("a duration above zero is needed here, such as \"10s\"");
        duration.filter(|duration| !duration.is_zero()).map(Span).ok_or_else(needed)
    }
}

/// A number of bytes above zero, such as `4096`, `"64KiB"` or `"1MB"`.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub usize);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        #[serde(untagged)]
        enum Written {
            Bytes(u64),
            Text(Parsed<bytesize::ByteSize>),
        }
        let bytes = match Written::deserialize(deserializer) {
            Ok(Written::Bytes(bytes)) => bytes,
            Ok(Written::Text(size)) => size.as_u64(),
            Err(_) => 0,
        };
        let needed =
            || de::Error::custom("a size from 1B to 2GiB is needed here, such as \"1MiB\"");
        (1..=2 << 30).contains(&bytes).then_some(Size(bytes as usize)).ok_or_else(needed)
    }
}

/// A map of any values, in the order in which they are written.
#[derive(Clone, Debug)]
pub struct Map(Vec<u8>);

impl Map {
    /// Asks weir's deserializer for a value as it is encoded.
    pub(crate) const RAW: &str = "$weir::raw";

    /// Its keys and values.
    #[inline]
    pub fn fields(&self) -> Fields<'_> {
        // SAFETY: the bytes were validated when the map was made.
        unsafe { Raw::trusted(&self.0) }.reader().peek_record().fields()
    }

    /// Its keys, each with its value as `read` gives it. An error gets the key's line.
    pub fn read<'a, T>(
        &'a self,
        mut read: impl FnMut(&'a str, Raw<'a>) -> Result<T, ConfigError>,
    ) -> Result<Vec<T>, ConfigError> {
        let fields = self.fields();
        fields
            .map(|field| read(field.key, field.value).map_err(|error| error.inside(field.key)))
            .collect()
    }
}

impl<'de> Deserialize<'de> for Map {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(Map::RAW, Encoded)
    }
}

struct Encoded;

impl de::Visitor<'_> for Encoded {
    type Value = Map;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Map, E> {
        let valid = weir_record::validate_record(bytes, Limits::WIDEST);
        valid
            .map(|_| Map(bytes.to_vec()))
            .map_err(|_| E::custom("one block is needed here: { name value }"))
    }
}

/// The words of an option, whether it is written `a 1 2`, or `a 1` and `a 2`, or both ways.
#[derive(Clone, Debug)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> List<T> {
        List(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Flatten(PhantomData))
    }
}

struct Flatten<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Flatten<T> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("one or more words")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<List<T>, E> {
        Ok(List(vec![T::deserialize(text.into_deserializer())?]))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<List<T>, A::Error> {
        Ok(List(vec![T::deserialize(crate::de::Block(map))?]))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<List<T>, A::Error> {
        let mut all = Vec::new();
        while let Some(List(more)) = items.next_element()? {
            all.extend(more);
        }
        Ok(List(all))
    }
}
