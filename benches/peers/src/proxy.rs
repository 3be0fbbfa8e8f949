//! The delay that recording adds before a stream's first token, against a synced append of the same request.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::ExitStatus,
    sync::Arc,
    thread,
    time::Duration,
};

use stepseal::{
    Service, Step, Value,
    proxy::{Proxy, Session, Upstreams},
};

use crate::timing::{Waits, new_log, report, seconds};

const CALLS: usize = 300;
const EACH: Duration = Duration::from_secs(2);

fn request(key: &str) -> String {
    let prompt = "x".repeat(1000);
    format!(r#"{{"model":"m","stream":true,"messages":[{{"role":"user","content":"{key} {prompt}"}}]}}"#)
}

/// Reads lines up to one that `is_last` accepts, and returns them.
fn read_until(stream: &mut BufReader<TcpStream>, is_last: impl Fn(&str) -> bool) -> Vec<String> {
    stream.lines().map_while(Result::ok).take_while(|line| !is_last(line)).collect()
}

/// Starts a model whose streams have one token, and end a millisecond after it. Returns its address.
fn start_model() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let chunk = |event: &str| format!("{:x}\r\ndata: {event}\n\n\r\n", event.len() + 8);
    let serve = move |stream: TcpStream| {
        stream.set_nodelay(true).ok()?;
        let mut stream = BufReader::new(stream);
        loop {
            let head = read_until(&mut stream, str::is_empty);
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "))?;
            stream.read_exact(&mut vec![0; length.parse().ok()?]).ok()?;
            let head =
                "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
            let token = chunk(r#"{"choices":[{"index":0,"delta":{"content":"token"}}]}"#);
            stream.get_mut().write_all(format!("{head}{token}").as_bytes()).ok()?;
            thread::sleep(Duration::from_millis(1));
            stream.get_mut().write_all((chunk("[DONE]") + "0\r\n\r\n").as_bytes()).ok()?;
        }
    };
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || -> Option<()> { serve(stream) });
        }
    });
    address
}

/// Returns a client that reads a whole stream, and returns the seconds until its token.
fn caller(base: &str) -> impl FnMut(&str) -> f64 {
    let (address, path) = base.trim_start_matches("http://").split_once('/').unwrap();
    let mut stream = BufReader::new(TcpStream::connect(address).unwrap());
    move |key| {
        let body = request(key);
        let head =
            format!("POST /{path}/chat/completions HTTP/1.1\r\nhost: x\r\ncontent-length: {}", body.len());
        let first = seconds(|| {
            stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
            read_until(&mut stream, |line| line.contains("token"))
        });
        read_until(&mut stream, |line| line == "0");
        read_until(&mut stream, str::is_empty);
        first
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

pub fn measure() {
    let folder = tempfile::tempdir().unwrap();
    let [plain, recorded] = ["plain", "recorded"].map(|name| new_log(folder.path(), name));
    let writer = plain.writer().unwrap();
    let direct = format!("http://{}/v1", start_model());
    let session = Session::record(Arc::new(Service::open(&recorded)), "run").unwrap();
    let proxy = Proxy::start(session, Upstreams::new(&direct, &direct).unwrap()).unwrap();
    let proxied = proxy.variables().swap_remove(0).1.into_string().unwrap();

    let names = [
        "delay of the first token, in synced appends",
        "ms of that delay",
        "64 streams: calls a second",
        "… times one stream",
    ];
    report(names, 5, |round| {
        let mut callers = [&direct, &proxied].map(|base| caller(base));
        let mut times = [(); 3].map(|()| Vec::new());
        for key in (0..CALLS).map(|n| format!("{round}/{n}")) {
            let append = || {
                writer.append(Step::new("intent").input(Value::from_json(&request(&key)).unwrap())).unwrap()
            };
            times[0].push(callers[0](&key));
            times[1].push(seconds(append));
            times[2].push(callers[1](&key));
        }
        let [direct, append, through] = times.map(median);
        let rate = |streams| {
            let connect = || {
                let mut call = caller(&proxied);
                move |key: &str| _ = call(key)
            };
            Waits::of(&round.to_string(), streams, EACH, connect).rate()
        };
        let many = rate(64);
        [(through - direct) / append, (through - direct) * 1e3, many, many / rate(1)]
    });
    proxy.finish(ExitStatus::default()).unwrap();
}
