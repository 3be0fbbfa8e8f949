//! Vek exports: nodes that name their inputs and outputs by hash, and branches and tags that name nodes.
//!
//! A Vek hash is an unsalted hash of content, so it stays out of the header. A node's key is made from its time.

use base64::{Engine, prelude::BASE64_STANDARD};
use foldhash::{HashMap, HashSet};

use super::{
    labels::opaque,
    order::after_needs,
    part::Part,
    records::{Record, Records},
    sink::{Placed, Sink},
};
use crate::{
    error::{LookupError, Result},
    history,
    node::{Field, Step, Value},
};

/// The three tables of a Vek export, each with the `type` that its rows have in JSON Lines.
const TABLES: [(&str, &str); 3] = [("refs", "ref"), ("nodes", "node"), ("objects", "object")];
const PARENTS: [&str; 2] = ["parent_hash", "merge_parent"];

pub(super) fn recognises(record: Part<'_>) -> bool {
    table_of(record).is_some() || is_whole(record)
}

fn table_of(row: Part<'_>) -> Option<usize> {
    TABLES.iter().position(|(_, name)| row.get("type").is(name) && row.get("hash").text().is_some())
}

fn is_whole(record: Part<'_>) -> bool {
    let is_table =
        |rows: Part<'_>| rows.is_list() && rows.items().all(|row| row.get("hash").text().is_some());
    TABLES.iter().all(|(name, _)| is_table(record.get(name)))
}

#[derive(Clone, Copy)]
struct Row<'a> {
    fields: Part<'a>,
    hash: &'a str,
    record: &'a Record,
}

