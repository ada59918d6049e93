//! A scalar function as a short declaration: what it takes, what it returns, and how it is computed.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DataFusionError, Result, ScalarValue, internal_err, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use itertools::Itertools;

use super::call::Call;
use super::types::{self, TIMESTAMP};

/// What a parameter accepts. As in Hive, a string stands for a number or a time, and the reverse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arg {
    Any,
    Bool,
    Int,
    Double,
    /// An integer, a decimal or a float, as it comes.
    Number,
    Text,
    /// A string, or binary data as it comes.
    Bytes,
    Date,
    Timestamp,
    Array,
    Map,
    /// One of several arguments that are converted to a type that holds them all.
    Merged,
    /// One of several arguments that are compared with each other.
    Compared,
}

impl Arg {
    /// The type to which an argument is cast.
    pub(super) fn convert(self, given: &DataType) -> Result<DataType> {
        use DataType::*;
        let untyped = given.is_string() || given.is_null();
        let time = matches!(given, Date32 | Date64 | Timestamp(..));
        Ok(match (self, given) {
            (_, Dictionary(_, values)) => self.convert(values)?,
            (Arg::Any | Arg::Merged | Arg::Compared, _) => given.clone(),
            (Arg::Bool, Boolean | Null) => Boolean,
            (Arg::Int, _) if untyped || given.is_integer() => Int64,
            (Arg::Int, Decimal128(_, 0)) => Int64,
            (Arg::Double, _) if untyped || given.is_numeric() => Float64,
            (Arg::Number, _) if untyped => Float64,
            (Arg::Number, _) if given.is_numeric() => given.clone(),
            (Arg::Bytes, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) => Binary,
            (Arg::Text | Arg::Bytes, _) if !given.is_nested() => Utf8,
            (Arg::Date, _) if untyped || time => Date32,
            (Arg::Timestamp, _) if untyped || time => TIMESTAMP,
            (Arg::Array, List(_)) | (Arg::Map, Map(..)) => given.clone(),
            (Arg::Array, LargeList(element) | FixedSizeList(element, _)) => List(element.clone()),
            (Arg::Array, Null) => types::list_of(Null),
            (Arg::Map, Null) => types::map_of(Utf8, Utf8),
            _ => return plan_err!("expected {}, not {}", self.description(), types::name(given)),
        })
    }

    fn description(self) -> &'static str {
        match self {
            Arg::Any | Arg::Merged | Arg::Compared => "a value",
            Arg::Bool => "a boolean",
            Arg::Int => "an integer",
            Arg::Double | Arg::Number => "a number",
            Arg::Text | Arg::Bytes => "a string",
            Arg::Date => "a date",
            Arg::Timestamp => "a timestamp",
            Arg::Array => "an array",
            Arg::Map => "a map",
        }
    }
}

/// Checks the number of arguments, and returns the types to which they are cast.
pub(super) fn convert_arguments(
    required: &[Arg],
    optional: &[Arg],
    rest: Option<Arg>,
    given: &[DataType],
) -> Result<Vec<DataType>> {
    let (least, most) = (required.len(), required.len() + optional.len());
    if given.len() < least || (rest.is_none() && given.len() > most) {
        let wanted = match rest {
            Some(_) => format!("at least {least}"),
            None if least == most => least.to_string(),
            None => format!("{least} to {most}"),
        };
        return plan_err!("expected {wanted} argument(s), not {}", given.len());
    }
    let args = || required.iter().chain(optional).chain(rest.iter().cycle()).zip(given);
    let common = |kind: Arg, meet| {
        types::common(args().filter(|(arg, _)| **arg == kind).map(|(_, given)| given), meet)
    };
    let merged = common(Arg::Merged, types::union)?;
    let compared = common(Arg::Compared, types::comparison)?;
    args()
        .map(|(arg, given)| match arg {
            Arg::Merged => Ok(merged.clone()),
            Arg::Compared => Ok(compared.clone()),
            _ => arg.convert(given),
        })
        .collect()
}

/// Gives a function its result from arrays of its arguments.
pub(super) type Kernel = fn(&Call) -> Result<ArrayRef>;
/// Gives an expression that stands for a call.
pub(super) type Lowering = fn(Vec<Expr>, &SimplifyContext) -> Result<Expr>;

