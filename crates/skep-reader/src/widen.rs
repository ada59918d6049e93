//! The type that holds a column's values from files that disagree on it.

use skep_core::{Column, Type, fold_case};

const MAX_PRECISION: u8 = 38;

/// The narrowest type that both widen to, if there is one.
pub fn widen(old: &Type, new: &Type) -> Option<Type> {
    use Type::*;
    let inner =
        |old: &Column, new: &Column| Some(Column { ty: widen(&old.ty, &new.ty)?, ..new.clone() });
    Some(match (old, new) {
        _ if old == new => new.clone(),
        (Array(old), Array(new)) => Array(Box::new(inner(old, new)?)),
        (Map { key: old_key, value: old_value }, Map { key, value }) => {
            Map { key: Box::new(inner(old_key, key)?), value: Box::new(inner(old_value, value)?) }
        }
        (Struct(old), Struct(new)) => {
            let mut fields = old.clone();
            for field in new {
                match fields
                    .iter_mut()
                    .find(|known| fold_case(&known.name) == fold_case(&field.name))
                {
                    Some(known) => *known = inner(known, field)?,
                    None => fields.push(field.clone()),
                }
            }
            Struct(fields)
        }
        (Char(old), Char(new)) => Char(*old.max(new)),
        (Char(old) | Varchar(old), Char(new) | Varchar(new)) => Varchar(*old.max(new)),
        (Char(_) | Varchar(_) | String, Char(_) | Varchar(_) | String) => String,
        (Float | Double, other) | (other, Float | Double) => {
            (matches!(other, Float | Double) || digits(other).is_some()).then_some(Double)?
        }
        (Decimal { .. }, _) | (_, Decimal { .. }) => {
            let (old, new) = (digits(old)?, digits(new)?);
            let (whole, scale) = (old.0.max(new.0), old.1.max(new.1));
            Decimal { precision: (whole + scale).min(MAX_PRECISION), scale: scale as i8 }
        }
        _ => if digits(old)? > digits(new)? { old } else { new }.clone(),
    })
}

/// The most digits that an exact number has before and after its point.
fn digits(ty: &Type) -> Option<(u8, u8)> {
    Some(match *ty {
        Type::TinyInt => (3, 0),
        Type::SmallInt => (5, 0),
        Type::Int => (10, 0),
        Type::BigInt => (19, 0),
        Type::Decimal { precision, scale } => (precision - scale as u8, scale as u8),
        _ => return None,
    })
}
