//! Changes to the index, the epochs, the durable mark and `log.json`, with their checksums mended.
#![no_main]

use std::sync::LazyLock;

use stepseal::{Node, Step};
use stepseal_fuzz::{LOG_ID, Sandbox, patch, stored};

type Mend = fn(&mut [u8], [u8; 16]);

static GOOD: LazyLock<(Sandbox, Vec<Node>)> = LazyLock::new(|| {
    let sandbox = Sandbox::empty();
    let writer = sandbox.log().writer().unwrap();
    for numbers in [0..3, 3..20] {
        writer
            .commit(numbers.map(|n| Step::new("step").key(n.to_string()).run((n % 2).to_string())))
            .unwrap();
        writer.close_segment().unwrap();
    }
    writer.append(Step::new("join").parents(["4", "17"])).unwrap();
    writer.close().unwrap();
    let nodes = sandbox.read_everything();
    (sandbox, nodes)
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (Some((which, script)), sandbox) = (bytes.split_first(), GOOD.0.twin()) else { return };
    let (path, mend): (_, Mend) = match which % 5 {
        0 => ("/log/epochs", stored::mend_epochs),
        1 => ("/log/durable", stored::mend_record),
        2 => ("/log/log.json", |_, _| {}),
        3 => ("/log/index/000000000000-000000000003.2.index", stored::mend_index),
        _ => ("/log/index/000000000003-000000000020.2.index", stored::mend_index),
    };
    let mut file = sandbox.get(path);
    patch(&mut file, script);
    mend(&mut file, *LOG_ID);
    sandbox.put(path, &file);

    assert!(sandbox.read_everything().iter().all(|node| GOOD.1.contains(node)));
    let _ = stepseal::repair::run(&sandbox.twin().log(), &Default::default());
    let _ = sandbox.log().writer().and_then(|writer| writer.append(Step::new("next").run("0")));
});
