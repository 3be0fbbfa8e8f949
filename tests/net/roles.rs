//! Who may do what.

use std::collections::BTreeSet;

use serde_json::Value as Json;
use stepseal::{
    Service, Step, history,
    pages::{self, PageChange},
    server::Server,
    tokens::TokenRole,
};

use crate::{
    Served, json, send,
    support::{Fixture, contents},
    token,
};

const SECRET: &str = "hunter2";
const ALL: &str = "none append read audit append+audit admin";
const APPEND: &str = "append append+audit admin";
const READ: &str = "read audit append+audit admin";
const AUDIT: &str = "audit append+audit admin";

/// Each request, its body if it is a POST, and who is let in. `WHO` stands for the caller.
const REQUESTS: &[(&str, Option<&str>, &str)] = &[
    ("/checkpoint", None, ALL),
    ("/tile/0/000.p/1", None, ALL),
    ("/tile/entries/000.p/2", None, ALL),
    ("/healthz", None, ALL),
    ("/openapi.json", None, ALL),
    ("/metrics", None, READ),
    ("/v1/append", Some(r#"{"kind": "x", "run": "WHO"}"#), APPEND),
    ("/v1/traces", Some(r#"{"resourceSpans": []}"#), APPEND),
    ("/v1/logs", Some(r#"{"resourceLogs": []}"#), APPEND),
    ("/v1/import?name=chat", Some(r#"[{"role": "user", "content": "hello"}]"#), "append+audit admin"),
    ("/v1/status", None, READ),
    ("/v1/runs", None, READ),
    ("/v1/runs?where=output~h", None, AUDIT),
    ("/v1/stats", None, READ),
    ("/v1/stats?by=name,run&by=day&kind=x", None, READ),
    ("/v1/stats?by=model", None, AUDIT),
    ("/v1/stats?where=output~h", None, AUDIT),
    ("/v1/epochs/times?from=0", None, READ),
    ("/v1/head?run=main", None, APPEND),
    ("/v1/epochs", None, READ),
    ("/v1/keys", None, READ),
    ("/v1/node?node=a", None, READ),
    ("/v1/marks?node=a", None, READ),
    ("/v1/tags", None, READ),
    ("/v1/nodes", None, READ),
    ("/v1/nodes?run=main&kind=x&last=2", None, READ),
    ("/v1/nodes?text=hunter", None, AUDIT),
    ("/v1/nodes?where=output~h", None, AUDIT),
    ("/v1/follow?from=0", None, READ),
    ("/v1/trace?node=b", None, READ),
    ("/v1/impact?node=a", None, READ),
    ("/v1/drawing?node=b&format=dot", None, READ),
    ("/v1/explanation?node=b", None, AUDIT),
    ("/v1/messages?run=main", None, AUDIT),
    ("/v1/trajectory?run=main", None, AUDIT),
    ("/v1/replay?node=b", None, AUDIT),
    ("/v1/diff?a=a&b=b", None, AUDIT),
    ("/v1/checkpoint?size=1", None, READ),
    ("/v1/proof?node=a", None, READ),
    ("/v1/proof?node=a&reveal=output", None, AUDIT),
    ("/v1/consistency?since=CHECKPOINT", None, READ),
    ("/v1/seal", Some(""), APPEND),
    ("/v1/fork", Some(r#"{"node": "a", "run": "fork of WHO"}"#), APPEND),
    ("/v1/tag", Some(r#"{"node": "a", "name": "t"}"#), APPEND),
    ("/v1/annotate", Some(r#"{"node": "a", "text": "hunter2"}"#), APPEND),
    ("/v1/cite", Some("CITATION"), APPEND),
    ("/v1/merge", Some(r#"{"into": "main", "from": "a"}"#), "append+audit admin"),
    ("/v1/page?path=p", None, AUDIT),
    ("/v1/pages", None, READ),
    ("/v1/pages?text=true", None, AUDIT),
    ("/v1/page/history?path=p", None, READ),
    ("/v1/page/history?path=p&text=true", None, AUDIT),
    ("/v1/page/diff?path=p", None, AUDIT),
    ("/v1/pages/write", Some(r#"{"changes": [{"path": "q", "text": "WHO"}]}"#), "append+audit admin"),
    ("/v1/pages/restore", Some(r#"{"path": "q", "from": "v1"}"#), "append+audit admin"),
    ("/v1/snapshot", Some(""), APPEND),
    ("/v1/snapshots", None, READ),
    ("/v1/coverage?sort=tag&name=t", None, READ),
    ("/v1/state?sort=page&name=p", None, READ),
    ("/v1/state?sort=page&name=p&reveal=output", None, AUDIT),
    ("/v1/bundle?run=main", None, READ),
    ("/v1/bundle?causes=b&reveal=input", None, AUDIT),
    ("/v1/bundle?period=..", None, READ),
    ("/v1/bundle?period=..&reveal=input", None, AUDIT),
    ("/v1/erasure/preview", Some(r#"{"what": {"containing": ["hunter"]}}"#), "admin"),
    ("/v1/hold", Some(r#"{"run": "fork of admin", "reason": "x"}"#), "admin"),
    ("/v1/hold/nodes?run=main", None, READ),
    ("/v1/holds", None, READ),
    ("/v1/erasure", Some(r#"{"what": {"nodes": ["b"], "fields": ["meta"]}, "reason": "x"}"#), "admin"),
    ("/v1/erasure/finish", Some(""), "admin"),
    ("/v1/export", None, AUDIT),
    ("/v1/replica/log", None, AUDIT),
    ("/v1/replica/standby", None, READ),
    ("/v1/replica/epochs?from=0", None, AUDIT),
    ("/v1/replica/anchors?from=0", None, READ),
    ("/v1/replica/segment?first=0&from=0&to=99", None, AUDIT),
    ("/v1/tokens/create", Some(r#"{"roles": ["read"]}"#), "admin"),
    ("/v1/tokens", None, "admin"),
    ("/v1/tokens/revoke", Some(r#"{"id": "SPARE"}"#), "admin"),
];

fn served() -> Served {
    let fixture = Fixture::new();
    let step = |key| Step::new("x").key(key).input(SECRET).output(format!("{SECRET} {key}")).meta(SECRET);
    let writer = fixture.log.writer().unwrap();
    history::annotate(&writer, writer.commit(["a", "b"].map(step)).unwrap()[0].id, SECRET, None).unwrap();
    let page = PageChange { path: "p".into(), text: Some(SECRET.into()), ..PageChange::default() };
    pages::write(&writer, &[page], Default::default()).unwrap();
    writer.close().unwrap();
    Served::with_writers(fixture, Default::default())
}

#[test]
fn every_route_lets_in_the_right_roles_and_shows_payloads_to_audit_alone() {
    let served = served();
    let tried: BTreeSet<_> = REQUESTS.iter().map(|(path, ..)| path.split('?').next().unwrap()).collect();
    for route in Server::routes() {
        assert!(tried.contains(route.path) || route.path == "/tile/{*path}", "{} is not tried", route.path);
    }
    let checkpoint: String = served.get("/checkpoint").1.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let spare = token(&served.fixture, &[TokenRole::Read]);
    let other = Fixture::with(&Default::default(), 2);
    let proof = other.add(0..1).service().proofs().inclusion("k0", &[], None).unwrap().to_string();
    let citation = serde_json::json!({"proof": proof, "key": other.keys()[0].to_string()}).to_string();
    for who in ALL.split(' ').chain(["revoked", "mistyped"]) {
        let roles: Vec<_> = TokenRole::ALL.into_iter().filter(|role| who.contains(role.name())).collect();
        let token = match who {
            "none" => None,
            "revoked" => Some(spare.clone()),
            "mistyped" => Some(format!("{}x", &served.admin[..served.admin.len() - 1])),
            _ => Some(token(&served.fixture, &roles)),
        };
        for &(path, body, allowed) in REQUESTS {
            let (path, body) = (
                path.replace("CHECKPOINT", &checkpoint),
                body.map(|body| {
                    body.replace("WHO", who).replace("SPARE", &spare).replace("CITATION", &citation)
                }),
            );
            let size = served.fixture.nodes().len();
            let (status, answer) =
                send(served.request(token.as_deref(), &path, body.as_deref().map(str::as_bytes)));
            let is_allowed = allowed == ALL || allowed.split(' ').any(|role| role == who);
            let expected = if is_allowed {
                200
            } else if roles.is_empty() {
                401
            } else {
                403
            };
            assert_eq!(status, expected, "{who} at {path}: {answer}");
            assert!(is_allowed || served.fixture.nodes().len() == size);
            let sees_payloads = AUDIT.split(' ').any(|role| role == who);
            assert!(sees_payloads || !answer.contains(SECRET), "{who} at {path}: {answer}");
            assert!(!answer.contains(r#""seed":""#) || path == "/v1/export", "{who} at {path}: {answer}");
        }
    }
}

#[test]
fn the_openapi_document_has_each_route_with_its_parameters_and_roles() {
    let document: Json = json(served().get("/openapi.json"));
    assert_eq!(document["paths"].as_object().unwrap().len(), Server::routes().len());
    for route in Server::routes() {
        let operation =
            &document["paths"][route.path.replace('*', "")][if route.is_post { "post" } else { "get" }];
        let roles = operation["security"][0]["token"].as_array();
        let roles =
            roles.map(|roles| roles.iter().filter_map(Json::as_str).collect::<Vec<_>>().join(" and "));
        assert_eq!(roles, route.needs.map(|needs| needs.to_string()), "{}", route.path);

        let in_query =
            operation["parameters"].as_array().into_iter().flatten().filter(|one| one["in"] == "query");
        let in_body =
            operation["requestBody"]["content"]["application/json"]["schema"]["properties"].as_object();
        let in_body = in_body
            .into_iter()
            .flatten()
            .filter(|(_, schema)| schema["type"].is_string() || schema["enum"].is_array());
        let names: Vec<_> = in_query
            .map(|one| one["name"].as_str().unwrap())
            .chain(in_body.map(|(name, _)| &**name))
            .collect();
        assert_eq!(names, route.parameters, "{}", route.path);
    }
}

#[test]
fn without_audit_a_repeated_key_tells_nothing_of_its_payloads() {
    let served = served();
    let blind = token(&served.fixture, &[TokenRole::Append]);
    let guess = |token: &str, kind: &str, output: &str| {
        let step =
            serde_json::json!({"key": "a", "kind": kind, "input": SECRET, "output": output, "meta": SECRET});
        send(served.request(Some(token), "/v1/append", Some(step.to_string().as_bytes())))
    };
    assert_eq!(guess(&blind, "x", "hunter2 a"), guess(&blind, "x", "wrong"));
    assert_eq!(json(guess(&blind, "x", "wrong"))[0]["duplicate"], true);
    assert_eq!([guess(&blind, "y", "wrong").0, guess(&served.admin, "x", "wrong").0], [409; 2]);

    let own = r#"[{"kind": "x", "key": "new", "output": 1}, {"kind": "x", "key": "new", "output": 2}]"#;
    assert_eq!(send(served.request(Some(&blind), "/v1/append", Some(own.as_bytes()))).0, 409);
}

#[test]
fn a_token_is_stored_hashed_ends_at_once_and_goes_nowhere_unencrypted() {
    let served = served();
    let secret = served.admin.rsplit('_').next().unwrap();
    assert!(
        contents(served.fixture.root.path())
            .iter()
            .all(|(_, bytes)| !String::from_utf8_lossy(bytes).contains(secret))
    );

    // This reaches the same server if the guard fails, and is not known to be loopback.
    let unsure =
        Service::connect(&served.server.url().replace("127.0.0.1", "0.0.0.0"), Some(&served.admin)).unwrap();
    assert!(unsure.tokens().revoke("").unwrap_err().to_string().contains("unencrypted"));

    served.client().tokens().revoke(&served.admin).unwrap();
    assert_eq!(served.get("/v1/status").0, 401);
}

#[test]
fn an_erasure_names_its_token_and_only_an_admin_brings_in_erased_copies() {
    let (served, other) = (served(), Served::new(Fixture::with(&Default::default(), 2)));
    let erased =
        json(served.post("/v1/erasure", r#"{"what": {"nodes": ["a"]}, "reason": "x", "by": "Kim"}"#));
    let record = served.fixture.node(&format!("@{}", erased["records"][0]));
    assert_eq!(
        record.header.agent.unwrap(),
        format!("Kim (token {})", served.admin.split('_').nth(1).unwrap())
    );
    assert_eq!(json(served.get("/v1/node?node=a"))["erased"]["output"], record.id.to_string());

    let copy = served.get("/v1/export?node=a").1;
    let lesser = token(&other.fixture, &[TokenRole::Append, TokenRole::Audit]);
    assert_eq!(send(other.request(Some(&lesser), "/v1/append", Some(copy.as_bytes()))).0, 403);
    other.client().append_nodes(stepseal::ingest::Input::bytes("copy", copy), 0, &mut |_, _| {}).unwrap();
    assert_eq!(other.fixture.node("a").id, served.fixture.node("a").id);
}
