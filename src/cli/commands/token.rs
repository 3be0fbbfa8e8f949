use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{
    cli::{
        failure::Outcome,
        notes::note,
        output::{Json, Output},
        place::Place,
    },
    tokens::{Token, TokenRole},
};

/// Create, list and revoke the access tokens for the log's server
#[derive(clap::Subcommand)]
pub enum Tokens {
    /// Create an access token and print it; it cannot be retrieved again
    Create {
        /// One or more roles: append adds nodes, read sees headers, audit sees payloads too, admin does all
        #[arg(long = "role", value_name = "ROLE", required = true, value_delimiter = ',', value_parser = role())]
        roles: Vec<TokenRole>,
        /// A label for the token, such as its owner's name, which the log keeps for good
        #[arg(long)]
        name: Option<String>,
        /// Allow only steps by this agent; repeat it to allow several agents
        #[arg(long = "agent", value_name = "NAME")]
        agents: Vec<String>,
        #[command(flatten)]
        json: Json,
    },
    /// List the access tokens that are in force, oldest first
    List {
        #[command(flatten)]
        json: Json,
    },
    /// Revoke an access token, with effect from the next request
    Revoke {
        /// The id of the token to revoke, or the token itself
        id: String,
    },
}

fn role() -> impl TypedValueParser<Value = TokenRole> {
    let named =
        |name: String| TokenRole::ALL.into_iter().find(|role| role.name() == name).ok_or("no such role");
    PossibleValuesParser::new(TokenRole::ALL.map(TokenRole::name)).try_map(named)
}

impl Tokens {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        match self {
            Self::Create { roles, name, agents, json } => {
                let new = place.tokens().create_for(&agents, &roles, name.as_deref())?;
                note(format_args!("Keep this secret. `stepseal token revoke {}` ends it.", new.id));
                if json.wanted { out.json(&new) } else { out.line(new.token) }
            }
            Self::List { json } => {
                out.list("tokens", &place.tokens().list()?, |token, out| match json.wanted {
                    true => out.json(&token),
                    false => out.line(line(token).trim_end()),
                })
            }
            Self::Revoke { id } => {
                note(format_args!("Revoked {}.", place.tokens().revoke(&id)?.id));
                Ok(())
            }
        }
    }
}

fn line(Token { id, roles, name, agents, created }: &Token) -> String {
    let roles = roles.iter().map(|role| role.name()).collect::<Vec<_>>().join(",");
    let limit = if agents.is_empty() { String::new() } else { format!("  (only as {})", agents.join(", ")) };
    format!("{id}  {created:.0}  {roles:<12}  {}{limit}", name.as_deref().unwrap_or_default())
}
