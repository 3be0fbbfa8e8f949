//! Steps as a causal graph, one on each row, with a lane for each agent and a timeline.

use foldhash::HashMap;
use maud::{Markup, html};

use super::{plain, step, timeline::Timeline};
use crate::{
    lanes::{Row, Track, lay_out},
    node::{Node, Status},
    report::figures::duration,
};

/// The maximum number of lanes. Any further agents share the last lane.
const MAX_LANES: usize = 8;
/// The maximum number of lines side by side, in all lanes together.
const MAX_LINES: usize = 32;
const MAX_INDENT: usize = 4;
/// The height of a row in pixels. The style sheet gives a row the same height.
const ROW_HEIGHT: usize = 32;
const TRACK_WIDTH: usize = 12;
const LANE_MARGIN: usize = 4;

pub(crate) struct Graph<'a> {
    /// The steps to draw, oldest first.
    pub steps: &'a [Node],
    /// The run whose own steps the timeline shows, or `None` for all the steps.
    pub run: Option<&'a str>,
    /// How each step is related to the selected one, or nothing if none is selected.
    pub relations: &'a [Relation],
    /// A function that returns the URL to which a step's row links.
    pub address: &'a dyn Fn(&Node) -> String,
    /// A function that returns the markup to show before a step's title.
    pub marks: &'a dyn Fn(&Node) -> Markup,
}

/// How a step is related to the one that is selected.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "net"), allow(dead_code, reason = "a report selects no step"))]
pub(crate) enum Relation {
    Unrelated,
    Cause,
    Selected,
    Effect,
}

/// The x coordinate at which each lane starts, followed by the one at which the last lane ends.
struct Edges(Vec<usize>);

impl Graph<'_> {
    pub fn draw(&self) -> Markup {
        let mut agents = Vec::new();
        let mut lane_of = |step: &Node| {
            let agent = step.header.agent.as_deref().map(plain);
            agents.extend((agents.len() <= MAX_LANES && !agents.contains(&agent)).then(|| agent.clone()));
            agents.iter().position(|known| *known == agent).unwrap_or(MAX_LANES).min(MAX_LANES - 1)
        };
        let nodes: Vec<_> =
            self.steps.iter().map(|step| (lane_of(step), &step.id, &step.parents[..])).collect();
        let rows = lay_out(&nodes, MAX_LINES / agents.len().clamp(2, MAX_LANES));
        let is_own = |step: &Node| self.run.is_none_or(|run| step.run() == run);
        let timeline = Timeline::of(self.steps.iter().filter(|step| is_own(step)));
        let edges = Edges::of(&rows);
        let indents = self.indents();
        html! {
            div.graph.selecting[!self.relations.is_empty()] {
                div.legend {
                    @for (lane, agent) in agents.iter().take(MAX_LANES).enumerate() {
                        bdi class={ "agent lane" (lane) } {
                            (agent.as_deref().unwrap_or("no agent"))
                            @if lane + 1 == MAX_LANES && agents.len() > MAX_LANES { " and others" }
                        }
                    }
                    span.relations { span.cause { "cause" } span.effect { "impact" } }
                    span.span { (timeline.as_ref().map_or("no timing".into(), |line| format!("over {}", duration(line.seconds)))) }
                }
                ol {
                    @for (n, (step, row)) in self.steps.iter().zip(&rows).enumerate() {
                        @let failed = if step.header.status == Status::Error { " failed" } else { "" };
                        @let relation = self.relations.get(n).copied().unwrap_or(Relation::Unrelated);
                        li id={ "n" (step.index) } class={ "lane" (row.own.0) (["", " cause", " selected", " effect"][relation as usize]) (failed) } {
                            a href=((self.address)(step)) aria-current=[(relation == Relation::Selected).then_some("step")] {
                                (edges.lines(row, step))
                                span.index { "@" (step.index) }
                                span class={ "what line indent" (indents[n]) } {
                                    @if let Some((agent, _)) = step.header.agent.as_ref().zip(step.header.name.as_ref()) {
                                        span.unseen { (plain(agent)) " " }
                                    }
                                    ((self.marks)(step)) (step::line(step))
                                }
                                @if let Some(timeline) = &timeline { (timeline.bar(step, is_own(step))) }
                            }
                        }
                    }
                }
            }
        }
    }

    /// Returns how many steps enclose each step, up to [`MAX_INDENT`].
    fn indents(&self) -> Vec<usize> {
        let keyed: HashMap<_, _> =
            self.steps.iter().filter_map(|step| Some((step.header.key.as_deref()?, step))).collect();
        let outer = |step: &Node| keyed.get(step.header.within.as_deref()?).copied();
        self.steps
            .iter()
            .map(|step| std::iter::successors(outer(step), |step| outer(step)).take(MAX_INDENT).count())
            .collect()
    }
}

impl Edges {
    fn of(rows: &[Row]) -> Self {
        let mut edges = vec![0];
        while let Some(widest) =
            rows.iter().filter(|row| row.own.0 + 1 == edges.len()).map(|row| row.own.1).max()
        {
            edges.push(edges[edges.len() - 1] + (widest + 1) * TRACK_WIDTH + 2 * LANE_MARGIN);
        }
        Self(edges)
    }

    fn x(&self, (lane, place): Track) -> usize {
        self.0[lane] + LANE_MARGIN + place * TRACK_WIDTH + TRACK_WIDTH / 2
    }

    /// Draws one row's part of the graph. Each row is a separate SVG, so that a page can break between any two rows.
    fn lines(&self, row: &Row, step: &Node) -> Markup {
        let x = self.x(row.own);
        let middle = ROW_HEIGHT / 2;
        let joined = row.lines.iter().filter(|line| line.is_parent).count();
        let width = self.0[self.0.len() - 1];
        // A narrow screen squeezes the picture, so a dot is a line of no length, whose round end stays round.
        let dot = format!("M{x} {middle}h0");
        html! {
            svg.lines width=(width) height=(ROW_HEIGHT) viewBox={ "0 0 " (width) " " (ROW_HEIGHT) } preserveAspectRatio="none" aria-hidden="true" {
                @for (lane, &[start, end]) in self.0.array_windows().enumerate() {
                    rect class={ "lane" (lane) } x=(start) width=(end - start - 1) height=(ROW_HEIGHT) {}
                }
                @for line in &row.lines {
                    @let from = self.x(line.track);
                    path class={ "lane" (line.track.0) } d={
                        @if !line.ends { "M" (from) " 0V" (ROW_HEIGHT) }
                        @if line.is_parent { "M" (from) " 0Q" (from) " " (middle) " " (x) " " (middle) }
                    } {}
                }
                @if joined < step.parents.len() { path.unjoined d={ "M" (x) " " (middle) "l-7 -13" } {} }
                @if row.goes_on { path d={ "M" (x) " " (middle) "V" (ROW_HEIGHT) } {} }
                @if step.header.status == Status::Error {
                    path.cross d={ "M" (x - 4) " " (middle - 4) "l8 8m0 -8l-8 8" } {}
                } @else {
                    path.dot.joint[step.parents.len() > 1] d=(dot) {}
                    @if step.parents.len() > 1 { path.dot.hole d=(dot) {} }
                }
            }
        }
    }
}