pub(super) fn import(records: &mut Records, name: &str, sink: &mut Sink<'_>) -> Result<()> {
    let records = sink.all(records)?;
    let mut tables = <[Vec<Row<'_>>; 3]>::default();
    // The oldest nodes come last, so nothing is imported until the export is complete.
    if !sink.unfinished.is_empty() {
        return Ok(());
    }
    let mut others = Vec::new();
    for record in &records {
        let row = |fields| Row { fields, hash: Part::get(fields, "hash").text().unwrap_or_default(), record };
        if let Some(table) = table_of(record.part()) {
            tables[table].push(row(record.part()));
        } else if is_whole(record.part()) {
            for (table, (name, _)) in tables.iter_mut().zip(TABLES) {
                table.extend(record.part().get(name).items().map(row));
            }
            others.extend(record.part().without(&["version", "refs", "nodes", "objects"]));
        } else {
            others.extend(record.part().value());
        }
    }
    let [mut refs, mut nodes, objects] = tables;
    nodes.sort_by_cached_key(|node| node.fields.get("timestamp").time());
    refs.sort_by_key(|named| !named.fields.get("name").is("main"));
    let export = Export {
        name,
        places: nodes.iter().enumerate().map(|(place, node)| (node.hash, place)).collect(),
        objects: objects.iter().map(|object| (object.hash, object.fields)).collect(),
        nodes,
    };

    let ids: HashSet<_> = (0..export.nodes.len()).map(|place| export.id(place)).collect();
    let (tags, branches): (Vec<&Row<'_>>, Vec<_>) = refs.iter().partition(|named| export.run(named).1);
    for branch in &branches {
        let is_own =
            |key: &str| ids.contains(key) || key.rsplit_once('/').is_some_and(|(id, _)| ids.contains(id));
        sink.claim(&export.run(branch).0, |key| Some(is_own(key)))?;
    }
    let placed = export.add_nodes(&branches, sink)?;
    let used: HashSet<_> = (export.nodes.iter())
        .flat_map(|node| ["input_hash", "output_hash"].map(|field| node.fields.get(field).text()))
        .collect();
    let unused = objects.iter().filter(|object| !used.contains(&Some(object.hash)));
    others.extend(unused.map(|object| object.fields.with("type", Part::default())));
    for (n, other) in others.iter().enumerate() {
        sink.keep(name, n, Part::from(other))?;
    }

    // The tags come last, since each is a commit of its own.
    for named in branches.into_iter().chain(tags) {
        let (run, is_tag) = export.run(named);
        match export.places.get(named.hash).and_then(|&place| placed[place].as_ref()) {
            None => sink.report_gap(&run, named.hash),
            Some(node) if is_tag => tag(&run, &node.key, sink)?,
            Some(node) if node.run == run => {}
            // A branch with no step of its own.
            Some(node) => {
                let step = Step::new("fork")
                    .run(&run)
                    .parents([&node.key])
                    .meta(named.fields.with("type", Part::default()));
                sink.place(&format!("{}/fork", node.key), step)?;
            }
        }
    }
    Ok(())
}

fn tag(name: &str, key: &str, sink: &mut Sink<'_>) -> Result<()> {
    sink.commit()?;
    sink.reader.refresh()?;
    let index = sink.reader.find_key(key)?.ok_or_else(|| LookupError::NoNode(key.into()))?;
    // The tag may have been moved since the last import, so all its placements are checked.
    if history::tag_history(sink.reader, name)?.iter().any(|placing| placing.index == index) {
        sink.summary.duplicates += 1;
        return Ok(());
    }
    history::tag(sink.writer, name, sink.reader.id_at(index)?).map(|receipt| sink.count(&[receipt]))
}

struct Export<'a> {
    name: &'a str,
    nodes: Vec<Row<'a>>,
    places: HashMap<&'a str, usize>,
    objects: HashMap<&'a str, Part<'a>>,
}

impl Export<'_> {
    fn id(&self, place: usize) -> String {
        let time = self.nodes[place].fields.get("timestamp").time();
        format!("{}/{}", self.name, time.map_or("untimed".into(), |time| time.to_string()))
    }

    /// Returns the name that a branch or a tag gets in the log, and whether it is a tag.
    fn run(&self, named: &Row<'_>) -> (String, bool) {
        let own = named.fields.get("name").text().unwrap_or_default();
        let label = if own.is_empty() { own.into() } else { opaque(own) };
        (format!("{}/{label}", self.name), own.starts_with("tag/"))
    }

    fn parent(&self, place: usize, field: &str) -> Option<usize> {
        self.places.get(self.nodes[place].fields.get(field).text()?).copied()
    }

    /// Returns each node's run: the first branch that reaches the node by first parents, or else a branch that merged
    /// it.
    fn runs(&self, branches: &[&Row<'_>]) -> Vec<Option<String>> {
        let mut runs = vec![None; self.nodes.len()];
        let mut starts: std::collections::VecDeque<_> = branches
            .iter()
            .map(|branch| (self.places.get(branch.hash).copied(), self.run(branch).0))
            .collect();
        while let Some((mut next, run)) = starts.pop_front() {
            while let Some(place) = next.filter(|&place| runs[place].is_none()) {
                runs[place] = Some(run.clone());
                starts.extend(self.parent(place, PARENTS[1]).map(|merged| (Some(merged), run.clone())));
                next = self.parent(place, PARENTS[0]);
            }
        }
        runs
    }

    fn add_nodes(&self, branches: &[&Row<'_>], sink: &mut Sink<'_>) -> Result<Vec<Option<Placed>>> {
        let runs = self.runs(branches);
        let mut placed = vec![None::<Placed>; self.nodes.len()];
        let parents = |place| PARENTS.into_iter().filter_map(move |field| self.parent(place, field));
        for place in after_needs(self.nodes.len(), parents) {
            let Row { fields, record, .. } = self.nodes[place];
            let mut missing = Vec::new();
            sink.origin = record.origin.clone();
            let mut step = match fields.get("tool") {
                tool if tool.is("__merge__") => Step::new("merge"),
                tool => Step::new("tool_call").labelled(None, tool.name()),
            };
            for (field, name) in [(Field::Input, "input_hash"), (Field::Output, "output_hash")] {
                let Some(hash) = fields.get(name).text() else { continue };
                step = step.with(field, self.objects.get(hash).map(|&object| content(object)));
                missing.extend(step.payloads[field].is_none().then_some(hash));
            }
            let mut causes = Vec::new();
            for hash in PARENTS.into_iter().filter_map(|field| fields.get(field).text()) {
                match self.places.get(hash).and_then(|&parent| placed[parent].as_ref()) {
                    Some(parent) => causes.push(&parent.key),
                    None => missing.push(hash),
                }
            }
            let step = step
                .run(runs[place].as_deref().unwrap_or(self.name))
                .at(fields.get("timestamp").time())
                .parents(causes)
                .with(Field::Meta, fields.without(&["type"]));
            let node = sink.place(&self.id(place), step)?;
            for hash in missing {
                sink.report_gap(&node.key, hash);
            }
            placed[place] = Some(node);
        }
        Ok(placed)
    }
}

/// Decodes an object's content, which Vek stores as JSON. Anything else is kept as it is.
fn content(object: Part<'_>) -> Value<'static> {
    match object.get("content_b64").text().and_then(|text| BASE64_STANDARD.decode(text).ok()) {
        Some(bytes) => Value::from_json_bytes(&bytes).unwrap_or_else(|_| Value::bytes(&bytes)),
        None => object.with("type", Part::default()),
    }
}
