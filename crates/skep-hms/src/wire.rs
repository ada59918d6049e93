//! Thrift messages as trees of values. A struct keeps all its fields by number, so those that another
//! release of Hive adds or drops need no code.

use std::collections::BTreeMap;
use std::io::Read;

use skep_core::{Error, Result, error};
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier,
    TMapIdentifier, TMessageIdentifier, TOutputProtocol, TType,
};
use thrift::{ProtocolErrorKind, TConfiguration, new_protocol_error};

/// The most that one message may take.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// A value takes far more memory than it may have taken bytes.
const MAX_VALUES: usize = 4 << 20;
const MAX_DEPTH: usize = 32;

/// A Thrift value.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants are Thrift's types")]
pub enum Value {
    Bool(bool),
    I16(i16),
    I32(i32),
    I64(i64),
    /// A string or a binary.
    Bytes(Vec<u8>),
    /// A list or a set.
    List(Vec<Value>),
    Map(Vec<(Value, Value)>),
    Struct(Struct),
    /// Of a type that no field in use has.
    Other,
}

/// A struct's fields, by number.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Struct(pub BTreeMap<i16, Value>);

impl<const N: usize> From<[(i16, Value); N]> for Struct {
    fn from(fields: [(i16, Value); N]) -> Self {
        Self(fields.into())
    }
}

impl<const N: usize> From<[(i16, Value); N]> for Value {
    fn from(fields: [(i16, Value); N]) -> Self {
        Self::Struct(fields.into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

fn unexpected(what: &str) -> Error {
    error!(Io, "the Hive Metastore's reply lacks {what} where there should be one")
}

impl Value {
    /// An integer of any width.
    pub fn int(&self) -> Result<i64> {
        match *self {
            Self::I16(number) => Ok(number.into()),
            Self::I32(number) => Ok(number.into()),
            Self::I64(number) => Ok(number),
            _ => Err(unexpected("a number")),
        }
    }

    /// A binary.
    pub fn bytes(&self) -> Result<&[u8]> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(unexpected("a string")) }
    }

    /// A string.
    pub fn text(&self) -> Result<String> {
        String::from_utf8(self.bytes()?.into()).map_err(|_| unexpected("a UTF-8 string"))
    }

    /// The items of a list, each taken by `take`.
    pub fn list<'a, T>(&'a self, take: impl Fn(&'a Self) -> Result<T>) -> Result<Vec<T>> {
        match self {
            Self::List(items) => items.iter().map(take).collect(),
            _ => Err(unexpected("a list")),
        }
    }

    /// A struct.
    pub fn fields(&self) -> Result<&Struct> {
        if let Self::Struct(fields) = self { Ok(fields) } else { Err(unexpected("a struct")) }
    }

    fn thrift_type(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Bytes(_) => TType::String,
            Self::List(_) => TType::List,
            Self::Map(_) => TType::Map,
            Self::Struct(_) => TType::Struct,
            Self::Other => TType::I08,
        }
    }

    fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        let type_of = |first: Option<&Self>| first.map_or(TType::String, Self::thrift_type);
        match self {
            Self::Bool(flag) => out.write_bool(*flag),
            Self::I16(number) => out.write_i16(*number),
            Self::I32(number) => out.write_i32(*number),
            Self::I64(number) => out.write_i64(*number),
            Self::Bytes(bytes) => out.write_bytes(bytes),
            Self::List(items) => {
                out.write_list_begin(&TListIdentifier::new(
                    type_of(items.first()),
                    items.len() as i32,
                ))?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Self::Map(pairs) => {
                let (key, value) = pairs.first().map(|(key, value)| (key, value)).unzip();
                out.write_map_begin(&TMapIdentifier::new(
                    type_of(key),
                    type_of(value),
                    pairs.len() as i32,
                ))?;
                pairs.iter().try_for_each(|(key, value)| key.write(out).and(value.write(out)))
            }
            Self::Struct(fields) => fields.write(out),
            Self::Other => out.write_i8(0),
        }
    }
}

impl Struct {
    /// A field that must be there.
    pub fn get(&self, id: i16) -> Result<&Value> {
        self.0.get(&id).ok_or_else(|| unexpected(&format!("a field {id}")))
    }

    /// A string that may be left out.
    pub fn text(&self, id: i16) -> Result<Option<String>> {
        self.0.get(&id).map(Value::text).transpose()
    }

    /// As [`Value::list`]. One that is left out is empty.
    pub fn list<'a, T>(&'a self, id: i16, take: impl Fn(&'a Value) -> Result<T>) -> Result<Vec<T>> {
        self.0.get(&id).map_or(Ok(Vec::new()), |list| list.list(take))
    }

    /// The value of a key, in any case, in a map of strings.
    pub fn parameter(&self, id: i16, key: &str) -> Result<Option<String>> {
        let Some(Value::Map(pairs)) = self.0.get(&id) else { return Ok(None) };
        let is_it =
            |name: &Value| name.bytes().is_ok_and(|it| it.eq_ignore_ascii_case(key.as_bytes()));
        pairs.iter().find(|(name, _)| is_it(name)).map(|(_, value)| value.text()).transpose()
    }

    fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        for (id, value) in &self.0 {
            out.write_field_begin(&TFieldIdentifier::new("", value.thrift_type(), *id))?;
            value.write(out)?;
        }
        out.write_field_stop()
    }
}

