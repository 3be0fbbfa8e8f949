use crate::{
    cli::{failure::Outcome, listening::ServerSignals, notes::note, output::Output},
    service::Log,
    viewer::Viewer,
};

/// Show the log in a browser until Ctrl-C, and print the link that logs in
#[derive(clap::Args)]
pub struct Ui {
    /// The loopback address to listen on: a port, or HOST:PORT [default: any free port]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

impl Ui {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let signals = ServerSignals::catch();
        let viewer = Viewer::start(log, self.listen.as_deref().unwrap_or("0"))?;
        note(format_args!(
            "Open this link to see {}. It shows every payload, so keep it to yourself.",
            log.dir().display()
        ));
        out.line(viewer.link()).and_then(|()| out.flush())?;
        signals.wait(|| Ok(false));
        viewer.stop();
        Ok(())
    }
}
