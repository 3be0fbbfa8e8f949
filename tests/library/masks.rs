//! Masking rules.

use serde_json::json;
use stepseal::{
    Error, Step, Value, erasure, history,
    masking::Mask,
    pages::{self, Author, PageChange, PageOutcome},
    snapshot,
};

use crate::support::{Fixture, erasing::files_with, lines};

const EMAIL: &str = "kari.nordmann@example.no";

fn masking(names: &[&str]) -> Fixture {
    let fixture = Fixture::new();
    names.iter().for_each(|&name| fixture.log.add_mask(Mask { name: name.into(), pattern: None }).unwrap());
    fixture
}

#[test]
fn the_built_in_sets_find_what_they_should_and_no_more() {
    let fixture = masking(&["credentials", "emails", "cards"]);
    let (writer, tail) = (fixture.log.writer().unwrap(), "Ab1".repeat(12));
    let stored = |value: serde_json::Value| {
        let index = writer.append(Step::new("x").output(Value::encode(&value).unwrap())).unwrap().index;
        fixture.node(&format!("@{index}")).output().unwrap().decode::<serde_json::Value>().unwrap()
    };
    let cases = [
        (format!("key AKIA{} ends", "A2".repeat(8)), "key C ends"),
        (format!("export T=ghp_{tail}"), "export T=C"),
        (format!(r#"{{"text": "a\nsk-ant-{tail}"}}"#), r#"{"text": "a\nC"}"#),
        (format!("Authorization: Bearer {tail}"), "Authorization: Bearer C"),
        (format!("eyJ{tail}.eyJ{tail}.{tail}"), "C"),
        (format!("-----BEGIN RSA PRIVATE KEY-----\n{tail}\n-----END RSA PRIVATE KEY-----\n"), "C\n"),
        ("postgres://app:hun@ter2@db/x".into(), "postgres://app:C@db/x"),
        (
            "password=Tr0ub4dor&3xyz MYSQL_PWD=abcdef --password abc".into(),
            "password=C MYSQL_PWD=C --password C",
        ),
        (
            "<password>a b</password> 'secret' => 'x' **Password:** hunter2".into(),
            "<password>C</password> 'secret' => 'C' **Password:** C",
        ),
        (format!("aws_session_token = {tail}"), "aws_session_token = C"),
        (r#"{"db_password": "a b"}"#.into(), r#"{"db_password": "C"}"#),
        ("?api_key=abcdef12&q=1".into(), "?api_key=C&q=1"),
        (format!("To: <{EMAIL}>, åse@blåbær.no."), "To: <E>, E."),
        ("4111 1111 1111 1111, 378282246310005 or 5500-0000-0000-0004".into(), "N, N or N"),
    ];
    for (given, expected) in cases {
        let short = stored(json!(given))
            .as_str()
            .unwrap()
            .replace("[masked:credentials]", "C")
            .replace("[masked:emails]", "E")
            .replace("[masked:cards]", "N");
        assert_eq!(short, expected);
    }
    for harmless in [
        "task-management-and-planning-overview",
        "4111 1111 1111 1112",
        "0.4111111111111111",
        "@handle a@b",
        "the password is wrong",
        "max_tokens: 100000",
    ] {
        assert_eq!(stored(json!(harmless)), harmless);
    }
    let nested = json!({"headers": {"Authorization": "x"}, "n": [4111111111111111u64, 1.5], EMAIL: 1, "usage": {"tokens": 7}});
    assert_eq!(
        stored(nested),
        json!({"headers": {"Authorization": "[masked:credentials]"}, "n": ["[masked:cards]", 1.5], "[masked:emails]#2": 1, "usage": {"tokens": 7}})
    );
}

#[test]
fn every_way_in_is_masked_and_says_so_and_a_repeat_adds_nothing() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    fixture.log.add_mask(Mask { name: "emails".into(), pattern: None }).unwrap();
    fixture
        .log
        .add_mask(Mask { name: "ticket".into(), pattern: Some(r"TICKET-(?<secret>\d+)".into()) })
        .unwrap();
    let step = || {
        Step::new("x")
            .key("a")
            .agent(EMAIL)
            .input(Value::bytes(EMAIL.as_bytes()))
            .output("see TICKET-42")
            .meta("plain")
    };
    let page = [PageChange { path: "p".into(), text: Some(EMAIL.into()), ..PageChange::default() }];
    let transcript = lines(&[
        json!({"type": "user", "uuid": "u1", "parentUuid": null, "sessionId": "s", "message": {"role": "user", "content": EMAIL}}),
    ]);
    for is_first in [true, false] {
        let receipt = writer.append(step()).unwrap();
        assert_eq!((receipt.masked, receipt.duplicate), (is_first, !is_first));
        let summaries = [
            fixture.append(lines(&[json!({"kind": "x", "key": "b", "meta": {"to": EMAIL}})])),
            fixture.import("chat", json!([{"role": "user", "content": EMAIL}]).to_string()),
            fixture.import("session", transcript.clone()),
        ];
        assert!(
            summaries
                .into_iter()
                .map(Result::unwrap)
                .all(|summary| [summary.added, summary.masked] == [u64::from(is_first); 2])
        );
        assert_eq!(
            pages::write(&writer, &page, Author::default()).unwrap()[0].outcome == PageOutcome::Added,
            is_first
        );
    }
    history::annotate(&writer, fixture.node("a").id, EMAIL, None).unwrap();
    erasure::hold(&writer, "main", EMAIL, None).unwrap();
    assert!(matches!(writer.append(step().output("other TICKET-42")), Err(Error::Refused { .. })));
    assert!(
        writer
            .append(Step::new("x").run(EMAIL))
            .unwrap_err()
            .to_string()
            .contains("neither masked nor erased")
    );

    assert!(
        history::tag(&writer, EMAIL, fixture.node("a").id).is_err()
            && snapshot::take(&writer, Some(EMAIL)).is_err()
    );
    fixture.log.remove_mask("emails").unwrap();
    let again = fixture.import("session", transcript).unwrap();
    assert_eq!((again.added, again.assumed), (0, 1));

    assert!(files_with(fixture.root.path(), EMAIL).is_empty());
    let node = fixture.node("a");
    assert_eq!(node.output().unwrap().as_str(), Some("see TICKET-[masked:ticket]"));
    assert_eq!(node.meta().unwrap().to_string(), r#"{"meta":"plain","stepseal.masked":["emails","ticket"]}"#);
}

#[test]
fn what_came_before_a_rule_is_still_a_repeat_and_a_copy_is_reported() {
    let (fixture, other) = (Fixture::with(&Default::default(), 2), masking(&["emails"]));
    let chat =
        json!([{"role": "user", "content": EMAIL}, {"role": "assistant", "content": "noted"}]).to_string();
    fixture.import("chat", chat.clone()).unwrap();
    assert_eq!(fixture.nodes()[0].output().unwrap().as_str(), Some(EMAIL));
    fixture.log.add_mask(Mask { name: "emails".into(), pattern: None }).unwrap();
    assert_eq!(fixture.import("chat", chat).unwrap().duplicates, 2);

    let summary = other.append(fixture.export()).unwrap();
    assert_eq!((summary.added, summary.masked, summary.unmasked_copies), (3, 0, 1));
    assert!(other.nodes()[1..].iter().map(|node| node.id).eq(fixture.nodes().iter().map(|node| node.id)));
    other.log.remove_mask("emails").unwrap();
    assert!(!other.log.writer().unwrap().append(Step::new("x").output(EMAIL)).unwrap().masked);
}

#[test]
fn a_bad_rule_is_refused() {
    let log = Fixture::new();
    for (name, pattern) in
        [("phones", None), ("a b", Some("x")), ("open", Some("(")), ("long", Some(&*"x".repeat(9000)))]
    {
        assert!(matches!(
            log.log.add_mask(Mask { name: name.into(), pattern: pattern.map(Into::into) }),
            Err(Error::Setting(_))
        ));
    }
    assert!(log.log.remove_mask("emails").is_err() && log.log.masks().unwrap().is_empty());
}

/// Returns what a log with these masks stores for each value.
fn stored_as(names: &[&str], values: &[serde_json::Value]) -> Vec<serde_json::Value> {
    let fixture = masking(names);
    let steps = values.iter().map(|value| Step::new("x").output(Value::encode(value).unwrap()));
    fixture.log.writer().unwrap().commit(steps).unwrap();
    fixture.nodes().iter().filter_map(|node| node.output()?.decode().ok()).collect()
}

#[test]
fn a_credential_is_masked_in_each_kind_of_place_and_behind_any_escapes() {
    const SECRET: &str = "CANARY0123456789abcdefghijkl";
    let texts = [
        "\u{1b}[32msk-§\u{1b}[0m",
        "x\u{1b}[1msk-§",
        "\u{1b}[01;31m\u{1b}[KAPI_KEY\u{1b}[m\u{1b}[K=§",
        "export SERVICE_TOKEN=\"§\" SIGNING_KEY='§' DB_PASS=§",
        "vault_token: §\nclientToken: '§'\npassword: |\n  §\n",
        "env:\n- name: DB_PASSWORD\n  value: §\n",
        r#"[{"name": "GITHUB_TOKEN", "value": "§"}, {"value": "§", "key": "secret"}]"#,
        r#"<add key="password" value="a §"/>"#,
        "Authorization: Token §\nProxy-Authorization: ApiKey §\nauthorization: §",
        r#"Authorization: Digest username="kari", response="§""#,
        "Cookie: theme=dark; session=§",
        "curl -u kari:§ https://example.com --token § --password 'a §'",
        r#"{"password": "a\"b\\§", "x": [("X-Api-Key", "§")]}"#,
        "os.environ['SLACK_TOKEN'] = '§'",
        "SECRET_KEY_BASE=§\nREDISCLI_AUTH=§\nDEVOPS_PAT=§\ntls.key: §==\nclient-key-data: §",
        r#"args: ["--password", "§"] {"X-Api-Key": ["§"], "Cookie": ["sid=§"], "auth": "§=="}"#,
        "args:\n- --password\n- §\npassword: two words §\n",
        "curl -b 'session=§' x\nmysql -uroot -p§ db\ndocker login -u a -p §\nsshpass -p § ssh h",
        "redis-server --requirepass §\naws configure set aws_secret_access_key §\nlogin a password §",
        "postgres://a:ab/§@db/x app:§@tcp(db:3306)/x /b?sv=1&sig=§ /b?key=§ WITH PASSWORD '§';",
        "\u{1b}[1mpassword\u{1b}(B\u{1b}[m: §",
        "password%3D§ &quot;secret&quot;:&quot;§&quot;",
    ];
    let mut values = vec![
        json!({"env": [{"name": "DB_PASSWORD", "value": SECRET}], "github_token": SECRET}),
        json!({"key": "http.request.header.authorization", "value": {"stringValue": SECRET}}),
        json!({"headers": [["x-api-key", SECRET]], "command": ["login", "--password", SECRET, "--quiet"]}),
    ];
    for text in texts.map(|text| text.replace('§', SECRET)) {
        let once = json!({ "text": text }).to_string();
        values.extend([
            json!(text),
            json!(json!([once]).to_string()),
            json!(once.replace("\\\"", "\\u0022")),
        ]);
    }
    let stored = stored_as(&["credentials"], &values);
    assert_eq!(stored.len(), values.len());
    for (given, stored) in values.iter().zip(&stored) {
        assert!(!stored.to_string().contains("CANARY"), "{given} became {stored}");
        assert_eq!(depth_of_json(given), depth_of_json(stored), "{given} became {stored}");
    }
    assert_eq!(stored_as(&["credentials"], &stored), stored);
}

/// Returns how many times JSON is nested in the strings of a value.
fn depth_of_json(value: &serde_json::Value) -> usize {
    match value {
        serde_json::Value::String(text) => {
            serde_json::from_str(text).map_or(0, |inner| 1 + depth_of_json(&inner))
        }
        serde_json::Value::Array(items) => items.iter().map(depth_of_json).max().unwrap_or(0),
        serde_json::Value::Object(entries) => entries.values().map(depth_of_json).max().unwrap_or(0),
        _ => 0,
    }
}

#[test]
fn a_string_that_ends_with_a_credentials_name_takes_nothing_after_it() {
    let endings =
        ["DB_PASSWORD=", "Password: ", "/?api_key=", "password='abcdefgh", "--secret ", "Cookie: ", "token="];
    let mut values = Vec::new();
    for ending in endings {
        for document in
            [json!([ending, "it's", 1]), json!({"a": ending, "b": ["it's"]}), json!([[ending], null, "x"])]
        {
            for text in
                [document.to_string(), format!("{document:#}"), document.to_string().replace(',', ", ")]
            {
                values.extend([json!(text), json!(json!({ "stdout": text }).to_string())]);
            }
        }
    }
    for (given, stored) in values.iter().zip(stored_as(&["credentials"], &values)) {
        let [given, stored] =
            [given, &stored].map(|value| value.to_string().replace("abcdefgh", "[masked:credentials]"));
        assert_eq!(given, stored);
    }
}

#[test]
fn masking_keeps_json_in_a_string_valid_and_takes_no_neighbour() {
    for (given, expected) in [
        (
            r#"{"to": "\u003ckari@example.no\u003e\nola@example.no"}"#,
            r#"{"to": "\u003c[masked:emails]\u003e\n[masked:emails]"}"#,
        ),
        (r#"["[\"\\u00e5se@bl\\u00e5.no\"]"]"#, r#"["[\"[masked:emails]\"]"]"#),
        (
            r#"{"card": 4111111111111111, "password": 123456}"#,
            r#"{"card": "[masked:cards]", "password": "[masked:credentials]"}"#,
        ),
        (r#"{"password": "ends in \\", "n": 1}"#, r#"{"password": "[masked:credentials]\\", "n": 1}"#),
        ("?to=kari%40example.no&n=1", "?to=[masked:emails]&n=1"),
    ] {
        assert_eq!(stored_as(&["credentials", "emails", "cards"], &[json!(given)]), [expected]);
    }
    let harmless = [
        json!({"max_tokens": 512, "token": "Hello", "next_page_token": "a1b2c3d4e5f6", "key": "user-1042-profile"}),
        json!({"name": "region", "value": "eu-north-1a", "words": ["password", "username"]}),
        json!(r#"{"name": "DB_PASSWORD", "value": null, "eos_token": "<|endoftext|>"}"#),
        json!("token = lexer.next_token1() and cache_key: abc123def456, authorization: required"),
    ];
    assert_eq!(stored_as(&["credentials"], &harmless), harmless);
}
