//! Column names as files and users spell them.

use icu_normalizer::ComposingNormalizerBorrowed;
use itertools::Itertools;
use skep_core::fold_case;

/// A header's cell as a name. One that is wrapped over lines is put on one.
pub(crate) fn tidy(name: &str) -> String {
    name.split(char::is_control).map(str::trim).filter(|part| !part.is_empty()).join(" ")
}

/// What `Order ID`, `order_id` and `orderId` have in common.
pub(crate) fn loose(name: &str) -> String {
    let mut name = fold_case(&ComposingNormalizerBorrowed::new_nfc().normalize(name));
    name.retain(|character| !character.is_whitespace() && !"_-.".contains(character));
    name
}

/// The position of the name that is `wanted` in any case, or else of the only one that is in any spacing.
pub(crate) fn find<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    wanted: &str,
) -> Option<usize> {
    let (folded, loosened) = (fold_case(wanted), loose(wanted));
    let exact = names.clone().position(|name| fold_case(name) == folded);
    exact.or_else(|| names.positions(|name| loose(name) == loosened).exactly_one().ok())
}
