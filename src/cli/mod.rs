//! The `stepseal` command: arguments in, library calls, text out.

mod agent;
mod arguments;
mod change_text;
mod child;
mod commands;
mod evidence;
mod failure;
mod filters;
mod following;
mod help;
mod hints;
mod listening;
mod logging;
mod node_text;
mod notes;
mod operands;
mod output;
mod output_file;
mod place;
mod report;
mod run;
mod server_log;
mod verdict;
mod writing;
pub use hints::explain;
pub use logging::forward_events;
pub use run::main;
