//! Which result answers which tool call. A result may have several calls among its parents.

use crate::{
    error::{ErasureError, Error, Result},
    log::FolderReader,
    node::{Field, Node, Value},
};

/// The id of the call that a node makes or answers, under any of the names that importers keep it by.
pub(super) fn call_id(node: &Node) -> Option<Value<'_>> {
    let own = (node.header.kind == "tool_call").then_some("id");
    let names = ["call_id", "tool_call_id", "tool_use_id"].into_iter().chain(own);
    names.filter_map(|name| node.meta()?.get(name)).find(|id| !id.is_null())
}

/// Whether nothing speaks against two ids being of one call.
pub(super) fn may_match(one: Option<Value<'_>>, other: Option<Value<'_>>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}

pub(super) fn result_of(reader: &FolderReader, call: &Node) -> Result<Option<Node>> {
    for child in reader.children(call.index)? {
        if reader.link(child)?.header.kind == "observation" {
            let result = reader.node(child)?;
            if may_match(call_id(call), call_id(&result)) {
                return Ok(Some(result));
            }
        }
    }
    Ok(None)
}

/// Fails if a payload was erased. Taking it for absent would give a wrong result.
pub(crate) fn check_kept(node: &Node, field: Field) -> Result<()> {
    node.payloads[field].erased_by().map_or(Ok(()), |record| {
        Err(Error::Erasure(ErasureError::Erased { index: node.index, field, record }))
    })
}
