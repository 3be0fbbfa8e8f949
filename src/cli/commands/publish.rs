use crate::{
    cli::{
        failure::Outcome,
        following::Following,
        notes::note,
        output::{Json, Output, with_progress},
        place::{Place, WITNESS_TIMEOUT},
    },
    node::counted,
    publish, witness,
};

/// Write the Merkle tiles and the latest checkpoint, which hold only hashes, for a static host to serve
#[derive(clap::Args)]
pub struct Publish {
    /// Where to publish the log: a folder, or s3://BUCKET/PREFIX
    url: String,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    json: Json,
}

impl Publish {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let reader = place.reader()?;
        let mut last = None;
        self.following.repeat(|| {
            reader.refresh()?;
            place.open_log()?.cosign_with(reader, WITNESS_TIMEOUT);
            let latest = Some(witness::with_cosignatures(reader, reader.latest_epoch().checkpoint)?);
            if latest == last {
                return Ok(());
            }
            let published = with_progress("tiles", |progress| publish::write(reader, &self.url, progress))?;
            last = latest;
            if self.json.wanted {
                return out.json(&published).and_then(|()| out.flush());
            }
            let nodes = counted(published.size.0, "node");
            let tiles = counted(published.tiles, "new tile");
            note(format_args!("Published the checkpoint of {nodes} to {}, with {tiles}.", published.url));
            Ok(())
        })
    }
}