#[derive(Debug)]
pub(super) enum Returns {
    Fixed(DataType),
    Derived(fn(&ReturnFieldArgs) -> Result<DataType>),
}

impl From<DataType> for Returns {
    fn from(data_type: DataType) -> Self {
        Self::Fixed(data_type)
    }
}

pub(super) const FIRST_TYPE: Returns =
    Returns::Derived(|args| Ok(args.arg_fields[0].data_type().clone()));

#[derive(Debug)]
enum Body {
    Kernel(Returns, Kernel),
    Lowered(Returns, Lowering),
    Borrowed(Arc<ScalarUDF>),
    Guarded(Arc<ScalarUDF>),
}

/// How a call is written in a column's name.
#[derive(Debug, PartialEq)]
pub(super) enum Notation {
    Call,
    Infix(&'static str),
    Subscript,
    /// Not at all: a rule adds it, and keeps the column's name.
    Hidden,
}

type Coercion = fn(Vec<DataType>) -> Result<Vec<DataType>>;

/// A scalar function. Its name identifies it.
#[derive(Debug)]
pub(super) struct Function {
    name: Cow<'static, str>,
    required: &'static [Arg],
    optional: &'static [Arg],
    rest: Option<Arg>,
    coercion: Coercion,
    body: Body,
    notation: Notation,
    total: bool,
    signature: Signature,
}

impl Function {
    pub(super) fn new(
        name: &'static str,
        required: &'static [Arg],
        returns: impl Into<Returns>,
        kernel: Kernel,
    ) -> Self {
        Self::with_body(name, required, Body::Kernel(returns.into(), kernel))
    }

    /// A function that the optimizer replaces with another expression.
    pub(super) fn lowered(
        name: &'static str,
        required: &'static [Arg],
        returns: impl Into<Returns>,
        lowering: Lowering,
    ) -> Self {
        Self::with_body(name, required, Body::Lowered(returns.into(), lowering))
    }

    /// One of DataFusion's functions, with Hive's conversions in front of it.
    pub(super) fn borrowed(
        name: &'static str,
        required: &'static [Arg],
        inner: Arc<ScalarUDF>,
    ) -> Self {
        Self::with_body(name, required, Body::Borrowed(inner))
    }

    /// Like `borrowed`, for one that panics if every argument is a constant for several rows, as
    /// the value of a subquery is.
    pub(super) fn guarded(
        name: &'static str,
        required: &'static [Arg],
        inner: Arc<ScalarUDF>,
    ) -> Self {
        Self::with_body(name, required, Body::Guarded(inner))
    }

    /// One of DataFusion's functions as it is, but known by this name alone.
    pub(super) fn named(name: &str, inner: Arc<ScalarUDF>) -> Self {
        let volatility = inner.signature().volatility;
        let function = Self::borrowed("", &[], inner).rest(Arg::Any).volatility(volatility);
        Self { name: name.to_owned().into(), ..function }
    }

    fn with_body(name: &'static str, required: &'static [Arg], body: Body) -> Self {
        Self {
            name: name.into(),
            required,
            optional: &[],
            rest: None,
            coercion: Ok,
            body,
            notation: Notation::Call,
            total: false,
            signature: Signature::user_defined(Volatility::Immutable),
        }
    }

    pub(super) fn optional(self, optional: &'static [Arg]) -> Self {
        Self { optional, ..self }
    }

    /// Accepts any number of further arguments.
    pub(super) fn rest(self, rest: Arg) -> Self {
        Self { rest: Some(rest), ..self }
    }

    /// Adds a last step to the conversion of arguments, for those that depend on each other.
    pub(super) fn coercing(self, coercion: Coercion) -> Self {
        Self { coercion, ..self }
    }

    pub(super) fn written(self, notation: Notation) -> Self {
        Self { notation, ..self }
    }

    /// Promises that the result is NULL only if an argument is. Whatever replaces an operator or a
    /// cast must, as plans above it keep the schema that they had.
    pub(super) fn total(self) -> Self {
        Self { total: true, ..self }
    }

    pub(super) fn volatility(self, volatility: Volatility) -> Self {
        Self { signature: Signature::user_defined(volatility), ..self }
    }

