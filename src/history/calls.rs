//! Matching results with tool calls. A result may have several calls among its parents.

use super::{imported::with_main_content, kinds::CONTENT};
use crate::{
    error::{ErasureError, Error, Result},
    log::FolderReader,
    node::{Field, Header, Node, Payload, Value},
};

/// Returns the id of the tool call that a node makes or answers, from any meta key that importers store it under.
pub(crate) fn call_id(node: &Node) -> Option<Value<'_>> {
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

/// Returns a step with its main content. A model call gets the input and output that its tracer sent after its span, and that are therefore in later nodes.
pub(crate) fn with_late_content(reader: &FolderReader, call: Node) -> Result<Node> {
    let mut call = with_main_content(call);
    let is_absent = |call: &Node, field: Field| call.payloads[field] == Payload::Absent;
    let fields = [Field::Input, Field::Output];
    let is_span =
        call.header.kind == "llm_call" && call.meta().is_some_and(|meta| meta.get("span_id").is_some());
    if !is_span || !fields.iter().any(|&field| is_absent(&call, field)) {
        return Ok(call);
    }
    for link in reader.links_at(&reader.children(call.index)?)? {
        let Header { kind, within, writer, .. } = &link.header;
        if kind == CONTENT && *within == call.header.key && *writer == call.header.writer {
            let late = reader.node(link.index)?;
            for field in fields {
                if is_absent(&call, field) {
                    call.payloads[field] = late.payloads[field].clone();
                }
            }
        }
    }
    Ok(call)
}
