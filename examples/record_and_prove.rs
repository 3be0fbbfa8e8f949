//! Records two steps, and proves the second to someone who has only the public key.

use stepseal::{Field, Log, Settings, Step, Value, verify::InclusionProof};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = tempfile::tempdir()?;
    let log = Log::at(scratch.path().join("log")).with_key_dir(scratch.path().join("keys"));
    log.create(&Settings::default())?;

    let writer = log.writer()?;
    writer.append(Step::new("message").run("trip").output("Find me a flight to Oslo"))?;
    let query = Value::from_json(r#"{"to": "OSL"}"#)?;
    let receipt = writer.append(Step::new("tool_call").run("trip").input(query).output("4 flights"))?;
    let epoch = writer.close()?;

    let reader = log.reader()?;
    let proof = reader.prove(receipt.index, &[Field::Output], &epoch.checkpoint)?.to_string();

    // The auditor's side needs no log, and sees only what was revealed.
    let proven = proof.parse::<InclusionProof>()?.verify(reader.key())?;
    assert_eq!(proven.node.output(), Some(&"4 flights".into()));
    assert_eq!(proven.node.input(), None);
    println!("{}", proven.node.to_json());
    Ok(())
}