/// The bytes of a call or a reply.
pub fn encode(head: &TMessageIdentifier, body: &Struct) -> thrift::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut out = TBinaryOutputProtocol::new(&mut bytes, true);
    out.write_message_begin(head)?;
    body.write(&mut out)?;
    Ok(bytes)
}

/// Reads one call or reply.
pub fn decode(from: impl Read) -> thrift::Result<(TMessageIdentifier, Struct)> {
    let limits = TConfiguration::builder()
        .max_message_size(Some(MAX_MESSAGE_BYTES))
        .max_string_size(Some(MAX_MESSAGE_BYTES))
        .max_container_size(Some(MAX_VALUES))
        .build()?;
    let mut from = from.take(MAX_MESSAGE_BYTES as u64);
    let mut input = TBinaryInputProtocol::with_config(&mut from, true, limits);
    let head = input.read_message_begin()?;
    match (Decoder { input: &mut input, values: 0 }).fields(0) {
        Err(_) if from.limit() == 0 => Err(too("long")),
        body => Ok((head, body?)),
    }
}

fn too(what: &str) -> thrift::Error {
    new_protocol_error(ProtocolErrorKind::SizeLimit, format!("the message is too {what}"))
}

struct Decoder<'a> {
    input: &'a mut dyn TInputProtocol,
    values: usize,
}

impl Decoder<'_> {
    fn fields(&mut self, depth: usize) -> thrift::Result<Struct> {
        let mut fields = Struct::default();
        loop {
            let field = self.input.read_field_begin()?;
            match field.id.filter(|_| field.field_type != TType::Stop) {
                Some(id) => fields.0.insert(id, self.value(field.field_type, depth + 1)?),
                None => return Ok(fields),
            };
        }
    }

    fn items(&mut self, ty: TType, count: i32, depth: usize) -> thrift::Result<Value> {
        (0..count).map(|_| self.value(ty, depth + 1)).collect::<Result<_, _>>().map(Value::List)
    }

    fn value(&mut self, ty: TType, depth: usize) -> thrift::Result<Value> {
        self.values += 1;
        if self.values > MAX_VALUES || depth > MAX_DEPTH {
            return Err(too(if depth > MAX_DEPTH { "deeply nested" } else { "long" }));
        }
        Ok(match ty {
            TType::Bool => Value::Bool(self.input.read_bool()?),
            TType::I16 => Value::I16(self.input.read_i16()?),
            TType::I32 => Value::I32(self.input.read_i32()?),
            TType::I64 => Value::I64(self.input.read_i64()?),
            TType::String => Value::Bytes(self.input.read_bytes()?),
            TType::Struct => Value::Struct(self.fields(depth)?),
            TType::List => {
                let list = self.input.read_list_begin()?;
                self.items(list.element_type, list.size, depth)?
            }
            TType::Set => {
                let set = self.input.read_set_begin()?;
                self.items(set.element_type, set.size, depth)?
            }
            TType::Map => {
                let map = self.input.read_map_begin()?;
                let [key, value] =
                    [map.key_type, map.value_type].map(|it| it.unwrap_or(TType::Stop));
                let pair = |_| Ok((self.value(key, depth + 1)?, self.value(value, depth + 1)?));
                Value::Map((0..map.size).map(pair).collect::<thrift::Result<_>>()?)
            }
            other => self.input.skip(other).map(|()| Value::Other)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use thrift::protocol::TMessageType;

    use super::*;

    fn message(body: &Struct) -> Vec<u8> {
        encode(&TMessageIdentifier::new("lock", TMessageType::Reply, 7), body).unwrap()
    }

    fn sample() -> Struct {
        let map = Value::Map(vec![("k".into(), Value::List(vec![Value::I64(-1)]))]);
        [(0, [(1, map), (2, Value::Bool(true)), (3, Value::I16(3)), (9, Value::Other)].into())]
            .into()
    }

    #[test]
    fn a_message_has_the_bytes_of_the_binary_protocol() {
        let bytes = message(&[(1, Value::I32(5))].into());
        assert_eq!(bytes, b"\x80\x01\0\x02\0\0\0\x04lock\0\0\0\x07\x08\0\x01\0\0\0\x05\0");
        assert_eq!(decode(&message(&sample())[..]).unwrap().1, sample());
    }

    #[test]
    fn a_cut_message_is_an_error_and_an_altered_one_is_no_panic() {
        let bytes = message(&sample());
        for at in 0..bytes.len() {
            assert!(decode(&bytes[..at]).is_err(), "{at}");
            for byte in (0..=17).chain([0x7f, 0x80, 0xff]) {
                let mut altered = bytes.clone();
                altered[at] = byte;
                let _ = decode(&altered[..]);
            }
        }
    }

    #[test]
    fn endless_messages_are_cut_off() {
        let head = message(&Struct::default());
        let head = &head[..head.len() - 1];
        // A field that is a struct, a field that is a boolean, and a string of 2 GiB.
        for (byte, cause) in [(12, "deeply nested"), (2, "too long")] {
            let error = decode(head.chain(std::io::repeat(byte))).unwrap_err();
            assert!(format!("{error:?}").contains(cause), "{error:?}");
        }
        let error = decode(head.chain(&b"\x0b\0\x01\x7f\xff\xff\xff"[..])).unwrap_err();
        assert!(format!("{error:?}").contains("exceeds"), "{error:?}");
    }
}
