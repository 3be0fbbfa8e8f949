//! Recording another log's step by its proof, so that it can be a cause of this log's steps.

use crate::{
    error::{Error, Refusal, Result},
    log::{FolderWriter, Receipt},
    node::{Field, Precondition, Step, Value, header::OWN_PREFIX, page},
    verify::{
        InclusionProof, VerifierKey,
        citation::{KEY, KIND, PROOF, SALTS},
    },
};

/// The run that holds the citations which are in no other.
const CITATIONS_RUN: &str = "citations";

/// Where a citation goes, and what it is called.
#[derive(Clone, Copy, Debug, Default)]
pub struct CiteOptions<'a> {
    /// The run that the citation extends, so that the run's next step follows from it. Without one, it has no parents and
    /// is in the run `citations`.
    pub run: Option<&'a str>,
    /// The citation's key, by which steps can name it as a parent.
    pub key: Option<&'a str>,
}

/// Checks another log's proof of a step against `keys`, and appends a node that holds it. The payloads that the proof reveals
/// become the node's output, and are masked and erased like any other.
///
/// It fails if the proof does not verify, or if the append fails.
pub fn cite(
    writer: &FolderWriter,
    proof: &InclusionProof,
    keys: &[VerifierKey],
    options: &CiteOptions<'_>,
) -> Result<Receipt> {
    let proven = proof.verify(keys)?;
    let (bare, salts) = proof.without_payloads();
    let mut step = match options.run {
        Some(run) => Step::new(KIND).run(run),
        None => Step::new(KIND).run(CITATIONS_RUN).no_parents(),
    };
    step.header.name = Some(proven.checkpoint.origin().to_owned().into());
    step.header.key = options.key.map(Into::into);
    let is_reserved = |name: &str| name.starts_with(OWN_PREFIX) || name.starts_with(page::RUN_PREFIX);
    if options.run.into_iter().chain(options.key).any(is_reserved) {
        return Err(Error::Refused { position: 0, refusal: Refusal::ActsOnThisLog });
    }

    let values = || {
        salts
            .iter()
            .filter_map(|(field, _)| Some((field.name(), proven.node.payloads[*field].value()?.borrowed())))
    };
    if !salts.is_empty() {
        step = step.output(Value::map(values())?);
    }
    // The rules are applied here, since they must not touch the proof. A masked value keeps no salt, with which its secret
    // could be guessed.
    let masked = writer.folder.masks()?.apply(&step)?;
    let is_intact =
        masked.as_ref().is_none_or(|masked| masked.payloads[Field::Output] == step.payloads[Field::Output]);
    step = masked.unwrap_or(step);
    if is_intact && !salts.is_empty() {
        let salts = Value::map(salts.iter().map(|(field, salt)| (field.name(), salt.as_str().into())))?;
        step = step.output(Value::map(values().chain([(SALTS, salts)]))?);
    }
    let meta =
        Value::map([(KEY, proven.checkpoint.key().to_string().into()), (PROOF, bare.to_string().into())])?;
    let receipt = writer.append(step.meta(meta).on(Precondition::Own))?;
    Ok(Receipt { masked: !is_intact, ..receipt })
}
