//! Forks, tags and annotations. Each is a node whose parent is the node that it is about.

use serde::{Deserialize, Serialize};

use super::kinds::{ANNOTATION, FORK, TAG};
use crate::{
    error::{Error, HistoryError, LookupError, Result},
    log::{FolderReader, FolderWriter, Receipt},
    node::{Index, Node, NodeId, Precondition, Step, Time, Value},
};

/// The run that holds annotations. In the annotated node's own run, an annotation would become the head, and so a cause
/// of the next step.
const ANNOTATIONS_RUN: &str = "annotations";

/// One placement of a tag on a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tag {
    /// The name of the tag, by which the tagged node can be referred to.
    #[serde(rename = "tag")]
    pub name: String,
    /// The index of the tagged node.
    pub index: Index,
    /// The id of the tagged node.
    pub id: NodeId,
    /// The time at which the tag was placed.
    pub time: Option<Time>,
    /// The number of earlier placements of the same tag.
    pub moves: u64,
    /// The index of the node that records that the tag was placed here.
    pub record: Index,
}

/// Starts a new run that inherits `from` and all its causes. It fails if `run` is empty or is already in use as a name,
/// if `from` is not in the log, or if the append fails.
pub fn fork(writer: &FolderWriter, from: NodeId, run: &str) -> Result<Receipt> {
    check_name_is_free(writer, &writer.reader()?, run, "run")?;
    writer.append(Step::new(FORK).run(run).parents([from]).on(Precondition::StartsRun))
}

/// Puts the tag `name` on a node. If the tag is on another node, it moves, and its earlier placements stay on record.
///
/// It fails if a new tag's name is empty or already in use, if a masking rule matches the name, if the node is not in
/// the log, or if the append fails.
pub fn tag(writer: &FolderWriter, name: &str, node: NodeId) -> Result<Receipt> {
    let reader = writer.reader()?;
    let run = writer.folder.tag_run(name);
    let placings = tag_history(&reader, name)?;
    // A tag keeps its name, whatever is given the same one later.
    if placings.is_empty() {
        check_name_is_free(writer, &reader, name, "tag")?;
    }
    writer.folder.masks()?.check_name("tag", name)?;
    if let Some(last) = placings.last().filter(|last| last.id == node) {
        return Ok(Receipt::of_duplicate(last.record, reader.id_at(last.record)?));
    }
    // Without the count of moves, moving a tag back to a node in a reproducible log would repeat an id, and so append
    // nothing.
    let meta = Value::map([("moves", Value::encode(&placings.len())?)])?;
    writer.append(Step::new(TAG).run(run).name(name).parents([node]).meta(meta).on(Precondition::Own))
}

/// Adds an annotation to a node. The text is a payload, so it can be withheld. It fails if the node is not in the log,
/// or if the append fails.
pub fn annotate(writer: &FolderWriter, node: NodeId, text: &str, author: Option<&str>) -> Result<Receipt> {
    let mut step = Step::new(ANNOTATION).run(ANNOTATIONS_RUN).parents([node]).output(text);
    step.header.agent = author.map(Into::into);
    writer.append(step)
}

/// Checks that `name` is free for a new run or tag. A name that meant two nodes could be used for neither.
fn check_name_is_free(writer: &FolderWriter, reader: &FolderReader, name: &str, new: &str) -> Result<()> {
    let is_index = name.strip_prefix('@').is_some_and(|digits| digits.parse::<u64>().is_ok());
    let uses = [
        ("an index", is_index || name.is_empty()),
        ("an id", reader.is_rival_id(name)?),
        ("a key", reader.find_key(name)?.is_some()),
        ("a run", new != "run" && reader.head(name)?.is_some()),
        ("a tag", new != "tag" && reader.head(&writer.folder.tag_run(name))?.is_some()),
    ];
    match uses.into_iter().find(|&(_, is_taken)| is_taken) {
        Some(_) if name.is_empty() => Err(HistoryError::EmptyName(new.into()).into()),
        Some((what, _)) => {
            Err(HistoryError::NameTaken { name: name.into(), used_as: what.into(), new: new.into() }.into())
        }
        None => Ok(()),
    }
}

/// Returns the current placement of every tag, in the order in which the tags were created. It fails if the log cannot
/// be read.
pub fn tags(reader: &FolderReader) -> Result<Vec<Tag>> {
    let prefix = reader.folder.tag_run("");
    let mut tags = Vec::new();
    for first in reader.own_run_starts()? {
        let run = reader.link(first)?.header.run;
        if let Some((name, records)) =
            run.strip_prefix(&prefix).map(|name| reader.run(&run).map(|all| (name, all))).transpose()?
        {
            tags.push(placing(reader, name, records.len() - 1, records[records.len() - 1])?);
        }
    }
    Ok(tags)
}

/// Returns every placement of a tag, oldest first, or an empty list if there is no such tag. It fails if the log cannot
/// be read.
pub fn tag_history(reader: &FolderReader, name: &str) -> Result<Vec<Tag>> {
    match reader.run(&reader.folder.tag_run(name)) {
        Err(Error::Lookup(LookupError::NoRun(_))) => Ok(Vec::new()),
        records => records?
            .into_iter()
            .enumerate()
            .map(|(moves, record)| placing(reader, name, moves, record))
            .collect(),
    }
}

fn placing(reader: &FolderReader, name: &str, moves: usize, record: Index) -> Result<Tag> {
    let link = reader.link(record)?;
    let index = link.parents.first().copied().unwrap_or(record);
    Ok(Tag {
        name: name.into(),
        index,
        id: reader.id_at(index)?,
        time: link.header.time,
        moves: moves as u64,
        record,
    })
}

/// Returns the names of the tags that are on a node now. It fails if the log cannot be read.
pub fn tags_on(reader: &FolderReader, node: Index) -> Result<Vec<String>> {
    let prefix = reader.folder.tag_run("");
    let mut names = Vec::new();
    for child in reader.children(node)? {
        let run = reader.link(child)?.header.run;
        if let Some(name) = run.strip_prefix(&prefix)
            && reader.head(&run)? == Some(child)
        {
            names.push(name.into());
        }
    }
    Ok(names)
}

/// Returns the annotations on a node, oldest first. It fails if the log or an annotation cannot be read.
pub fn annotations(reader: &FolderReader, node: Index) -> Result<Vec<Node>> {
    let mut notes = Vec::new();
    // Most logs have no annotations, and a node may have a million children.
    let children = if reader.head(ANNOTATIONS_RUN)?.is_some() { reader.children(node)? } else { Vec::new() };
    for child in children {
        if reader.link(child)?.header.kind == ANNOTATION {
            notes.push(reader.node(child)?);
        }
    }
    Ok(notes)
}
