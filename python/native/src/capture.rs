//! Converting Python objects to stored values. JSON's types and bytes are converted here, and all others by
//! `_encode.tag`.

use pyo3::{
    prelude::*,
    sync::PyOnceLock,
    types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString},
};
use rmp::encode::{self, ByteBuf};
use stepseal::{
    Value,
    masking::{is_header_name, without_url_credentials},
    node::{BIG_INTEGER, limits},
};

use crate::{
    credentials::is_credential,
    raised,
    restore::{TAG, restore},
};

const CREDENTIAL: &str = "a credential";
/// The maximum nesting depth of a captured value. It leaves room for the containers that the value is later put in: a
/// generator's list, a request or a description.
const MAX_DEPTH: usize = limits::NESTING - 8;

/// A copy of a Python value in its stored form, which later changes to the original do not affect.
#[pyclass(frozen, module = "stepseal._native")]
#[derive(Clone)]
pub struct Captured {
    pub value: Value<'static>,
    /// A description of the first part that could not be stored, apart from credentials.
    pub unstored: Option<String>,
    /// A description of the first part whose stored form does not tell it from other objects of its type.
    #[pyo3(get)]
    opaque: Option<String>,
}

#[pymethods]
impl Captured {
    #[new]
    #[pyo3(signature = (value, is_arguments = false))]
    fn new(value: &Bound<'_, PyAny>, is_arguments: bool) -> PyResult<Self> {
        capture(value, is_arguments)
    }

    fn stored(&self) -> &[u8] {
        self.value.as_msgpack()
    }

    fn restored<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        restore(py, &self.value)
    }
}

impl From<Value<'static>> for Captured {
    fn from(value: Value<'static>) -> Self {
        Self { value, unstored: None, opaque: None }
    }
}

/// Converts a Python object to a stored value. Credentials are left out of objects' fields. With `is_arguments`, which
/// is set for an input or an exception, they are left out of dictionaries and URLs too.
pub fn capture(value: &Bound<'_, PyAny>, is_arguments: bool) -> PyResult<Captured> {
    if let Ok(captured) = value.cast_exact::<Captured>() {
        return Ok(captured.get().clone());
    }
    let out = ByteBuf::with_capacity(1024);
    let mut writer = Writer { out, open: Vec::new(), is_arguments, unstored: None, opaque: None };
    writer.value(value)?;
    if writer.is_full() {
        return too_large();
    }
    let Writer { out, unstored, opaque, .. } = writer;
    Ok(Captured { value: Value::from_msgpack(out.as_slice()).map_err(raised)?, unstored, opaque })
}

/// Returns the description that is stored in place of a value that is over the limit.
pub fn too_large() -> PyResult<Captured> {
    let what = format!("a value of over {} MiB", limits::PAYLOAD_BYTES >> 20);
    Ok(Captured { value: described(&what)?, unstored: Some(what.clone()), opaque: Some(what) })
}

fn described(what: &str) -> PyResult<Value<'static>> {
    Value::map([(TAG, "unstored".into()), ("what", what.into())]).map_err(raised)
}

struct Writer {
    out: ByteBuf,
    /// The addresses of the objects that enclose the one being written, to detect cycles and excessive nesting.
    open: Vec<usize>,
    is_arguments: bool,
    unstored: Option<String>,
    opaque: Option<String>,
}

impl Writer {
    fn is_full(&self) -> bool {
        self.out.as_slice().len() > limits::PAYLOAD_BYTES
    }

    fn stored(&mut self, value: &Value<'_>) {
        self.out.as_mut_vec().extend_from_slice(value.as_msgpack());
    }

    fn note_unstored(&mut self, what: &str, is_opaque: bool) {
        self.unstored.get_or_insert_with(|| what.into());
        if is_opaque {
            self.opaque.get_or_insert_with(|| what.into());
        }
    }

