//! Finding and erasing a text behind escapes, in any case and spacing, and across a stream's deltas.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;
use stepseal::{
    Field, Step, Value,
    erasure::{self, Selection},
    history::{self, Needle, Query},
    log::Select,
};

use crate::support::{
    Fixture,
    erasing::{containing, erase},
};

const TEXTS: [&str; 6] =
    ["Tést O'Straße", r"CORP\nina <a&b>", "key+100%41/x=\"y\"", "Σοφός 東京 😀", "ÉÉ ÿ1", "plain text 1042"];

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Json,
    AsciiJson,
    Percent,
    Form,
    Html,
    NumericHtml,
    PythonStr,
    PythonBytes,
    Events,
}

const ENCODINGS: [Encoding; 9] = [
    Encoding::Json,
    Encoding::AsciiJson,
    Encoding::Percent,
    Encoding::Form,
    Encoding::Html,
    Encoding::NumericHtml,
    Encoding::PythonStr,
    Encoding::PythonBytes,
    Encoding::Events,
];

fn each_char(text: &str, encode: impl Fn(char) -> Option<String>) -> String {
    text.chars().map(|c| encode(c).unwrap_or_else(|| c.into())).collect()
}

fn bytes_of(c: char, prefix: &str) -> String {
    c.to_string().bytes().map(|byte| format!("{prefix}{byte:02X}")).collect()
}

fn pieces(text: &str, length: usize) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(length).map(String::from_iter).collect()
}

fn encode(text: &str, encoding: Encoding) -> String {
    let python = |c| match c {
        '\\' | '\'' => Some(format!("\\{c}")),
        '\n' => Some("\\n".into()),
        '\t' => Some("\\t".into()),
        _ => None,
    };
    match encoding {
        Encoding::Json => json!({ "arguments": text }).to_string(),
        Encoding::AsciiJson => each_char(&json!([text]).to_string(), |c| {
            let units = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
            (!c.is_ascii() || "<>&'".contains(c)).then_some(units)
        }),
        Encoding::Percent => {
            format!("/?q={}&n=1", each_char(text, |c| (!c.is_ascii_alphanumeric()).then(|| bytes_of(c, "%"))))
        }
        Encoding::Form => each_char(text, |c| match c {
            ' ' => Some("+".into()),
            _ => (!c.is_ascii_alphanumeric()).then(|| bytes_of(c, "%")),
        }),
        Encoding::Html => each_char(text, |c| {
            let named = [
                ('&', "amp"),
                ('<', "lt"),
                ('"', "quot"),
                ('\'', "#x27"),
                ('é', "eacute"),
                ('ß', "szlig"),
                ('\u{a0}', "nbsp"),
            ];
            named.iter().find(|(own, _)| *own == c).map(|(_, name)| format!("&{name};"))
        }),
        Encoding::NumericHtml => {
            each_char(text, |c| (!c.is_ascii() || "&t".contains(c)).then(|| format!("&#{};", c as u32)))
        }
        Encoding::PythonStr => each_char(text, |c| match c as u32 {
            ..0x80 => python(c),
            code @ ..0x100 => Some(format!("\\x{code:02x}")),
            code @ ..0x10000 => Some(format!("\\u{code:04x}")),
            code => Some(format!("\\U{code:08x}")),
        }),
        Encoding::PythonBytes => format!(
            "b'{}'",
            each_char(text, |c| if c.is_ascii() { python(c) } else { Some(bytes_of(c, "\\x")) })
        ),
        Encoding::Events => {
            let event = |piece| {
                format!("data: {}\n\n", json!({"id": "c1", "choices": [{"delta": {"content": piece}}]}))
            };
            pieces(text, 5).into_iter().map(event).collect()
        }
    }
}

fn hidden(
    text: &str,
    (is_upper, space): (bool, &str),
    stack: &[Encoding],
    shape: usize,
) -> serde_json::Value {
    let text = if is_upper { text.to_uppercase() } else { text.into() };
    let text = stack
        .iter()
        .fold(format!("Dear {}, hello", text.replace(' ', space)), |text, &encoding| encode(&text, encoding));
    let deltas = pieces(&text, 1 + shape / 4).into_iter();
    match shape % 4 {
        0 => json!({ "text": text }),
        1 => deltas.collect(),
        2 => deltas.enumerate().map(|(index, delta)| json!({"index": index, "delta": delta})).collect(),
        // Two choices, whose deltas take turns.
        _ => deltas
            .flat_map(|delta| [(0, "other".into()), (1, delta)])
            .map(|(index, delta)| json!({"choices": [{"delta": {"content": delta}, "index": index}]}))
            .collect(),
    }
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_encoding_of_a_text_is_found_and_erased_and_nothing_else(
        text in prop::sample::select(&TEXTS[..]),
        is_cold: bool,
        hidings in prop::collection::vec(
            (
                (any::<bool>(), prop::sample::select(&[" ", "\u{a0}", "\n\t "][..])),
                prop::collection::vec(prop::sample::select(&ENCODINGS[..]), 0..6),
                0..24usize,
            ),
            40,
        ),
    ) {
        let fixture = Fixture::new();
        let steps = hidings.iter().map(|(spelling, stack, shape)| {
            let [output, input] = [text, "Test of another street"].map(|text| Value::encode(&hidden(text, *spelling, stack, *shape)).unwrap());
            Step::new("x").input(input).output(output)
        });
        fixture.log.writer().unwrap().commit(steps).unwrap();
        if is_cold {
            fixture.compact(Select::All);
        }
        let query = Query { text: Some(Needle::new(text, false).unwrap()), ..Query::default() };
        prop_assert_eq!(history::query(&fixture.log.reader().unwrap(), &query).unwrap().count(), hidings.len());
        erase(&fixture.log, &containing(text)).unwrap();
        for (node, hiding) in fixture.nodes().iter().zip(&hidings) {
            prop_assert!(node.output().is_none() && node.input().is_some(), "{hiding:?}: {:?}", node.output());
        }
    }
}

