//! Checkpoints, keys, policies and the paths of tiles.
#![no_main]

use std::sync::LazyLock;

use stepseal::{
    merkle::tiles::Tile,
    verify::{Checkpoint, Policy, VerifierKey},
};
use stepseal_fuzz::{KEY, Sandbox, vector};

static WITNESSED: LazyLock<(Checkpoint, Policy)> = LazyLock::new(|| {
    let [checkpoint, policy] = ["checkpoint", "met-nested"]
        .map(|name| String::from_utf8(vector(&format!("witnessed/{name}"))).unwrap());
    (checkpoint.parse().unwrap(), policy.parse().unwrap())
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(checkpoint) = text.parse::<Checkpoint>() {
        assert_eq!(checkpoint.to_string().parse().as_ref(), Ok(&checkpoint));
        // The vectors' key has signed only these.
        assert!(checkpoint.verify(&*KEY).is_err() || [0, 1, 3, 5, 7].contains(&checkpoint.size().0));
        assert!(WITNESSED.1.check(&checkpoint).is_err() || checkpoint.tree() == WITNESSED.0.tree());
    }
    if let Ok(found) = text.parse::<Policy>().and_then(|policy| policy.check(&WITNESSED.0)) {
        // Only three witnesses have cosigned it.
        assert!(found.len() <= 3);
    }
    assert!(Tile::from_path(&text).is_none_or(|tile| tile.start() <= tile.end()));
    for key in VerifierKey::parse_all(&text).into_iter().flatten() {
        assert_eq!(key.to_string().parse(), Ok(key));
    }
    if text.contains("KEY+") {
        let _ = stepseal::keys::import(&Sandbox::bare().log(), &text);
    }
});
