//! The agents' memory: the list of pages, and snapshots.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    address::Page,
    frame::{Pager, Reply, Tab},
    site::{Site, View},
};
use crate::{
    api::{Answers, Local, pages::ListPages},
    error::Result,
    html::{prose, text::isolated, when},
    log::FolderReader,
    snapshot,
};

const LISTED: usize = 100;
const LISTED_SNAPSHOTS: usize = 15;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Pages {
    /// The snapshot as of which pages are listed. By default the current pages are listed.
    at: Option<String>,
    from: Option<usize>,
    /// The log index below which snapshots are listed, for paging back to older ones.
    before: Option<u64>,
}

impl View for Pages {
    const NAME: &str = "pages";

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let pages = at.all(&ListPages { at: self.at.clone(), ..ListPages::default() })?;
        let pager = Pager::around(self.from.unwrap_or(0), LISTED, pages.len());
        let main = html! {
            h1 { "Pages" @if let Some(name) = &self.at { " at the snapshot " (isolated(name)) } }
            div.beside {
                section.card {
                    @if pages.is_empty() {
                        p { "There are none. A page is a piece of an agent's long-term memory, kept in versions." }
                        pre.command { "stepseal page put notes.md FILE\nstepseal page sync FOLDER" }
                    } @else {
                        table.list {
                            tr { th { "Path" } th.narrow { "Version" } th.narrow.optional { "Tier" } th.dated.optional { "Written" } }
                            @for page in &pages[pager.shown.clone()] {
                                tr {
                                    td { a href=(Page::of(page).address()) { (isolated(&page.path)) } }
                                    td { "v" (page.version) }
                                    td.optional { (page.tier.name()) }
                                    td.optional.muted { @if let Some(time) = page.time { (when(time)) } }
                                }
                            }
                        }
                        (pager.links(&|from| Self { from: Some(from), ..self.clone() }.address()))
                    }
                }
                section.card { h2 { "Snapshots" } (self.snapshots(at.reader)?) }
            }
        };
        Ok(Reply::Page(Tab::Pages, "Pages".into(), main))
    }
}

impl Pages {
    fn snapshots(&self, reader: &FolderReader) -> Result<Markup> {
        let mut listed = Vec::new();
        let mut next = snapshot::last(reader, self.before.unwrap_or(u64::MAX).min(reader.size().0))?;
        while let Some(snapshot) = next.take_if(|_| listed.len() < LISTED_SNAPSHOTS) {
            next = snapshot::last(reader, snapshot.index.0)?;
            listed.push(snapshot);
        }
        Ok(html! {
            @if listed.is_empty() { p.muted { (prose("None yet. `stepseal snapshot` signs what every page, run and tag is.")) } }
            table.list {
                @if self.at.is_some() { tr { td { a href=(Self::default().address()) { "Now" } } td.dated {} } }
                @for snapshot in &listed {
                    @let name = snapshot.name.clone().unwrap_or_else(|| format!("@{}", snapshot.index));
                    tr aria-current=[(self.at.as_ref() == Some(&name)).then_some("true")] {
                        td { a href=(Self { at: Some(name.clone()), from: None, before: self.before }.address()) { (isolated(&name)) } }
                        td.dated.muted { @if let Some(time) = snapshot.time { (when(time)) } }
                    }
                }
            }
            @if let Some(next) = next {
                div.actions { a.button href=(Self { before: Some(next.index.0 + 1), ..self.clone() }.address()) { "Older" } }
            }
        })
    }
}
