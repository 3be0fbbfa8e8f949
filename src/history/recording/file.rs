//! Reading the nodes of an export or a bundle, so that a run can be replayed with no log.

use foldhash::HashSet;

use crate::{
    error::{Error, InputError, LookupError, Result},
    ingest::{Checkable, Input, input::unreadable, split::Splitter},
    node::{Node, NodeId, invalid::Invalid, parse::StepReader},
    report,
    verify::VerifyOptions,
};

const CHUNK_BYTES: usize = 1 << 20;

/// The nodes of an export or a bundle, held in memory. No signature is checked, and an export's ids are not either.
#[derive(Clone, Debug)]
pub struct NodeFile(Vec<Node>);

impl NodeFile {
    /// Reads a bundle, or any number of exports in JSON Lines. It fails if the input is neither, or cannot be read.
    pub fn read(mut input: Input) -> Result<Self> {
        if !input.is_bundle()? {
            return read_export(input).map(Self);
        }
        let mut nodes = Vec::new();
        if let Checkable::Evidence(bundle) = input.read_checkable()? {
            report::each_node(vec![bundle?], &VerifyOptions::default(), |dated| {
                nodes.push(dated.node);
                Ok::<_, Error>(())
            })?;
        }
        Ok(Self(nodes))
    }

    /// Returns a run's nodes and, with `inherited`, those of their causes that the file has, oldest first. It fails if the file has no
    /// such run.
    pub fn run(&self, run: &str, inherited: bool) -> Result<Vec<Node>> {
        let mut causes = HashSet::<NodeId>::default();
        let mut nodes = Vec::new();
        for node in self.0.iter().rev() {
            if node.header.run == run || inherited && causes.contains(&node.id) {
                causes.extend(&node.parents);
                nodes.push(node.clone());
            }
        }
        nodes.reverse();
        if nodes.is_empty() { Err(LookupError::NoRun(run.into()).into()) } else { Ok(nodes) }
    }
}

fn read_export(input: Input) -> Result<Vec<Node>> {
    let name = input.name().to_owned();
    let mut splitter = Splitter::new(input.decoded(), CHUNK_BYTES);
    let mut reader = StepReader::default();
    let mut nodes = Vec::new();
    let mut seen = HashSet::default();
    let mut line = 1;
    while let Some(chunk) = splitter.next().map_err(unreadable(&name))? {
        let read = chunk.read_json(|parser, _| {
            let node = reader.exported_node(parser)?;
            if seen.insert(node.id) {
                nodes.push(node);
            }
            Ok::<_, Invalid>(())
        });
        line += read.lines;
        if let Some(cause) = read.failure {
            return Err(InputError::NotAnExport { name, line, cause: cause.to_string() }.into());
        }
    }
    Ok(nodes)
}