    fn value(&mut self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        if self.is_full() || self.scalar(value)? {
            return Ok(());
        }
        let address = value.as_ptr() as usize;
        if self.open.len() >= MAX_DEPTH || self.open.contains(&address) {
            let what = if self.open.contains(&address) {
                "a value that holds itself"
            } else {
                "a value nested too deeply"
            };
            self.note_unstored(what, !self.open.contains(&address));
            return described(what).map(|description| self.stored(&description));
        }
        self.open.push(address);
        if let Ok(list) = value.cast_exact::<PyList>() {
            // The list is copied, since another thread may change it while `tag` runs.
            let items = list.to_tuple();
            let _ = encode::write_array_len(&mut self.out, items.len() as u32);
            // HTTP headers also come as pairs of name and value.
            let pair = (self.is_arguments && items.len() == 2)
                .then(|| items.extract::<(String, Bound<'_, PyAny>)>().ok())
                .flatten();
            if pair.is_some_and(|(name, value)| is_header_name(&name) && is_credential(&name, &value)) {
                self.value(&items.get_item(0)?)?;
                self.stored(&described(CREDENTIAL)?);
            } else {
                items.iter().try_for_each(|item| self.value(&item))?;
            }
        } else if let Some(entries) = value.cast_exact::<PyDict>().ok().and_then(|map| entries(map, false)) {
            self.map(&entries, self.is_arguments)?;
        } else {
            static TAG_IT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            let tagged =
                TAG_IT.import(value.py(), "stepseal._encode", "tag")?.call1((value, self.is_arguments))?;
            if tagged.get_item(TAG)?.eq("unstored")?
                && let Ok(what) = tagged.get_item("what")?.extract::<&str>()
                && what != CREDENTIAL
            {
                self.note_unstored(what, tagged.contains("opaque")?);
            }
            self.map(&entries(tagged.cast()?, true).unwrap_or_default(), true)?;
        }
        self.open.pop();
        Ok(())
    }

    /// Writes the value if it is a scalar or is captured already, and returns whether it did. Write errors are ignored,
    /// because writing to a vector cannot fail.
    fn scalar(&mut self, value: &Bound<'_, PyAny>) -> PyResult<bool> {
        let out = &mut self.out;
        if let Some(text) = value.cast_exact::<PyString>().ok().and_then(|text| text.to_str().ok()) {
            _ = encode::write_str(
                out,
                &if self.is_arguments { without_url_credentials(text) } else { text.into() },
            );
        } else if value.is_exact_instance_of::<PyInt>() {
            match (value.extract::<i64>(), value.extract::<u64>()) {
                (Ok(signed), _) => _ = encode::write_sint(out, signed),
                (_, Ok(unsigned)) => _ = encode::write_uint(out, unsigned),
                // An integer beyond 64 bits is stored as its digits, but Python refuses to print the very largest.
                _ => {
                    let Ok(digits) = value.str() else { return Ok(false) };
                    _ = encode::write_ext_meta(out, digits.to_str()?.len() as u32, BIG_INTEGER);
                    out.as_mut_vec().extend_from_slice(digits.to_str()?.as_bytes());
                }
            }
        } else if let Ok(float) = value.cast_exact::<PyFloat>() {
            _ = encode::write_f64(out, float.value());
        } else if let Ok(truth) = value.cast_exact::<PyBool>() {
            _ = encode::write_bool(out, truth.is_true());
        } else if value.is_none() {
            _ = encode::write_nil(out);
        } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
            _ = encode::write_bin(out, bytes.as_bytes());
        } else if let Ok(captured) = value.cast_exact::<Captured>() {
            let Captured { value, unstored, opaque } = captured.get();
            self.stored(value);
            if let Some(what) = opaque.as_ref().or(unstored.as_ref()) {
                self.note_unstored(what, opaque.is_some());
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn map(&mut self, entries: &[Entry<'_>], is_guarded: bool) -> PyResult<()> {
        let _ = encode::write_map_len(&mut self.out, entries.len() as u32);
        for (key, value) in entries {
            let key = key.to_str()?;
            let _ = encode::write_str(&mut self.out, key);
            match is_guarded && is_credential(key, value) {
                true => self.stored(&described(CREDENTIAL)?),
                false => self.value(value)?,
            }
        }
        Ok(())
    }
}

type Entry<'py> = (Bound<'py, PyString>, Bound<'py, PyAny>);

/// Returns a dictionary's entries, or `None` if a key is not plain text or would be mistaken for [`TAG`]. With
/// `is_tagged`, that key is allowed.
fn entries<'py>(map: &Bound<'py, PyDict>, is_tagged: bool) -> Option<Vec<Entry<'py>>> {
    let entry = |(key, value): (Bound<'py, PyAny>, _)| {
        let key = key.cast_into_exact::<PyString>().ok()?;
        key.to_str().is_ok_and(|text| is_tagged || text != TAG).then_some((key, value))
    };
    map.iter().map(entry).collect()
}