fn hits(values: &[serde_json::Value], text: &str) -> Vec<(u64, String, String)> {
    let fixture = Fixture::new();
    let steps = values.iter().map(|value| Step::new("x").output(Value::encode(value).unwrap()));
    fixture.log.writer().unwrap().commit(steps).unwrap();
    let needle = Needle::new(text, false).unwrap();
    let query = Query { text: Some(needle.clone()), ..Query::default() };
    let reader = fixture.log.reader().unwrap();
    let hit = |node: stepseal::Node| {
        let hit = needle.find_in(&node).unwrap();
        (node.index.0, hit.path.to_string(), hit.excerpt)
    };
    history::query(&reader, &query).unwrap().map(Result::unwrap).map(hit).collect()
}

#[test]
fn a_hit_gives_its_place_and_the_decoded_text() {
    let deep = (0..12).fold("for ÅSE   BØ!".to_owned(), |text, _| encode(&text, Encoding::AsciiJson));
    let values = [
        json!({"url": "/?q=%C3%85se+B%C3%B8"}),
        json!({"events": [{"delta": "Hi Ås"}, {"delta": "e Bø"}]}),
        json!("[Chunk(content='Hi Ås'), Chunk(content='e Bø')]"),
        json!({"first": "Åse", "last": " Bø"}),
        json!(deep),
    ];
    let hits = hits(&values, "åse bø");
    let expected =
        [(0, "output.url", "/?q=Åse Bø"), (1, "output.events", "Hi Åse Bø"), (2, "output", "Hi Åse Bø ")];
    assert_eq!(
        hits[..3],
        expected.map(|(index, path, excerpt)| (index, path.to_owned(), excerpt.to_owned()))
    );
    assert!(hits.len() == 4 && hits[3].2.contains("for ÅSE   BØ!"), "{hits:?}");
}

#[test]
fn a_text_is_found_behind_colour_codes_and_among_interleaved_choices() {
    let event = |(index, text)| format!("data: {}\n\n", json!({"choices": [{"index": index, "text": text}]}));
    let values = [
        json!("Hello \u{1b}[01;31m\u{1b}[KKari Nord\u{1b}(B\u{1b}[mmann"),
        json!([(0, "Kari No"), (1, "Ola"), (0, "rdmann")].map(event).concat()),
    ];
    assert_eq!(hits(&values, "Kari Nordmann").len(), 2);
}

#[test]
fn the_text_to_find_is_never_decoded_and_an_accent_counts() {
    let values = [json!("a b"), json!("a%20b"), json!("jose\u{301}"), json!("a + b")];
    let indexes = |text| hits(&values, text).into_iter().map(|hit| hit.0).collect::<Vec<_>>();
    assert_eq!(
        [indexes("a%20b"), indexes("a b"), indexes("jose"), indexes("JOSÉ")],
        [vec![1], vec![0, 1], vec![], vec![2]]
    );
}

#[test]
fn many_texts_are_erased_at_once_and_the_result_says_what_it_missed() {
    let fixture = Fixture::new();
    fixture.add(0..300);
    let containing = (0..1000).map(|n| format!("RESULT {}", 100 + 3 * n)).collect();
    let what = Selection { containing, fields: vec![Field::Output], ..Selection::default() };
    let preview = erasure::preview(&fixture.log.reader().unwrap(), &what).unwrap();
    assert_eq!((preview.nodes, preview.unmatched), (67, (68..=1000).collect()));
    assert!(erase(&fixture.log, &what).unwrap().not_searched.iter().any(|form| form.contains("base64")));
}

/// With backtracking or a large pattern, this takes minutes.
#[test]
fn a_long_repetitive_text_is_looked_for_in_a_long_repetitive_payload() {
    let text = format!("{}b", "é".repeat(4095));
    let values = [
        json!("É".repeat(500_000)),
        json!(format!("{}B", "É".repeat(500_000))),
        json!("%25".repeat(100) + &"25".repeat(100_000)),
    ];
    assert_eq!(hits(&values, &text).iter().map(|hit| hit.0).collect::<Vec<_>>(), [1]);
}
