//! The agents' memory: pages, their versions, and snapshots. Markdown is shown as it was typed.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    address::Step,
    frame::{Pager, Reply, Tab},
    site::{Site, View},
};
use crate::{
    api::{Answers, Local, pages::ListPages},
    error::{ErasureError, Error, LookupError, Result},
    html::{many, plain, prose, when},
    log::FolderReader,
    pages, snapshot,
};

const LISTED: usize = 100;
const LISTED_SNAPSHOTS: usize = 15;
const MAX_DIFF_LINES: usize = 2000;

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
            h1 { "Pages" @if let Some(name) = &self.at { " at the snapshot " (plain(name)) } }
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
                                    td { a href=(Page::of(page).address()) { (plain(&page.path)) } }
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
                        td { a href=(Self { at: Some(name.clone()), from: None, before: self.before }.address()) { (plain(&name)) } }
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

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Page {
    path: String,
    version: Option<u64>,
    /// The version or snapshot to compare the page with, by default its previous version.
    against: Option<String>,
}

impl Page {
    fn of(page: &pages::Page) -> Self {
        Self { path: page.path.clone(), version: Some(page.version), against: None }
    }

    fn contents(&self, reader: &FolderReader, page: &pages::Page) -> Result<Markup> {
        let page = pages::with_text(reader, page.clone())?;
        let against = super::site::given(&self.against);
        let diff = match pages::diff(reader, &self.path, against, Some(&page.id.to_string())) {
            Err(Error::Erasure(ErasureError::Erased { .. })) => {
                html! { p.muted { "One of the two versions is erased." } }
            }
            diff => patch(&diff?),
        };
        Ok(html! {
            section.card {
                h2 { "Text" }
                @match (&page.text, page.erased_by) {
                    (Some(text), _) => { pre.text { (plain(text)) } }
                    (_, Some(_)) => { span.chip.gone { "erased" } }
                    _ => { span.chip.gone { "removed" } }
                }
            }
            section.card {
                h2 { "Changes" @if let Some(against) = against { " since " (plain(against)) } }
                (diff)
                form.actions action="page" {
                    input type="hidden" name="path" value=(self.path);
                    input type="hidden" name="version" value=(page.version);
                    input name="against" aria-label="A version or snapshot" placeholder="v1, or a snapshot" required;
                    button { "Compare" }
                }
            }
        })
    }
}

fn patch(unified: &str) -> Markup {
    let lines = unified.lines().skip(2);
    html! {
        @if unified.is_empty() { p.muted { "None." } }
        pre.patch {
            @for line in lines.clone().take(MAX_DIFF_LINES) {
                @match line.bytes().next() {
                    Some(b'+') => { ins { (plain(line)) } }
                    Some(b'-') => { del { (plain(line)) } }
                    first => { span.muted[first != Some(b' ')] { (plain(line)) } }
                }
            }
        }
        @if let left @ 1.. = lines.count().saturating_sub(MAX_DIFF_LINES) {
            p.muted { (many(left as u64, "more line")) (prose(", which `stepseal page diff` prints.")) }
        }
    }
}

impl View for Page {
    const NAME: &str = "page";

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let mut versions = pages::history(at.reader, &self.path)?;
        versions.reverse();
        let place = versions.iter().position(|page| self.version.is_none_or(|wanted| wanted == page.version));
        let place = place.ok_or_else(|| {
            Error::from(LookupError::NoVersion {
                path: self.path.clone(),
                name: format!("v{}", self.version.unwrap_or_default()),
            })
        })?;
        let page = &versions[place];
        let pager = Pager::around(place, LISTED, versions.len());
        let main = html! {
            h1 { (plain(&self.path)) " " span.muted { "v" (page.version) } }
            p.muted {
                (page.tier.name()) " memory, written" @if let Some(agent) = &page.agent { " by " (plain(agent)) }
                " as " a href=(Step::at(page.index).address()) { "step @" (page.index) }
            }
            div.beside {
                div {
                    @if at.sees_payloads { (self.contents(at.reader, page)?) }
                    @else { section.card { h2 { "Text" } span.chip.gone { "withheld" } } }
                }
                section.card {
                    h2 { "Versions" }
                    table.list {
                        @for other in &versions[pager.shown.clone()] {
                            tr aria-current=[(other.version == page.version).then_some("true")] {
                                td { a href=(Self::of(other).address()) { "v" (other.version) } @if other.removed { " " span.chip.gone { "removed" } } }
                                td.dated.muted { @if let Some(time) = other.time { (when(time)) } }
                            }
                        }
                    }
                    (pager.links(&|place| Self::of(&versions[place]).address()))
                }
            }
        };
        Ok(Reply::Page(Tab::Pages, self.path.clone(), main))
    }
}
