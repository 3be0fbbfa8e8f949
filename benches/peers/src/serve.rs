//! 64 clients that each post one node and wait, against one writer that does so. It runs on loopback for 30 s.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use stepseal::{Service, Step, http::Listen, server::Server, tokens::TokenRole};

use crate::timing::{Waits, new_log, report};

const EACH: Duration = Duration::from_secs(2);

/// A plain keep-alive client, since it shares the cores with the server.
pub fn poster(address: &str, token: &str, output: &str) -> impl FnMut(&str) {
    let mut stream = BufReader::new(TcpStream::connect(address).unwrap());
    move |key| {
        let body = format!(r#"{{"kind":"tool_call","key":"{key}","output":"{output}"}}"#);
        let head = format!(
            "POST /v1/append HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-length: {}",
            body.len()
        );
        stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        let head: Vec<_> =
            stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], "HTTP/1.1 200 OK");
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        stream.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
    }
}

pub fn measure() {
    let (folder, output) = (tempfile::tempdir().unwrap(), &"x".repeat(1000));
    let [alone, served] = ["alone", "served"].map(|name| new_log(folder.path(), name));
    let token = Service::open(&served).tokens().create(&[TokenRole::Append], None).unwrap().token;
    let server = Server::start(
        &served,
        &Listen { address: "0".into(), ..Listen::default() },
        Some(Duration::from_secs(60)),
    )
    .unwrap();
    let (writer, address) = (alone.writer().unwrap(), server.url().trim_start_matches("http://"));

    let names = ["times one embedded writer", "times one client", "nodes a second", "ms at p50", "ms at p99"];
    report(names, 5, |round| {
        let name = &round.to_string();
        let append =
            |key: &str| _ = writer.append(Step::new("tool_call").key(key).output(&**output)).unwrap();
        let embedded = Waits::of(name, 1, EACH, || append);
        let [one, many] =
            [1, 64].map(|count| Waits::of(name, count, EACH, || poster(address, &token, output)));
        let rate = many.rate();
        [rate / embedded.rate(), rate / one.rate(), rate, many.milliseconds_at(50), many.milliseconds_at(99)]
    });
    server.stop().unwrap();
}
