//! Token records: nodes whose headers alone say that a token was created, with what rights, or that it was revoked.

use super::header::Header;

pub(crate) const CREATED: &str = "stepseal.token";
pub(crate) const REVOKED: &str = "stepseal.revocation";
/// The suffix that follows the log's id in the run name of its token records.
pub(crate) const RUN_SUFFIX: &str = "/token";

/// What a token record says.
pub(crate) struct TokenRecord<'a> {
    pub id: &'a str,
    pub is_revocation: bool,
    pub roles: Vec<&'a str>,
    /// The only agent names that the token may write. An empty list allows any.
    pub agents: Vec<&'a str>,
}

impl<'a> TokenRecord<'a> {
    /// Parses the token record in `header`. Returns `None` unless it is one, of the log whose own run is `own_run`.
    pub fn read(header: &'a Header<'_>, own_run: &str) -> Option<Self> {
        let is_revocation = header.kind == REVOKED;
        if !is_revocation && header.kind != CREATED || header.run.strip_prefix(own_run) != Some(RUN_SUFFIX) {
            return None;
        }
        let mut lines = header.within.as_deref()?.split('\n');
        let id = lines.next()?;
        let roles = lines.next().map(|roles| roles.split(',').collect()).unwrap_or_default();
        Some(Self { id, is_revocation, roles, agents: lines.collect() })
    }

    /// Returns the record's `within` field: the id, and for a new token its roles and each agent, on a line each.
    #[cfg(feature = "history")]
    pub fn spelled(&self) -> String {
        let roles = self.roles.join(",");
        let rights = [&*roles].into_iter().chain(self.agents.iter().copied()).filter(|_| !self.is_revocation);
        [self.id].into_iter().chain(rights).collect::<Vec<_>>().join("\n")
    }
}
