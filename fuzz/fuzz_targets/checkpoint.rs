//! Checkpoints and keys.
#![no_main]

use stepseal::verify::{Checkpoint, VerifierKey};
use stepseal_fuzz::{KEY, Sandbox};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(checkpoint) = text.parse::<Checkpoint>() {
        assert_eq!(checkpoint.to_string().parse().as_ref(), Ok(&checkpoint));
        // The vectors' key has signed only these.
        assert!(checkpoint.verify(&*KEY).is_err() || [0, 1, 3, 7].contains(&checkpoint.size().0));
    }
    for key in VerifierKey::parse_all(&text).into_iter().flatten() {
        assert_eq!(key.to_string().parse(), Ok(key));
    }
    if text.contains("KEY+") {
        let _ = Sandbox::bare().log().import_key(&text);
    }
});
