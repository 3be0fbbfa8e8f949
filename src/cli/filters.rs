//! The options that choose among nodes.

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{
    history::{Condition, Filter},
    node::{Status, Time},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Select only steps by this agent; repeat it to accept several agents
    #[arg(long)]
    agent: Vec<String>,
    /// Select only steps of this kind; repeat it to accept several kinds
    #[arg(long)]
    kind: Vec<String>,
    /// Select only steps with this name; repeat it to accept several names
    #[arg(long)]
    name: Vec<String>,
    /// Select only steps that succeeded (ok), or only those that failed (error)
    #[arg(long, value_parser = PossibleValuesParser::new(["ok", "error"]).map(|name| Status::failed_if(name == "error")))]
    status: Option<Status>,
    /// Select only steps at or after this time: RFC 3339, a date (its first instant, in UTC) or Unix seconds
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    /// Select only steps at or before this time: RFC 3339, a date (its first instant, in UTC) or Unix seconds
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    /// Select only steps that pass this test, such as 'meta.confidence<0.5', with = != < <= > >= or ~ (contains)
    #[arg(long = "where", value_name = "TEST", value_parser = |test: &str| test.parse::<Condition>())]
    conditions: Vec<Condition>,
}

impl From<Filters> for Filter {
    fn from(Filters { agent, kind, name, status, since, until, conditions }: Filters) -> Self {
        Self { agents: agent, kinds: kind, names: name, status, since, until, conditions }
    }
}
