use weir::Value;

/// A field's number, which may be written as text.
#[derive(Clone, Copy)]
pub enum Number {
    /// There is no field, or it has what logs write for "no value".
    Absent,
    /// Of at most 64 bits, apart from its sign.
    Integer(i128),
    /// Finite.
    Float(f64),
}

impl Number {
    /// `None` if the value is something else.
    #[inline]
    pub fn of(value: Option<Value>) -> Option<Number> {
        let float = |float: f64| float.is_finite().then_some(Number::Float(float));
        match value {
            None | Some(Value::Nil | Value::Str("" | "-")) => Some(Number::Absent),
            Some(Value::Int(number)) => Some(Number::Integer(number.into())),
            Some(Value::BigInt(number)) => Some(Number::Integer(number.into())),
            Some(Value::Float(number)) => float(number),
            Some(Value::Str(text)) => match text.parse::<i128>() {
                Ok(number) if number.unsigned_abs() <= u64::MAX.into() => {
                    Some(Number::Integer(number))
                }
                _ => float(text.parse().ok()?),
            },
            _ => None,
        }
    }
}
