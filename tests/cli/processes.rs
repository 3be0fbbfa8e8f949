use std::{
    collections::HashSet,
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::Child,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::{BINARY, Shell};

#[test]
fn processes_that_race_to_create_and_append_make_one_log() {
    let shell = Shell::new();
    let spawn = |_| shell.command(BINARY).args(["append", "--receipts"]).spawn().unwrap();
    let mut children: Vec<_> = (0..6).map(spawn).collect();
    let mut receipts: Vec<_> =
        children.iter_mut().map(|child| BufReader::new(child.stdout.take().unwrap()).lines()).collect();
    let mut acknowledged = Vec::new();
    // Each waits for its receipt with its input still open, so none can be holding the lock.
    for _ in 0..20 {
        children
            .iter_mut()
            .for_each(|child| writeln!(child.stdin.as_mut().unwrap(), r#"{{"kind":"x"}}"#).unwrap());
        acknowledged.extend(receipts.iter_mut().map(|lines| lines.next().unwrap().unwrap()));
    }
    let mut killed = children.remove(0);
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));

    let nodes = shell.json("stepseal verify >&2; stepseal log --json");
    let mut stored: Vec<_> =
        nodes.iter().map(|node| format!("{} {}", node["index"], node["id"].as_str().unwrap())).collect();
    stored.sort();
    acknowledged.sort();
    assert_eq!(stored, acknowledged);
    assert!(nodes.windows(2).all(|pair| pair[1]["parents"][0] == pair[0]["id"]));
}

/// Starts a writer that is fed until it dies. Its thread gives the receipts that it printed.
fn start_writer(shell: &Shell, name: u64) -> (Child, JoinHandle<Vec<String>>) {
    let mut child = shell.command(BINARY).args(["append", "--receipts"]).spawn().unwrap();
    let (mut input, mut output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
    let feed = move || {
        let (mut receipts, mut line) = (Vec::new(), String::new());
        // Some end by themselves, so that kills also meet sealing, merging and compacting.
        for n in 0..[3, 40, u64::MAX][name as usize % 3] {
            let node = format!(
                r#"{{"kind":"x","key":"{name}/{n}","run":"r{}","output":"{}"}}"#,
                name % 4,
                "o".repeat(n as usize % 7 * 300)
            );
            line.clear();
            if writeln!(input, "{node}").and_then(|()| output.read_line(&mut line)).is_err()
                || !line.ends_with('\n')
            {
                break;
            }
            receipts.push(format!("{} {name}/{n}", line.trim()));
        }
        receipts
    };
    (child, thread::spawn(feed))
}

/// Kills a process unless it has ended, which it must not have done with an error. Says whether it was killed.
fn kill(mut child: Child) -> bool {
    child.kill().unwrap();
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.code().is_none_or(|code| code == 0), "{}", String::from_utf8_lossy(&ended.stderr));
    ended.status.code().is_none()
}

#[test]
fn writers_that_are_killed_at_random_lose_no_receipt_and_sign_no_fork() {
    let kills: u64 = std::env::var("STEPSEAL_KILLS").map_or(60, |kills| kills.parse().unwrap());
    let (shell, is_done) = (Shell::new(), AtomicBool::new(false));
    shell.ok(r#"stepseal init --segment-size 200000 > log.vkey; echo '{"kind":"x"}' | stepseal append; stepseal checkpoint > 0.seen"#);
    let mut receipts = Vec::new();
    let seen = thread::scope(|scope| {
        let repeat = |script: fn(usize) -> String| {
            let (shell, is_done) = (&shell, &is_done);
            scope.spawn(move || {
                (0..)
                    .take_while(|_| !is_done.load(SeqCst))
                    .inspect(|&round| _ = shell.ok(&script(round)))
                    .count()
            })
        };
        let prover = repeat(|round| {
            format!(
                "stepseal prove --since {round}.seen > {0}.seen; stepseal verify {0}.seen --key log.vkey --since {round}.seen
                 size=$(stepseal checkpoint | sed -n 2p); stepseal prove @$((size * ({round} % 4) / 4)) --reveal output | stepseal verify - --key log.vkey",
                round + 1
            )
        });
        repeat(|_| "stepseal verify --key log.vkey; stepseal log -n 50; stepseal runs".into());
        let _stop = StopOnDrop(&is_done);

        let mut writers: Vec<_> = (0..8).map(|name| start_writer(&shell, name)).collect();
        let (mut dice, mut killed) = (blake3::Hasher::new().finalize_xof(), 0);
        for name in 8.. {
            let mut roll = [0; 3];
            dice.fill(&mut roll);
            let chore = ["compact --all", "archive vault --evict", "seal"][usize::from(roll[2]) % 3];
            let chore =
                (name % 4 == 0).then(|| shell.command(BINARY).args(chore.split(' ')).spawn().unwrap());
            thread::sleep(Duration::from_micros(200 * u64::from(roll[0])));
            chore.map(kill);
            let (child, feeder) = writers.swap_remove(usize::from(roll[1]) % writers.len());
            killed += u64::from(kill(child));
            receipts.extend(feeder.join().unwrap());
            writers.extend((killed < kills).then(|| start_writer(&shell, name)));
            if writers.is_empty() {
                break;
            }
        }
        is_done.store(true, SeqCst);
        prover.join().unwrap()
    });

    let nodes = shell.json(&format!("stepseal seal >&2; stepseal verify --deep --key log.vkey --since {seen}.seen >&2; stepseal log --json"));
    let text = |node: &serde_json::Value| {
        format!("{} {} {}", node["index"], node["id"].as_str().unwrap(), node["key"].as_str().unwrap_or(""))
    };
    let stored: HashSet<_> = nodes.iter().map(text).collect();
    assert_eq!(receipts.iter().find(|receipt| !stored.contains(*receipt)), None);
    assert!(receipts.len() as u64 > kills && seen > 0);
    println!("{kills} kills, {} receipts, {seen} rounds of proofs", receipts.len());
}

/// Ends the other threads' loops even if this one fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn a_file_size_limit_is_an_error_and_once_it_is_lifted_the_log_goes_on() {
    let shell = Shell::new();
    let lines: String = (0..3000)
        .map(|n| format!("{{\"kind\":\"x\",\"key\":\"{n}\",\"output\":\"{}\"}}\n", "o".repeat(500)))
        .collect();
    fs::write(shell.path("nodes"), lines).unwrap();
    shell.ok("head -100 nodes | stepseal append --receipts > first");
    for kib in [0, 100, 400] {
        let ran = shell.run(&format!("(ulimit -f {kib}; stepseal append --receipts < nodes) 2>&1 | cat"));
        assert!(ran.status == 3 && ran.out.contains("File too large"), "{ran:?}");
        assert_eq!(ran.out.contains("unfinished commit"), kib > 0, "{ran:?}");
        shell.ok("stepseal verify");
    }
    let ran = shell
        .run("stepseal append --receipts nodes > all; head -100 all | cmp - first; stepseal verify --json");
    assert!(ran.out.contains(r#""nodes":3000,"unsealed":0"#), "{ran:?}");
}

#[test]
fn a_log_that_cannot_be_written_to_is_read_proven_verified_and_copied() {
    let shell = Shell::new();
    shell.ok(&format!(
        r#"stepseal init > log.vkey; yes '{{"kind":"x"}}' | head -2000 > nodes || true; stepseal append nodes; stepseal compact --all
        stepseal append nodes; cp -R .stepseal bare; rm -r bare/index bare/durable bare/lock*; stepseal export > all
        rm ~/.local/share/stepseal/keys/*.primary; cp {BINARY} .; mkdir -m 777 out; chmod -R a+rX ..; chmod -R a-w .stepseal bare"#
    ));
    let as_reader = |script: &str| {
        let mut command = shell.command("bash");
        // Nothing is read-only to root.
        if fs::metadata(shell.path("all")).unwrap().uid() == 0 {
            command.uid(65534).gid(65534);
        }
        command.args(["-e", "-o", "pipefail", "-c", script]).output().unwrap()
    };
    for log in [".stepseal", "bare"] {
        let read = as_reader(&format!(
            "export STEPSEAL_LOG={log}; ./stepseal export | cmp - all; ./stepseal status; ./stepseal verify
             ./stepseal prove @5 | ./stepseal verify - --key log.vkey; ./stepseal backup out/{log}"
        ));
        assert!(read.status.success(), "{read:?}");
        let write = as_reader(&format!("./stepseal --log {log} append nodes"));
        assert!(
            write.status.code() == Some(3)
                && String::from_utf8_lossy(&write.stderr).contains("Permission denied"),
            "{write:?}"
        );
    }
    // What cannot be read is not known to be an earlier report.
    let blind = as_reader("echo kept > out/x; chmod 200 out/x; ./stepseal verify --html out/x");
    assert_eq!((blind.status.code(), &*shell.ok("chmod -R u+rw .; cat out/x")), (Some(2), "kept\n"));
}
