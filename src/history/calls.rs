//! Matching results with tool calls. A result may have several calls among its parents.

use crate::{
    error::{ErasureError, Error, Result},
    log::FolderReader,
    node::{Field, Node, Value},
};

/// Returns the id of the tool call that a node makes or answers, from any meta key that importers store it under.
pub(super) fn call_id(node: &Node) -> Option<Value<'_>> {
    let own = (node.header.kind == "tool_call").then_some("id");
    let names = ["call_id", "tool_call_id", "tool_use_id"].into_iter().chain(own);
    names.filter_map(|name| node.meta()?.get(name)).find(|id| !id.is_null())
}

/// Returns whether two call ids may belong to the same call: they are equal, or one of them is missing.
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

/// Fails if the payload in `field` was erased. Treating an erased payload as absent would give a wrong result.
pub(crate) fn check_kept(node: &Node, field: Field) -> Result<()> {
    node.payloads[field].erased_by().map_or(Ok(()), |record| {
        Err(Error::Erasure(ErasureError::Erased { index: node.index, field, record }))
    })
}
