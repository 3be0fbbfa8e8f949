//! A run with all that it inherited or merged, a screenful at a time.

use std::ops::Range;

use foldhash::HashMap;
use maud::{Markup, html};

use super::{
    address::{Run, Step, place_of},
    downloads,
    frame::{Pager, Reply, Tab},
    parts::{form_with, steps_at},
    run_table,
    site::{Site, View},
    stats::Stats,
    step::{self, Part},
};
use crate::{
    api::Local,
    error::{Error, LookupError, Result},
    history::{self, ANNOTATION, FORK},
    html::{
        graph::{Graph, Relation},
        many, plain, prose,
        text::isolated,
    },
    log::FolderReader,
    node::{Index, Node, Status},
};

const ROWS: usize = 250;

const MAX_MARKS: usize = 3;

impl View for Run {
    const NAME: &str = "run";

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let reader = at.reader;
        let selected = self.step.map(Index);
        let own = reader.run(&self.name)?;
        let all = history::run_history(reader, &self.name)?;
        let place = |index: Index| {
            all.binary_search(&index)
                .map_err(|_| Error::Lookup(LookupError::NoNode(format!("@{index} in this run"))))
        };
        let selected_place = selected.map(place).transpose()?;
        let start = self.from.or(selected_place).map_or_else(|| place(own[0]), Ok)?;
        let pager = Pager::around(start, ROWS, all.len());
        let (steps, unread) = steps_at(at, &all[pager.shown.clone()])?;
        let failures = failures(reader, &all)?;
        let marks = self.marks(reader, &steps, &all)?;
        let graph = Graph {
            steps: &steps,
            run: Some(&self.name),
            relations: &selected_place
                .map_or(Ok(Vec::new()), |own| relations(reader, &all, own, pager.shown.clone()))?,
            address: &|step| self.with(step.index),
            marks: &|step| marks.get(&step.index).cloned().unwrap_or_default(),
        };
        let links = pager.links(&|from| Self { from: Some(from), ..self.clone() }.address());
        let next_failure = failures.iter().find(|&&index| Some(index) > selected).or(failures.first());
        let main = html! {
            h1 { (isolated(&self.name)) }
            p #figures .muted {
                (many(own.len() as u64, "step"))
                @if all.len() > own.len() { ", with " (many((all.len() - own.len()) as u64, "cause")) " from other runs" }
                (run_table::figures(at, own[0])?)
                @if let Some(&first) = failures.first() { " · " a href=(self.with(first)) { span.chip.bad { (many(failures.len() as u64, "failure")) } } }
            }
            div.actions {
                @if at.sees_payloads {
                    a.button href=(Part::conversation(&self.name).address()) { "As a conversation" }
                    (form_with(&self.name, "Another run"))
                }
                a.button href=(Stats::of_run(&self.name).address()) { "Stats" }
                (downloads::of_run(at, &self.name)?)
            }
            @if let Some(why) = unread { p.notice.bad role="alert" { "Only headers are shown: " (prose(&why.to_string())) } }
            (links)
            div.split {
                (graph.draw())
                aside #panel .card aria-label="The selected step" tabindex="0" {
                    @if let Some(index) = selected {
                        a.close href={ (Self { from: Some(pager.shown.start), ..Self::named(&self.name) }.address()) "#n" (index) } aria-label="Close" { "✕" }
                        (step::details(at, index, &|node| if place(node.index).is_ok() { self.with(node.index) } else { place_of(node) })?)
                        div.actions {
                            a.button href=(Step::at(index).address()) { "Open, with its proof" }
                            @if let Some(&next) = next_failure.filter(|&&next| next != index) { a.button href=(self.with(next)) { "Next failure" } }
                        }
                        (step::payloads(at, index, &self.find)?)
                    } @else {
                        p { "Select a step to see what it said, its causes and its impact." }
                        p.muted { "The keys " code { "j" } " and " code { "k" } " move down and up. A ring joins several causes, and a dotted line is a cause that is not drawn here." }
                    }
                }
            }
            (links)
        };
        Ok(Reply::Page(Tab::Runs, self.name.clone(), main))
    }
}

impl Run {
    /// Renders each step's labels: its run, where that differs from the previous row's, and the forks, tags,
    /// annotations and other runs that branch off the step.
    fn marks(&self, reader: &FolderReader, steps: &[Node], all: &[Index]) -> Result<HashMap<Index, Markup>> {
        let mut marks = HashMap::default();
        let mut last_run = self.name.clone();
        for step in steps {
            let mut said = Vec::from_iter((step.run() != last_run).then(|| format!("in {}", step.run())));
            last_run = step.run();
            let outside =
                reader.branches(step.index)?.into_iter().filter(|child| all.binary_search(child).is_err());
            for child in outside.take(MAX_MARKS) {
                let child = reader.link(child)?;
                said.extend(match &*child.header.kind {
                    FORK => Some(format!("forked to {}", child.run())),
                    ANNOTATION => Some("annotated".into()),
                    _ if child.header.is_record() => child
                        .header
                        .name
                        .filter(|name| reader.resolve(name).is_ok_and(|tagged| tagged == step.index))
                        .map(|tag| format!("tag {tag}")),
                    _ => (child.run() != last_run).then(|| format!("to {}", child.run())),
                });
            }
            said.dedup();
            marks.insert(step.index, html! { @for mark in said { bdi.chip.branch title=(plain(&mark)) { (plain(&both_ends(&mark))) } } });
        }
        Ok(marks)
    }
}

/// Shortens a label in the middle, since the names of related runs tend to differ at their ends.
fn both_ends(label: &str) -> String {
    let letters: Vec<_> = label.chars().collect();
    match letters.len() {
        ..=28 => label.into(),
        count => letters[..11].iter().chain(&['…']).chain(&letters[count - 16..]).collect(),
    }
}

/// Returns how the steps at the positions `shown` in `all` are related to the one at position `own`. `all` has every cause of its
/// steps, so no path between two of them leaves it.
fn relations(reader: &FolderReader, all: &[Index], own: usize, shown: Range<usize>) -> Result<Vec<Relation>> {
    let mut relations = vec![Relation::Unrelated; all.len()];
    relations[own] = Relation::Selected;
    let mut parents = reader.parents();
    let place = |&parent: &u64| all.binary_search(&Index(parent)).ok();
    for n in (shown.start..=own).rev() {
        if relations[n] != Relation::Unrelated {
            for cause in parents.of(all[n].0)?.iter().filter_map(place) {
                relations[cause] = Relation::Cause;
            }
        }
    }
    for n in own + 1..shown.end {
        let mut causes = parents.of(all[n].0)?.iter().filter_map(place);
        if causes.any(|cause| matches!(relations[cause], Relation::Selected | Relation::Effect)) {
            relations[n] = Relation::Effect;
        }
    }
    Ok(relations[shown].into())
}

fn failures(reader: &FolderReader, all: &[Index]) -> Result<Vec<Index>> {
    let mut failed = Vec::new();
    for some in all.chunks(4096) {
        failed.extend(
            reader
                .links_at(some)?
                .iter()
                .filter(|link| link.header.status == Status::Error)
                .map(|link| link.index),
        );
    }
    Ok(failed)
}
