//! The options that choose among nodes.

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{
    history::{Condition, Filter},
    node::{Status, Time},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only this agent's steps; repeat it for any of several
    #[arg(long)]
    agent: Vec<String>,
    /// Only steps of this kind, or of any of several
    #[arg(long)]
    kind: Vec<String>,
    /// Only steps with this name, or any of several
    #[arg(long)]
    name: Vec<String>,
    /// Only steps that succeeded, or failed
    #[arg(long, value_parser = PossibleValuesParser::new(["ok", "error"]).map(|name| Status::failed_if(name == "error")))]
    status: Option<Status>,
    /// Only steps at or after this time: RFC 3339, a date (its first instant, in UTC) or Unix seconds
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    /// Only steps at or before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    /// Only steps of which this holds, such as 'meta.confidence<0.5', with = != < <= > >= or ~ (contains)
    #[arg(long = "where", value_name = "TEST", value_parser = |test: &str| test.parse::<Condition>())]
    conditions: Vec<Condition>,
}

impl From<Filters> for Filter {
    fn from(Filters { agent, kind, name, status, since, until, conditions }: Filters) -> Self {
        Self { agents: agent, kinds: kind, names: name, status, since, until, conditions }
    }
}
