//! Who sent some steps to a server, and what that allows.

use crate::node::{Invalid, Precondition, Step, shortened};

/// The token with which steps were sent, as far as it bears on those steps.
#[derive(Clone, Debug)]
pub(crate) struct Sender {
    /// The token's id, if the log records writers.
    pub writer: Option<String>,
    /// The only agent names that the steps may have. An empty list allows any.
    pub agents: Vec<String>,
    pub is_admin: bool,
}

impl Sender {
    /// Returns the step as the log is to store it, with its writer. A step that names no agent gets the token's, if that
    /// allows only one. It fails if the token may not append the step.
    pub fn admit<'a>(&'a self, step: &Step<'a>) -> Result<Step<'a>, Invalid> {
        let mut step = step.clone();
        if step.is_copy() {
            // A copy keeps its id, so it could name another token as its writer, or hide this one.
            if !self.is_admin && (self.writer.is_some() || step.header.writer.is_some()) {
                let problem =
                    "a copied node cannot be marked with your token, so appending one needs the role admin";
                return Err(Invalid::Forbidden(problem.into()));
            }
        } else {
            step.header.writer = self.writer.as_deref().map(Into::into);
            if let ([only], None, false) = (&self.agents[..], &step.header.agent, step.header.is_record()) {
                step.header.agent = Some(only.into());
            }
        }
        let is_allowed = match step.header.agent.as_deref() {
            Some(agent) => self.agents.iter().any(|allowed| allowed == agent),
            // Tags, forks and merges have no agent to give.
            None => !matches!(step.precondition, Precondition::Plain | Precondition::InferredParents),
        };
        if is_allowed || self.agents.is_empty() {
            return Ok(step);
        }
        let found = step.header.agent.map_or("none".into(), |agent| format!("{:?}", shortened(&agent)));
        Err(Invalid::Forbidden(format!(
            "this token may write only the agents {:?}, and the step has {found}",
            self.agents
        )))
    }
}
