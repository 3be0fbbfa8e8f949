use std::{
    io::{IsTerminal, stdout},
    path::PathBuf,
};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{
    cli::{
        failure::{Failure, Outcome},
        notes::note,
        output::{Json, Output},
        place::Place,
        writing::WritingOptions,
    },
    error::{Error, LookupError},
    ingest::Input,
    node::counted,
    pages::{Page, PageAuthor, PageChange, PageFolder, PageOutcome, PageTier, PageWritten},
};

/// Keep an agent's memory as pages of text, each with its versions
#[derive(clap::Subcommand)]
pub enum Pages {
    /// Write a page, unless it has that text already
    Put {
        /// The path of the page to write, such as notes/travel.md
        path: String,
        /// The file with the page's new text, or - for standard input
        #[arg(default_value = "-")]
        file: PathBuf,
        /// The kind of memory that the page holds [default: its current tier, or semantic]
        #[arg(long, value_parser = tier())]
        tier: Option<PageTier>,
        /// The version you edited (v0 if new); later changes are merged in, and a conflict refuses the write
        #[arg(long, value_name = "VERSION")]
        base: Option<String>,
        #[command(flatten)]
        writing: Writing,
    },
    /// Print a page's text
    Get {
        /// The path of the page to print
        path: String,
        /// Print the page as it was at this snapshot or version
        #[arg(long, value_name = "SNAPSHOT|VERSION")]
        at: Option<String>,
        #[command(flatten)]
        json: Json,
    },
    /// List the memory pages, sorted by path
    List {
        /// List only the pages of this tier
        #[arg(long, value_parser = tier())]
        tier: Option<PageTier>,
        /// List the pages as they were at this snapshot
        #[arg(long, value_name = "SNAPSHOT")]
        at: Option<String>,
        #[command(flatten)]
        json: Json,
    },
    /// List a page's versions, oldest first
    History {
        /// The path of the page whose versions to list
        path: String,
        #[command(flatten)]
        json: Json,
    },
    /// Show how a page's text changed
    Diff {
        /// The path of the page whose versions to compare
        path: String,
        /// The old version or snapshot to compare [default: the version before TO]
        from: Option<String>,
        /// The new version or snapshot to compare [default: the current version]
        to: Option<String>,
    },
    /// Remove a page; its versions stay
    Rm {
        /// The path of the page to remove
        path: String,
        /// Refuse to remove the page if it has changed since this version
        #[arg(long, value_name = "VERSION")]
        base: Option<String>,
        #[command(flatten)]
        writing: Writing,
    },
    /// Record the Markdown files that were added, edited or deleted in a folder, all or none
    Sync {
        /// The folder of Markdown files to record as pages
        dir: PathBuf,
        /// The kind of memory to give pages that are made from new files [default: semantic]
        #[arg(long, value_parser = tier())]
        tier: Option<PageTier>,
        #[command(flatten)]
        writing: Writing,
    },
    /// Write the pages into a folder, but never over edits that were not recorded
    Checkout {
        /// The folder to write the pages into
        dir: PathBuf,
        /// Write the pages as they were at this snapshot
        #[arg(long, value_name = "SNAPSHOT")]
        at: Option<String>,
        #[command(flatten)]
        json: Json,
    },
    /// Restore the earlier text of one page or of all pages, as new versions
    Restore {
        /// The path of the page to restore
        #[arg(required_unless_present = "all")]
        path: Option<String>,
        /// Restore every page to its state at the snapshot, and remove the pages that were added since
        #[arg(long, conflicts_with = "path")]
        all: bool,
        /// The snapshot to restore from or, for one page, a version
        #[arg(long, value_name = "SNAPSHOT|VERSION")]
        from: String,
        #[command(flatten)]
        writing: Writing,
    },
}

#[derive(clap::Args)]
pub struct Writing {
    /// A step that caused the page change, such as a run's head; repeat it for several
    #[arg(long = "parent", value_name = "NODE")]
    parents: Vec<String>,
    /// The agent that changes the page, stored in the permanent header
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    options: WritingOptions,
}

fn tier() -> impl TypedValueParser<Value = PageTier> {
    PossibleValuesParser::new(PageTier::ALL.map(PageTier::name)).try_map(|name| name.parse::<PageTier>())
}

