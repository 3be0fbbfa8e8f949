//! Asking the library whether a Python value is a credential.

use pyo3::{
    prelude::*,
    types::{PyBytes, PyDict, PyList, PyString, PyTuple},
};
use stepseal::masking::{self, Argument};

/// Returns whether the value under this name is a credential, which is never recorded.
pub fn is_credential(name: &str, value: &Bound<'_, PyAny>) -> bool {
    let text;
    let argument = if let Ok(string) = value.cast::<PyString>() {
        text = string.to_string_lossy();
        Argument::Text(&text)
    } else if value.is_instance_of::<PyBytes>() {
        Argument::Bytes
    } else if value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PyDict>()
    {
        Argument::Collection
    } else {
        return false;
    };
    !value.is_empty().unwrap_or(true) && masking::is_credential(name, argument)
}
