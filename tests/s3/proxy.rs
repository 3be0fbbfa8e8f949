//! A loopback proxy in front of the S3 server, which misbehaves as a real store does.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use crate::bare_server;

/// What the proxy does with one request.
#[derive(Clone, Copy)]
pub enum Answer {
    Pass,
    /// It answers with this status and error code, and the store never sees the request.
    Refuse(u16, &'static str),
    /// It closes the connection with the request unread.
    Reset,
    /// The store carries out the request, and then the connection is closed with no reply.
    LoseReply,
    /// The store carries out the request, and the reply comes after this long.
    Delay(Duration),
    /// It removes the request's `If-None-Match`.
    DropCondition,
}

/// Starts a proxy that asks `decide` about the first line of each request, and returns its address.
pub fn proxy(decide: impl Fn(&str) -> Answer + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let decide = Arc::new(decide);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let decide = decide.clone();
            thread::spawn(move || serve(client, &*decide));
        }
    });
    address
}

/// Returns the address of a proxy at which one request in eight meets a fault.
pub fn faulty_server() -> String {
    static ADDRESS: LazyLock<String> = LazyLock::new(|| {
        let requests = AtomicU64::new(0);
        proxy(move |line| match requests.fetch_add(1, Relaxed) % 40 {
            0 => Answer::Refuse(503, "SlowDown"),
            8 => Answer::Reset,
            16 if line.starts_with("PUT") => Answer::Refuse(409, "ConditionalRequestConflict"),
            24 => Answer::LoseReply,
            32 => Answer::Delay(Duration::from_millis(200)),
            _ => Answer::Pass,
        })
    });
    ADDRESS.clone()
}

fn serve(client: TcpStream, decide: &dyn Fn(&str) -> Answer) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head)? > 0 {}
    let answer = decide(head.lines().next().unwrap_or_default());
    if let Answer::Reset = answer {
        return Ok(());
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = Vec::new();
    client.by_ref().take(length.unwrap_or(0)).read_to_end(&mut body)?;
    if let Answer::Refuse(status, code) = answer {
        let xml = format!("<Error><Code>{code}</Code><Message>as the test asks</Message></Error>");
        let xml = if code.is_empty() || head.starts_with("HEAD") { "" } else { &xml };
        let length = xml.len();
        return write!(
            client.get_mut(),
            "HTTP/1.1 {status} No\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{xml}"
        );
    }
    if let Answer::DropCondition = answer {
        head = head.replace("if-none-match: *\r\n", "");
    }
    let mut upstream = TcpStream::connect(bare_server())?;
    upstream
        .write_all(&[head.replace("\r\n\r\n", "\r\nconnection: close\r\n\r\n").as_bytes(), &body].concat())?;
    let mut reply = Vec::new();
    upstream.read_to_end(&mut reply)?;
    match answer {
        Answer::LoseReply => return Ok(()),
        Answer::Delay(delay) => thread::sleep(delay),
        _ => {}
    }
    client.get_mut().write_all(&reply)
}