impl Pages {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        match self {
            Self::Put { path, file, tier, base, writing } => {
                let change = PageChange { path, text: Some(Input::open(&file)?.read_text()?), tier, base };
                writing.options.prepare(place, false)?;
                writing.finish(place, &place.pages().write(&[change], &writing.author())?, out)
            }
            Self::Rm { path, base, writing } => {
                let removal = PageChange { path: path.clone(), base, ..Default::default() };
                let written = place.pages().write(&[removal], &writing.author())?;
                if written.iter().all(|one| one.version == 0) {
                    return Err(Error::from(LookupError::NoPage(path)).into());
                }
                writing.finish(place, &written, out)
            }
            Self::Sync { dir, tier, writing } => {
                if !dir.is_dir() {
                    return Err(Failure::usage(format!("{} is no folder", dir.display())));
                }
                writing.options.prepare(place, false)?;
                let all = PageFolder::at(&dir)?.sync(&place.pages(), &writing.author(), tier)?;
                let (same, changed): (Vec<_>, _) =
                    all.into_iter().partition(|one| one.outcome == PageOutcome::Unchanged);
                note(format_args!(
                    "Recorded {}; {} had none.",
                    counted(
                        changed.iter().filter(|one| one.outcome != PageOutcome::Erased).count() as u64,
                        "change"
                    ),
                    counted(same.len() as u64, "file")
                ));
                writing.finish(place, &changed, out)
            }
            Self::Restore { path, from, writing, .. } => {
                let restored = place.pages().restore(path.as_deref(), &from, &writing.author())?;
                if let Some(undo) = restored.undo {
                    let count = counted(restored.pages.len() as u64, "page");
                    note(format_args!(
                        "Restored {count}. `stepseal page restore --all --from @{}` undoes that.",
                        undo.index
                    ));
                }
                writing.finish(place, &restored.pages, out)
            }
            Self::Get { path, at, json } => match place.pages().get(&path, at.as_deref())? {
                page if json.wanted => out.json(&page),
                page => print_text(&page.text.unwrap_or_default(), out),
            },
            Self::List { tier, at, json } => {
                let things = if tier.is_some() || at.is_some() { "such pages" } else { "pages" };
                out.list(things, &place.pages().list(tier, at.as_deref())?, |page, out| {
                    print(page, json, out)
                })
            }
            Self::History { path, json } => {
                place.pages().history(&path)?.into_iter().try_for_each(|page| print(&page, json, out))
            }
            Self::Diff { path, from, to } => {
                match &*place.pages().diff(&path, from.as_deref(), to.as_deref())? {
                    "" => Ok(()),
                    diff => print_text(diff, out).and(Err(Failure::Differs)),
                }
            }
            Self::Checkout { dir, at, json } => {
                let done = PageFolder::at(&dir)?.checkout(&place.pages(), at.as_deref())?;
                if json.wanted {
                    return out.json(&done);
                }
                for path in done.erased.iter() {
                    note(format_args!(
                        "warning: the text of {path:?} is erased, so its file was left as it is."
                    ))
                }
                let [written, removed] = [&done.written, &done.removed].map(Vec::len);
                note(format_args!(
                    "Wrote {} and removed {removed}; {} had no change.",
                    counted(written as u64, "file"),
                    done.unchanged
                ));
                Ok(())
            }
        }
    }
}

impl Writing {
    fn author(&self) -> PageAuthor {
        PageAuthor {
            parents: self.parents.iter().map(|name| name.as_str().into()).collect(),
            agent: self.agent.clone(),
        }
    }

    fn finish(&self, place: &Place, written: &[PageWritten], out: &mut Output) -> Outcome {
        let printed = written.iter().try_for_each(|one @ PageWritten { path, outcome, version, .. }| {
            match self.options.json.wanted {
                true => out.json(one),
                false => out
                    .line(format_args!("{:<10} v{version:<3} {path}", format!("{outcome:?}").to_lowercase())),
            }
        });
        if written.iter().any(|one| one.outcome == PageOutcome::Erased) {
            note(
                "warning: a text that was made from an erased one was not recorded. If it is clean, give it to `stepseal page put` with no base.",
            );
        }
        self.options.finish(place, printed, out)
    }
}

/// Prints a page's text: escaped for a terminal, and byte for byte to a file or a pipe.
fn print_text(text: &str, out: &mut Output) -> Outcome {
    if stdout().is_terminal() { out.lines(&text.replace('\t', "    ")) } else { out.bytes(text.as_bytes()) }
}

fn print(
    page @ Page { path, version, id, tier, agent, time, removed, transient, .. }: &Page,
    json: Json,
    out: &mut Output,
) -> Outcome {
    if json.wanted {
        return out.json(page);
    }
    let time = time.map(|time| format!("{time:.0}  ")).unwrap_or_default();
    let what = if *removed {
        "removed"
    } else if *transient {
        "to merge"
    } else {
        tier.name()
    };
    let by = agent.as_ref().map(|agent| format!("  by {agent}"));
    out.line(format_args!("{id:.12}  v{version:<3} {time}{what:<10}  {path}{}", by.unwrap_or_default()))
}
