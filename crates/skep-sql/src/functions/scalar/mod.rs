//! The scalar functions, by subject.

pub(super) mod arithmetic;
pub(super) mod casts;
pub(super) mod collections;
mod conditional;
pub(super) mod dates;
mod json;
mod math;
pub(super) mod regexes;
mod rounding;
pub(super) mod strings;
mod timestamps;

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;

use super::function::Function;

/// Ours, and those of `stock` whose names we do not use.
///
/// No two share a name or an alias. A state that is built from another registers its functions again
/// in no fixed order, so an alias left on one of DataFusion's would win at random.
pub(super) fn all(stock: Vec<Arc<ScalarUDF>>) -> Vec<Arc<ScalarUDF>> {
    let mut all: Vec<_> = ours().collect();
    let taken: HashSet<_> = all.iter().map(|function| function.name().to_owned()).collect();
    for function in stock {
        let names = || function.aliases().iter().map(String::as_str).chain([function.name()]);
        if names().any(|name| taken.contains(name)) {
            let free = names().filter(|name| !taken.contains(*name));
            all.extend(free.map(|name| Function::named(name, function.clone()).udf()));
        } else {
            all.push(function);
        }
    }
    all
}

pub(super) fn ours() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let subjects = [
        arithmetic::functions(),
        collections::functions(),
        conditional::functions(),
        dates::functions(),
        json::functions(),
        math::functions(),
        regexes::functions(),
        rounding::functions(),
        strings::functions(),
        timestamps::functions(),
    ];
    subjects.into_iter().flatten().map(Function::udf)
}
