//! The options that choose among nodes.

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{
    history::{Condition, Filter},
    node::{HeaderFilter, Status, TimeSpan},
};

/// What a list says on standard error if the filters left nothing of it.
pub const NO_MATCH: &str = "No step passes the filters.";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct HeaderFilters {
    /// Select only steps by this agent; repeat it to accept several agents
    #[arg(long)]
    agent: Vec<String>,
    /// Select only steps of this kind; repeat it to accept several kinds
    #[arg(long)]
    kind: Vec<String>,
    /// Select only steps with this name; repeat it to accept several names
    #[arg(long)]
    name: Vec<String>,
    /// Select only steps that a server received with this token; repeat it to accept several tokens
    #[arg(long, value_name = "TOKEN_ID")]
    writer: Vec<String>,
    /// Select only steps that succeeded (ok), or only those that failed (error)
    #[arg(long, value_parser = PossibleValuesParser::new(["ok", "error"]).map(|name| Status::failed_if(name == "error")))]
    status: Option<Status>,
    /// Select only steps at or before this time: RFC 3339, a whole date or month in UTC, or Unix seconds
    #[arg(long, value_name = "TIME")]
    until: Option<TimeSpan>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    #[command(flatten)]
    headers: HeaderFilters,
    /// Select only steps at or after this time: RFC 3339, a date or a month in UTC, or Unix seconds
    #[arg(long, value_name = "TIME")]
    since: Option<TimeSpan>,
    /// Select only steps that pass this test, such as 'meta.confidence<0.5', with = != < <= > >= or ~ (contains)
    #[arg(long = "where", value_name = "TEST", value_parser = |test: &str| test.parse::<Condition>())]
    conditions: Vec<Condition>,
}

impl HeaderFilters {
    /// Returns the filter, with `since` as its earliest time. `verify` has another use for the option of that name.
    pub fn since(self, since: Option<TimeSpan>) -> HeaderFilter {
        let Self { agent, kind, name, writer, status, until } = self;
        let since = since.map(|span| span.first);
        HeaderFilter {
            agents: agent,
            kinds: kind,
            names: name,
            writers: writer,
            status,
            since,
            until: until.map(|span| span.last),
        }
    }
}

impl From<Filters> for Filter {
    fn from(Filters { headers, since, conditions }: Filters) -> Self {
        Self { headers: headers.since(since), conditions }
    }
}
