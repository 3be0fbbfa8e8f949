//! A background thread that runs jobs in order, and is started by the first job.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, mpsc},
    thread::{self, JoinHandle},
};

use crate::parallel::locked;

type Job = Box<dyn FnOnce() + Send>;

/// A background thread that runs jobs in the order in which they were queued. The thread starts with the first job.
#[derive(Default)]
pub(crate) struct Worker(Mutex<Option<(mpsc::Sender<Job>, JoinHandle<()>)>>);

impl Worker {
    /// Queues a job, and returns at once.
    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        let mut running = locked(&self.0);
        let (jobs, _) = running.get_or_insert_with(|| {
            let (jobs, queued) = mpsc::channel::<Job>();
            let thread = thread::spawn(move || {
                for job in queued {
                    // A caller that waits for this job learns of its panic, and callers of later jobs must not hang.
                    let _ = catch_unwind(AssertUnwindSafe(job));
                }
            });
            (jobs, thread)
        });
        jobs.send(Box::new(job)).expect("the thread runs until its queue is dropped");
    }

    /// Waits for the queued jobs, and ends the thread. A later job starts a new one.
    pub fn finish(&self) {
        let Some((jobs, thread)) = locked(&self.0).take() else { return };
        drop(jobs);
        thread.join().expect("the thread catches its jobs' panics");
    }
}
