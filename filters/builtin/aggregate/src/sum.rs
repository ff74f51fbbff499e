use weir::Value;
use weir_filter_common::Number;

/// A sum that is exact for as long as its terms are integers.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    integers: i128,
    floats: Option<f64>,
}

impl Sum {
    /// How many of a ledger's numbers it takes. Zeros are an empty sum.
    pub const NUMBERS: usize = 4;

    /// A number, or one written as text. What logs write for "no value" adds nothing.
    pub fn of(value: Option<Value>) -> Option<Sum> {
        Some(match Number::of(value)? {
            Number::Absent => Sum::default(),
            Number::Integer(integers) => Sum { integers, floats: None },
            Number::Float(float) => Sum { integers: 0, floats: Some(float) },
        })
    }

    pub fn plus(self, other: Sum) -> Sum {
        let floats = self.floats.into_iter().chain(other.floats).reduce(|a, b| a + b);
        Sum { integers: self.integers.saturating_add(other.integers), floats }
    }

    pub fn value(self) -> Value<'static> {
        match (self.floats, self.integers.try_into(), self.integers.try_into()) {
            (None, Ok(number), _) => Value::Int(number),
            (None, _, Ok(number)) => Value::BigInt(number),
            (floats, ..) => Value::Float(self.integers as f64 + floats.unwrap_or_default()),
        }
    }

    pub fn from_numbers([low, high, has_floats, floats]: [u64; Sum::NUMBERS]) -> Sum {
        let floats = (has_floats != 0).then(|| f64::from_bits(floats));
        Sum { integers: i128::from(high) << 64 | i128::from(low), floats }
    }

    pub fn to_numbers(self) -> [u64; Sum::NUMBERS] {
        let (has_floats, floats) = (self.floats.is_some(), self.floats.unwrap_or_default());
        [self.integers as u64, (self.integers >> 64) as u64, has_floats.into(), floats.to_bits()]
    }
}