    pub(super) fn udf(self) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(self))
    }

    pub(super) fn call(self, args: Vec<Expr>) -> Expr {
        Expr::ScalarFunction(ScalarFunction::new_udf(self.udf(), args))
    }

    fn blame(&self, error: DataFusionError) -> DataFusionError {
        match error {
            _ if self.notation != Notation::Call => error,
            DataFusionError::Execution(why) => {
                DataFusionError::Execution(format!("{}: {why}", self.name))
            }
            DataFusionError::Plan(why) => DataFusionError::Plan(format!("{}: {why}", self.name)),
            other => other,
        }
    }

    fn run(&self, kernel: Kernel, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let constant = args.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let arrays: Vec<_> = args.args.into_iter().map(|arg| arg.into_array(1)).try_collect()?;
        let rows = if constant { 1 } else { args.number_rows };
        let result = kernel(&Call { args: &arrays, rows, returns: args.return_field.data_type() })?;
        match constant {
            true => ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
            false => Ok(ColumnarValue::Array(result)),
        }
    }
}

/// The same value, from which DataFusion's rules can conclude nothing about the expression inside.
pub(super) fn opaque(expr: Expr) -> Expr {
    let same = Function::new("opaque", &[Arg::Any], FIRST_TYPE, |call| Ok(call.args[0].clone()));
    same.written(Notation::Hidden).total().call(vec![expr])
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        let names = || args.iter().map(Expr::schema_name);
        Ok(match (&self.notation, args) {
            (Notation::Infix(symbol), _) => format!("({})", names().join(&format!(" {symbol} "))),
            (Notation::Subscript, [base, index]) => {
                format!("{}[{}]", base.schema_name(), index.schema_name())
            }
            // As a join's key it is a column beside its argument, whose name leaves out casts.
            (Notation::Hidden, _) => format!("{}({})", self.name, args.iter().join(",")),
            _ => format!("{}({})", self.name, names().join(",")),
        })
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let converted = convert_arguments(self.required, self.optional, self.rest, given)?;
        let converted = (self.coercion)(converted)?;
        let (Body::Borrowed(inner) | Body::Guarded(inner)) = &self.body else {
            return Ok(converted);
        };
        let fields = converted.into_iter().map(|arg| Arc::new(Field::new("", arg, true)));
        let fields = fields_with_udf(&fields.collect_vec(), inner.as_ref())?;
        Ok(fields.iter().map(|field| field.data_type().clone()).collect())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("{} takes its type from its arguments' fields", self.name)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let data_type = match &self.body {
            Body::Borrowed(inner) | Body::Guarded(inner) => {
                return inner.return_field_from_args(args);
            }
            Body::Kernel(returns, _) | Body::Lowered(returns, _) => match returns {
                Returns::Fixed(data_type) => data_type.clone(),
                Returns::Derived(derive) => derive(&args).map_err(|error| self.blame(error))?,
            },
        };
        let nullable = !self.total || args.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), data_type, nullable)))
    }

    fn is_strict(&self) -> bool {
        self.total
    }

    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let simpler = match &self.body {
            Body::Kernel(..) | Body::Guarded(_) => return Ok(ExprSimplifyResult::Original(args)),
            Body::Lowered(_, lower) => lower(args, context).map_err(|error| self.blame(error))?,
            Body::Borrowed(inner) => match inner.simplify(args, context)? {
                ExprSimplifyResult::Simplified(simpler) => simpler,
                ExprSimplifyResult::Original(args) => inner.call(args),
            },
        };
        Ok(ExprSimplifyResult::Simplified(simpler))
    }

    fn invoke_with_args(&self, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match &self.body {
            Body::Kernel(_, kernel) => self.run(*kernel, args).map_err(|error| self.blame(error)),
            Body::Borrowed(inner) => inner.invoke_with_args(args),
            Body::Guarded(inner) => {
                if let Some(first) = args.args.first_mut() {
                    *first = ColumnarValue::Array(first.to_array(args.number_rows)?);
                }
                inner.invoke_with_args(args)
            }
            Body::Lowered(..) => internal_err!("{} was not simplified", self.name),
        }
    }
}
