//! 64 clients that each post one node and wait, against one writer that does so. It runs on loopback for 30 s.
#![allow(clippy::unwrap_used, missing_docs)]

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    thread,
    time::{Duration, Instant},
};

use stepseal::{
    Log, Settings, Step,
    api::{Answers, CreateToken, Local, Role},
    net::{Listen, Server},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 5;
const EACH: Duration = Duration::from_secs(2);

/// How long each append took, sorted.
fn timed<F: FnMut(&str)>(name: &str, count: usize, connect: impl Fn() -> F + Sync) -> Vec<Duration> {
    let (end, connect) = (Instant::now() + EACH, &connect);
    let client = move |client| {
        let (mut append, mut times) = (connect(), Vec::new());
        while let Some(start) = Some(Instant::now()).filter(|&now| now < end) {
            append(&format!("{name}/{client}/{}", times.len()));
            times.push(start.elapsed());
        }
        times
    };
    let mut times: Vec<_> = thread::scope(|scope| {
        let clients: Vec<_> = (0..count).map(|n| scope.spawn(move || client(n))).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    times.sort();
    times
}

/// A plain keep-alive client, since it shares the cores with the server.
fn poster(address: &str, token: &str, output: &str) -> impl FnMut(&str) {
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

fn main() {
    let (folder, output) = (tempfile::tempdir().unwrap(), &"x".repeat(1000));
    let [alone, served] = ["alone", "served"].map(|name| {
        let log = Log::at(folder.path().join(name)).with_key_dir(folder.path().join("keys"));
        log.create(&Settings::default()).map(|()| log).unwrap()
    });
    let create = CreateToken { roles: vec![Role::Append], name: None };
    let token = Local::new(&served, &served.reader().unwrap()).one(&create).unwrap().token;
    let server = Server::start(
        &served,
        &Listen { address: "0".into(), ..Listen::default() },
        Some(Duration::from_secs(60)),
    )
    .unwrap();
    let (writer, address) = (alone.writer().unwrap(), server.url().trim_start_matches("http://"));

    let mut figures = [const { Vec::new() }; 5];
    for round in 0..ROUNDS {
        let append =
            |key: &str| _ = writer.append(Step::new("tool_call").key(key).output(&**output)).unwrap();
        let embedded = timed(&round.to_string(), 1, || append).len() as f64;
        let [one, many] = [1, 64]
            .map(|count| timed(&format!("{round}/{count}"), count, || poster(address, &token, output)));
        let (count, at) =
            (many.len() as f64, |percent: usize| many[many.len() * percent / 100].as_secs_f64() * 1e3);
        let found = [count / embedded, count / one.len() as f64, count / EACH.as_secs_f64(), at(50), at(99)];
        figures.iter_mut().zip(found).for_each(|(all, one)| all.push(one));
    }
    let names = ["times one embedded writer", "times one client", "nodes a second", "ms at p50", "ms at p99"];
    for (name, mut all) in names.into_iter().zip(figures) {
        all.sort_by(f64::total_cmp);
        println!("{:10.2}  {name}", all[ROUNDS / 2]);
    }
    server.stop().unwrap();
}
