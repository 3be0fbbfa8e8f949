//! One page of the agents' memory, with its versions. Markdown is shown as it was typed.

use maud::{Markup, html};

use super::{
    address::{Page, Step},
    frame::{Answer, Pager, Reply, Tab, alert},
    parts::needle_of,
    site::{Site, View, given},
    step::Part,
};
use crate::{
    api::Local,
    error::{ErasureError, Error, LookupError, Result},
    html::{
        many, prose,
        text::{self, isolated},
        value::Drawing,
        when,
    },
    log::FolderReader,
    pages,
};

const LISTED: usize = 100;
const MAX_DIFF_LINES: usize = 2000;
const MAX_DIFF_BYTES: usize = 256 << 10;

impl View for Page {
    const NAME: &str = "page";

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let mut versions = pages::history(at.reader, &self.path)?;
        versions.reverse();
        let is_wanted = |page: &pages::Page| {
            self.version.is_none_or(|wanted| wanted == page.version)
                && self.step.is_none_or(|wanted| wanted == page.index.0)
        };
        let place = versions.iter().position(is_wanted).ok_or_else(|| {
            let name = self
                .version
                .map_or_else(|| format!("@{}", self.step.unwrap_or(0)), |number| format!("v{number}"));
            Error::from(LookupError::NoVersion { path: self.path.clone(), name })
        })?;
        let page = &versions[place];
        let pager = Pager::around(place, LISTED, versions.len());
        let changes =
            Answer::of(if at.sees_payloads { self.changes(at.reader, page) } else { Ok(html! {}) })?;
        let main = html! {
            h1 { (isolated(&self.path)) " " span.muted { "v" (page.version) } " " (state(page)) }
            p.muted {
                (page.tier.name()) " memory, written" @if let Some(agent) = &page.agent { " by " (isolated(agent)) }
                " as " a href=(Step::at(page.index).address()) { "step @" (page.index) }
            }
            @if page.transient {
                p.notice.warm { "This text was given to be merged, and was never the current one. The result is v" (page.version + 1) "." }
            }
            div.beside {
                div {
                    section #text .card {
                        h2 { "Text" }
                        @if at.sees_payloads { (self.text(at.reader, page)?) } @else { span.chip.gone { "withheld" } }
                    }
                    @if at.sees_payloads {
                        section #changes .card {
                            h2 { "Changes" }
                            (self.form(page, ("against", &self.against), "A version or snapshot, such as v1", "Compare"))
                            (changes.markup)
                        }
                    }
                }
                section.card {
                    h2 { "Versions" }
                    table.list {
                        @for other in &versions[pager.shown.clone()] {
                            tr aria-current=[(other.version == page.version).then_some("true")] {
                                td { a href=(Self::of(other).address()) { "v" (other.version) } " " (state(other)) }
                                td.dated.muted { @if let Some(time) = other.time { (when(time)) } }
                            }
                        }
                    }
                    (pager.links(&|place| Self::of(&versions[place]).address()))
                }
            }
        };
        Ok(changes.page(Tab::Pages, &self.path, main))
    }
}

impl Page {
    fn text(&self, reader: &FolderReader, page: &pages::Page) -> Result<Markup> {
        let page = pages::with_text(reader, page.clone())?;
        let Some(text) = &page.text else {
            return Ok(
                html! { span.chip.gone { @if page.erased_by.is_some() { "erased" } @else { "removed" } } },
            );
        };
        let needle = needle_of(&self.find);
        let sought = needle.as_ref().ok().and_then(Option::as_ref);
        let address =
            |place: &[usize], bytes| Part::text_of_page(page.index).narrowed(place, bytes).address();
        Ok(html! {
            @if text.len() > text::PIECE_BYTES || self.find.is_some() { (self.form(&page, ("find", &self.find), "Text to find", "Find")) }
            @if let Err(error) = &needle { (alert(error)) }
            @if sought.is_some_and(|needle| needle.place_in(text).is_none()) { p.notice.warm { "This version does not have that text." } }
            div.terminal { (Drawing::new(Some(&address), sought.map(|needle| needle as _)).text(text)) }
        })
    }

    fn changes(&self, reader: &FolderReader, page: &pages::Page) -> Result<Markup> {
        match pages::diff(reader, &self.path, given(&self.against), Some(&page.id.to_string())) {
            Err(Error::Erasure(ErasureError::Erased { .. })) => {
                Ok(html! { p.muted { "A version that the comparison needs is erased." } })
            }
            diff => Ok(patch(&diff?)),
        }
    }

    fn form(
        &self,
        page: &pages::Page,
        (name, value): (&str, &Option<String>),
        label: &str,
        action: &str,
    ) -> Markup {
        html! {
            form.actions action="page" {
                input type="hidden" name="path" value=(self.path);
                input type="hidden" name="version" value=(page.version);
                input.long name=(name) value=[value] aria-label=(label) placeholder=(label) dir="auto" required;
                button { (action) }
            }
        }
    }
}

fn state(page: &pages::Page) -> Markup {
    html! {
        @if page.removed { span.chip.gone { "removed" } }
        @if page.transient { span.chip.warm { "to merge" } }
    }
}

fn patch(unified: &str) -> Markup {
    let mut lines = unified.lines();
    let Some(base) = lines.next() else { return html! { p.muted { "None." } } };
    lines.next();
    let mut bytes = 0;
    let fits = |line: &&str| {
        bytes += line.len();
        bytes <= MAX_DIFF_BYTES
    };
    let shown: Vec<_> = lines.clone().take(MAX_DIFF_LINES).take_while(fits).collect();
    html! {
        p.muted { @match base.rsplit_once('\t') { Some((_, version)) => { "Since " (version) ":" } None => { "The page is new." } } }
        div.patch.terminal {
            @for line in &shown {
                @let (sign, rest) = line.split_at_checked(1).filter(|(sign, _)| " +-".contains(sign)).unwrap_or(("", line));
                @let row = html! { code { (sign) } (text::block(rest, 0..0)) };
                @match sign {
                    "+" => { ins { (row) } }
                    "-" => { del { (row) } }
                    _ => { div.muted[sign.is_empty()] { (row) } }
                }
            }
        }
        @if let left @ 1.. = lines.count() - shown.len() {
            p.muted { (many(left as u64, "more line")) (prose(", which `stepseal page diff` prints.")) }
        }
    }
}
