use proptest::{prelude::*, test_runner::RngSeed};
use serde::{Deserialize, Serialize, Serializer};
use stepseal::{Settings, Step, Value, node::Invalid};

use crate::support::Fixture;

#[derive(Clone, Debug)]
enum Any {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Any>),
    Map(Vec<(String, Any)>),
}

impl Serialize for Any {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(value) => value.serialize(out),
            Self::Signed(value) => value.serialize(out),
            Self::Unsigned(value) => value.serialize(out),
            Self::Float(value) => value.serialize(out),
            Self::Text(value) => value.serialize(out),
            Self::Bytes(value) => out.serialize_bytes(value),
            Self::List(items) => items.serialize(out),
            Self::Map(entries) => out.collect_map(entries.iter().map(|(key, value)| (key, value))),
        }
    }
}

fn any_value() -> impl Strategy<Value = Any> {
    let text = || {
        prop_oneof![r"\${0,3}(bytes)?", "aGk=", r"(?s).{0,40}", r#"[\\"u\x00-\x1f\x7f-\x9f\u{202e}d83]{0,9}"#]
    };
    let scalar = prop_oneof![
        Just(Any::Null),
        any::<bool>().prop_map(Any::Bool),
        (any::<i64>(), 0..64).prop_map(|(n, shift)| Any::Signed(n >> shift)),
        any::<u64>().prop_map(Any::Unsigned),
        any::<u64>().prop_map(|bits| Any::Float(f64::from_bits(bits))),
        proptest::num::f64::ANY.prop_map(Any::Float),
        text().prop_map(Any::Text),
        proptest::collection::vec(any::<u8>(), 0..5).prop_map(Any::Bytes),
    ];
    scalar.prop_recursive(4, 40, 18, move |inner| {
        let size = || prop_oneof![0..3usize, 14..18usize];
        let (item, entry) = (inner.clone(), (text(), inner));
        prop_oneof![
            size()
                .prop_flat_map(move |size| proptest::collection::vec(item.clone(), size))
                .prop_map(Any::List),
            proptest::collection::vec(entry, 0..18).prop_map(Any::Map),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_value_is_exported_and_appended_back_to_the_same_id(values in proptest::collection::vec(any_value(), 50)) {
        let (first, second) = (Fixture::new(), Fixture::with(&Settings::default(), 2));
        let values: Vec<_> = values.iter().map(|value| Value::encode(value).unwrap()).collect();
        first.log.writer().unwrap().commit(values.iter().map(|value| Step::new("x").output(value.borrowed()))).unwrap();
        let export = first.export();
        prop_assert!(!export.contains(|c: char| c != '\n' && (c.is_control() || c == '\u{202e}')), "control codes");
        second.append(export).unwrap();
        prop_assert_eq!(second.nodes().iter().map(|node| node.output().unwrap().clone()).collect::<Vec<_>>(), values);
        prop_assert_eq!(second.root(), first.root());
    }
}

fn shown(json: &str) -> String {
    Value::from_json(json).unwrap().to_string()
}

#[test]
fn numbers_keep_their_type_and_every_digit() {
    let huge = format!("-{}", "7".repeat(10_000));
    for json in [
        "1.0",
        "-0.0",
        "5e-324",
        "1e22",
        "[NaN,Infinity,-Infinity]",
        "18446744073709551616",
        &format!("[{huge},{{\"a\":{huge}}},1]"),
    ] {
        assert_eq!(shown(json), json);
    }
    assert_eq!(shown("[-0, 1E2, 0.10]"), "[0,100.0,0.1]");
    assert!(Value::from_json("1e999").unwrap_err().to_string().contains("too large"));
}

#[test]
fn a_repeated_key_keeps_its_first_place_and_last_value() {
    assert_eq!(shown(r#"{"a":1,"b":2,"\u0061":[3]}"#), r#"{"a":[3],"b":2}"#);
    let entries: String = (0..70_000).map(|n| format!("\"{n}\":0,")).collect();
    let value = Value::from_json(&format!("{{{entries}\"0\":1}}")).unwrap();
    assert_eq!((value.entries().unwrap().count(), value.get("0").unwrap().decode()), (70_000, Ok(1)));
}

#[test]
fn only_half_characters_are_replaced() {
    let mended = shown(r#"{"\udc00":["\ud83d","\ud83d\ud83d\ude00","\\ud83d","\ude00\ud83d!"]}"#);
    assert_eq!(mended, r#"{"�":["�","�😀","\\ud83d","��!"]}"#);
}

#[test]
fn messagepack_that_json_cannot_say_is_refused_by_name() {
    let error = |bytes: &[u8]| Value::from_msgpack(bytes).unwrap_err().to_string();
    assert!(error(b"\xd6\xff\0\0\0\0").contains("timestamp"));
    assert!(error(b"\xd4\x07x").contains("extension type 7"));
    assert!(error(b"\xd4Ix").contains("extension type 73"));
    assert!(error(b"\x81\x01\x01").contains("key must be text"));
    assert!(error(b"\xa1\xff").contains("UTF-8"));
    assert!(error(b"\x01\x01").contains("follow"));
    assert_eq!(Value::from_msgpack(b"\xdd\xff\xff\xff\xff"), Err(Invalid::Truncated));
}

#[test]
fn serde_types_go_in_and_come_out() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Flight {
        to: String,
        seats: Option<u8>,
    }

    let flight = Flight { to: "OSL".into(), seats: None };
    let value = Value::encode(&flight).unwrap();
    assert_eq!((value.to_string(), value.decode()), (r#"{"to":"OSL","seats":null}"#.into(), Ok(flight)));
    assert_eq!(
        format!("{:#}", Value::from_json(r#"{"a":[1,{}]}"#).unwrap()),
        "{\n  \"a\": [\n    1,\n    {}\n  ]\n}"
    );
}

#[test]
fn numbers_and_booleans_convert_both_ways_and_never_lose_digits() {
    assert_eq!(Value::from(u64::MAX), Value::from_json("18446744073709551615").unwrap());
    assert_eq!(Value::from(-3), Value::from_json("-3").unwrap());
    assert_eq!(i64::try_from(&Value::from(-3)).unwrap(), -3);
    assert_eq!(f64::try_from(&Value::from(0.25)).unwrap(), 0.25);
    assert!(bool::try_from(&Value::from(true)).unwrap());
    assert_eq!(String::try_from(&Value::from("7")).unwrap(), "7");

    assert!(i64::try_from(&Value::from(u64::MAX)).is_err());
    assert!(u64::try_from(&Value::from(-1)).is_err());
    assert!(u64::try_from(&Value::from(0.5)).is_err());
    assert!(u64::try_from(&Value::from("7")).is_err());
}
