//! Converting stored values to plain Python objects. A tagged map is handed to `_decode.untag`.

use pyo3::{
    IntoPyObjectExt,
    prelude::*,
    sync::PyOnceLock,
    types::{PyBytes, PyDict, PyInt, PyList},
};
use stepseal::{Node, Value, api::node_value, node::Token};

use crate::raised;

/// The key that says which of Python's types a map stands for.
pub const TAG: &str = "$py";

pub fn item<'py>(py: Python<'py>, node: &Node) -> PyResult<Bound<'py, PyAny>> {
    restore(py, &node_value(node).map_err(raised)?)
}

pub fn restore<'py>(py: Python<'py>, value: &Value<'_>) -> PyResult<Bound<'py, PyAny>> {
    next(py, &mut value.tokens())
}

fn next<'py, 'a>(
    py: Python<'py>,
    tokens: &mut impl Iterator<Item = Token<'a>>,
) -> PyResult<Bound<'py, PyAny>> {
    match tokens.next().unwrap_or(Token::Null) {
        Token::Null => Ok(py.None().into_bound(py)),
        Token::Bool(truth) => truth.into_bound_py_any(py),
        Token::Unsigned(number) => number.into_bound_py_any(py),
        Token::Signed(number) => number.into_bound_py_any(py),
        Token::Float(number) => number.into_bound_py_any(py),
        Token::Text(text) => String::from_utf8_lossy(text).into_bound_py_any(py),
        Token::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        // Python refuses to parse an integer of thousands of digits, since that takes quadratic time.
        Token::Extension(_, digits) => (py.get_type::<PyInt>().call1((PyBytes::new(py, digits),)))
            .or_else(|_| py.import("decimal")?.call_method1("Decimal", (String::from_utf8_lossy(digits),))),
        Token::List(count) => {
            Ok(PyList::new(py, (0..count).map(|_| next(py, tokens)).collect::<PyResult<Vec<_>>>()?)?
                .into_any())
        }
        Token::Map(count) => {
            static UNTAG: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            let map = PyDict::new(py);
            (0..count).try_for_each(|_| map.set_item(next(py, tokens)?, next(py, tokens)?))?;
            match map.contains(pyo3::intern!(py, TAG))? {
                true => UNTAG.import(py, "stepseal._decode", "untag")?.call1((map,)),
                false => Ok(map.into_any()),
            }
        }
    }
}
