//! A verifiable log of opaque records, which needs only the `store` feature.

use stepseal::{Field, Log, Step};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = tempfile::tempdir()?;
    let log = Log::at(scratch.path().join("log")).with_key_dir(scratch.path().join("keys"));
    log.create_if_missing()?;
    let writer = log.writer()?;
    let receipt = writer.append(Step::new("record").output(&b"any bytes"[..]))?;
    let checkpoint = writer.close()?.checkpoint;
    let proof = log.reader()?.prove(receipt.index, &[Field::Output], &checkpoint)?;
    let proven = proof.verify(log.key()?)?;
    assert_eq!(proven.node.output().and_then(|record| record.as_bytes()), Some(&b"any bytes"[..]));
    Ok(())
}
