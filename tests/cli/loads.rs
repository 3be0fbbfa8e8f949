//! A real server under heavy loads, and what it logs.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value as Json;

use crate::{
    BINARY, Shell,
    shell::{Running, wait_until},
};

struct Loaded {
    shell: Shell,
    server: Running,
    url: String,
    token: String,
    http: Client,
}

impl Loaded {
    /// Runs `setup` in a new log, and then `command`, which starts a server.
    fn start(setup: &str, command: &str) -> Self {
        let shell = Shell::new();
        let token = shell.ok(&format!("stepseal init > vkey; {setup} stepseal token create --role admin"));
        let (server, url) = shell.start(&format!("{command} --listen 0 2> server.log"));
        let http = Client::builder().no_proxy().tls_certs_only([]).timeout(None).build().unwrap();
        Self { shell, server, url, token: token.trim().into(), http }
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    fn append(&self, body: String) -> RequestBuilder {
        self.http.post(format!("{}/v1/append", self.url)).bearer_auth(&self.token).body(body)
    }

    /// Returns a figure in KiB from the kernel's report on the server.
    fn memory(&self, name: &str) -> u64 {
        let report = fs::read_to_string(format!("/proc/{}/status", self.server.0.id())).unwrap();
        let line = report.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap()
    }

    /// Stops the server, and returns what it has logged.
    fn stop(&mut self) -> Vec<Json> {
        self.server.signal("-TERM");
        assert_eq!(self.server.status(), Some(0));
        self.shell.json("cat server.log")
    }
}

/// Returns a response's status once all of its body has come, or 0 if that was cut short.
fn status(request: RequestBuilder) -> u16 {
    let read = |mut response: reqwest::blocking::Response| {
        response.copy_to(&mut std::io::sink()).map(|_| response.status().as_u16())
    };
    request.send().and_then(read).unwrap_or(0)
}

fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
#[cfg(target_os = "linux")]
fn many_bundles_of_a_long_run_stay_within_the_memory_budget() {
    let setup = r#"seq 500000 | sed 's/.*/{"kind": "step", "output": &}/' | stepseal append --no-compact;"#;
    let loaded = Loaded::start(setup, "stepseal serve");
    let idle = loaded.memory("VmRSS");
    assert_eq!(at_once(8, |_| status(loaded.get("/v1/bundle?run=main"))), [200; 8]);
    // Together these need more than the server allows, so some are refused or cut short.
    let statuses = at_once(8, |_| status(loaded.get("/v1/bundle?causes=main")));
    assert!(
        statuses.contains(&200) && statuses.iter().all(|status| [200, 429, 0].contains(status)),
        "{statuses:?}"
    );
    assert!(loaded.memory("VmHWM") < idle + (1 << 20), "{} KiB", loaded.memory("VmHWM"));
}

#[test]
#[cfg(target_os = "linux")]
fn bodies_of_tiny_nodes_stay_within_the_memory_budget_and_small_appends_go_on() {
    let loaded = Loaded::start("", "stepseal serve --memory 256MiB");
    let idle = loaded.memory("VmRSS");
    let is_done = AtomicBool::new(false);
    let (statuses, small) = thread::scope(|scope| {
        let small = scope.spawn(|| {
            let append = || loaded.append(r#"{"kind": "small"}"#.into()).send().unwrap().text().unwrap();
            let index = |answer: String| serde_json::from_str::<Json>(&answer).unwrap()[0]["index"].as_u64();
            std::iter::from_fn(|| (!is_done.load(Relaxed)).then(append).and_then(index)).collect::<Vec<_>>()
        });
        let nodes = |number| if number < 4 { 130_000 } else { 1_500_000 };
        let statuses = at_once(5, |number| status(loaded.append("{\"kind\":\"x\"}\n".repeat(nodes(number)))));
        is_done.store(true, Relaxed);
        (statuses, small.join().unwrap())
    });
    assert_eq!(statuses, [200, 200, 200, 200, 413]);
    assert!(loaded.memory("VmHWM") < idle + (256 << 10), "{} KiB", loaded.memory("VmHWM"));
    for before in 1..4 {
        assert!(small.iter().any(|index| index / 130_000 == before), "none came after {before} large ones");
    }
}

#[test]
fn limits_follow_the_file_descriptors() {
    let mut loaded = Loaded::start("", r#"bash -c 'ulimit -n 256; exec stepseal serve "$@"' -"#);
    let failures = at_once(300, |client| {
        let append = |n| status(loaded.append(format!(r#"{{"kind": "x", "key": "{client}/{n}"}}"#)));
        let statuses = (0..10).map(append).chain([status(loaded.get("/v1/nodes?last=5"))]);
        statuses.filter(|&status| status != 200).collect::<Vec<_>>()
    });
    assert_eq!(failures.concat(), [0; 0]);
    let logged = loaded.stop();
    assert!(
        logged[0]["connections"] == 96 && logged.iter().all(|line| line["level"] == "info"),
        "{logged:?}"
    );
}

#[test]
fn refusals_and_reads_of_payloads_are_logged_with_the_token_and_no_content() {
    let mut loaded = Loaded::start("", "stepseal serve");
    let statuses = [
        loaded.append(r#"{"kind": "x", "output": "hunter2"}"#.into()),
        loaded.get("/v1/nodes?text=hunter2"),
        loaded.append(r#"{"hunter2": 1}"#.into()),
        loaded.get("/hunter2"),
        loaded.get("/v1/runs?headers=true"),
    ];
    assert_eq!(statuses.map(status), [200, 200, 400, 404, 200]);
    let id = &loaded.shell.json("stepseal token list --json")[0]["id"];
    let logged = loaded.stop();
    let text = format!("{logged:?}");
    assert!(!text.contains("hunter2") && !text.contains(&loaded.token), "{text}");
    assert!(logged.iter().all(|line| line["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()));
    let of_token = logged.iter().filter(|line| line["token"] == *id);
    let events: Vec<_> = of_token.map(|line| format!("{} {}", line["message"], line["route"])).collect();
    assert_eq!(
        events,
        [r#""payloads read" "/v1/nodes""#, r#""refused" "/v1/append""#, r#""refused" "other""#]
    );
}

#[test]
fn a_client_that_speaks_grpc_is_warned_of_once() {
    let mut loaded = Loaded::start("", "stepseal serve");
    for _ in 0..3 {
        let mut stream = TcpStream::connect(loaded.url.trim_start_matches("http://")).unwrap();
        stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
        let _ = stream.read(&mut [0]);
    }
    assert_eq!(
        format!("{:?}", loaded.stop()).matches("OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf").count(),
        1
    );
}

#[test]
fn a_server_that_cannot_start_says_so_in_its_own_form() {
    let logged = Shell::new().json("! stepseal serve --listen 0 2>&1");
    assert!(logged[0]["error"].as_str().unwrap().contains("no log"), "{logged:?}");
}

#[test]
fn a_hangup_reloads_the_tls_files_and_bad_ones_leave_the_old_in_use() {
    let shell = Shell::new();
    for name in ["old", "new"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        fs::write(shell.path(&format!("{name}.pem")), made.cert.pem()).unwrap();
        fs::write(shell.path(&format!("{name}.key")), made.signing_key.serialize_pem()).unwrap();
    }
    shell.ok("stepseal init > vkey; cp old.pem tls.pem; cp old.key tls.key");
    let (server, url) =
        shell.start("stepseal serve --listen 0 --tls-cert tls.pem --tls-key tls.key 2> server.log");
    let is_trusted = |name: &str| {
        shell.run(&format!("SSL_CERT_FILE={name}.pem {BINARY} monitor {url} --key vkey --state state")).status
            == 0
    };
    shell.ok("cp new.pem tls.pem");
    server.signal("-HUP");
    wait_until(|| shell.ok("cat server.log").contains(r#""level":"warning""#));
    assert!(is_trusted("old"));
    shell.ok("cp new.key tls.key");
    server.signal("-HUP");
    wait_until(|| is_trusted("new"));
}
