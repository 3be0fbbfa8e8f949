//! Bar charts of totals over time.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::{
    history::Totals,
    html::{number, step},
    node::Time,
    report::figures::cost,
};

const MAX_BARS: i64 = 60;
const MIN_BARS: i64 = 12;
const WIDTH: f64 = 480.0;
/// The y coordinate of the axis, and the height of the tallest bar.
const BASE: f64 = 124.0;
const TALLEST: f64 = 104.0;
/// The lengths of time that a bar may stand for, in hours and in words.
const UNITS: [(i64, &str); 7] = [
    (1, "hour"),
    (6, "6 hours"),
    (24, "day"),
    (168, "week"),
    (720, "30 days"),
    (8760, "365 days"),
    (87_600, "3,650 days"),
];

/// One colour of a chart's bars: its class, its name, and a function that gives the height of its top.
type Layer = (&'static str, &'static str, fn(&Totals) -> f64);

/// One chart, with its layers from the back to the front.
struct Chart {
    title: &'static str,
    layers: &'static [Layer],
    /// A function that describes one bar, or gives `None` if it has nothing of this chart's.
    describe: fn(&Totals) -> Option<String>,
}

const CHARTS: [Chart; 3] = [
    Chart {
        title: "Steps",
        layers: &[
            ("model", "succeeded", |sum| sum.steps as f64),
            ("bad", "failed", |sum| sum.failures as f64),
        ],
        describe: |sum| Some(format!("{} ({} failed)", number(sum.steps), number(sum.failures))),
    },
    Chart {
        title: "Tokens",
        layers: &[
            ("thought", "out", |sum| sum.tokens() as f64),
            ("model", "in", |sum| sum.input_tokens.unwrap_or(0) as f64),
            ("other", "in, cached", |sum| sum.cached_tokens.min(sum.input_tokens).unwrap_or(0) as f64),
        ],
        describe: |sum| step::tokens(sum.input_tokens, sum.cached_tokens, sum.output_tokens),
    },
    Chart {
        title: "Cost",
        layers: &[("tool", "as recorded", |sum| sum.cost.unwrap_or(0.0))],
        describe: |sum| sum.cost.filter(|&amount| amount > 0.0).map(cost),
    },
];

/// Totals in consecutive stretches of time of one length.
pub(super) struct Plot {
    unit: (i64, &'static str),
    /// The totals of the stretches that have steps, by their numbers from 1970.
    bars: BTreeMap<i64, Totals>,
    first: i64,
    count: i64,
}

impl Plot {
    /// Gathers the totals of hours, given by their numbers, into bars. Returns `None` if there are none.
    pub fn of(hours: &BTreeMap<i64, Totals>) -> Option<Self> {
        let ends = [*hours.keys().next()?, *hours.keys().next_back()?];
        let unit = UNITS.into_iter().find(|(length, _)| ends[1] - ends[0] < MAX_BARS * length)?;
        let mut bars = BTreeMap::<_, Totals>::new();
        for (hour, totals) in hours {
            bars.entry(hour.div_euclid(unit.0)).or_default().add(totals);
        }
        let [first, last] = ends.map(|hour| hour.div_euclid(unit.0));
        Some(Self { unit, bars, first, count: MIN_BARS.max(last - first + 1) })
    }

    /// Renders a chart of each figure that `all` has. `address` returns the URL for the steps from one time to another.
    pub fn draw(&self, all: &Totals, address: &dyn Fn(Time, Time) -> String) -> Markup {
        html! {
            div #plots .cards {
                @for chart in CHARTS.iter().filter(|chart| (chart.describe)(all).is_some()) {
                    section.card {
                        h2 { (chart.title) span.muted { " per " (self.unit.1) } }
                        (self.chart(chart, address))
                        p.keys { @for (class, name, _) in chart.layers { span class=(class) { (name) } } }
                    }
                }
            }
        }
    }

    fn chart(&self, chart: &Chart, address: &dyn Fn(Time, Time) -> String) -> Markup {
        let height_of = chart.layers[0].2;
        let tallest = self.bars.values().max_by(|one, other| height_of(one).total_cmp(&height_of(other)));
        let scale = TALLEST / tallest.map_or(0.0, height_of).max(f64::MIN_POSITIVE);
        let width = WIDTH / self.count as f64;
        let start = |bar: i64| Time::start_of_hour(bar * self.unit.0);
        let label = |bar: i64| {
            format!("{:.0}", start(bar)).replace('T', " ")[..if self.unit.0 < 24 { 16 } else { 10 }]
                .to_owned()
        };
        let round = |length: f64| format!("{length:.1}");
        html! {
            svg.chart viewBox={ "0 0 " (WIDTH) " 144" } role="group" aria-label={ (chart.title) " over time" } {
                @for (&bar, totals) in &self.bars {
                    @if let Some(said) = (chart.describe)(totals) {
                        @let x = round((bar - self.first) as f64 * width + 1.0);
                        a href=(address(start(bar), Time(start(bar + 1).0 - 1))) {
                            title { (label(bar)) ": " (said) }
                            rect.column x=(x) y=(BASE - TALLEST) width=(round(width - 2.0)) height=(TALLEST) {}
                            @for (class, _, height) in chart.layers.iter().filter(|(.., height)| height(totals) > 0.0) {
                                @let height = (height(totals) * scale).max(1.0);
                                rect class=(class) x=(x) y=(round(BASE - height)) width=(round(width - 2.0)) height=(round(height)) {}
                            }
                        }
                    }
                }
                path.axis d={ "M0 " (BASE) "H" (WIDTH) } {}
                text y="11" { "most: " (tallest.and_then(chart.describe).unwrap_or_default()) }
                text y="141" { (label(self.first)) " UTC" }
                text x=(WIDTH) y="141" text-anchor="end" { (label(self.first + self.count)) }
            }
        }
    }
}
