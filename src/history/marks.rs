//! Forks, tags and annotations. Each is a node whose parent is the node that it is about.

use serde::{Deserialize, Serialize};

use super::{ANNOTATION, FORK, TAG};
use crate::{
    Error, Index, Node, NodeId, Reader, Receipt, Result, Step, Value, Writer,
    node::{Terms, Time},
};

/// In the node's own run an annotation would become the head, and so a cause of the next step.
const ANNOTATIONS_RUN: &str = "annotations";

/// One placing of a tag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag {
    /// The tag's name.
    #[serde(rename = "tag")]
    pub name: String,
    /// The node that it was put on.
    pub index: Index,
    /// That node's id.
    pub id: NodeId,
    /// When.
    pub time: Option<Time>,
    /// How many placings of it came before.
    pub moves: u64,
    /// The node that records this one.
    pub record: Index,
}

impl Writer {
    /// Starts a new run that inherits everything that led to `from`.
    pub fn fork(&self, from: NodeId, run: &str) -> Result<Receipt> {
        self.check_name_is_free(&self.reader()?, run, "run")?;
        self.append(Step::new(FORK).run(run).parents([from]).on(Terms::StartsRun))
    }

    /// Gives a node a name. If the tag is on another, it moves, and where it was stays on record.
    pub fn tag(&self, name: &str, node: NodeId) -> Result<Receipt> {
        let (reader, run) = (self.reader()?, self.folder.tag_run(name));
        let placings = reader.tag_history(name)?;
        // A tag keeps its name, whatever is given the same one later.
        if placings.is_empty() {
            self.check_name_is_free(&reader, name, "tag")?;
        }
        self.folder.masks()?.check_name("tag", name)?;
        if let Some(last) = placings.last().filter(|last| last.id == node) {
            return Ok(Receipt::of_duplicate(last.record, reader.id_at(last.record)?));
        }
        // Without the count, going back to a node in a reproducible log would repeat an id, and so add nothing.
        let meta = Value::map([("moves", Value::encode(&placings.len())?)])?;
        self.append(Step::new(TAG).run(run).name(name).parents([node]).meta(meta).on(Terms::Own))
    }

    /// Adds a remark to a node. It is a payload, so it can be withheld.
    pub fn annotate(&self, node: NodeId, text: &str, author: Option<&str>) -> Result<Receipt> {
        let mut step = Step::new(ANNOTATION).run(ANNOTATIONS_RUN).parents([node]).output(text);
        step.header.agent = author.map(Into::into);
        self.append(step)
    }

    /// A name that meant two nodes could be used for neither.
    fn check_name_is_free(&self, reader: &Reader, name: &str, new: &str) -> Result<()> {
        let is_index = name.strip_prefix('@').is_some_and(|digits| digits.parse::<u64>().is_ok());
        let uses = [
            ("an index", is_index || name.is_empty()),
            ("an id", reader.is_rival_id(name)?),
            ("a key", reader.find_key(name)?.is_some()),
            ("a run", new != "run" && reader.head(name)?.is_some()),
            ("a tag", new != "tag" && reader.head(&self.folder.tag_run(name))?.is_some()),
        ];
        match uses.into_iter().find(|&(_, is_taken)| is_taken) {
            Some(_) if name.is_empty() => Err(Error::BadRequest(format!("a {new} needs a name"))),
            Some((what, _)) => {
                Err(Error::BadRequest(format!("{name:?} is {what} already; give the {new} another name")))
            }
            None => Ok(()),
        }
    }
}

impl Reader {
    /// Every tag as it is now, in the order in which they were made.
    pub fn tags(&self) -> Result<Vec<Tag>> {
        let (prefix, mut tags) = (self.folder.tag_run(""), Vec::new());
        for first in self.own_run_starts()? {
            let run = self.link(first)?.header.run;
            if let Some((name, records)) =
                run.strip_prefix(&prefix).map(|name| self.run(&run).map(|all| (name, all))).transpose()?
            {
                tags.push(self.placing(name, records.len() - 1, records[records.len() - 1])?);
            }
        }
        Ok(tags)
    }

    /// Every node that a tag has been on, oldest first. It is empty if there is no such tag.
    pub fn tag_history(&self, name: &str) -> Result<Vec<Tag>> {
        match self.run(&self.folder.tag_run(name)) {
            Err(Error::NoRun(_)) => Ok(Vec::new()),
            records => records?
                .into_iter()
                .enumerate()
                .map(|(moves, record)| self.placing(name, moves, record))
                .collect(),
        }
    }

    fn placing(&self, name: &str, moves: usize, record: Index) -> Result<Tag> {
        let link = self.link(record)?;
        let index = link.parents.first().copied().unwrap_or(record);
        Ok(Tag {
            name: name.into(),
            index,
            id: self.id_at(index)?,
            time: link.header.time,
            moves: moves as u64,
            record,
        })
    }

    /// The names of the tags that are on a node now.
    pub fn tags_on(&self, node: Index) -> Result<Vec<String>> {
        let (prefix, mut names) = (self.folder.tag_run(""), Vec::new());
        for child in self.children(node)? {
            let run = self.link(child)?.header.run;
            if let Some(name) = run.strip_prefix(&prefix)
                && self.head(&run)? == Some(child)
            {
                names.push(name.into());
            }
        }
        Ok(names)
    }

    /// The remarks on a node, oldest first.
    pub fn annotations(&self, node: Index) -> Result<Vec<Node>> {
        let mut notes = Vec::new();
        // Most logs have none, and a node may have a million children.
        let children = if self.head(ANNOTATIONS_RUN)?.is_some() { self.children(node)? } else { Vec::new() };
        for child in children {
            if self.link(child)?.header.kind == ANNOTATION {
                notes.push(self.node(child)?);
            }
        }
        Ok(notes)
    }
}
