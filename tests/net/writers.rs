//! Which token wrote each node, and what a token may write.

use serde_json::json;
use stepseal::{Service, import::Input, tokens::TokenRole};

use crate::{Served, json, send, support::Fixture};

fn served() -> Served {
    Served::with_writers(Fixture::new(), Default::default())
}

#[test]
fn a_node_names_the_token_that_wrote_it_and_a_client_cannot() {
    let served = served();
    let desk = served.client().tokens().create(&[TokenRole::Append], Some("desk")).unwrap();
    let post = |body: &str| send(served.request(Some(&desk.token), "/v1/append", Some(body.as_bytes())));
    json(post(r#"{"kind": "x", "key": "a"}"#));
    assert_eq!(post(r#"{"kind": "x", "writer": "0123456789ab"}"#).0, 400);
    assert_eq!(served.fixture.node("a").header.writer.as_deref(), Some(&*desk.id));

    // A retry by a token that replaced the first is still a retry.
    assert_eq!(json(served.post("/v1/append", r#"{"kind": "x", "key": "a"}"#))[0]["duplicate"], true);
    served.client().tokens().revoke(&desk.id).unwrap();
    let kinds: Vec<_> = served.fixture.nodes().into_iter().map(|node| node.header.kind).collect();
    assert_eq!(kinds, ["stepseal.token", "stepseal.token", "x", "stepseal.revocation"]);
    let found = json(served.get(&format!("/v1/nodes?writer={}", desk.id)));
    assert_eq!((found.as_array().unwrap().len(), &found[0]["writer"]), (1, &json!(desk.id)));
    served.fixture.audit().unwrap();
}

#[test]
fn a_limited_token_writes_only_as_its_agents() {
    let served = served();
    let roles = [TokenRole::Append, TokenRole::Audit];
    let token = served.client().tokens().create_for(&["refund".into()], &roles, None).unwrap().token;
    let post = |path, body: serde_json::Value| {
        send(served.request(Some(&token), path, Some(body.to_string().as_bytes()))).0
    };
    assert_eq!(post("/v1/append", json!([{"kind": "x", "key": "a"}, {"kind": "x", "agent": "refund"}])), 200);
    assert_eq!(served.fixture.node("a").header.agent.as_deref(), Some("refund"));

    let size = served.fixture.nodes().len();
    assert_eq!(post("/v1/append", json!([{"kind": "x"}, {"kind": "x", "agent": "boss"}])), 403);
    assert_eq!(post("/v1/annotate", json!({"node": "a", "text": "fine", "by": "boss"})), 403);
    assert_eq!(
        post("/v1/pages/write", json!({"changes": [{"path": "p", "text": "x"}], "agent": "boss"})),
        403
    );
    assert_eq!(served.fixture.nodes().len(), size);
}

#[test]
fn only_an_admin_appends_copies_since_they_keep_their_writers() {
    let (source, served) = (Fixture::with(&Default::default(), 2), served());
    let export = source.add(0..3).export();
    let copy = |token: &str| {
        let client = Service::connect(served.server.url(), Some(token)).unwrap();
        client
            .append_nodes(Input::bytes("in", export.clone()), 0, &mut |_, _| {})
            .map(|summary| summary.added)
    };
    let token = served.client().tokens().create(&[TokenRole::Append], None).unwrap().token;
    assert!(copy(&token).unwrap_err().to_string().contains("needs the role admin"));
    assert_eq!(copy(&served.admin).unwrap(), 3);
    assert_eq!(served.fixture.node("k2").id, source.node("k2").id);
}
